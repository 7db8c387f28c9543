"""The store's table of published messages, each of which has an id that counts up.

Consecutive messages of a stream are much alike, so a row holds a *bundle* of them: a MessagePack
list of (ts, message), compressed by Zstandard. It has the id of the last, and the latest of their
times. A message that has a row to itself is plain text.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cramjam import DecompressionError, zstd
from msgspec import msgpack

from tidemix.transport.files.store import Store
from tidemix.transport.port import Job, Output, Stream
from tidemix_protocol.errors import TidemixError

_BUNDLE_BYTES = 1 << 20  # larger ones gain little, and no longer fit the processor's cache
_RECENT = 100  # the messages that are kept of a stream of that kind
_PAGE_ROWS = 50  # while a reader fetches a page, the write-ahead log cannot be cut back

Bundle = list[tuple[int | None, bytes]]


class Message(NamedTuple):
    id: int
    ts: int | None
    value: bytes


def append(db: sqlite3.Connection, job: Job, outputs: Iterable[Output]) -> None:
    """Call this within a transaction."""
    by_stream: dict[str, Bundle] = defaultdict(list)
    for stream, value, ts, _ in outputs:
        by_stream[stream].append((ts, value))
    [last] = db.execute("SELECT coalesce(max(id), 0) FROM messages").fetchone()
    for stream, messages in by_stream.items():
        is_recent = Stream(stream, "recent") in job.outputs
        for bundle in _bundles(messages, 0 if is_recent else _BUNDLE_BYTES):
            last += len(bundle)
            latest = max((ts for ts, _ in bundle if ts is not None), default=None)
            row = last, stream, latest, _packed(bundle)
            db.execute("INSERT INTO messages (id, stream, ts, value) VALUES (?, ?, ?, ?)", row)
        if is_recent:
            kept = "SELECT id FROM messages WHERE stream = :stream ORDER BY id DESC LIMIT :most"
            sql = f"DELETE FROM messages WHERE stream = :stream AND id NOT IN ({kept})"
            db.execute(sql, {"stream": stream, "most": _RECENT})


def after(store: Store, stream: str, id_: int, since: int | None = None) -> Iterator[Message]:
    """The messages with higher ids, in order; with `since`, only those of that time or later."""
    # The plus keeps to the index in order of id.
    timely = "" if since is None else f"AND +ts >= {int(since)}"
    sql = f"SELECT id, ts, value FROM messages WHERE stream = ? AND id > ? {timely} ORDER BY id"
    while page := store.query(f"{sql} LIMIT {_PAGE_ROWS}", stream, id_):
        for row in page:
            for one in _unpacked(store, *row):
                if one.id > id_ and (since is None or (one.ts is not None and one.ts >= since)):
                    yield one
        id_ = page[-1][0]


def before(store: Store, stream: str, since: int) -> int:
    """An id after which every message of the time `since` or later lies."""
    timely = "messages INDEXED BY messages_by_time WHERE stream = ?1 AND ts >= ?2"
    first = f"coalesce((SELECT min(id) FROM {timely}), 1 << 62)"
    sql = f"SELECT max(id) FROM messages WHERE stream = ?1 AND id < {first}"
    return int(store.query(sql, stream, since)[0][0] or 0)


def newest(store: Store, stream: str) -> bytes | None:
    sql = "SELECT id, ts, value FROM messages WHERE stream = ? ORDER BY id DESC LIMIT 1"
    rows = store.query(sql, stream)
    return _unpacked(store, *rows[0])[-1].value if rows else None


def _bundles(messages: Bundle, most_bytes: int) -> Iterator[Bundle]:
    first = size = 0
    for end, (_, value) in enumerate(messages, 1):
        size += len(value)
        if size >= most_bytes or end == len(messages):
            yield messages[first:end]
            first, size = end, 0


def _packed(bundle: Bundle) -> str | bytes:
    if len(bundle) == 1:
        return bundle[0][1].decode()
    return bytes(zstd.compress(msgpack.encode(bundle), level=1))


def _unpacked(store: Store, last: int, ts: int | None, value: str | bytes) -> list[Message]:
    if isinstance(value, str):
        return [Message(last, ts, value.encode())]
    try:
        bundle = msgpack.decode(zstd.decompress(value), type=Bundle)
    except (DecompressionError, ValueError):
        raise TidemixError(
            f"store {store.path}: the messages up to number {last} are damaged. Restore a copy, or "
            "learn again in a new store."
        ) from None
    return [Message(id_, *one) for id_, one in enumerate(bundle, last - len(bundle) + 1)]
