"""The global weights: full-matrix FTRL learners that forget at different rates.

Each learner minimises the sum of its records' quadratics (block.py) exactly on the simplex. The
one that never forgets is served, until a faster one builds up a lead over it: that one is then
mixed in, and if the lead grows certain its memory replaces that of all slower learners.
"""

import math
from typing import NamedTuple

import numpy as np

from tidemix.blend.block import BLOCK, Block, blend_block, find_gains, log_likelihood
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

HALF_LIVES = np.array([np.inf, 32768.0, 4096.0, 768.0, 160.0])
LEARNERS = len(HALF_LIVES)

RECORDS, MASS, SQUARES, AHEAD = indexes(4)
"""Totals: Σ 1, Σ u and Σ u² of the importance weights u, then each learner's gain on the first."""

# In records' worth of curvature. More is steadier on few records, and slower to reach a corner.
PRIOR = 6.0
# The faster learners, which have fewer records to go by, are held back harder.
_FAST_PRIOR = 12.0
# The lead, in nats, at which a faster learner is given as much say as the slowest...
_EVEN_LEAD = 6.5
# ...and at which it takes over. By chance alone a lead reaches x about once in eˣ tries.
_BREAK_LEAD = 14.0
# What the fastest learner keeps when a settled stream breaks. Its last quadratics were taken at
# weights that were far off, and would hold it there. On a restless stream they serve it well.
_AFTER_BREAK = 0.15
# The most that one block adds to a lead, so that no lucky record takes over. Less reacts later.
_LUCK = 4.0
# A learner with less say than this gets none, which keeps the zeros exact.
LEAST_SAY = 0.1
# Where the main models are absent, the loss jumps as a stand-in's weight leaves 0. The quadratic is
# then taken at weights of at least this over the root of the records: more is calmer, and biased.
_STAND_IN = 0.05
# A learner is solved again once this part of its memory is new.
_STALE = 1 / 128


class Learners(NamedTuple):
    ledger: Ledger
    """After the pending row, one for each learner. Moments: the pull, then the curvature."""
    leads: Floats
    """Gauges of how far each learner has lately been ahead of the slowest."""
    weights: Floats
    """[learner, model]"""
    unsolved: Floats
    """The records that each learner has taken in since its weights were found."""
    mixed: Floats
    """The global weights."""


def new_learners(models: int) -> Learners:
    ledger = new_ledger(1, LEARNED + LEARNERS, AHEAD + LEARNERS, (1 + models, models))
    weights = np.zeros((LEARNERS, models))
    return Learners(ledger, new_gauges(LEARNERS), weights, np.zeros(LEARNERS), np.zeros(models))


class Scratch(NamedTuple):
    """Room for what `block.blend_block` and `block.find_gains` fill in."""

    blended: Floats
    mass: Floats
    bends: Floats
    gains: Floats
    scaled: Floats
    centre: Floats
    live: Floats
    """The probability that the weights of the moment give each true label."""


def new_scratch(models: int) -> Scratch:
    blended, mass, bends, scaled, live = np.zeros((5, BLOCK))
    return Scratch(blended, mass, bends, np.zeros((models, BLOCK)), scaled, np.zeros(models), live)


@inner
def observe(
    learners: Learners, block: Block, common: float, allowed: Floats, scratch: Scratch
) -> None:
    """Add a block to the pending row. Leaves the global blend of each record in `scratch.live`."""
    totals, moments = learners.ledger.totals[ONLY, PENDING], learners.ledger.moments[ONLY, PENDING]
    blended, mass, bends, gains, scaled, centre, live = scratch
    weights, mixed = block.weights, learners.mixed
    for i in range(len(weights)):
        totals[RECORDS] += weights[i] > 0.0
        totals[MASS] += weights[i]
        totals[SQUARES] += weights[i] * weights[i]
    slowest, most = 0.0, _LUCK * unit(learners.ledger.totals[ONLY, LEARNED])
    for j in range(LEARNERS):
        blend_block(block.chances, learners.weights[j], blended, mass)
        likelihood = log_likelihood(blended, weights, common)
        slowest = slowest if j else likelihood
        totals[AHEAD + j] += min(likelihood - slowest, most)
    blend_block(block.chances, mixed, live, mass)
    least = 0.0
    for i in range(len(weights)):
        blended[i] = live[i]
        if weights[i] > 0.0 and mass[i] < 0.5:
            least = _STAND_IN / math.sqrt(1.0 + learners.ledger.totals[ONLY, LEARNED, RECORDS])
    for m in range(len(mixed)):
        centre[m] = max(mixed[m], least * allowed[m])
    if least:
        blend_block(block.chances, centre, blended, mass)
    find_gains(block.chances, allowed, blended, mass, gains, bends)
    # Each quadratic is -g·x + ½ bend (g·x - g·centre)². `mass` is reused for g·centre.
    for i in range(len(weights)):
        mass[i] = 0.0
    for m in range(len(mixed)):
        for i in range(len(weights)):
            mass[i] += centre[m] * gains[m, i]
    for m in range(len(mixed)):
        pull, square = 0.0, 0.0
        for i in range(len(weights)):
            scaled[i] = weights[i] * bends[i] * gains[m, i]
            pull += weights[i] * gains[m, i] + scaled[i] * mass[i]
            square += scaled[i] * gains[m, i]
        moments[0, m] += pull
        moments[1 + m, m] += square / 2
        for other in range(m):
            product = 0.0
            for i in range(len(weights)):
                product += scaled[i] * gains[other, i]
            moments[1 + m, other] += product


@inner
def curvature(moments: Floats, m: int, other: int) -> float:
    """It is kept as a half that adds to its transpose, which holds in any order of the models."""
    return float(moments[1 + m, other] + moments[1 + other, m])


@inner
def unit(totals: Floats) -> float:
    """The importance that counts as one record's worth of evidence."""
    return float(totals[SQUARES] / totals[MASS]) if totals[MASS] > 0.0 else 1.0


@inner
def learn_pending(learners: Learners, settled: bool) -> bool:
    """Move the pending row into every learner. Returns whether a faster one took over."""
    ledger, leads = learners.ledger, learners.leads
    pending = ledger.totals[ONLY, PENDING]
    records = pending[RECORDS]
    best = 0
    for j in range(LEARNERS):
        combine(ledger, ONLY, LEARNED + j, np.exp2(-records / HALF_LIVES[j]), PENDING, 1.0)
        learners.unsolved[j] += records
        worth = max(unit(pending), unit(ledger.totals[ONLY, LEARNED]))
        push(leads, j, pending[AHEAD + j] / worth, math.inf)
        if leads[j, VALUE] > leads[best, VALUE]:
            best = j
    clear(ledger, ONLY, PENDING)
    if leads[best, VALUE] < _BREAK_LEAD:
        return False
    for j in range(LEARNERS):
        put(leads, j, 0.0)
        if j < best:
            combine(ledger, ONLY, LEARNED + j, 0.0, LEARNED + best, 1.0)
    if settled:
        combine(ledger, ONLY, LEARNED + LEARNERS - 1, _AFTER_BREAK, PENDING, 0.0)
    return True


@inner
def top_lead(learners: Learners) -> float:
    top = 0.0
    for j in range(LEARNERS):
        top = max(top, learners.leads[j, VALUE])
    return top


@inner
def solve(learners: Learners, allowed: Floats, problem: Problem, everything: bool) -> None:
    """Find the weights of the learners that are stale, and mix them."""
    ledger, leads, weights, unsolved, mixed = learners
    models = len(mixed)
    for j in range(LEARNERS):
        totals, moments = ledger.totals[ONLY, LEARNED + j], ledger.moments[ONLY, LEARNED + j]
        if everything or unsolved[j] >= min(_STALE * max(models / 8, 1) * totals[RECORDS], 1024):
            unsolved[j] = 0.0
            prior = (_FAST_PRIOR if j else PRIOR) * unit(totals)
            for m in range(models):
                for other in range(models):
                    problem.curvature[m, other] = curvature(moments, m, other)
                problem.curvature[m, m] += prior
                # The slowest learner starts from the uniform blend, the others from the slowest.
                problem.pull[m] = moments[0, m] + (prior * weights[0, m] if j else 0.0)
            minimize(problem, allowed, weights[j])
    top = max(_EVEN_LEAD, top_lead(learners))
    for m in range(models):
        mixed[m] = 0.0
    total = 0.0
    for j in range(LEARNERS):
        behind = top - (leads[j, VALUE] if j else _EVEN_LEAD)
        if behind < -math.log(LEAST_SAY):
            say = math.exp(-behind)
            total += say
            for m in range(models):
                mixed[m] += say * weights[j, m]
    for m in range(models):
        mixed[m] /= total
