"""The correction that is published, chosen by what would have done best in scorers' hands.

A scorer goes on with a snapshot until the next. A correction that follows the stream closely may be
the best at the moment, and wrong a thousand records later. So each snapshot notes three candidates,
which are then judged on the records that follow it: the mixed coefficients, the slowest learner's,
and none. What is published is the weighted mean of the three that would have had the least loss:
the minimum over the simplex of the records' quadratics (quadratics.py).
"""

from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from tidemix.blend.correction import quadratics
from tidemix.blend.correction.inputs import (
    FIRST_INTERCEPT,
    INPUT,
    INTERCEPT,
    OFFSET,
    SLOPE,
    Inputs,
    Prediction,
    find_shift,
    predict,
)
from tidemix.blend.correction.newton import Learners, base_rate
from tidemix.blend.layout import LOCAL, SEGMENT, Array, Names, Record, record
from tidemix.blend.minibatch import PREDICTED, RECORD, SHIFTED, Minibatch
from tidemix.blend.simplex import Problem, minimize, new_problem
from tidemix.blend.sums import CARRY, LEARNED, PENDING, Carried, clear, combine
from tidemix.kernel import inner
from tidemix_protocol.arrays import Floats
from tidemix_protocol.correction import Correction

_MIXED, _SLOWEST, _NONE, _PUBLISHED = np.arange(4)
_CANDIDATES = 3

# In records.
_HALF_LIFE = 16384.0
# The pull toward the mixed coefficients. More is steadier, and slower to give up a stale one.
_PRIOR = 10.0

_CARRIED = Carried("served.carry")
_SQUARE, _BY_CLASS = (_CANDIDATES, _CANDIDATES), (SHIFTED, RECORD)


class Sums(NamedTuple):
    """The rows are PENDING and LEARNED."""

    carry: Annotated[Floats, Array("served.carry", (2, 2), CARRY)]
    linear_term: Annotated[Floats, Array("served.linear_term", (2, _CANDIDATES), _CARRIED)]
    half_curvature: Annotated[Floats, Array("served.half_curvature", (2, *_SQUARE), _CARRIED)]


class Predicted(NamedTuple):
    """The minibatch's first records as they were served. A snapshot may come before the rest."""

    filled: Annotated[Record, Array("served.filled", (), LOCAL, record("size", each=np.int64))]
    shifts: Annotated[Floats, Array("served.shifts", (_CANDIDATES + 1, *_BY_CLASS), LOCAL)]
    probability: Annotated[Floats, Array("served.probability", _BY_CLASS, LOCAL)]
    label_probability: Annotated[Floats, Array("served.label", (RECORD,), LOCAL)]


class Served(NamedTuple):
    sums: Sums
    shares: Annotated[Floats, Array("served.shares", (_CANDIDATES,), LOCAL)]
    """Each candidate's in the next snapshot."""
    coefficients: Annotated[Floats, Array("served.coefficients", (_CANDIDATES + 1, INPUT), LOCAL)]
    """Of each candidate at the last snapshot, and then those that were published."""
    offsets: Annotated[Floats, Array("served.offsets", (SEGMENT, INTERCEPT), LOCAL)]
    base_rate: Annotated[Floats, Array("served.base_rate", (1,), LOCAL)]
    predicted: Predicted


class Workspace(NamedTuple):
    problem: Problem
    every_candidate: Floats


def new_workspace() -> Workspace:
    return Workspace(new_problem(_CANDIDATES), np.ones(_CANDIDATES))


@inner
def predict_new(served: Served, minibatch: Minibatch, inputs: Inputs) -> None:
    """Note what a scorer would have predicted for the records that are new in the minibatch."""
    noted, prediction = served.predicted, inputs.prediction
    new = range(np.uint64(noted.filled.size), np.uint64(minibatch.filled.size))
    for row in range(len(served.coefficients)):
        if row == _PUBLISHED:
            predict(minibatch, served.coefficients[row], inputs)
        else:
            find_shift(minibatch, served.coefficients[row], inputs)
        for k in range(len(prediction.shift)):
            for i in new:
                noted.shifts[row, k, i] = prediction.shift[k, i]
    for k in range(len(prediction.shift)):
        for i in new:
            noted.probability[k, i] = prediction.probability[k, i]
    for i in new:
        noted.label_probability[i], p = prediction.label_probability[i], noted.probability[0, i]
        minibatch.label_probability[PREDICTED, i] = noted.label_probability[i]
        minibatch.positive_probability[PREDICTED, i] = p if len(prediction.shift) == 1 else 1.0 - p
    noted.filled.size = minibatch.filled.size


@inner
def observe(served: Served, minibatch: Minibatch, work: quadratics.Workspace) -> None:
    sums, noted = served.sums, served.predicted
    at = Prediction(noted.shifts[_PUBLISHED], noted.probability, noted.label_probability)
    linear_term, half_curvature = sums.linear_term[PENDING], sums.half_curvature[PENDING]
    quadratics.add(minibatch, noted.shifts, at, linear_term, half_curvature, work)
    noted.filled.size = 0


@inner
def learn_pending(served: Served, records: float) -> None:
    combine(served.sums, LEARNED, np.exp2(-records / _HALF_LIFE), PENDING, 1.0)
    clear(served.sums, PENDING)


@inner
def solve(served: Served, unit: float, work: Workspace) -> None:
    half, problem = served.sums.half_curvature[LEARNED], work.problem
    for i in range(_CANDIDATES):
        for j in range(_CANDIDATES):
            problem.curvature[i, j] = half[i, j] + half[j, i]
        problem.curvature[i, i] += _PRIOR * unit
        problem.linear_term[i] = served.sums.linear_term[LEARNED, i]
    problem.linear_term[_MIXED] += _PRIOR * unit
    minimize(problem, work.every_candidate, served.shares)


def publish(
    served: Served, learners: Learners, offsets: Floats, names: Names, segments: Collection[str]
) -> Correction:
    """The correction for a snapshot that lists `segments`. It counts as served from now on."""
    candidates = served.coefficients
    candidates[_MIXED], candidates[_SLOWEST] = learners.mixed, learners.coefficients[0]
    candidates[_NONE] = 0.0
    candidates[_PUBLISHED] = served.shares.dot(candidates[:_CANDIDATES])
    served.base_rate[0] = base_rate(learners)
    published = candidates[_PUBLISHED].tolist()
    first_model = len(published) - len(names.models)
    by_segment = {}
    if names.segments:
        served.offsets[:] = offsets * np.array([[name in segments] for name in names.segments])
        by_segment = _nonzero(names.segments, (published[OFFSET] * served.offsets).tolist())
    models = zip(names.models, published[first_model:], strict=True)
    return Correction(
        intercepts=published[FIRST_INTERCEPT:first_model],
        slope=published[SLOPE],
        models={name: coefficient for name, coefficient in models if coefficient},
        segments=by_segment,
        base_rate=served.base_rate.item() if names.classes == 2 else None,
    )


def pin(served: Served, correction: Correction | None, names: Names) -> None:
    """Count another correction as served. With all candidates alike, none gains by it."""
    served.coefficients[:] = served.offsets[:] = 0.0
    if correction is None or len(correction.intercepts) != served.offsets.shape[1]:
        return
    served.base_rate[0] = correction.base_rate or served.base_rate[0]
    models = [correction.models.get(name, 0.0) for name in names.models]
    served.coefficients[:, SLOPE], served.coefficients[:, OFFSET] = correction.slope, 1.0
    served.coefficients[:, FIRST_INTERCEPT:] = correction.intercepts + models
    for row, name in enumerate(names.segments):
        served.offsets[row] = correction.segments.get(name, 0.0)


def _nonzero(names: Sequence[str], rows: list[list[float]]) -> dict[str, list[float]]:
    return {name: row for name, row in zip(names, rows, strict=True) if any(row)}
