"""Notices labels that are wrong for all models together, before they are learned.

Alarms are CUSUMs. One for each class counts the other labels that should have come and did not;
it reads labels alone, so no broken model can raise it. One more rises while every model that used
to agree with the labels says their opposite. Records wait unlearned while an alarm is raised a
little, and are dropped once it is raised all the way.
"""

import math
from typing import NamedTuple

import numpy as np

from tidemix.blend.block import FIRST_MODEL, UNIFORM, Block
from tidemix.blend.ftrl import MASS, RECORDS, SQUARES, unit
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
from tidemix.kernel import indexes, inner
from tidemix_protocol.arrays import Floats

TRUST, DOUBT, HOLD = range(3)
_ALARM, _FORESEEN, _COUNTS = (SQUARES + 1 + i for i in indexes(3))
_AGREEMENT, _PRESENCE = indexes(2)
(_RATE,) = indexes(1)
_HELD, _INVERTED, _STUCK = indexes(3)

# Alarm levels, in labels missed. Waiting costs little, so it starts early; a hold must be sure.
_DOUBT_LEVEL = 2.0
_HOLD_LEVEL = 30.0
# What a label that does come takes off. An alarm rises below about one in this many of the usual.
_RELIEF = 7.0
# After this many of them, a feed is alive and its low rate is real.
_SIGNS_OF_LIFE = 300.0
# What is usual fades over this many labels of the rarer classes, however long those take to come.
_HALF_LIFE = 500.0
# There are no good weights to keep before this many records.
_WARM_UP = 500.0
# How much better than a guess a model must usually do for its opposite to mean anything.
_CREDIBLE = 0.02
# However important a record is, it takes many to show that labels are inverted.
_LOUDEST_VOTE = 3.0
# A witness this many standard errors from inverted shows that the labels are not.
_SURE_OBJECTION = 3.5


class Guard(NamedTuple):
    ledger: Ledger
    """Totals go on with the alarm level, the uniform blend's Σ u p, each class's count and each
    class's importance. Moments are each witness's Σ u (p - 1/classes) and Σ u."""
    alarms: Floats
    """Gauges: whether it holds, the alarm for inverted labels, and one for each class."""


def new_guard(models: int, classes: int) -> Guard:
    return Guard(
        new_ledger(1, 2, _COUNTS + 2 * classes, (2, 1 + models)), new_gauges(_STUCK + classes)
    )


@inner
def is_held(guard: Guard) -> bool:
    return bool(guard.alarms[_HELD, VALUE] > 0.0)


@inner
def _tolerance(usual: Floats) -> float:
    """Labels that always come in runs keep the alarms raised, and so raise the levels too."""
    return float(max(1.0, usual[_ALARM] / max(usual[RECORDS], 1.0)))


@inner
def _highest(alarms: Floats) -> float:
    highest = 0.0
    for i in range(len(alarms)):
        highest = max(highest, alarms[i, VALUE])
    return highest


@inner
def _commonest(totals: Floats, classes: int) -> int:
    commonest = 0
    for label in range(classes):
        if totals[_COUNTS + label] > totals[_COUNTS + commonest]:
            commonest = label
    return commonest


@inner
def observe(guard: Guard, block: Block, size: int, votes: Floats) -> None:
    """Add a block to the pending row, and move the alarms by each record. `votes` is scratch."""
    ledger, alarms = guard
    totals, usual = ledger.totals[ONLY, PENDING], ledger.totals[ONLY, LEARNED]
    classes, ceiling = len(alarms) - _STUCK, _HOLD_LEVEL * _tolerance(usual)
    for i in range(size):
        label, weight = block.labels[i], block.weights[i]
        totals[_COUNTS + label] += 1.0
        totals[_COUNTS + classes + label] += weight
        totals[_FORESEEN] += weight * block.chances[UNIFORM, i]
        totals[MASS] += weight
        totals[SQUARES] += weight * weight
    totals[RECORDS] += size
    _poll_witnesses(guard, block, votes)
    _raise(alarms, _INVERTED, votes, size, ceiling)
    for label in range(classes):
        # A rate learned from few labels is taken at the low end of what it may be.
        others = max(usual[RECORDS] - usual[_COUNTS + label], 0.0)
        missed = max(others - 2.0 * math.sqrt(others), 0.0) / max(usual[RECORDS], 1.0)
        for i in range(len(votes)):
            votes[i] = missed if block.labels[i] == label else -_RELIEF
        _raise(alarms, _STUCK + label, votes, size, ceiling)
    totals[_ALARM] += size * _highest(alarms[_INVERTED:])


@inner
def _raise(alarms: Floats, index: int, votes: Floats, size: int, ceiling: float) -> None:
    """`push` each vote in turn."""
    total, tail = 0.0, 0.0
    for i in range(size - 1, -1, -1):
        total += votes[i]
        tail = max(tail, total)
    if alarms[index, VALUE] + total < tail:
        put(alarms, index, min(tail, ceiling))
    else:
        push(alarms, index, total, ceiling)


@inner
def _usual_agreement(guard: Guard, witness: int) -> float:
    """By how much more than a guess a witness usually favours the true label."""
    moments = guard.ledger.moments[ONLY, LEARNED]
    return float(moments[_AGREEMENT, witness] / max(moments[_PRESENCE, witness], 1e-300))


@inner
def _poll_witnesses(guard: Guard, block: Block, votes: Floats) -> None:
    """Fill in each record's evidence that its label is inverted, in about nats.

    The usual rate of the label is a witness like a model. It takes two witnesses to tell inverted
    labels from an inverted model.
    """
    usual, moments = guard.ledger.totals[ONLY, LEARNED], guard.ledger.moments[ONLY, PENDING]
    classes, weights = len(guard.alarms) - _STUCK, block.weights
    guess, voters = 1.0 / classes, 0
    for i in range(len(votes)):
        rate = (usual[_COUNTS + classes + block.labels[i]] + guess) / (usual[MASS] + 1.0)
        moments[_AGREEMENT, _RATE] += weights[i] * (rate - guess)
        moments[_PRESENCE, _RATE] += weights[i]
        votes[i] = 0.0
    for witness in range(1, moments.shape[1]):
        row, agreement, presence = block.chances[FIRST_MODEL + witness - 1], 0.0, 0.0
        credible = _usual_agreement(guard, witness) > _CREDIBLE
        for i in range(len(votes)):
            weight = weights[i] if row[i] > 0.0 else 0.0
            agreement += weight * (row[i] - guess)
            presence += weight
            votes[i] -= credible * weight * (row[i] - guess)
        moments[_AGREEMENT, witness] += agreement
        moments[_PRESENCE, witness] += presence
        voters += credible and presence > 0.0
    quorum = voters >= (1 if _usual_agreement(guard, _RATE) > _CREDIBLE else 2)
    scale = 2.0 * classes / (max(voters, 1) * unit(usual))
    for i in range(len(votes)):
        votes[i] = min(max(votes[i] * scale, -_LOUDEST_VOTE), _LOUDEST_VOTE) if quorum else -1.0


@inner
def _objection(guard: Guard) -> float:
    """How surely, in standard errors, some witness shows that the pending labels are not inverted.

    A credible witness does so by being less than halfway to its opposite, any other by doing much
    better than inverted labels would explain.
    """
    pending, moments = guard.ledger.totals[ONLY, PENDING], guard.ledger.moments[ONLY, PENDING]
    classes, strongest = len(guard.alarms) - _STUCK, -math.inf
    if guard.alarms[_INVERTED, VALUE] == 0.0 or pending[_FORESEEN] * classes > pending[MASS]:
        return math.inf
    for witness in range(moments.shape[1]):
        usual, presence = _usual_agreement(guard, witness), moments[_PRESENCE, witness]
        if presence > 0.0:
            bar = -usual * 2.0 / classes**2 if usual > _CREDIBLE else 5.0 * _CREDIBLE - usual
            excess = moments[_AGREEMENT, witness] - presence * bar
            strongest = max(strongest, 2.0 * excess / math.sqrt(presence * unit(pending)))
    return strongest


@inner
def judge(guard: Guard) -> int:
    """Whether the pending records are to be learned, kept waiting or dropped."""
    ledger, alarms = guard
    pending, usual = ledger.totals[ONLY, PENDING], ledger.totals[ONLY, LEARNED]
    classes, tolerance, held = len(alarms) - _STUCK, _tolerance(usual), is_held(guard)
    level, commonest = _highest(alarms[_INVERTED:]) / tolerance, _commonest(pending, classes)
    stuck = alarms[_STUCK + commonest, VALUE] / tolerance
    if held and stuck < _DOUBT_LEVEL <= _highest(alarms[_STUCK:]) / tolerance:
        # Stuck on another label now, as when a backlog of clicks arrives: that is no sign of life.
        clear(ledger, ONLY, PENDING)
    rarer = pending[RECORDS] - pending[_COUNTS + commonest]
    real, sure = usual[RECORDS] < _WARM_UP, False
    if level >= _DOUBT_LEVEL:
        objection = _objection(guard)
        # A run of one label is real if the models saw it coming, as in a file sorted by label.
        surprise = 1.0 - usual[_COUNTS + classes + commonest] / max(usual[MASS], 1e-300)
        foreseen = pending[MASS] - pending[_FORESEEN] < pending[MASS] * surprise / 3
        alive = rarer >= _SIGNS_OF_LIFE or (not held and (foreseen or stuck < _DOUBT_LEVEL))
        real |= alive and objection > _SURE_OBJECTION
        sure = (level if objection < 0.0 else stuck) > _HOLD_LEVEL - 1e-9
    if real:
        pending[_ALARM] = 0.0
        for i in range(len(alarms)):
            put(alarms, i, 0.0)
    elif held or sure:
        if held != (level >= _DOUBT_LEVEL):
            put(alarms, _HELD, 1.0 - held)
        if level < _DOUBT_LEVEL:
            clear(ledger, ONLY, PENDING)
        return HOLD
    elif level >= _DOUBT_LEVEL * tolerance:
        return DOUBT
    combine(ledger, ONLY, LEARNED, np.exp2(-rarer / _HALF_LIFE), PENDING, 1.0)
    clear(ledger, ONLY, PENDING)
    return TRUST
