"""The loop that runs one job: restore, then poll, learn and commit."""

import logging
import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from itertools import chain
from threading import Event

from tidemix.runtime.status import Status, Tally
from tidemix.runtime.task import Task
from tidemix.state.checkpoint import scope_names
from tidemix.transport.port import Backend, Batch, Interrupted, Job, Rebalanced, Stored
from tidemix_protocol.errors import TidemixError

log = logging.getLogger(__name__)

# These bound the memory that waits for a commit, and the time that a transaction stays open.
MOST_OUTPUTS = 20_000
MOST_BYTES = 32 << 20
# A commit rewrites the state, so the messages of a large one may take more.
BYTES_PER_STATE_BYTE, MOST_BYTES_WITH_STATE = 8, 64 << 20
# In a backlog, sudden changes wait this long: a restless stream has one in every batch.
URGENT_SECONDS = 0.5
# In the midst of a file nobody waits for a commit, which only bounds the work that a kill repeats.
FILE_SECONDS = 5.0
RETRY_SECONDS = 0.5
FOLLOW_SECONDS = 0.2
PREVIEW_SECONDS = 1.0
REJECTION_LOG_SECONDS = 60.0

Unpack = Callable[[Batch], Iterable[Batch]]
"""Takes apart the messages that hold many records. These keep their message's position."""


def one_record_each(batch: Batch) -> Iterable[Batch]:
    return (batch,)


class Worker:
    """Runs on a thread of its own. Others read `status`, and set the two events."""

    def __init__(
        self,
        job: Job,
        backend: Backend,
        make_task: Callable[[Stored], Task],
        live: bool,
        unpack: Unpack = one_record_each,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.job = job
        self.status = Status(job.name, clock(), streams=tuple(one.name for one in job.outputs))
        self.stopping = Event()
        self.commit_when_drained = Event()
        """Commit whenever the input is read to its end, rather than when a commit is due."""
        self._backend, self._transport = backend, backend.open(job)
        self._make_task, self._live, self._clock = make_task, live, clock
        self._unpack = unpack
        self._stored: Stored = {}
        self._committed_at = self._commit_seconds = self._followed_at = self._previewed_at = 0.0
        self._commit_cpu_seconds = 0.0
        self._quiet_since: float | None = None
        self._at_work = False
        self._failure: str | None = None
        """Why the last batch or commit failed. A restore is no cure: the next may fail alike."""
        self._logged_at: dict[str, float] = {}

    def run(self) -> None:
        """Work until the input ends or `stopping` is set; commit; close the transport."""
        try:
            while self._going():
                try:
                    if self._transport.acquire():
                        self._work(self._restore())
                        return
                    self._stand_by()
                except Interrupted as interruption:
                    self._interrupted(interruption)
        finally:
            self._transport.close()

    def _stand_by(self) -> None:
        """A worker that could not take over says so now, while the owner is still there."""
        if self.status.role != "standby" and (stored := self._backend.state(self.job.name)):
            self._make_task(stored)
        self._failure = self._quiet_since = None
        self.status.role, self.status.problem = "standby", None

    def _work(self, task: Task) -> None:
        status, transport = self.status, self._transport
        while self._going():
            arrived = not task.busy and self._poll(task)
            status.lag = lag = dict(transport.lag())
            now, drained = self._clock(), not (task.busy or any(lag.values()))
            if arrived or not drained or self._quiet_since is None:
                self._quiet_since = now
            task.tick(round(now * 1000), timedelta(seconds=now - self._quiet_since), lag)
            drained &= not task.busy
            if not task.busy and transport.exhausted():
                task.finish()
                break
            if self._due(task, drained):
                self._commit(task)
            if drained and not task.work:
                self._failure = None
            if not task.work:
                status.view = task.view()
            status.stalled = task.stalled and not task.work
            status.problem = self._failure or task.problem()
        self._commit(task)

    def _poll(self, task: Task) -> bool:
        """Returns whether any records came."""
        skipped = task.saturated(self.status.lag.keys())
        self._at_work = False
        batches = self._transport.poll(skipped)
        due = abs(self._clock() - self._followed_at) >= FOLLOW_SECONDS
        wanted = batches or skipped or task.awaits_merge
        if self.job.follows and wanted and due and not task.work:
            task.follow(self._transport.followed())
            self._followed_at = self._clock()
        if self.job.lookup and abs(self._clock() - self._previewed_at) >= PREVIEW_SECONDS:
            self._previewed_at, newest = self._clock(), self._transport.newest()
        else:
            newest = []
        self._at_work = True
        for part in chain.from_iterable(map(self._unpack, newest)):
            task.preview(part)
        for batch in batches:
            self._note_gaps(batch, task.work.tally)
            for part in self._unpack(batch):
                task.process(part)
        return any(len(batch.positions) for batch in batches)

    def _going(self) -> bool:
        self.status.heartbeat = self._clock()
        return not self.stopping.is_set()

    def _due(self, task: Task, drained: bool) -> bool:
        work, room = task.work, BYTES_PER_STATE_BYTE * self.status.state_bytes
        room = max(MOST_BYTES, min(room, MOST_BYTES_WITH_STATE))
        if len(work.outputs) >= MOST_OUTPUTS or work.size >= room:
            return True
        if (drained or task.stalled) and self.commit_when_drained.is_set():
            return True
        # abs(), because the wall clock can be set back.
        waited = abs(self._clock() - self._committed_at)
        if waited < FILE_SECONDS and not (drained or self._live):
            return False
        # With nothing else to do, waiting for the brokers costs nothing, and CPU time half.
        cost = self._commit_cpu_seconds / 2 if drained and self._live else self._commit_seconds
        return not self._misconfigured(task) and (
            (work.urgent and (drained or waited >= URGENT_SECONDS))
            or waited >= task.commit_interval(cost)
        )

    def _misconfigured(self, task: Task) -> bool:
        """A live job that has run before goes on: the field that it misses may only be rare."""
        return bool(task.mismatch) and not (self._live and self.status.resumed)

    def _restore(self) -> Task:
        status, began = self.status, self._clock()
        waited, status.role = status.role != "starting", "restoring"
        self._stored = self._transport.restore()
        task = self._make_task(self._stored)
        self._committed_at = self._clock()
        status.restore_seconds = self._committed_at - began
        status.resumed, status.state_bytes = bool(self._stored), _size(self._stored)
        status.role, status.problem, status.view = "working", self._failure, task.view()
        if waited and not self._failure:
            generation = task.progress.generation
            log.info("This worker has the %s job, in generation %d.", status.job, generation)
        return task

    def _commit(self, task: Task) -> None:
        if not task.work:
            return
        if self._misconfigured(task):
            raise TidemixError(task.mismatch)
        status, began, cpu_began = self.status, self._clock(), time.thread_time()
        state = task.checkpoint(round(began * 1000))
        changes = {} if state is None else _changes(self._stored, state)
        work = task.work.take()
        self._at_work = True
        self._transport.commit(work.outputs, changes, work.positions)
        self._at_work, self._failure = False, None
        self._stored = state or {}
        self._committed_at = self._clock()
        self._commit_seconds = max(0.0, self._committed_at - began)
        self._commit_cpu_seconds = time.thread_time() - cpu_began
        status.commits += 1
        status.commit_seconds += self._commit_seconds
        status.state_bytes = _size(self._stored)
        status.tally += work.tally
        status.view, status.problem = task.view(), task.problem()
        self._log_rejections(work.tally)

    def _interrupted(self, interruption: Interrupted) -> None:
        status, cause, routine = (
            self.status,
            str(interruption),
            isinstance(interruption, Rebalanced),
        )
        if cause != status.problem:
            level = logging.INFO if routine else logging.WARNING
            log.log(level, "The %s job goes back to its last commit: %s", status.job, cause)
        if self._at_work and not routine:
            # The quiet goes on, so that work which it led to is tried again at once.
            self._failure = cause
        else:
            self._quiet_since = None
        self._at_work = False
        status.role, status.problem, status.view, status.lag = "interrupted", cause, {}, {}
        status.interruptions += 1
        self.stopping.wait(RETRY_SECONDS)

    def _note_gaps(self, batch: Batch, tally: Tally) -> None:
        tally.tombstones += batch.tombstones
        tally.lost += batch.lost
        if batch.lost:
            log.warning(
                "%s: retention deleted %d offsets before they were read. Going on from the "
                "earliest that is left.",
                batch.source,
                batch.lost,
            )

    def _log_rejections(self, tally: Tally) -> None:
        """One line a minute for each cause, however many records are rejected."""
        for cause, reason in tally.reasons.items():
            if self._committed_at - self._logged_at.get(cause, 0.0) >= REJECTION_LOG_SECONDS:
                self._logged_at[cause] = self._committed_at
                count = self.status.tally.rejected[cause]
                log.warning("Rejected %s (%d so far with cause %s)", reason, count, cause)


def _changes(before: Stored, after: Stored) -> dict[str, bytes | None]:
    changed = {key: value for key, value in after.items() if value != before.get(key)}
    # The state of a learner that this worker's settings leave out stays as it is.
    names = scope_names(after)
    return {
        key: None for key in before.keys() - after.keys() if scope_names([key]) <= names
    } | changed


def _size(stored: Stored) -> int:
    return sum(map(len, stored.values()))
