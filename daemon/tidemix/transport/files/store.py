"""The SQLite file that holds what was published, the learners' state and the inputs' bookmarks."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tidemix_protocol.errors import TidemixError

APPLICATION_ID = int.from_bytes(b"TdMx")
FORMAT_VERSION = 3  # from 3 on, a row of `messages` may hold several
_BUSY_SECONDS = 60
_PAGE_BYTES = 16 << 10  # each page is a system call, and a state has megabytes
# The write-ahead log is cut back to this size once no reader needs it.
_LOG_BYTES = 64 << 20

# A store is made in the first format, and brought up to date like any other.
_FORMAT_1 = (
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
_TO_FORMAT_2 = (
    "CREATE TABLE parts (job TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,"
    " PRIMARY KEY (job, key))",
    "INSERT INTO parts SELECT job, '', state FROM states",
    "DROP TABLE states",
    "ALTER TABLE commands ADD COLUMN stream TEXT NOT NULL DEFAULT 'control'",
    "CREATE TABLE settings (job TEXT PRIMARY KEY, value BLOB NOT NULL, proven INTEGER NOT NULL)",
)
_WAYS_OUT = {
    "SQLITE_FULL": "Free some disk space and run again: what was committed is safe.",
    "SQLITE_IOERR": "Check the disk and its free space, and run again: what was committed is safe.",
    "SQLITE_BUSY": "Another program holds it open in a transaction. Close that, and run again.",
    "SQLITE_NOTADB": "It is not a tidemix store. Name another file with --store.",
    "SQLITE_CORRUPT": "Restore a copy, or learn again in a new store.",
}


class StoreBusyError(TidemixError):
    """Another run has the job."""


class Store:
    """One connection. It has a write-ahead log, so that no reader can keep a writer waiting.

    Only a writer changes the format of a store, and only `create` makes one.
    """

    def __init__(self, path: Path, write: bool = False, create: bool = False) -> None:
        self.path = path
        if not create and not path.exists():
            raise TidemixError(f"there is no store at {path}. `tidemix run --store` makes one.")
        uri = f"{path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}"
        if not (write or os.access(path.resolve().parent, os.W_OK) or _has_log(path)):
            uri += "&immutable=1"  # or SQLite would fail to make the log's files beside it
        with self._explained():
            self._db = sqlite3.connect(
                uri, _BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
            )
        try:
            if not (create and self._is_empty()):
                self._check()
            if write:
                self._bring_up_to_date()
        except TidemixError:
            self.close()
            raise

    def state(self, job: str) -> dict[str, bytes]:
        if self._version() == 1:
            return dict(self.query("SELECT '', state FROM states WHERE job = ?", job))
        return dict(self.query("SELECT key, value FROM parts WHERE job = ?", job))

    def change_state(self, job: str, changes: Mapping[str, bytes | None]) -> None:
        """Call this within a transaction."""
        for key, value in changes.items():
            if value is None:
                self.query("DELETE FROM parts WHERE job = ? AND key = ?", job, key)
            else:
                self.query("REPLACE INTO parts VALUES (?, ?, ?)", job, key, value)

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

    def _is_empty(self) -> bool:
        return not self.query("SELECT 1 FROM sqlite_master")

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def _check(self) -> None:
        if self.query("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise TidemixError(f"{self.path} is not a tidemix store. Name another with --store.")
        if (version := self._version()) > FORMAT_VERSION:
            raise TidemixError(
                f"store {self.path} has format {version}, from a newer release, and this one reads "
                f"up to {FORMAT_VERSION}. Upgrade tidemix, or learn again in a new store."
            )

    def _bring_up_to_date(self) -> None:
        if self._version() < FORMAT_VERSION:
            self.query(f"PRAGMA page_size = {_PAGE_BYTES}")  # which only a new store heeds
            with self.transaction() as db:
                # Asked again, since another job may have been first.
                if self._is_empty():
                    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    for table in _FORMAT_1:
                        db.execute(f"CREATE {table}")
                if self._version() < 2:
                    for statement in _TO_FORMAT_2:
                        db.execute(statement)
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.query("PRAGMA journal_mode = WAL")
        self.query(f"PRAGMA journal_size_limit = {_LOG_BYTES}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            way_out = _WAYS_OUT.get(kind, "Check its path and permissions.")
            raise TidemixError(f"store {self.path}: {error}. {way_out}") from error


def _has_log(store: Path) -> bool:
    return Path(f"{store.resolve()}-wal").exists()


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
