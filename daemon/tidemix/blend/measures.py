"""Recent log loss, normalised entropy and calibration of the served blend and its rivals."""

import math

import numpy as np

from tidemix.blend.block import FIRST_MODEL, UNIFORM, Block, log_likelihood
from tidemix.blend.ledger import ONLY, Ledger, combine, new_ledger
from tidemix.kernel import indexes, inner, kernel
from tidemix_protocol.arrays import Floats

_RECORDS, _LOG_WEIGHTS = indexes(2)
_LOSS, _PREDICTED, _MASS, _CLASSES = indexes(4)

# In nats of the uniform blend's loss, so that rare clicks are measured over more records.
_HALF_LIFE = 4000.0
_LEAST_LOSS = 0.01


def new_measures(models: int, classes: int) -> Ledger:
    """Moments, for each row of a block: loss, predicted positives, mass, and mass by class."""
    return new_ledger(1, 1, 2, (_CLASSES + classes, FIRST_MODEL + models))


@inner
def heaviest(seen: float) -> float:
    """The most that a record counts, in usual weights, after so many have been seen."""
    return math.sqrt(seen + 100.0)


@inner
def temper_weights(measures: Ledger, weights: Floats, size: int, seen: float) -> float:
    """Bring a block's importance weights to a mean near 1, and return its commonest one.

    The scale is a geometric mean over blocks, which no single record can move far. Weights are cut
    at the square root of the records seen: an outlier is tamed, and the bias fades as they add up.
    """
    totals, mass = measures.totals[ONLY, ONLY], 0.0
    common, votes = 0.0, 0
    for i in range(size):
        mass += weights[i]
    totals[_RECORDS] += size
    if mass != size:
        totals[_LOG_WEIGHTS] += size * math.log(mass / size)
    scale, cap = math.exp(-totals[_LOG_WEIGHTS] / totals[_RECORDS]), heaviest(seen)
    for i in range(size):
        weights[i] = min(weights[i] * scale, cap)
        if votes == 0:
            common = weights[i]
        votes += 1 if weights[i] == common else -1
    return common


@inner
def observe(measures: Ledger, block: Block, size: int, common: float) -> None:
    chances, positives, weights, labels, _ = block
    moments, elapsed = measures.moments[ONLY, ONLY], _LEAST_LOSS * size
    for row in range(len(chances)):
        loss = -log_likelihood(chances[row], weights, common)
        predicted, mass = 0.0, 0.0
        for i in range(len(weights)):
            weight = weights[i] if chances[row, i] > 0.0 else 0.0
            predicted += weight * positives[row, i]
            mass += weight
        moments[_LOSS, row] += loss
        moments[_PREDICTED, row] += predicted
        moments[_MASS, row] += mass
        if row == UNIFORM:
            elapsed = max(elapsed, loss * size / mass)
    # Class 0, the commonest in most streams, is what the others leave of the mass.
    for i in range(size):
        if labels[i]:
            for row in range(len(chances)):
                moments[_CLASSES + labels[i], row] += weights[i] if chances[row, i] > 0.0 else 0.0
    combine(measures, ONLY, ONLY, np.exp2(-elapsed / _HALF_LIFE), ONLY, 0.0)


@kernel
def summarize(moments: Floats, summary: Floats) -> None:
    """Fill in each row's log loss, normalised entropy and calibration; NaN where there is none."""
    for row in range(moments.shape[1]):
        mass, observed, entropy = moments[_MASS, row], 0.0, 0.0
        for label in range(len(moments) - _CLASSES - 1, -1, -1):
            share = moments[_CLASSES + label, row] / mass if label else 1.0 - observed
            observed += share if label else 0.0
            entropy -= share * math.log(share) if share > 0.0 else 0.0
        loss = moments[_LOSS, row] / mass if mass > 0.0 else math.nan
        summary[0, row] = loss
        summary[1, row] = loss / entropy if entropy > 1e-12 else math.nan
        summary[2, row] = moments[_PREDICTED, row] / mass / observed if observed > 0 else math.nan
