"""A deployment without Kafka: input files, and one SQLite store for everything else."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tidemix.transport.files.inputs import InputFile
from tidemix.transport.files.store import Store, StoreBusyError, sole_owner
from tidemix.transport.files.transport import StoreTransport
from tidemix.transport.port import Job, Published, Source, Timed, Transport
from tidemix_protocol.errors import SettingError

__all__ = ["StoreBackend", "StoreBusyError"]

# A reader keeps a writer waiting for as long as it takes to fetch a page.
_PAGE_ROWS = 200
_FOLLOW_SECONDS = 0.1


class StoreBackend:
    """Only `open` creates the store. It raises `StoreBusyError` if another run has the job."""

    def __init__(
        self,
        path: Path | str,
        scores: Sequence[Path | str] = (),
        documents: Sequence[Path | str] = (),
    ) -> None:
        self._path = Path(path)
        score_paths, document_paths = (dict.fromkeys(map(str, p)) for p in (scores, documents))
        if "-" in score_paths and "-" in document_paths:
            raise SettingError("standard input can hold scores or documents, but not both.")
        self._files: dict[Job, list[InputFile]] = {
            "blend": [InputFile("scores", path) for path in score_paths],
            "topics": [InputFile("documents", path) for path in document_paths],
        }

    def open(self, job: Job) -> Transport:
        return StoreTransport(self._path, job, self._files[job])

    def progress(self) -> Mapping[Source, tuple[int, int | None]]:
        """For each file, the bytes that have been read, and its size unless it is a pipe."""
        return {f.source: (f.done, f.total) for files in self._files.values() for f in files}

    def state(self, job: Job) -> bytes | None:
        return self._one("SELECT state FROM states WHERE job = ?", job)

    def read(
        self, stream: Published, since: int | None = None, follow: bool = False
    ) -> Iterator[bytes]:
        with closing(Store(self._path)) as store:
            if stream == "rejected":
                # A job at a time, since the order of their commits depends on their threads.
                rows, after = "rejected WHERE job = ?", {"blend": 0, "topics": 0}
            else:
                rows, after = "messages WHERE stream = ?", {stream: _before(store, stream, since)}
            sql = f"SELECT id, CAST(value AS BLOB) FROM {rows} AND id > ? ORDER BY id LIMIT ?"
            while True:
                for part in after:
                    while page := store.query(sql, part, after[part], _PAGE_ROWS):
                        after[part] = page[-1][0]
                        yield from (value for _, value in page)
                if not follow:
                    return
                time.sleep(_FOLLOW_SECONDS)

    def latest(self, stream: Timed) -> bytes | None:
        sql = "SELECT CAST(value AS BLOB) FROM messages WHERE stream = ? ORDER BY id DESC LIMIT 1"
        return self._one(sql, stream)

    def command(self, value: bytes) -> None:
        with closing(Store(self._path)) as store, store.transaction() as db:
            db.execute("INSERT INTO commands (value) VALUES (?)", (value,))

    def reset(self, job: Job, state: bytes, since: int | None) -> None:
        if since is not None:
            raise SettingError("files are learned again from their start, so leave out the time.")
        store = Store(self._path)
        with closing(store), sole_owner(self._path, job), store.transaction() as db:
            db.execute("REPLACE INTO states VALUES (?, ?)", (job, state))
            db.execute("DELETE FROM bookmarks WHERE job = ?", (job,))
            if job == "blend":
                db.execute("DELETE FROM commands")

    def close(self) -> None:
        """Nothing to release: each call and each transport has a connection of its own."""

    def _one(self, sql: str, *parameters: Any) -> bytes | None:
        with closing(Store(self._path)) as store:
            rows = store.query(sql, *parameters)
        return rows[0][0] if rows else None


def _before(store: Store, stream: str, since: int | None) -> int:
    """An id after which every message of the time `since` or later lies."""
    if since is None:
        return 0
    first = "SELECT min(id) FROM messages INDEXED BY messages_by_time WHERE stream = ? AND ts >= ?"
    sql = f"SELECT coalesce(({first}) - 1, (SELECT max(id) FROM messages), 0)"
    return int(store.query(sql, stream, since)[0][0])
