"""Reads several sources in event-time order, so that a backlog comes as it would have live."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tidemix.transport.port import Source
from tidemix_protocol.arrays import Integers
from tidemix_protocol.batch import NO_TIME

Item = TypeVar("Item")

# How many followers judge an item's time. More see through a longer run of wrong dates.
LOOKAHEAD = 15
# A source with this many items waiting is not read until the others catch up.
SATURATED = 2000

_NEVER = np.iinfo(np.int64).max


class _Queue(Generic[Item]):
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.times = self.positions = self.due = np.empty(0, np.int64)
        self.end = 0
        self.reported = 0

    def add(self, items: list[Item], times: Integers, positions: Integers) -> None:
        settled = max(0, len(self.items) - LOOKAHEAD)
        self.items += items
        self.times = np.concatenate([self.times, times])
        self.positions = np.concatenate([self.positions, positions])
        self.due = np.concatenate([self.due[:settled], _due(self.times[settled:])])

    def order(self, complete: bool) -> Integers:
        """When each item is due, as far as that is known. It never falls."""
        return np.maximum.accumulate(self.due if complete else self.due[:-LOOKAHEAD])

    def take(self, count: int) -> list[Item]:
        taken, self.items = self.items[:count], self.items[count:]
        self.times, self.positions = self.times[count:], self.positions[count:]
        self.due = self.due[count:]
        return taken

    @property
    def position(self) -> int:
        return int(self.positions[0]) if self.items else self.end


class Interleaver(Generic[Item]):
    """Each source keeps its own order. The result does not depend on how batches are cut."""

    def __init__(self) -> None:
        self._queues: dict[Source, _Queue[Item]] = {}

    def add(
        self, source: Source, items: list[Item], times: Integers, positions: Integers, end: int
    ) -> None:
        queue = self._queues.setdefault(source, _Queue())
        queue.add(items, times, positions)
        queue.end = end

    def saturated(self) -> list[Source]:
        return [source for source, queue in self._queues.items() if len(queue.items) >= SATURATED]

    def release(self, lag: Mapping[Source, int], most: int) -> tuple[list[Item], dict[Source, int]]:
        """Take up to `most` items before which nothing unread can come.

        An idle source holds back none. Also returns the positions that have moved.
        """
        sources = sorted({*lag, *self._queues})
        queues = [self._queues.setdefault(source, _Queue()) for source in sources]
        if all(not queue.items and queue.end == queue.reported for queue in queues):
            return [], {}
        unread = [lag.get(source, 0) > 0 for source in sources]
        orders = [queue.order(not more) for queue, more in zip(queues, unread, strict=True)]
        # Equal times go in the order of their sources, so the horizon is a time and a rank.
        horizon, last_rank = min(
            ((order[-1], rank) if len(order) else (NO_TIME, rank - 1))
            if unread[rank]
            else (_NEVER, rank)
            for rank, order in enumerate(orders)
        )
        due = [
            order[: order.searchsorted(horizon, "right" if rank <= last_rank else "left")]
            for rank, order in enumerate(orders)
        ]
        ranks = np.repeat(np.arange(len(due)), [len(times) for times in due])
        turns = ranks[np.concatenate(due).argsort(kind="stable")[:most]]
        counts = np.bincount(turns, minlength=len(queues)).tolist()
        taken = [iter(queue.take(count)) for queue, count in zip(queues, counts, strict=True)]
        progress = {}
        for source, queue in zip(sources, queues, strict=True):
            if queue.position != queue.reported:
                progress[source] = queue.reported = queue.position
        return list(map(next, map(taken.__getitem__, turns.tolist()))), progress


def _due(times: Integers) -> Integers:
    """An item dated after most of its followers goes with them.

    Otherwise one document from 2099 would hold back its whole partition.
    """
    later = np.concatenate([np.where(times == NO_TIME, _NEVER, times), [_NEVER] * (LOOKAHEAD + 1)])
    followers = sliding_window_view(later[1:], len(times))[:LOOKAHEAD]
    earlier = (followers < times).sum(axis=0, dtype=np.int8)
    timed = (followers != _NEVER).sum(axis=0, dtype=np.int8)
    return np.where(2 * earlier > timed, followers.min(axis=0), times)
