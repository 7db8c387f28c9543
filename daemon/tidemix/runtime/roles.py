"""The three roles in which any learner can run.

`Local` does everything in one place. To spread a learner over workers, each runs a `Replica` on its
share of the input and commits increments, which the one `Merger` adds up and publishes. ordered.py
has what these two do besides if the input is in time order.
"""

from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import Any, Generic, cast

import numpy as np
from msgspec import Struct

from tidemix.learner import (
    Accumulator,
    Decoded,
    Delta,
    Learned,
    Learner,
    Mergeable,
    Merging,
    Origin,
    Reporter,
)
from tidemix.runtime.interleave import Arrivals
from tidemix.runtime.task import Streak, Task, Work
from tidemix.runtime.time_order import TimeOrder, in_rows
from tidemix.state.checkpoint import Checkpoint, Progress, to_parts
from tidemix.state.codec import pack, unpack
from tidemix.transport.port import Batch, Job, Output, Rejection, Source, Stored
from tidemix_protocol.batch import NO_TIME

Decode = Callable[[Batch], Decoded[Any]]

# State is stored soon when messages wait on it, unless that would take over a twentieth of the
# time, and otherwise only often enough to bound the work that a crash repeats.
_PUBLISH_SECONDS = 1.0
_SAVE_SECONDS = 10.0
_WORK_PER_COMMIT = 20
# A record waits for an increment and then for a merge. These are their parts of a learner's
# `publish_seconds`; the rest is left for the two commits.
_INCREMENT_WAIT = 0.2
_MERGE_WAIT = 0.5
# A replica keeps its increments until they are merged. Past this size, it waits for the merger.
MOST_UNMERGED_BYTES = 32 << 20


def saving_interval(work: Work, commit_seconds: float) -> float:
    """The time between the commits of a job whose state may be large."""
    least = _PUBLISH_SECONDS if work.outputs else _SAVE_SECONDS
    return max(least, min(_WORK_PER_COMMIT * commit_seconds, _SAVE_SECONDS))


class Increment(Struct, Generic[Delta]):
    """A replica's delta, and for each partition the offset up to which it reaches."""

    offsets: dict[str, int]
    delta: Delta
    generation: int | None = None
    """That of the state which the replica started from. The first format does not say."""


class _Reading(Task):
    """A task whose input is users' records."""

    def __init__(self, learner: Reporter, progress: Progress, decode: Decode) -> None:
        super().__init__(learner, progress)
        self._decode = decode
        self._accepted_from: set[Source] = set()
        self._streak = Streak()

    def problem(self) -> str | None:
        return self._streak.problem() or self.mismatch or super().problem()

    def _read(self, batch: Batch) -> Decoded[Any]:
        if batch.refusal or not len(batch.positions):
            return Decoded([], [batch.refusal] if batch.refusal else [])
        decoded = self._decode(batch)
        self.mismatch = decoded.mismatch
        self.work.tally.counts.update(decoded.counts)
        return decoded

    def _learn(self, batch: Batch, learn: Callable[[Any], Learned]) -> None:
        decoded = self._read(batch)
        refusals, self.accepted_rows = list(decoded.refusals), []
        for records, rows in decoded.runs:
            learned = learn(records)
            self.work.add(learned)
            refusals += [one._replace(row=int(rows[one.row])) for one in learned.refusals]
            refused = [one.row for one in learned.refusals]
            self.accepted_rows.append(np.delete(rows, refused) if refused else rows)
        rejections = [self._rejection(batch, refusal) for refusal in sorted(refusals)]
        for rejection in rejections:
            self.work.reject(rejection)
        self.work.tally.accepted += (accepted := sum(map(len, self.accepted_rows)))
        self._note_outcome(batch, rejections, accepted > 0)
        self._move(batch.source, batch.end)

    def _read_rows(self, batch: Batch) -> tuple[list[Any], dict[int, Rejection], Arrivals]:
        """For a job in time order: the accepted records, and the rejections by their rows."""
        decoded = self._read(batch)
        times, accepted = np.full(len(batch.positions), NO_TIME), []
        sizes = np.zeros_like(times)
        for records, rows in decoded.runs:
            sizes[rows] = [record.nbytes for record in records]
            times[rows] = [NO_TIME if record.ts is None else record.ts for record in records]
            accepted += records
        rejections = {refusal.row: self._rejection(batch, refusal) for refusal in decoded.refusals}
        sizes[list(rejections)] = [one.nbytes for one in rejections.values()]
        self._note_outcome(batch, list(rejections.values()), bool(accepted))
        return accepted, rejections, Arrivals(times, batch.positions, sizes)

    def _note_outcome(self, batch: Batch, rejections: list[Rejection], accepted: bool) -> None:
        self._streak.note(batch, rejections, accepted)
        if accepted:
            self._accepted_from.add(batch.source)

    def _move(self, source: Source, position: int) -> None:
        # A file that gives only rejects stays unread, so a rerun with mended settings learns it.
        if source.partition is not None or source in self._accepted_from:
            self.work.positions[source] = position


class Local(_Reading):
    """Learns and publishes. Only a `live` one tells its learner the time, so files repeat exactly.

    If the job is in time order, its records must be a list, each with its event time as `ts`
    and its size in memory as `nbytes`.
    """

    learner: Learner[Any]

    def __init__(
        self, job: Job, learner: Learner[Any], progress: Progress, decode: Decode, live: bool
    ) -> None:
        super().__init__(learner, progress, decode)
        self._job, self._live = job, live
        self._order = TimeOrder(learner.records_at_once)

    def process(self, batch: Batch) -> None:
        if self._job.stream(batch.source.stream).kind == "commands":
            self._obey(self.learner, batch)
            self.work.add(self.learner.publish(None, {}))
        elif self._job.in_time_order:
            records, rejections, arrivals = self._read_rows(batch)
            self._order.add(batch.source, in_rows(records, rejections), arrivals, batch.end)
        else:
            self._learn(batch, self.learner.learn)

    def saturated(self, sources: Collection[Source]) -> Collection[Source]:
        return self._order.waiting.saturated()

    def tick(self, now: int, quiet: timedelta, lag: Mapping[Source, int]) -> None:
        if self._live:
            self._order.now = now
            self.work.add(self.learner.tick(now, quiet))
        if self._job.in_time_order:
            moved = self._order.learn_next(lag, self.learner.learn, self.work)
            self.busy = self._order.waiting.has_more
            for source, position in moved.items():
                self._move(source, position)
                if source.partition is not None:  # for replicas, while they are turned on or off
                    self.progress.offsets[str(source.partition)] = position

    def finish(self) -> None:
        self.work.add(self.learner.finish())

    def commit_interval(self, commit_seconds: float) -> float:
        return saving_interval(self.work, commit_seconds)

    def checkpoint(self, now: int) -> Stored:
        return to_parts(self.progress, self.learner.state())


class Replica(_Reading):
    """Learns on a copy of the merged state, and hands on what it has learned. It stores nothing."""

    learner: Accumulator[Any, Any]

    def __init__(
        self,
        job: Job,
        restore: Callable[[Checkpoint], Accumulator[Any, Any]],
        stored: Stored,
        decode: Decode,
    ) -> None:
        checkpoint = Checkpoint(stored)
        super().__init__(restore(checkpoint), checkpoint.progress, decode)
        self._job, self._restore, self._base = job, restore, stored
        self._unmerged: list[tuple[dict[str, int], bytes]] = []
        self._unmerged_bytes = 0
        self._stream, self._partitions, self._all_read = "", 1, False
        self._now: int | None = None
        self._offsets: dict[str, int] = {}
        """For each partition, how far the next increment reaches."""

    def process(self, batch: Batch) -> None:
        origin = self._origin(batch)
        self._stream, self._partitions = batch.source.stream, batch.partitions
        self._learn(batch, lambda records: self.learner.accumulate(records, origin))
        if self._offsets or any(map(len, self.accepted_rows)):
            self._offsets[str(batch.source.partition)] = batch.end

    def tick(self, now: int, quiet: timedelta, lag: Mapping[Source, int]) -> None:
        self._now = now
        read = [source for source in lag if source.stream == self._stream and not lag[source]]
        self._all_read = len(read) == self._partitions

    def saturated(self, sources: Collection[Source]) -> Collection[Source]:
        return sources if self._unmerged_bytes > MOST_UNMERGED_BYTES else ()

    def follow(self, stored: Stored) -> None:
        """Take in what the other workers have learned, without losing what this one has."""
        if not stored or stored == self._base:
            return
        self._base, checkpoint = stored, Checkpoint(stored)
        self.learner = self._restore(checkpoint)
        self._catch_up(checkpoint.progress)

    def commit_interval(self, commit_seconds: float) -> float:
        return _INCREMENT_WAIT * self.learner.publish_seconds

    def checkpoint(self, now: int) -> None:
        if self._offsets:
            self._hand_on()

    def preview(self, batch: Batch) -> None:
        if not batch.refusal and (runs := self._decode(batch).runs):
            for records, _ in runs:
                self.work.add(self.learner.preview(records))
            self._hand_on()

    def view(self) -> Mapping[str, Any]:
        return {"generation": self.progress.generation}

    def problem(self) -> str | None:
        if self._unmerged_bytes > MOST_UNMERGED_BYTES:
            return f"It waits for the {self._job.follows} job, which has stopped merging its work."
        return super().problem()

    def _origin(self, batch: Batch) -> Origin:
        return Origin(batch.source.partition or 0, batch.partitions, self._now)

    def _catch_up(self, merged: Progress) -> None:
        if merged.generation != self.progress.generation:
            self.progress, self._unmerged = merged, []
        self._unmerged = [
            (offsets, increment)
            for offsets, increment in self._unmerged
            if any(end > merged.offsets.get(partition, 0) for partition, end in offsets.items())
        ]
        self._unmerged_bytes = sum(len(increment) for _, increment in self._unmerged)
        learner = cast(Mergeable[Any, Any], self.learner)
        for _, increment in self._unmerged:
            learner.merge(_read_increment(increment, learner).delta)

    def _hand_on(self) -> None:
        offsets = self._offsets
        increment = self._publish(self.learner.take_delta(self._all_read))
        self._unmerged.append((offsets, increment))
        self._unmerged_bytes += len(increment)

    def _publish(self, delta: object) -> bytes:
        increment = pack(Increment(self._offsets, delta, self.progress.generation))
        self.work.publish(Output(self._job.outputs[0].name, increment))
        self._offsets = {}
        return increment


class Merger(Task):
    """Adds up the replicas' increments, obeys commands, and publishes with each commit."""

    learner: Merging[Any, Any]

    def __init__(self, job: Job, learner: Merging[Any, Any], progress: Progress) -> None:
        super().__init__(learner, progress)
        self._job = job

    def process(self, batch: Batch) -> None:
        if self._job.stream(batch.source.stream).kind == "commands":
            self._obey(self.learner, batch)
            return
        for value in batch.values:
            increment = _read_increment(value, self.learner)
            if increment.generation in (None, self.progress.generation):
                self.work.add(self.learner.merge(increment.delta))
            self.progress.offsets |= increment.offsets
        self.work.positions[batch.source] = batch.end

    def tick(self, now: int, quiet: timedelta, lag: Mapping[Source, int]) -> None:
        self.work.add(learned := self.learner.tick(now, quiet))
        if learned.urgent:
            self.work.add(self.learner.publish(now, self.progress.offsets))

    def commit_interval(self, commit_seconds: float) -> float:
        return _MERGE_WAIT * self.learner.publish_seconds

    def checkpoint(self, now: int) -> Stored:
        self.work.add(self.learner.publish(now, self.progress.offsets))
        return to_parts(self.progress, self.learner.state())


def _read_increment(value: bytes, learner: Merging[Any, Delta]) -> Increment[Delta]:
    kind = Increment[learner.delta_type]  # type: ignore[name-defined]
    return unpack(value, kind, lambda old: Increment(old["offsets"], learner.migrate_delta(old)))
