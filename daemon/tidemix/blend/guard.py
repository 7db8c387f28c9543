"""Notices labels that are wrong for all models together, before they are learned.

Alarms are CUSUMs. One for each class counts the other labels that should have come and did not;
it reads labels alone, so no broken model can raise it. One more rises while every model that used
to agree with the labels says their opposite. Records wait unlearned while an alarm is raised a
little, and are dropped once it is raised all the way.
"""

import math
from typing import NamedTuple

import numpy as np

from tidemix.blend.block import BLOCK, FIRST_MODEL, UNIFORM, Block
from tidemix.blend.compiled import Floats, indexes, inner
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

TRUST, DOUBT, HOLD = indexes(3)
_RECORDS, _MASS, _ALARM, _FORESEEN, _COUNTS = indexes(5)
_AGREEMENT, _PRESENCE = indexes(2)
_HELD, _INVERTED, _STUCK = indexes(3)

# Alarm levels, in labels missed. Waiting costs little, so it starts early; a hold must be sure.
_DOUBT_LEVEL = 3.0
_HOLD_LEVEL = 30.0
# What a label that does come takes off. An alarm rises below about one in this many of the usual.
_RELIEF = 7.0
# After this many of them, a feed is alive and its low rate is real.
_SIGNS_OF_LIFE = 300.0
# What is usual fades over this many labels of the rarer classes, however long those take to come.
_HALF_LIFE = 500.0
# There are no good weights to keep before this many records.
_WARM_UP = 500.0
# How much better than a guess a model must usually do to count as a witness.
_WITNESS = 0.02


class Guard(NamedTuple):
    ledger: Ledger
    """Totals end in each class's count, then its importance. Moments: Σ u (p - 1/K) and Σ u."""
    alarms: Floats
    """Gauges: whether it holds, the alarm for inverted labels, and one for each class."""


def new_guard(models: int, classes: int) -> Guard:
    return Guard(new_ledger(1, 2, _COUNTS + 2 * classes, (2, models)), new_gauges(_STUCK + classes))


@inner
def is_held(guard: Guard) -> bool:
    return bool(guard.alarms[_HELD, VALUE] > 0.0)


@inner
def _tolerance(usual: Floats) -> float:
    """Labels that always come in runs keep the alarms raised, and so raise the levels too."""
    return float(max(1.0, usual[_ALARM] / max(usual[_RECORDS], 1.0)))


@inner
def _highest(alarms: Floats) -> int:
    highest = _INVERTED
    for i in range(_STUCK, len(alarms)):
        if alarms[i, VALUE] > alarms[highest, VALUE]:
            highest = i
    return highest  # type: ignore[no-any-return]


@inner
def observe(guard: Guard, block: Block, size: int, worth: float) -> None:
    """Move the alarms by a block. `worth` is the importance that counts as one record."""
    ledger, alarms = guard
    totals, usual = ledger.totals[ONLY, PENDING], ledger.totals[ONLY, LEARNED]
    classes = len(alarms) - _STUCK
    ceiling = _HOLD_LEVEL * _tolerance(usual)
    mass, by_rate = 0.0, 0.0
    for i in range(size):
        label, weight = block.labels[i], block.weights[i]
        totals[_COUNTS + label] += 1.0
        totals[_COUNTS + classes + label] += weight
        totals[_FORESEEN] += weight * block.chances[UNIFORM, i]
        mass += weight
        by_rate += weight * usual[_COUNTS + classes + label]
    for label in range(classes):
        same = 0
        for i in range(size):
            same += block.labels[i] == label
        others = max(usual[_RECORDS] - usual[_COUNTS + label], 0.0)
        surely = max(others - 2.0 * math.sqrt(others), 0.0) / max(usual[_RECORDS], 1.0)
        push(alarms, _STUCK + label, same * surely - (size - same) * _RELIEF, ceiling)
    push(alarms, _INVERTED, _inversion(guard, block, mass, by_rate) / worth, ceiling)
    totals[_RECORDS] += size
    totals[_MASS] += mass
    totals[_ALARM] += size * alarms[_highest(alarms), VALUE]


@inner
def _inversion(guard: Guard, block: Block, mass: float, by_rate: float) -> float:
    """How far past halfway to its opposite the least inverted witness is, in about nats.

    The usual rate of each label is a witness like a model. It takes two to tell inverted labels
    from an inverted model.
    """
    usual, moments = guard.ledger.totals[ONLY, LEARNED], guard.ledger.moments[ONLY]
    classes = len(guard.alarms) - _STUCK
    guess, usual_mass = 1.0 / classes, max(usual[_MASS], 1e-300)
    witnesses, best, agrees = 0, -math.inf, -guess
    for label in range(classes):
        rate = usual[_COUNTS + classes + label] / usual_mass
        agrees += rate * rate
    if agrees > _WITNESS:
        witnesses, best = 1, by_rate / usual_mass + mass * (agrees * guess - guess)
    for m in range(moments.shape[2]):
        row, agreement, presence = block.chances[FIRST_MODEL + m], 0.0, 0.0
        for i in range(BLOCK):
            weight = block.weights[i] if row[i] > 0.0 else 0.0
            agreement += weight * (row[i] - guess)
            presence += weight
        moments[PENDING, _AGREEMENT, m] += agreement
        moments[PENDING, _PRESENCE, m] += presence
        agrees = moments[LEARNED, _AGREEMENT, m] / max(moments[LEARNED, _PRESENCE, m], 1e-300)
        if agrees > _WITNESS and presence > 0.0:
            witnesses += 1
            best = max(best, agreement + presence * agrees * guess / classes * 2)
    return -4.0 * best if witnesses > 1 else -mass


@inner
def judge(guard: Guard) -> int:
    """Whether the pending records are to be learned, kept waiting or dropped."""
    ledger, alarms = guard
    pending, usual = ledger.totals[ONLY, PENDING], ledger.totals[ONLY, LEARNED]
    classes, highest, tolerance = len(alarms) - _STUCK, _highest(alarms), _tolerance(usual)
    level, held = alarms[highest, VALUE] / tolerance, alarms[_HELD, VALUE] > 0.0
    commonest = 0
    for label in range(classes):
        if pending[_COUNTS + label] > pending[_COUNTS + commonest]:
            commonest = label
    rarer = pending[_RECORDS] - pending[_COUNTS + commonest]
    real = usual[_RECORDS] < _WARM_UP
    if level >= _DOUBT_LEVEL and alarms[_INVERTED, VALUE] < _DOUBT_LEVEL:
        # A run of one label is real if the models saw it coming, as in a file sorted by label.
        rate = usual[_COUNTS + classes + commonest] / max(usual[_MASS], 1e-300)
        foreseen = 1.0 - pending[_FORESEEN] / max(pending[_MASS], 1e-300) < (1.0 - rate) / 3
        real |= rarer >= _SIGNS_OF_LIFE or (foreseen and not held)
    verdict = TRUST
    if real:
        pending[_ALARM] = 0.0
        for i in range(len(alarms)):
            put(alarms, i, 0.0)
    elif held:
        verdict = HOLD
        if level == 0.0:
            clear(ledger, ONLY, PENDING)
            put(alarms, _HELD, 0.0)
    elif level >= _HOLD_LEVEL * (1 - 1e-9):
        verdict = HOLD
        put(alarms, _HELD, 1.0)
    elif level >= _DOUBT_LEVEL * tolerance:
        verdict = DOUBT
    if verdict == TRUST:
        combine(ledger, ONLY, LEARNED, np.exp2(-rarer / _HALF_LIFE), PENDING, 1.0)
        clear(ledger, ONLY, PENDING)
    return verdict  # type: ignore[no-any-return]
