"""The SQLite file that holds what was published, the learners' state and the inputs' bookmarks."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tidemix_protocol.errors import TidemixError

APPLICATION_ID = int.from_bytes(b"TdMx")
FORMAT_VERSION = 1
_BUSY_SECONDS = 60

_TABLES = (
    "TABLE states (job TEXT PRIMARY KEY, state BLOB NOT NULL)",
    "TABLE bookmarks (key TEXT PRIMARY KEY, job TEXT NOT NULL, position INTEGER NOT NULL,"
    " bookmark TEXT NOT NULL)",
    "TABLE commands (id INTEGER PRIMARY KEY AUTOINCREMENT, value BLOB NOT NULL)",
    "TABLE messages (id INTEGER PRIMARY KEY, stream TEXT NOT NULL, ts INTEGER,"
    " value TEXT NOT NULL)",
    "INDEX messages_in_order ON messages (stream, id)",
    "INDEX messages_by_time ON messages (stream, ts)",
    "TABLE rejected (id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, input TEXT,"
    " position INTEGER NOT NULL, value TEXT NOT NULL)",
    "INDEX rejected_by_place ON rejected (input, position)",
)
_WAYS_OUT = {
    "SQLITE_FULL": "Free some disk space and run again: what was committed is safe.",
    "SQLITE_IOERR": "Check the disk and its free space, and run again: what was committed is safe.",
    "SQLITE_BUSY": "Another program holds it open in a transaction.",
    "SQLITE_NOTADB": "It is not a tidemix store. Name another file with --store.",
    "SQLITE_CORRUPT": "Restore a copy, or learn again in a new store.",
}


class StoreBusyError(TidemixError):
    """Another run has the job."""


class Store:
    """One connection. A rollback journal keeps the store one file, which is easy to copy."""

    def __init__(self, path: Path, create: bool = False) -> None:
        self.path = path
        if not create and not path.exists():
            raise TidemixError(f"there is no store at {path}. `tidemix run --store` makes one.")
        with self._explained():
            uri = f"{path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}"
            self._db = sqlite3.connect(
                uri, _BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare(create)
        except TidemixError:
            self.close()
            raise

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._explained():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def close(self) -> None:
        self._db.close()

    def _prepare(self, create: bool) -> None:
        if create and not self.query("SELECT 1 FROM sqlite_master"):
            with self.transaction() as db:
                if not self.query("SELECT 1 FROM sqlite_master"):  # unless another job was first
                    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                    for table in _TABLES:
                        db.execute(f"CREATE {table}")
        if self.query("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise TidemixError(f"{self.path} is not a tidemix store. Name another with --store.")
        [(version,)] = self.query("PRAGMA user_version")
        if version != FORMAT_VERSION:
            raise TidemixError(
                f"store {self.path} has format {version}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade tidemix, or learn again in a new store."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            way_out = _WAYS_OUT.get(kind, "Check its path and permissions.")
            raise TidemixError(f"store {self.path}: {error}. {way_out}") from error


@contextmanager
def sole_owner(store: Path, job: str) -> Iterator[None]:
    """Hold a job's lock, which the system releases however the process ends.

    It is on a file of its own, because closing a descriptor of the store drops SQLite's locks.
    """
    path = Path(f"{store.resolve()}-{job}.lock")
    busy = f"store {store} is in use by another run. Wait for that to end, or name another store."
    try:
        file = path.open("a")
    except OSError as error:
        raise TidemixError(f"cannot write beside store {store}: {error.strerror}.") from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            current = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            current = False
        if not current:
            raise StoreBusyError(busy)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
