"""Messages into Kafka's record batches, at a small fraction of the cost of a producer's `send`.

The layout is at https://kafka.apache.org/documentation/#recordbatch.
"""

import struct
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from kafka import codec
from kafka.record.util import calc_crc32c, encode_varint

# Under the 1 MiB that brokers accept by default.
BATCH_BYTES = 512 << 10
CODECS = (None, "gzip", "snappy", "lz4", "zstd")
_TRANSACTIONAL = 0x10

Message = bytes
"""A key, a value and headers, encoded as they stand in a record."""


def message(
    value: bytes | None, key: bytes | None = None, headers: Mapping[str, bytes] | None = None
) -> Message:
    fields = [_field(key), _field(value), _varint(len(headers or ()))]
    for name, content in (headers or {}).items():
        fields += _field(name.encode()), _field(content)
    return b"".join(fields)


def bare_messages(values: Iterable[bytes]) -> Iterator[Message]:
    """`message(value)` for each value, with less work."""
    return (b"\x01%b%b\x00" % (_varint(len(value)), value) for value in values)


def runs(messages: Iterable[Message], most: int = BATCH_BYTES) -> Iterator[list[Message]]:
    """Cut into runs of at most `most` messages that fit a batch. A larger message is alone."""
    run: list[Message] = []
    size = 0
    for one in messages:
        size += len(one)
        if run and (size > BATCH_BYTES or len(run) == most):
            yield run
            run, size = [], len(one)
        run.append(one)
    if run:
        yield run


def batch(
    messages: Sequence[Message],
    producer: tuple[int, int],
    sequence: int,
    transactional: bool,
    compression: str | None,
) -> bytes:
    """A record batch, stamped with the wall time, which is what retention goes by."""
    fields: list[bytes] = []
    for start, one in zip(map(_record_start, range(len(messages))), messages, strict=True):
        fields += _varint(len(start) + len(one)), start, one
    records = b"".join(fields)
    if compression:
        records = getattr(codec, f"{compression}_encode")(records)
    attributes = CODECS.index(compression) | (_TRANSACTIONAL if transactional else 0)
    now, count = int(time.time() * 1000), len(messages)
    checked = struct.pack(">hiqqqhii", attributes, count - 1, now, now, *producer, sequence, count)
    checked += records
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, calc_crc32c(checked)) + checked


def _field(content: bytes | None) -> bytes:
    return _varint(-1) if content is None else _varint(len(content)) + content


@lru_cache(maxsize=1 << 14)
def _record_start(index: int) -> bytes:
    return b"\x00\x00" + _varint(index)


@lru_cache(maxsize=1 << 14)
def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)
