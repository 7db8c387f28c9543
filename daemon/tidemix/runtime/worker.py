"""The loop that runs one job: restore, then poll, learn and commit."""

import logging
import time
from collections.abc import Callable
from threading import Event

from tidemix.runtime.checkpoint import State, pack, unpack
from tidemix.runtime.status import Status, Tally, View
from tidemix.runtime.task import Task, Work
from tidemix.transport.port import Batch, Interrupted, Job, Rebalanced, Transport

log = logging.getLogger(__name__)

# These bound the memory that waits for a commit, and the time that a transaction stays open.
MOST_OUTPUTS = 20_000
MOST_BYTES = 32 << 20
# In a backlog, sudden changes wait this long: a restless stream has one in every batch.
URGENT_SECONDS = 0.5
RETRY_SECONDS = 0.5
REJECTION_LOG_SECONDS = 60.0


class Worker:
    """Runs on a thread of its own. Others read `status`, and set `stopping` and `hurrying`."""

    def __init__(
        self,
        job: Job,
        transport: Transport,
        make_task: Callable[[State], Task],
        stored: Callable[[], bytes | None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.status = Status(job, heartbeat=clock())
        self.stopping = Event()
        self.hurrying = Event()
        """Commit whenever the input is drained, rather than when a commit is due."""
        self._transport = transport
        self._make_task = make_task
        self._stored = stored
        self._clock = clock
        self._committed_at = self._commit_seconds = 0.0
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
        if self.status.role != "standby" and (state := self._stored()):
            self._make_task(unpack(state))
        self.status.role, self.status.problem = "standby", None

    def _work(self, task: Task) -> None:
        transport = self._transport
        while self._going():
            for batch in () if task.busy else transport.poll(task.saturated()):
                self._note_gaps(batch, task.work.tally)
                task.process(batch)
            self.status.lag = lag = dict(transport.lag())
            task.tick(self._clock(), lag)
            if not task.busy and transport.exhausted():
                task.finish()
                break
            if self._due(task, drained=not (task.busy or any(lag.values()))):
                self._commit(task)
        self._commit(task)

    def _going(self) -> bool:
        self.status.heartbeat = self._clock()
        return not self.stopping.is_set()

    def _due(self, task: Task, drained: bool) -> bool:
        # abs(), because the wall clock can be set back.
        waited = abs(self._clock() - self._committed_at)
        return (
            (task.work.urgent and (drained or waited >= URGENT_SECONDS))
            or waited >= task.patience(self._commit_seconds)
            or len(task.work.outputs) >= MOST_OUTPUTS
            or task.work.size >= MOST_BYTES
            or (drained and self.hurrying.is_set())
        )

    def _restore(self) -> Task:
        status, began = self.status, self._clock()
        waited, status.role = status.role != "starting", "restoring"
        state = self._transport.restore()
        task = self._make_task(unpack(state) if state else {})
        self._committed_at = self._clock()
        status.restore_seconds = self._committed_at - began
        status.resumed, status.state_bytes = bool(state), len(state or b"")
        status.role, status.problem, status.view = "working", None, task.view()
        if waited:
            log.info("This worker has the %s job, in generation %d.", status.job, task.generation)
        return task

    def _commit(self, task: Task) -> None:
        if not task.work:
            return
        status, began = self.status, self._clock()
        state = task.checkpoint(began)
        packed = None if state is None else pack(state)
        work, task.work = task.work, Work()
        self._transport.commit(work.outputs, packed, work.positions)
        self._committed_at = self._clock()
        self._commit_seconds = max(0.0, self._committed_at - began)
        status.commits += 1
        status.commit_seconds += self._commit_seconds
        status.state_bytes = len(packed or b"")
        status.tally += work.tally
        status.view = task.view()
        self._log_rejections(work.tally)

    def _interrupted(self, interruption: Interrupted) -> None:
        status, cause = self.status, str(interruption)
        if cause != status.problem:
            level = logging.INFO if isinstance(interruption, Rebalanced) else logging.WARNING
            log.log(level, "The %s job goes back to its last commit: %s", status.job, cause)
        status.role, status.problem, status.view, status.lag = "interrupted", cause, View(), {}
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
