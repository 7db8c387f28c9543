"""A deployment without Kafka: input files, and one SQLite store for everything else."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tidemix.transport.files import messages
from tidemix.transport.files.inputs import InputFile, Reader
from tidemix.transport.files.published import PublishedTransport
from tidemix.transport.files.store import Store, StoreBusyError, sole_owner
from tidemix.transport.files.transport import StoreTransport
from tidemix.transport.port import REJECTED, Job, Source, Stored, Stream, Transport
from tidemix_protocol.errors import SettingError, TidemixError

__all__ = ["StoreBackend", "StoreBusyError"]

# While a reader fetches a page, the write-ahead log cannot be cut back.
_PAGE_ROWS = 200
_FOLLOW_SECONDS = 0.1
_LEARNED = "SELECT job FROM bookmarks WHERE position > 1"


class StoreBackend:
    """Only `open` creates the store. It raises `StoreBusyError` if another run has the job."""

    def __init__(self, path: Path | str, **inputs: Reader) -> None:
        """`inputs` has the files of each input stream, by its name."""
        self._path = Path(path)
        self._opened: list[StoreTransport] = []
        if len(piped := [stream for stream, reader in inputs.items() if "-" in reader.paths]) > 1:
            raise SettingError(f"standard input can hold {' or '.join(piped)}, but not both.")
        self._files = {
            stream: [InputFile(stream, file, reader) for file in reader.paths]
            for stream, reader in inputs.items()
        }

    def open(self, job: Job) -> Transport:
        first, opened = job.inputs[0], self._opened
        if first.kind == "history":
            return PublishedTransport(
                self._path, job, lambda: any(first in other.publishes for other in opened)
            )
        streams = sorted(job.inputs, key=lambda stream: stream.name != job.lookup)
        files = [file for stream in streams for file in self._files.get(stream.name, ())]
        opened.append(StoreTransport(self._path, job, files))
        return opened[-1]

    def progress(self) -> Mapping[Source, tuple[int, int | None]]:
        """For each file, the bytes that have been read, and its size unless it is a pipe."""
        return {f.source: (f.done, f.total) for files in self._files.values() for f in files}

    def has_learned(self, job: str) -> bool:
        return bool(self._query_if_made("bookmarks", f"SELECT 1 WHERE ? IN ({_LEARNED})", job))

    def remembered(self) -> dict[str, bytes]:
        """For each job, the settings with which it has learned."""
        sql = f"SELECT job, value FROM settings WHERE proven OR job IN ({_LEARNED})"
        return dict(self._query_if_made("settings", sql))

    def remember(self, job: str, settings: bytes, proven: bool) -> None:
        """Unproven settings count once the job has learned, and replace none that count."""
        if proven or job not in self.remembered():
            with closing(Store(self._path, write=True)) as store:
                store.query("REPLACE INTO settings VALUES (?, ?, ?)", job, settings, proven)

    def _query_if_made(self, table: str, sql: str, *parameters: object) -> list[Any]:
        """No rows if there is no such store or table. A damaged store is for others to report."""
        with suppress(TidemixError), closing(Store(self._path)) as store:
            if store.query("SELECT 1 FROM sqlite_master WHERE name = ?", table):
                return store.query(sql, *parameters)
        return []

    def state(self, job: str) -> Stored:
        with closing(Store(self._path)) as store:
            return store.state(job)

    def read(self, stream: str, since: int | None = None, follow: bool = False) -> Iterator[bytes]:
        with closing(Store(self._path)) as store:
            if stream == REJECTED.name:
                unseen = _unseen_rejections(store)
            else:
                first = 0 if since is None else messages.before(store, stream, since)
                unseen = partial(_Tail(stream, first, since).unseen, store)
            yield from unseen()
            while follow:
                time.sleep(_FOLLOW_SECONDS)
                yield from unseen()

    def tail(self, stream: str) -> Callable[[], Iterator[bytes]]:
        tail = _Tail(stream, 0)

        def unseen() -> Iterator[bytes]:
            with closing(Store(self._path)) as store:
                yield from tail.unseen(store)

        return unseen

    def latest(self, stream: str) -> bytes | None:
        with closing(Store(self._path)) as store:
            return messages.newest(store, stream)

    def command(self, stream: Stream, value: bytes) -> None:
        with closing(Store(self._path, write=True)) as store, store.transaction() as db:
            db.execute("INSERT INTO commands (stream, value) VALUES (?, ?)", (stream.name, value))

    def reset(self, jobs: Sequence[Job], state: Stored, since: int | None) -> None:
        if since is not None:
            raise SettingError("files are learned again from their start, so leave out the time.")
        [job], store = jobs, Store(self._path, write=True)
        with closing(store), sole_owner(self._path, job.name), store.transaction() as db:
            db.execute("DELETE FROM parts WHERE job = ?", (job.name,))
            store.change_state(job.name, state)
            db.execute("DELETE FROM bookmarks WHERE job = ?", (job.name,))
            for stream in job.inputs:
                db.execute("DELETE FROM commands WHERE stream = ?", (stream.name,))

    def close(self) -> None:
        """Nothing to release: each call and each transport has a connection of its own."""


@dataclass
class _Tail:
    stream: str
    seen: int
    since: int | None = None

    def unseen(self, store: Store) -> Iterator[bytes]:
        for message in messages.after(store, self.stream, self.seen, self.since):
            yield message.value
            self.seen = message.id


def _unseen_rejections(store: Store) -> Callable[[], Iterator[bytes]]:
    """A job at a time, since the order of their commits depends on their threads."""
    seen: dict[str, int] = {}
    jobs = "SELECT DISTINCT job FROM rejected WHERE id > ?"
    sql = "SELECT id, CAST(value AS BLOB) FROM rejected WHERE job = ? AND id > ? ORDER BY id"

    def unseen() -> Iterator[bytes]:
        for [job] in sorted(store.query(jobs, min(seen.values(), default=0))):
            while page := store.query(f"{sql} LIMIT ?", job, seen.get(job, 0), _PAGE_ROWS):
                seen[job] = page[-1][0]
                yield from (value for _, value in page)

    return unseen
