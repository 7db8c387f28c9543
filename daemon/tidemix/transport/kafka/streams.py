"""How each stream's messages stand in Kafka: their keys, their headers and their pieces."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from tidemix.transport.kafka.packing import BATCH_BYTES, message, runs
from tidemix.transport.kafka.writer import TooLargeError, Writer
from tidemix.transport.port import Batch, Output, Rejection, Source
from tidemix_protocol import Rejected
from tidemix_protocol.cluster import Partition
from tidemix_protocol.errors import TidemixError
from tidemix_protocol.log import Entry, Log, entries

# The latest event time so far in the topic. It never falls, so it can be bisected. Kafka's own
# timestamp cannot serve: retention would delete a message about 1987 at once.
_REACHED = "tidemix.reached"
NOT_REACHED = -(1 << 63)

_CONNECT = "__connect.errors."
_GENERATION = "tidemix.generation"
_PIECE, _PIECES = b"piece", b"pieces"


def write_published(
    writer: Writer, to: Partition, outputs: Sequence[Output], reached: int, compression: str | None
) -> int:
    """Returns the event time that the topic has now reached."""
    messages = []
    for stream, value, ts, key in outputs:
        reached = reached if ts is None else max(reached, ts)
        key = b"weights" if stream == "weights" else key
        messages.append(message(value, key, {_REACHED: b"%d" % reached}))
    for run in runs(messages):
        writer.append(to, run, compression)
    return reached


def reached_by(entry: Entry) -> int | None:
    header = dict(entry.headers).get(_REACHED)
    return int(header) if header else None


def seek(log: Log, start: int, end: int, since: int) -> int:
    """An offset before which every message is older than the event time `since`."""

    def is_late_enough(offset: int) -> bool:
        entry = next(log.between(offset, end, size=1), None)
        reached = entry and reached_by(entry)
        return reached is None or reached >= since

    return start + bisect_left(range(start, end), True, key=is_late_enough)


def write_rejections(writer: Writer, to: Partition, rejections: Iterable[Rejection]) -> None:
    """A record that the topic will not take is cut short, so that it cannot stop the job."""
    small = []
    for rejection in rejections:
        size = len(rejection.value) + len(rejection.key or b"")
        if size <= BATCH_BYTES:
            small.append(_rejection(rejection))
            continue
        for run in runs(small):
            writer.append(to, run)
        small = []
        try:
            writer.append(to, [_rejection(rejection)])
        except TooLargeError:
            small.append(_rejection(rejection, keep=BATCH_BYTES // 8))
    for run in runs(small):
        writer.append(to, run)


def _rejection(rejection: Rejection, keep: int | None = None) -> bytes:
    source, position, cause, reason, value, key, generation = rejection
    headers = {
        f"{_CONNECT}topic": source.name,
        f"{_CONNECT}partition": source.partition,
        f"{_CONNECT}offset": position,
        f"{_CONNECT}exception.message": reason[:keep],
        "tidemix.cause": cause,
        _GENERATION: generation,
    }
    if keep:
        headers["tidemix.truncated_from"] = len(value)
    encoded = {name: str(content).encode(errors="replace") for name, content in headers.items()}
    return message(value[:keep], key and key[:keep], encoded)


def read_rejection(entry: Entry) -> bytes:
    headers = {name: (value or b"").decode(errors="replace") for name, value in entry.headers}
    topic, partition = headers.get(f"{_CONNECT}topic", ""), headers.get(f"{_CONNECT}partition", 0)
    return Rejected(
        generation=int(headers.get(_GENERATION, 1)),
        source=str(Source("scores", topic, int(partition))),
        position=int(headers.get(f"{_CONNECT}offset", -1)),
        reason=headers.get(f"{_CONNECT}exception.message", ""),
        value=(entry.value or b"").decode(errors="replace"),
    ).encode()


def write_increment(writer: Writer, to: Partition, value: bytes) -> None:
    """A large one goes as pieces, and then a message that lists their offsets.

    Workers' pieces interleave, so only the list counts as input: any position is safe to resume at.
    """
    if len(value) <= BATCH_BYTES:
        writer.append(to, [message(value)], "lz4")
    else:
        offsets = [writer.append(to, [message(piece, _PIECE)], "lz4") for piece in pieces(value)]
        writer.append(to, [message(msgspec.json.encode(offsets), _PIECES)])


def pieces(value: bytes) -> list[bytes]:
    return [value[at : at + BATCH_BYTES] for at in range(0, len(value), BATCH_BYTES)]


def whole_batch(log: Log, source: Source, position: int, fetched: Any) -> Batch:
    """Increments or commands, with those that came in pieces put together."""
    found, end = entries(log.partition, position, fetched)
    found = [entry for entry in found if entry.key != _PIECE]
    whole = [
        (entry, _gather(log, entry.value) if entry.key == _PIECES else entry.value)
        for entry in found
        if entry.value is not None
    ]
    return Batch(
        source,
        np.array([entry.offset for entry, _ in whole], np.int64),
        end,
        [value for _, value in whole],
        keys=[entry.key for entry, _ in whole],
        tombstones=len(found) - len(whole),
    )


def _gather(log: Log, listing: bytes) -> bytes:
    found = [log.at(offset) for offset in msgspec.json.decode(listing)]
    if None in found:
        raise TidemixError(
            f"Retention has deleted part of an unread increment in {log.partition}. "
            "Relearn with `tidemix reset`."
        )
    return b"".join(filter(None, found))
