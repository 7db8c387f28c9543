"""The replica and the merger of a job in time order.

A delta then has a row for each record, and the merger lines up the rows of all partitions as
`Local` does its records. A replica's work counts only once the merger has committed it, and so
rejections travel with it. transport/kafka/relay.py sees that each record arrives once.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from itertools import repeat
from typing import Any, Generic

import numpy as np
from msgspec import Struct

from tidemix.learner import Accumulator, Delta, Merging
from tidemix.runtime.interleave import WAITING_BYTES, Arrivals
from tidemix.runtime.roles import Decode, Increment, Merger, Replica, saving_interval
from tidemix.runtime.time_order import TimeOrder, in_rows
from tidemix.state.checkpoint import Checkpoint, Progress
from tidemix.state.codec import unpack
from tidemix.transport.port import RELAY_SECONDS, Batch, Interrupted, Job, Rejection, Source, Stored
from tidemix_protocol.arrays import Integers
from tidemix_protocol.batch import Cause

# How far replicas may be ahead of the merger's last commit, shared evenly among the partitions.
# It must be over WAITING_BYTES, short of which the merger may wait for more.
WINDOW_BYTES = 2 * WAITING_BYTES


class Refused(Struct):
    """A `Rejection`, less what the merger knows."""

    cause: Cause
    reason: str
    value: bytes
    key: bytes | None


class Run(Struct, Generic[Delta]):
    """What a replica has made of one batch. Each array has a number for each of its rows."""

    partition: int | None
    times: Integers
    positions: Integers
    sizes: Integers
    refused: dict[int, Refused]
    delta: Delta | None
    """Of the other rows, if there are any."""


class OrderedReplica(Replica):
    def __init__(
        self,
        job: Job,
        restore: Callable[[Checkpoint], Accumulator[Any, Any]],
        stored: Stored,
        decode: Decode,
    ) -> None:
        super().__init__(job, restore, stored, decode)
        self._runs: list[Run[Any]] = []
        self._ahead: dict[Source, deque[tuple[int, int]]] = defaultdict(deque)
        """The end and the size of each batch that the merger has not committed."""
        self._waiting_since: int | None = None

    def process(self, batch: Batch) -> None:
        records, rejections, (times, positions, sizes) = self._read_rows(batch)
        self._partitions, delta = batch.partitions, None
        if records:
            self.work.add(self.learner.accumulate(records, self._origin(batch)))
            delta = self.learner.take_delta(all_read=False)
            sizes[np.delete(np.arange(len(sizes)), list(rejections))] = delta.sizes()
        refused = {row: Refused(r.cause, r.reason, r.value, r.key) for row, r in rejections.items()}
        self._runs.append(Run(batch.source.partition, times, positions, sizes, refused, delta))
        self._ahead[batch.source].append((batch.end, size := int(sizes.sum())))
        self._offsets[str(batch.source.partition)] = self.work.positions[batch.source] = batch.end
        self.work.size += size
        self.awaits_merge = True

    def tick(self, now: int, quiet: timedelta, lag: Mapping[Source, int]) -> None:
        self._now = now
        self._waiting_since = (self._waiting_since or now) if self.awaits_merge else None
        if now - (self._waiting_since or now) > 1000 * RELAY_SECONDS:
            raise Interrupted(f"The {self._job.follows} job has not taken up its work.")

    def saturated(self, sources: Collection[Source]) -> Collection[Source]:
        # The merger may be done with most of the oldest batch, so that one is not counted.
        return [
            source
            for source, batches in self._ahead.items()
            if batches
            and (sum(size for _, size in batches) - batches[0][1]) * self._partitions > WINDOW_BYTES
        ]

    def _catch_up(self, merged: Progress) -> None:
        """Its own unmerged counts are not put back, since the merger refines every fit."""
        if merged.offsets != self.progress.offsets:
            self.progress, self._waiting_since = merged, None
        for source, batches in self._ahead.items():
            while batches and batches[0][0] <= merged.offsets.get(str(source.partition), 0):
                batches.popleft()
        self.awaits_merge = any(self._ahead.values())

    def _hand_on(self) -> None:
        self._publish(self._runs)
        self._runs = []


class OrderedMerger(Merger):
    def __init__(self, job: Job, learner: Merging[Any, Any], progress: Progress) -> None:
        super().__init__(job, learner, progress)
        self._order = TimeOrder(learner.records_at_once)

    def process(self, batch: Batch) -> None:
        kind = Increment[list[Run[self.learner.delta_type]]]  # type: ignore[name-defined]
        runs = defaultdict(list)
        for run in unpack(batch.values[0], kind).delta:
            runs[run.partition].append(run)
        for source, span in (batch.spans or {}).items():
            for run in runs[source.partition]:
                self._enqueue(source, run, span)

    def tick(self, now: int, quiet: timedelta, lag: Mapping[Source, int]) -> None:
        super().tick(now, quiet, lag)
        self._order.now, waiting = now, self._order.waiting
        for source, position in self._order.learn_next(lag, self.learner.merge, self.work).items():
            self.work.positions[source] = self.progress.offsets[str(source.partition)] = position
        self.busy = waiting.has_more
        # Only a commit lets the replicas go on.
        self.work.urgent |= max(waiting.released.values(), default=0) * len(lag) > WINDOW_BYTES / 2

    def commit_interval(self, commit_seconds: float) -> float:
        return saving_interval(self.work, commit_seconds)

    def checkpoint(self, now: int) -> Stored:
        self._order.waiting.released.clear()
        return super().checkpoint(now)

    def _enqueue(self, source: Source, run: Run[Any], span: range) -> None:
        generation, rejections = self.progress.generation, {}
        for row, one in run.refused.items():
            at = int(run.positions[row])
            rejections[row] = Rejection(
                source, at, one.cause, one.reason, one.value, one.key, generation
            )
        accepted = range(len(run.positions) - len(rejections))
        items = in_rows(list(zip(repeat(run.delta), accepted)), rejections)
        rows = slice(*run.positions.searchsorted([span.start, span.stop]))
        arrivals = Arrivals(run.times[rows], run.positions[rows], run.sizes[rows])
        self._order.add(source, items[rows], arrivals, span.stop)
