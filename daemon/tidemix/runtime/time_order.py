"""Where the records of a job in time order wait for their turn."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tidemix.event_time import without_future
from tidemix.learner import Learned
from tidemix.runtime.interleave import Arrivals, Interleaver
from tidemix.runtime.task import Work
from tidemix.transport.port import Rejection, Source


def in_rows(records: Sequence[Any], rejections: Mapping[int, Rejection]) -> list[Any]:
    """The accepted records, with the rejections put back at their rows."""
    items = list(records)
    for row in sorted(rejections):
        items.insert(row, rejections[row])
    return items


class TimeOrder:
    """A rejection waits in line too, so that it commits with the position that passes it."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self.waiting: Interleaver[Any] = Interleaver()
        self.now: int | None = None
        """The wall time, on a live stream."""

    def add(self, source: Source, items: list[Any], arrivals: Arrivals, end: int) -> None:
        times, positions, sizes = arrivals
        times = without_future(times, self.now)
        if len(starts := np.flatnonzero(np.diff(positions, prepend=-1))) < len(positions):
            # The records of one message wait together, since no commit can come between them.
            items = [items[start:stop] for start, stop in pairwise([*starts, len(items)])]
            times, positions = times[starts], positions[starts]
            sizes = np.add.reduceat(sizes, starts)
        self.waiting.add(source, items, Arrivals(times, positions, sizes), end)

    def learn_next(
        self, lag: Mapping[Source, int], learn: Callable[[list[Any]], Learned], work: Work
    ) -> dict[Source, int]:
        """Learn some of the records whose turn has come. Returns the positions that have moved."""
        items, positions = self.waiting.release(lag, self._at_once)
        if list in map(type, items):
            items = [one for item in items for one in (item if type(item) is list else [item])]
        records = [item for item in items if not isinstance(item, Rejection)]
        if len(records) < len(items):
            for item in items:
                if isinstance(item, Rejection):
                    work.reject(item)
        if records:
            work.add(learn(records))
        work.tally.accepted += len(records)
        return positions
