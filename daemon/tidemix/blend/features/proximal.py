"""Per-coordinate FTRL-Proximal (McMahan et al., 2013, "Ad click prediction: a view from the
trenches"), at several learning rates α side by side.

A record's log odds are those of the corrected blend plus Σ w x over its tokens, and its gradient is
g = u (p - y) x. Each slot keeps n = Σ u p (1 - p) x², and for each rate z = Σ (g - σ w), where σ is
what that record adds to √n / α. Its weight is

    w = 0 if |z| ≤ λ₁,  or else  -(z - sign(z) λ₁) / ((β + √n) / α + λ₂).

The paper's n is Σ g². This is its expectation, with which a rare click does not slow down its own
step, and which the rates can share. No one rate suits all streams, so they are mixed, along with
"no features", by how well each has lately predicted (mixing.py).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.blend import mixing
from tidemix.blend.layout import Record, Records
from tidemix.kernel import inlined, inner, kernel
from tidemix.kernel.memory import prefetch
from tidemix_protocol.arrays import Bytes, Floats, Integers, Mask, Singles
from tidemix_protocol.correction import MAX_SHIFT

RATES = np.array([0.01, 0.03, 0.09, 0.27], np.float32)
SLOT = np.dtype([("curvature", np.float32), ("linear_term", np.float32, len(RATES))])
"""n, and z for each rate."""

UNUSED, STORED, CHANGED = range(3)
"""What has happened to a slot: nothing, nothing since the table was last stored whole, or more."""

# A larger λ₁ gives a smaller model, and takes more sightings before a token has a weight.
_BETA, _L1, _L2 = np.float32(0.1), np.float32(0.7), np.float32(1.0)
# Past this n a slot's rate falls no further, so that it can follow a change after any time.
_MAX_CURVATURE = np.float32(1e5)
# However important a record is, its gradient counts as no more than this many surprises.
_MAX_GRADIENT = 5.0
# "No features" is the last candidate, and starts with 9 parts in 10.
_HEAD_STARTS = np.array([0.0] * len(RATES) + [3.6])
_MAX_DEFICITS = np.full(len(RATES) + 1, 9.0)


class Table(NamedTuple):
    slots: Records
    marks: Bytes
    weighted: Mask
    """Whether a slot may have a weight. Most have been seen too seldom, and no model reads them."""
    leads: Floats
    """Of each rate, and of "no features"."""


class Training(NamedTuple):
    """Records with their tokens, as in `Features`."""

    starts: Integers
    slots: NDArray[np.uint32]
    values: Singles
    notes: Records


class Workspace(NamedTuple):
    """A record's slots are copied side by side, so that loops over them use vector instructions."""

    curvature: Singles
    root: Singles
    """√n."""
    root_step: Singles
    """What the record adds to it."""
    linear_term: Singles
    """[rate, token], as are the next two: z."""
    weight_per_rate: Singles
    linear_step: Singles
    shifts: Floats
    gradients: Singles
    mixing_weights: Floats


def new_workspace(tokens: int) -> Workspace:
    rates = len(RATES)
    return Workspace(
        curvature=np.zeros(tokens, np.float32),
        root=np.zeros(tokens, np.float32),
        root_step=np.zeros(tokens, np.float32),
        linear_term=np.zeros((rates, tokens), np.float32),
        weight_per_rate=np.zeros((rates, tokens), np.float32),
        linear_step=np.zeros((rates, tokens), np.float32),
        shifts=np.zeros(rates),
        gradients=np.zeros(rates, np.float32),
        mixing_weights=np.zeros(rates + 1),
    )


def has_weight(slots: Records) -> Mask:
    return np.asarray((np.abs(slots["linear_term"]) > _L1).any(axis=1))


@inner
def _weight_per_rate(linear_term: Any, root: Any, rate: Any) -> Any:
    """w / α, given z and √n."""
    return (min(max(linear_term, -_L1), _L1) - linear_term) / (_BETA + root + _L2 * rate)


@inner
def _label_probability(log_odds: float, label: float) -> float:
    toward_label = min(max(log_odds if label else -log_odds, -MAX_SHIFT), MAX_SHIFT)
    return 1.0 / (1.0 + math.exp(-toward_label))


@kernel
def learn(table: Table, records: Training, order: Integers, work: Workspace) -> None:
    for i in range(len(order)):
        following = order[min(i + 1, len(order) - 1)]
        for token in range(records.starts[following], records.starts[following + 1]):
            prefetch(table.slots, records.slots[np.uint64(token)])
        tokens = slice(records.starts[order[i]], records.starts[order[i] + 1])
        slots, values = records.slots[tokens], records.values[tokens]
        _predict(table, slots, values, work)
        curvature = np.float32(_judge(table.leads, records.notes[order[i]], work))
        _update(table, slots, values, curvature, work)


@inlined
def _predict(table: Table, slots: NDArray[np.uint32], values: Singles, work: Workspace) -> None:
    """Find Σ w x at each rate."""
    for t in range(len(slots)):
        slot = table.slots[slots[t]]
        work.curvature[t] = slot.curvature
        for j in range(len(RATES)):
            work.linear_term[j, t] = slot.linear_term[j]
    for t in range(len(slots)):
        work.root[t] = math.sqrt(work.curvature[t])
    for j in range(len(RATES)):
        linear_term, weights, total = work.linear_term[j], work.weight_per_rate[j], np.float32(0.0)
        for t in range(len(slots)):
            weights[t] = _weight_per_rate(linear_term[t], work.root[t], RATES[j])
            total += weights[t] * values[t]
        work.shifts[j] = RATES[j] * total


@inlined
def _update(
    table: Table, slots: NDArray[np.uint32], values: Singles, curvature: Any, work: Workspace
) -> None:
    """It adds to the slots, so one that the record has twice learns twice."""
    for t in range(len(slots)):
        grown = min(work.curvature[t] + curvature * values[t] * values[t], _MAX_CURVATURE)
        work.root_step[t] = math.sqrt(grown) - work.root[t]
    for j in range(len(RATES)):
        steps, weights, gradient = work.linear_step[j], work.weight_per_rate[j], work.gradients[j]
        for t in range(len(slots)):
            steps[t] = gradient * values[t] - work.root_step[t] * weights[t]
    for t in range(len(slots)):
        slot, largest = table.slots[slots[t]], _L1
        slot.curvature = min(slot.curvature + curvature * values[t] * values[t], _MAX_CURVATURE)
        for j in range(len(RATES)):
            slot.linear_term[j] += work.linear_step[j, t]
            largest = max(largest, abs(slot.linear_term[j]))
        table.marks[slots[t]], table.weighted[slots[t]] = CHANGED, largest > _L1


@inlined
def _judge(leads: Floats, note: Record, work: Workspace) -> float:
    """Score each rate on a record, and find its g for x = 1. Returns their mean u p (1 - p)."""
    without, curvature = _label_probability(note.log_odds, note.label), 0.0
    importance = min(note.importance, _MAX_GRADIENT / (1.0 - without))
    for j in range(len(RATES)):
        p = _label_probability(note.log_odds + work.shifts[j], note.label)
        leads[j] += importance * math.log(p / without)
        error = min(importance * (1.0 - p), _MAX_GRADIENT)
        work.gradients[j] = -error if note.label else error
        curvature += error * p / len(RATES)
    mixing.limit(leads, _HEAD_STARTS, _MAX_DEFICITS)
    return curvature


@kernel
def mixed_weights(table: Table, slots: Integers, work: Workspace, out: Singles) -> None:
    """The weight of each of these slots, averaged over the rates."""
    mixing.weigh(table.leads, _HEAD_STARTS, _MAX_DEFICITS, work.mixing_weights)
    for i in range(len(slots)):
        prefetch(table.slots, slots[min(i + 32, len(slots) - 1)])
        slot, total = table.slots[slots[i]], 0.0
        root = math.sqrt(slot.curvature)
        for j in range(len(RATES)):
            per_rate = _weight_per_rate(slot.linear_term[j], root, RATES[j])
            total += work.mixing_weights[j] * RATES[j] * per_rate
        out[i] = total
