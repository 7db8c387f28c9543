"""The build side of a windowed hash join: recent clicks, found by their impression's key.

Clicks stand in a ring in the order of their arrival, numbered from 0, and expire from its old end.
A hash table with chaining leads from a key to its clicks, newest first. A chain ends at the first
click that has expired, so nothing is ever unlinked.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.join.check import OUTCOMES
from tidemix.kernel import inner, kernel
from tidemix.kernel.memory import prefetch
from tidemix_protocol.arrays import Integers

Keys = NDArray[np.uint64]
"""64-bit hashes of the join key."""

_CLICK = np.dtype(
    [
        ("key", np.uint64),
        ("time", np.int64),
        ("position", np.int64),  # in its source
        ("back", np.uint32),  # how many clicks earlier the next of its chain came, or 0
        ("source", np.uint16),
        ("counted", np.bool_),  # whether it has been given an outcome
    ]
)
_COUNTS = np.dtype([(name, np.int64) for name in OUTCOMES])

_FIRST_CAPACITY = 1 << 12
# One key with endless clicks, such as "null", must not make each lookup walk them all.
_LONGEST_CHAIN = 1000
# A click with no impression in its window is late if that impression is remembered, else orphaned.
# These many buckets of four 32-bit fingerprints remember the last few million, in 32 MiB.
_BUCKETS = 1 << 21
# The buckets are far larger than the cache, so each is asked for this many rows before its turn.
_AHEAD = 16


class _Table(NamedTuple):
    ring: NDArray[np.void]
    """Click n is at n modulo its length, a power of two."""
    heads: Integers
    """For each hash slot, the number of its newest click, or -1."""
    labelled: NDArray[np.uint32]
    """[bucket, age] fingerprints of the impressions that have been labelled."""
    outcomes: NDArray[np.void]
    """One record of counts."""


class ClickTable:
    """An impression is clicked if a click with its key is dated within `window` of it.

    That holds either way, since the clocks of the two may differ.

    >>> table = ClickTable(window=10)
    >>> table.add(np.array([7, 7, 8], np.uint64), np.array([3, 5, 50]), 0, np.arange(3))
    >>> table.label(np.array([7, 8, 9], np.uint64), np.array([0, 1, 2])).tolist()
    [1, 0, 0]
    >>> table.take_outcomes()
    {'matched': 1, 'repeated': 1, 'late': 1, 'orphaned': 0}
    """

    def __init__(self, window: int) -> None:
        self._window = window
        self._oldest = self._next = 0
        self._table = _Table(
            np.zeros(_FIRST_CAPACITY, _CLICK),
            np.full(_FIRST_CAPACITY, -1),
            np.zeros((_BUCKETS, 4), np.uint32),
            np.zeros(1, _COUNTS),
        )

    def __len__(self) -> int:
        return self._next - self._oldest

    def add(self, keys: Keys, times: Integers, source: int, positions: Integers) -> None:
        while len(self) + len(keys) > len(self._table.ring):
            self._grow()
        _add(self._table, self._next, keys, times, source, positions)
        self._next += len(keys)

    def label(self, keys: Keys, times: Integers) -> Integers:
        """1 for each impression that was clicked, else 0."""
        labels = np.zeros(len(keys), np.int64)
        _label(self._table, self._oldest, keys, times, self._window, labels)
        return labels

    def expire(self, before: int, orphans_from: int, sources: int) -> Integers:
        """Drop the oldest clicks, up to the first that is not dated `before`.

        Those from `orphans_from` on that have no outcome count as orphaned. Returns, for each
        source, the position of the last click that was dropped, or -1.
        """
        last = np.full(sources, -1)
        self._oldest = _expire(self._table, self._oldest, self._next, before, orphans_from, last)
        return last

    def take_outcomes(self) -> dict[str, int]:
        """How many clicks have had each outcome since the last call."""
        outcomes = self._table.outcomes
        counts = dict(zip(OUTCOMES, outcomes[0].item(), strict=True))
        outcomes[:] = 0
        return counts

    def _grow(self) -> None:
        ring = self._table.ring
        # Doubled, the ring has each click at its number modulo the new length.
        doubled = np.concatenate([ring, ring])
        self._table = self._table._replace(ring=doubled, heads=np.full(len(doubled), -1))
        _relink(self._table, self._oldest, self._next)


@inner
def _link(table: _Table, number: int) -> None:
    mask = len(table.ring) - 1
    click = table.ring[number & mask]
    slot = np.int64(click["key"]) & mask
    previous = table.heads[slot]
    click["back"] = number - previous if previous >= 0 and number - previous <= mask else 0
    table.heads[slot] = number


@inner
def _fingerprint(key: np.uint64) -> tuple[np.int64, np.uint32]:
    """Its bucket, and a value that is never the 0 of an empty entry."""
    return np.int64(key) & (_BUCKETS - 1), np.uint32(key >> np.uint64(32) | np.uint64(1))


@kernel
def _relink(table: _Table, oldest: int, end: int) -> None:
    for number in range(oldest, end):
        _link(table, number)


@kernel
def _add(
    table: _Table, first: int, keys: Keys, times: Integers, source: int, positions: Integers
) -> None:
    for row in range(len(keys)):
        prefetch(table.labelled, _fingerprint(keys[min(row + _AHEAD, len(keys) - 1)])[0])
        click = table.ring[(first + row) & (len(table.ring) - 1)]
        click["key"], click["time"] = keys[row], times[row]
        click["source"], click["position"] = source, positions[row]
        bucket, fingerprint = _fingerprint(keys[row])
        click["counted"] = fingerprint in table.labelled[bucket]
        table.outcomes[0]["late"] += click["counted"]
        _link(table, first + row)


@kernel
def _label(
    table: _Table, oldest: int, keys: Keys, times: Integers, window: int, labels: Integers
) -> None:
    mask, outcomes = len(table.ring) - 1, table.outcomes[0]
    for row in range(len(keys)):
        prefetch(table.labelled, _fingerprint(keys[min(row + _AHEAD, len(keys) - 1)])[0])
        number, found = table.heads[np.int64(keys[row]) & mask], 0
        for _ in range(_LONGEST_CHAIN):
            if number < oldest:
                break
            click = table.ring[number & mask]
            delay = click["time"] - times[row]
            if click["key"] == keys[row] and delay >= -window:
                labels[row] |= delay <= window
                if not click["counted"]:
                    click["counted"] = True
                    found += delay <= window
                    outcomes["late"] += delay > window
            number = number - click["back"] if click["back"] else -1
        outcomes["matched"] += min(found, 1)
        outcomes["repeated"] += max(found - 1, 0)
        bucket, fingerprint = _fingerprint(keys[row])
        recent = table.labelled[bucket]
        for age in range(len(recent) - 1, 0, -1):
            recent[age] = recent[age - 1]
        recent[0] = fingerprint


@kernel
def _expire(
    table: _Table, oldest: int, end: int, before: int, orphans_from: int, last: Integers
) -> int:
    for number in range(oldest, end):
        click = table.ring[number & (len(table.ring) - 1)]
        if click["time"] >= before:
            return number
        table.outcomes[0]["orphaned"] += not click["counted"] and click["time"] >= orphans_from
        last[click["source"]] = click["position"]
    return end
