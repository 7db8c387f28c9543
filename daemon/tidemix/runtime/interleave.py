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
        self.times = self.positions = np.empty(0, np.int64)
        self.end = 0
        self.reported = 0

    def order(self, complete: bool) -> Integers:
        """When each item is due, as far as that is known. It never falls.

        An item dated after most of its followers goes with them, or one document from 2099 would
        hold back its whole partition.
        """
        padded = np.concatenate([self.times, np.full(LOOKAHEAD + 1, NO_TIME)])
        followers = sliding_window_view(padded[1:], LOOKAHEAD)[: len(self.times)]
        timed = followers != NO_TIME
        earlier = timed & (followers < self.times[:, None])
        ahead = np.flatnonzero(2 * earlier.sum(axis=1) > timed.sum(axis=1))
        due = self.times.copy()
        due[ahead] = followers[ahead].min(axis=1, where=timed[ahead], initial=_NEVER)
        return np.maximum.accumulate(due if complete else due[:-LOOKAHEAD])

    def take(self, count: int) -> list[Item]:
        taken, self.items = self.items[:count], self.items[count:]
        self.times, self.positions = self.times[count:], self.positions[count:]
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
        queue.items += items
        queue.times = np.concatenate([queue.times, times])
        queue.positions = np.concatenate([queue.positions, positions])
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
        return [next(taken[rank]) for rank in turns.tolist()], progress
