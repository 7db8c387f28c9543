"""One job's connection to a store and its input files."""

import sqlite3
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from tidemix.transport.files import messages
from tidemix.transport.files.bookmarks import Bookmark
from tidemix.transport.files.inputs import InputFile
from tidemix.transport.files.store import Store, sole_owner
from tidemix.transport.port import Batch, Job, Output, Positions, Rejection, Source, Stored
from tidemix_protocol import Rejected
from tidemix_protocol.errors import TidemixError

_WAIT_SECONDS = 0.05


class StoreTransport:
    """Reads the files of one lane in turn, and the lanes side by side.

    There is one lane, unless the job is in time order. Then a file has its own, unless it starts
    like an earlier one: it may be a copy, which can be told only once that one has been read.
    """

    def __init__(self, path: Path, job: Job, files: list[InputFile]) -> None:
        self._job, self._files = job, files
        self.publishes = job.outputs
        """The streams that it may yet add to."""
        commands = [stream.name for stream in job.inputs if stream.kind == "commands"]
        self._next_commands = {Source(name, name, 0): 0 for name in commands}
        with ExitStack() as stack:
            self._store = stack.enter_context(closing(Store(path, write=True, create=True)))
            stack.enter_context(sole_owner(path, job.name))
            self._resources = stack.pop_all()
        self._lanes: list[list[InputFile]] = []
        self._bookmarks: dict[str, Bookmark] = {}
        self._cleared: set[Source] = set()

    def acquire(self) -> bool:
        return True

    def restore(self) -> Stored:
        lanes: dict[object, list[InputFile]] = {}
        for index, file in enumerate(self._files):
            if file.started:
                if file.pipe:
                    raise TidemixError(f"{file.source} cannot be read again. Pipe it once more.")
                file.close()
                file = self._files[index] = InputFile(file.source.stream, file.path, file.reader)
            alone = not self._job.in_time_order or len(self._files) == 1
            lanes.setdefault(None if alone else _beginning(file), []).append(file)
        self._lanes, self._cleared = list(lanes.values()), set()
        self._next_commands = dict.fromkeys(self._next_commands, 0)
        stored = self._store.query(
            "SELECT key, bookmark FROM bookmarks WHERE job = ?", self._job.name
        )
        self._bookmarks = {key: msgspec.json.decode(mark, type=Bookmark) for key, mark in stored}
        return self._store.state(self._job.name)

    def followed(self) -> Stored:
        return self._store.state(self._job.follows) if self._job.follows else {}

    def poll(self, skip: Collection[Source] = ()) -> list[Batch]:
        batches = self._commands()
        current = [file for file in self._current() if file.source not in skip]
        busy = batches or any(file.lag() for file in current)
        for file in current:
            if not file.started:
                file.start(self._bookmarks.values())
            if batch := file.poll(0 if busy else _WAIT_SECONDS):
                batches.append(batch)
            if file.finished and file.newest:
                self._bookmarks[file.newest.key] = file.newest
        return batches

    def newest(self) -> list[Batch]:
        return []

    def lag(self) -> Mapping[Source, int]:
        current = self._current()
        return {file.source: file.lag() for file in self._files if file.finished or file in current}

    def exhausted(self) -> bool:
        return not self._current() and not any(map(self._pending, self._next_commands))

    def commit(
        self,
        outputs: Sequence[Output | Rejection],
        changes: Mapping[str, bytes | None],
        positions: Positions,
    ) -> None:
        rejections = [output for output in outputs if isinstance(output, Rejection)]
        with self._store.transaction() as db:
            messages.append(db, self._job, (one for one in outputs if isinstance(one, Output)))
            self._store.change_state(self._job.name, changes)
            for source in self._next_commands.keys() & positions:
                obeyed = source.stream, positions[source]
                db.execute("DELETE FROM commands WHERE stream = ? AND id < ?", obeyed)
            touched = {*positions, *(rejection.source for rejection in rejections)}
            for file in self._files:
                if file.source in touched:
                    self._store_bookmark(db, file, positions.get(file.source))
            keys = {file.source: file.origin.key for file in self._files if file.origin}
            store_rejections(db, self._job, rejections, keys)
        self._cleared |= touched

    def close(self) -> None:
        for file in self._files:
            file.close()
        self._resources.close()
        self.publishes = ()

    def _current(self) -> list[InputFile]:
        unfinished = ([file for file in lane if not file.finished] for lane in self._lanes)
        return [lane[0] for lane in unfinished if lane]

    def _pending(self, source: Source) -> list[tuple[int, bytes]]:
        sql = "SELECT id, value FROM commands WHERE stream = ? AND id >= ? ORDER BY id"
        return self._store.query(sql, source.stream, self._next_commands[source])

    def _commands(self) -> list[Batch]:
        batches = []
        for source in self._next_commands:
            if rows := self._pending(source):
                ids, values = zip(*rows, strict=True)
                self._next_commands[source] = ids[-1] + 1
                batches.append(Batch(source, np.array(ids), ids[-1] + 1, values))
        return batches

    def _store_bookmark(
        self, db: sqlite3.Connection, file: InputFile, position: int | None
    ) -> None:
        if file.origin is None or file.newest is None:
            return
        key = file.origin.key
        if file.source not in self._cleared:
            # Records that are read again are judged again.
            sql = "DELETE FROM rejected WHERE input = ? AND position >= ?"
            db.execute(sql, (key, max(file.origin.position, file.origin.sorted[1])))
        if position is None or position <= file.origin.position:
            # Nothing is learned yet: keep just enough to find these rejections again.
            newest = file.newest
            mark = Bookmark(key, newest.path, opening=newest.opening, version=newest.version)
        else:
            mark = file.bookmark(position)
        db.execute(
            "INSERT INTO bookmarks VALUES (?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET"
            " position = excluded.position, bookmark = excluded.bookmark"
            " WHERE excluded.position > position",
            (key, self._job.name, mark.position, msgspec.json.encode(mark).decode()),
        )


def _beginning(file: InputFile) -> object:
    """What copies of a file have in common, found without using up a pipe."""
    if file.pipe:
        return file.source
    batches = file.reader.batches(file.path)
    return tuple(islice((value for batch in batches for value in batch.values), 1))


def store_rejections(
    db: sqlite3.Connection, job: Job, rejections: list[Rejection], inputs: Mapping[Source, str]
) -> None:
    """`inputs` has the key of each file's bookmark."""
    db.executemany(
        "INSERT INTO rejected (job, input, position, value) VALUES (?, ?, ?, ?)",
        ((job.name, inputs.get(r.source), r.position, _message(r)) for r in rejections),
    )


def _message(rejection: Rejection) -> str:
    message = Rejected(
        generation=rejection.generation,
        source=rejection.source.name.encode(errors="replace").decode(),
        position=rejection.position,
        cause=rejection.cause,
        reason=rejection.reason,
        value=rejection.value.decode(errors="replace"),
    )
    return message.encode().decode()
