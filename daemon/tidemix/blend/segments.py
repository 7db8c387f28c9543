"""Each segment's weights, which leave the global ones only as far as its records bear out.

A segment is an FTRL learner too, but keeps vectors only. It borrows the correlations between
models from the global learner, and scales them by its own variances. That affects how fast it
converges and not where to, since its gradients are taken at its own weights.
"""

import math
from typing import NamedTuple

import numpy as np

from tidemix.blend import ftrl
from tidemix.blend.block import FIRST_MODEL, UNIFORM, Block, find_gains
from tidemix.blend.ftrl import (
    AHEAD,
    LEAST_SAY,
    MASS,
    PRIOR,
    RECORDS,
    SQUARES,
    Learners,
    Scratch,
    unit,
)
from tidemix.blend.ledger import (
    LEARNED,
    ONLY,
    PENDING,
    VALUE,
    Ledger,
    clear,
    combine,
    new_gauges,
    new_ledger,
    push,
    put,
)
from tidemix.blend.simplex import Problem, minimize
from tidemix.kernel import indexes, inner
from tidemix_protocol.arrays import Floats

_GAIN, _VARIANCE, _PLAYED = indexes(3)
(_LEAD,) = indexes(1)

_HALF_LIFE = 262144.0
# The lead over the global weights, in nats, at which a segment's own get half of the say...
_EVEN_LEAD = 5.0
# ...and the most that it can bank, which is what it costs to fall back when they go wrong.
_MOST_LEAD = 15.0
# A segment starts afresh when moving this part of its weight to one model would have won...
_CHALLENGE = 0.25
# ...this many nats.
_BREAK_LEAD = 14.0
# That calls for an early snapshot if it had learned this many records.
_SETTLED = 2000.0
# The nats that segments lose to the global weights before the model that they lean on is blamed.
_BLAME = 11.0


class Segments(NamedTuple):
    ledger: Ledger
    """Moments: the sums of the gains, of their bent squares and of the weights in use."""
    leads: Floats
    """[segment] gauges: its lead over the global weights, then each model's lead over it."""
    weights: Floats
    """[segment, model] its own weights."""
    says: Floats
    """The part of each segment's published weights that are its own; the rest are global."""


def new_segments(segments: int, models: int) -> Segments:
    ledger = new_ledger(segments, 2, AHEAD + 1, (3, models))
    leads = new_gauges(segments, 1 + models)
    return Segments(ledger, leads, np.zeros((segments, models)), np.zeros(segments))


@inner
def observe(segments: Segments, block: Block, allowed: Floats, scratch: Scratch) -> None:
    """Add a block to its segments' pending rows.

    `scratch.live` becomes their blend, and `scratch.centre` each model's part of their blame.
    """
    blended, mass, bends, gains, _, blame, live = scratch
    ledger, chances, models = segments.ledger, block.chances, len(allowed)
    for i in range(len(live)):
        if block.segments[i] >= 0:
            weights = segments.weights[block.segments[i]]
            total, present = 0.0, 0.0
            for m in range(models):
                total += weights[m] * chances[FIRST_MODEL + m, i]
                present += weights[m] if chances[FIRST_MODEL + m, i] > 0.0 else 0.0
            blended[i], mass[i] = total / present if present else chances[UNIFORM, i], present
    find_gains(chances, allowed, blended, mass, gains, bends)
    for m in range(models):
        blame[m] = 0.0
    for i in range(len(live)):
        segment, weight = block.segments[i], block.weights[i]
        if segment >= 0:
            totals, moments = ledger.totals[segment, PENDING], ledger.moments[segment, PENDING]
            totals[RECORDS] += 1.0
            totals[MASS] += weight
            totals[SQUARES] += weight * weight
            ahead, say = weight * math.log(blended[i] / live[i]), segments.says[segment]
            totals[AHEAD] += ahead
            for m in range(models):
                gain = gains[m, i]
                moments[_GAIN, m] += weight * gain
                moments[_VARIANCE, m] += weight * bends[i] * gain * gain
                blame[m] -= say * segments.weights[segment, m] * ahead
            live[i] += say * (blended[i] - live[i])


@inner
def is_due(segments: Segments, segment: int) -> bool:
    """Steps come quickly while a segment is young, and later as seldom as their cost calls for."""
    totals = segments.ledger.totals[segment]
    models = segments.weights.shape[1]
    wait = min(max(totals[LEARNED, RECORDS] / 4, models), 12 * max(models, 8))
    return bool(totals[PENDING, RECORDS] >= wait)


@inner
def drop_blamed(segments: Segments, blames: Floats) -> bool:
    """Start afresh the segments that lean on a model that has broken. Returns whether one has.

    They pool their evidence, so that small ones need not each find out. A break of the global
    weights is none: a new mix of segments causes one too.
    """
    found = False
    for m in range(len(blames)):
        if blames[m, VALUE] > _BLAME:
            found = True
            put(blames, m, 0.0)
            for segment in range(len(segments.says)):
                if segments.weights[segment, m] > LEAST_SAY:
                    clear(segments.ledger, segment, PENDING)
                    clear(segments.ledger, segment, LEARNED)
                    put(segments.leads[segment], _LEAD, 0.0)
    return found


@inner
def learn_pending(segments: Segments, segment: int, allowed: Floats) -> bool:
    """Take a segment's step. Returns whether that upset weights that had long been served."""
    ledger, leads = segments.ledger, segments.leads[segment]
    totals, moments = ledger.totals[segment, PENDING], ledger.moments[segment, PENDING]
    worth = max(unit(totals), unit(ledger.totals[segment, LEARNED]))
    push(leads, _LEAD, totals[AHEAD] / worth, _MOST_LEAD)
    keep = np.exp2(-totals[RECORDS] / _HALF_LIFE)
    for m in range(len(allowed)):
        moments[_PLAYED, m] = totals[MASS] * segments.weights[segment, m]
        won = _CHALLENGE * (moments[_GAIN, m] - _CHALLENGE * moments[_VARIANCE, m])
        push(leads, 1 + m, allowed[m] * won / worth, math.inf)
        if leads[1 + m, VALUE] > _BREAK_LEAD:
            keep = 0.0
    settled = segments.says[segment] == 1.0 and ledger.totals[segment, LEARNED, RECORDS] > _SETTLED
    combine(ledger, segment, LEARNED, keep, PENDING, 1.0)
    clear(ledger, segment, PENDING)
    if keep == 0.0:
        for m in range(len(allowed)):
            put(leads, 1 + m, 0.0)
    return bool(settled and keep == 0.0)


@inner
def solve(
    segments: Segments, segment: int, learners: Learners, allowed: Floats, problem: Problem
) -> None:
    """A Newton step from the mean of the weights in use, held back toward the global ones."""
    totals = segments.ledger.totals[segment, LEARNED]
    moments = segments.ledger.moments[segment, LEARNED]
    shared, weights = learners.ledger.moments[ONLY, LEARNED], segments.weights[segment]
    models, prior, scales = len(allowed), PRIOR * unit(totals), problem.sides[0]
    lead = segments.leads[segment, _LEAD, VALUE]
    say = 1.0 / (1.0 + math.exp(_EVEN_LEAD - lead))
    segments.says[segment] = 0.0 if say < LEAST_SAY else 1.0 if say > 1.0 - LEAST_SAY else say
    if totals[MASS] == 0.0:
        for m in range(models):
            weights[m] = learners.mixed[m]
        return
    for m in range(models):
        variance = ftrl.curvature(shared, m, m)
        scales[m] = (
            math.sqrt(max(moments[_VARIANCE, m], 0.0) / variance) if variance > 1e-9 else 0.0
        )
    for m in range(models):
        centre = 0.0
        for other in range(models):
            problem.curvature[m, other] = (
                scales[m] * scales[other] * ftrl.curvature(shared, m, other)
            )
            centre += problem.curvature[m, other] * moments[_PLAYED, other]
        problem.curvature[m, m] += prior
        problem.pull[m] = moments[_GAIN, m] + centre / totals[MASS] + prior * learners.mixed[m]
    minimize(problem, allowed, weights)
