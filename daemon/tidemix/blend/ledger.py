"""Statistics that several workers can learn apart and add up.

Learning only ever scales a row, or adds one row to another, or adds new records to a row. So a
replica ends at `carry @ base + own`, where `base` is what it started from, and the same work
done on top of any other state is `carry @ other + own`. Keeping `carry` is all that it takes.
"""

from typing import NamedTuple

import numpy as np

from tidemix.kernel import indexes, inner
from tidemix_protocol.arrays import Floats

PENDING, LEARNED = indexes(2)
"""New records wait in the first row until the guard trusts them."""

VALUE, CARRY = indexes(2)
"""A gauge is a ledger of one number: its last axis holds these two."""

(ONLY,) = indexes(1)
"""The group of a ledger that has just one."""

# Decay would otherwise end among the subnormal numbers, where arithmetic is slow.
_NEGLIGIBLE = 1e-100


class Ledger(NamedTuple):
    """Rows of sums over records, for each of several groups."""

    carry: Floats
    """[group, row, row of the base]"""
    totals: Floats
    """[group, row, field]"""
    moments: Floats
    """[group, row, field, model]"""


def new_ledger(groups: int, rows: int, totals: int, moments: tuple[int, int]) -> Ledger:
    carry = np.tile(np.eye(rows), (groups, 1, 1))
    return Ledger(carry, np.zeros((groups, rows, totals)), np.zeros((groups, rows, *moments)))


def new_gauges(*shape: int) -> Floats:
    return np.tile([0.0, 1.0], (*shape, 1))


def carried(carry: Floats, rows: Floats) -> Floats:
    """`carry @ rows` in each group, whatever the shape of a row."""
    flat = rows.reshape(*rows.shape[:2], np.prod(rows.shape[2:]))
    return np.reshape(carry @ flat, rows.shape)


@inner
def combine(ledger: Ledger, group: int, row: int, keep: float, source: int, take: float) -> None:
    """row = keep * row + take * source"""
    carry, totals, moments = ledger
    for i in range(carry.shape[2]):
        value = keep * carry[group, row, i] + take * carry[group, source, i]
        carry[group, row, i] = value if value > _NEGLIGIBLE else 0.0
    for i in range(totals.shape[2]):
        value = keep * totals[group, row, i] + take * totals[group, source, i]
        totals[group, row, i] = value if abs(value) > _NEGLIGIBLE else 0.0
    into, other = moments[group, row].flat, moments[group, source].flat
    for i in range(moments.shape[2] * moments.shape[3]):
        value = keep * into[i] + take * other[i]
        into[i] = value if abs(value) > _NEGLIGIBLE else 0.0


@inner
def clear(ledger: Ledger, group: int, row: int) -> None:
    combine(ledger, group, row, 0.0, row, 0.0)


@inner
def put(gauges: Floats, index: int, value: float) -> None:
    """Set a gauge, whatever it held before."""
    gauges[index, VALUE] = value
    gauges[index, CARRY] = 0.0


@inner
def push(gauges: Floats, index: int, amount: float, ceiling: float) -> None:
    """Add to a gauge that stays between 0 and `ceiling`: a step of Page's CUSUM."""
    value = gauges[index, VALUE] + amount
    gauges[index, VALUE] = value
    if value < 0.0 or value > ceiling:
        put(gauges, index, min(max(value, 0.0), ceiling))
