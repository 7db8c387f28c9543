"""The connection of a job whose input is a stream that another job publishes in the same store."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import numpy as np

from tidemix.transport.files import messages
from tidemix.transport.files.store import Store, sole_owner
from tidemix.transport.files.transport import store_rejections
from tidemix.transport.port import Batch, Job, Output, Positions, Rejection, Source, Stored

_POSITION = "position"  # the key, among the job's parts, of the next message's id
_BATCH_MESSAGES = 200
_WAIT_SECONDS = 0.1


class PublishedTransport:
    """`may_grow` tells whether the job that publishes the stream is still running."""

    def __init__(self, path: Path, job: Job, may_grow: Callable[[], bool]) -> None:
        self._job, self._may_grow = job, may_grow
        self._source = Source(job.inputs[0].name, job.inputs[0].name, 0)
        self._next = 0
        with ExitStack() as stack:
            self._store = stack.enter_context(closing(Store(path, write=True, create=True)))
            stack.enter_context(sole_owner(path, job.name))
            self._resources = stack.pop_all()

    def acquire(self) -> bool:
        return True

    def restore(self) -> Stored:
        stored = self._store.state(self._job.name)
        self._next = int(stored.pop(_POSITION, 0))
        return stored

    def followed(self) -> Stored:
        return {}

    def poll(self, skip: Collection[Source] = ()) -> list[Batch]:
        if self._source in skip or not (rows := self._unread(_BATCH_MESSAGES)):
            time.sleep(_WAIT_SECONDS)
            return []
        ids, _, values = zip(*rows, strict=True)
        self._next = ids[-1] + 1
        return [Batch(self._source, np.array(ids), self._next, values)]

    def newest(self) -> list[Batch]:
        return []

    def lag(self) -> Mapping[Source, int]:
        return {self._source: len(self._unread(1))}

    def exhausted(self) -> bool:
        return not self._may_grow() and not self._unread(1)

    def commit(
        self,
        outputs: Sequence[Output | Rejection],
        changes: Mapping[str, bytes | None],
        positions: Positions,
    ) -> None:
        position = {_POSITION: b"%d" % positions[self._source]}
        rejections = [output for output in outputs if isinstance(output, Rejection)]
        with self._store.transaction() as db:
            self._store.change_state(self._job.name, {**changes, **position})
            store_rejections(db, self._job, rejections, {})

    def close(self) -> None:
        self._resources.close()

    def _unread(self, most: int) -> list[messages.Message]:
        return list(islice(messages.after(self._store, self._source.stream, self._next - 1), most))
