"""Messages in Kafka's record format, at a small fraction of the cost of a producer's `send`.

The layout is at https://kafka.apache.org/documentation/#record.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from kafka.record.util import encode_varint

# Under the 1 MiB that brokers accept by default.
BATCH_BYTES = 512 << 10

Packed = bytes
"""A key, a value and headers, encoded as they stand in a record."""


def pack(
    value: bytes | None, key: bytes | None = None, headers: Mapping[str, bytes] | None = None
) -> Packed:
    fields = [*_field(key), *_field(value), _varint(len(headers or ()))]
    for name, content in (headers or {}).items():
        fields += *_field(name.encode()), *_field(content)
    return b"".join(fields)


def pack_values(values: Iterable[bytes]) -> Iterator[Packed]:
    """`pack(value)` for each value, with less work."""
    return (b"\x01%b%b\x00" % (_varint(len(value)), value) for value in values)


def batched(messages: Iterable[Packed], most: int = 10_000) -> Iterator[list[Packed]]:
    """Cut into lists of at most `most` messages that fit a batch. A larger message is alone."""
    batch: list[Packed] = []
    size = 0
    for one in messages:
        size += len(one)
        if batch and (size > BATCH_BYTES or len(batch) == most):
            yield batch
            batch, size = [], len(one)
        batch.append(one)
    if batch:
        yield batch


def records(batch: Sequence[Packed]) -> bytes:
    """The body of a record batch. Each record has the batch's time."""
    fields: list[bytes] = []
    for start, one in zip(map(_record_start, range(len(batch))), batch, strict=True):
        fields += _varint(len(start) + len(one)), start, one
    return b"".join(fields)


def _field(content: bytes | None) -> tuple[bytes, bytes]:
    return (_varint(-1), b"") if content is None else (_varint(len(content)), content)


@lru_cache(maxsize=1 << 14)
def _record_start(index: int) -> bytes:
    return b"\x00\x00" + _varint(index)


@lru_cache(maxsize=1 << 14)
def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)
