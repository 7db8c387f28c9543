"""Kernels that find the batches and records in fetched bytes, and trust no length in them.

The layout is at https://kafka.apache.org/documentation/#recordbatch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from tidemix.kernel import inlined, inner, kernel
from tidemix_protocol.arrays import Bytes, Integers

HEADER_BYTES = 61
CODEC = 0x07
"""The bits of a batch's attributes that name its compression."""

BATCH = np.dtype(
    [
        ("start", np.int64),  # where its records lie in the bytes
        ("stop", np.int64),
        ("offset", np.int64),  # of its first record
        ("end", np.int64),  # the offset after its last record
        ("time", np.int64),  # to which each record adds its own
        ("attributes", np.int64),
        ("epoch", np.int64),  # of the leader that took it, or -1
        ("crc", np.int64),
        ("legible", np.bool_),  # its header is that of Kafka 0.11 or later
        ("wanted", np.bool_),  # it holds committed records, not aborted ones or a marker
    ],
    align=True,
)
Batches = NDArray[np.void]

_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x08, 0x10, 0x20
_CHECKED_HEADER_BYTES = 40  # the end of the header, which the checksum covers
_CRC_RESET = 0x9BE09BAB
# Below this size, copying batches to check them in one call costs less than a call for each.
_SMALL_BATCH_BYTES = 8192
_SHORTEST_RECORD = 7
_LARGEST_OFFSET = 1 << 62


class Records(NamedTuple):
    """For each record its offset, its time, and where its key and its value lie in the bytes."""

    offsets: Integers
    times: Integers
    key_starts: Integers
    key_stops: Integers
    starts: Integers
    stops: Integers


class Parsed(NamedTuple):
    records: Records
    tombstones: int
    position: int
    """The offset after the last record that was read."""
    well_formed: int
    """How many of the batches were read before a malformed record ended the parsing."""


def find_batches(data: bytes, position: int, aborted: Sequence[tuple[int, int]]) -> Batches:
    """The whole batches from `position` on, up to and with the first that is not legible.

    `aborted` has the producer id and the first offset of each aborted transaction.
    """
    batches = np.empty(len(data) // HEADER_BYTES + 1, BATCH)
    transactions = np.array(aborted, np.int64).reshape(-1, 2)
    producers, first_offsets = transactions.T.copy()
    return batches[: _find_batches(_array(data), position, producers, first_offsets, batches)]


def count_intact(data: bytes, batches: Batches) -> int:
    """How many batches come before the first that is not legible or fails its checksum."""
    batches = batches[: batches["legible"].sum()]
    starts, stops = batches["start"] - _CHECKED_HEADER_BYTES, batches["stop"]
    if len(data) < _SMALL_BATCH_BYTES * len(batches) and _all_intact(data, starts, batches):
        return len(batches)
    view = memoryview(data)
    found = [crc32c(view[start:stop]) for start, stop in zip(starts, stops, strict=True)]
    return int(np.append(batches["crc"] == found, False).argmin())


def _all_intact(data: bytes, starts: Integers, batches: Batches) -> bool:
    """Bytes followed by their CRC xor _CRC_RESET have a CRC of 0, and so has any run of such."""
    sizes = batches["stop"] - starts + 4  # Each batch is copied with room for those four.
    run = gather(data, starts - 4, sizes, spare=4)
    resets = (batches["crc"] ^ _CRC_RESET).astype("<u4").view(np.uint8)
    run[(sizes.cumsum()[:, None] + np.arange(4)).ravel()] = resets
    return not crc32c(run[4:].data)


def find_records(data: bytes, batches: Batches, position: int) -> Parsed:
    """The records from `position` on, in batches that are not compressed."""
    most = min(len(data) // _SHORTEST_RECORD, (batches["end"] - batches["offset"]).sum())
    columns = np.empty((len(Records._fields), most), np.int64)
    count, *rest = _find_records(_array(data), batches, position, Records(*columns))
    return Parsed(Records(*columns[:, :count]), *rest)


def measure_records(data: bytearray) -> tuple[int, int]:
    """How many bytes the whole records at the start take, and where the next would end, or -1."""
    return _measure_records(_array(data))


def offset_delta(record: bytes) -> int:
    """How far a record's offset lies after that of its batch. Its first bytes are enough."""
    return _offset_delta(_array(record))


def gather(data: bytes, starts: Integers, sizes: Integers, spare: int = 0) -> Bytes:
    """Ranges of `data` side by side, and then `spare` bytes."""
    gathered = np.empty(sizes.sum() + spare, np.uint8)
    _gather(_array(data), starts, sizes, gathered)
    return gathered


def _array(data: bytes | bytearray) -> Bytes:
    # Always read-only, so that numba compiles each kernel once.
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8)


@kernel
def _find_batches(
    data: Bytes, position: int, producers: Integers, first_offsets: Integers, batches: Batches
) -> int:
    at = count = 0
    while at + 17 <= len(data):
        offset, stop = _integer(data, at, 8), at + 12 + _integer(data, at + 8, 4)
        if stop > len(data):
            break  # a response may end anywhere
        batch = batches[count]
        batch.start, batch.stop, batch.epoch = at + HEADER_BYTES, max(stop, at + 17), -1
        batch.offset = offset if 0 <= offset < _LARGEST_OFFSET else position
        batch.end, batch.legible, batch.wanted = batch.offset + 1, False, False
        if data[at + 16] != 2 or stop < batch.start or batch.offset != offset:
            return count + 1
        batch.legible = True
        batch.epoch = np.int32(_integer(data, at + 12, 4))
        batch.crc = _integer(data, at + 17, 4)
        batch.attributes = _integer(data, at + 21, 2)
        batch.end += _integer(data, at + 23, 4)
        batch.time = _integer(data, at + (35 if batch.attributes & _APPEND_TIME else 27), 8)
        batch.wanted = not batch.attributes & _CONTROL and _integer(data, at + 57, 4) > 0
        if batch.attributes & _TRANSACTIONAL:
            # An aborted transaction runs from its first offset to its producer's next marker.
            producer = _integer(data, at + 43, 8)
            for row in range(len(producers)):
                if producers[row] == producer and first_offsets[row] < batch.end:
                    batch.wanted = False
                    if batch.attributes & _CONTROL:
                        producers[row] = -1
        # A broker sends a batch that has been passed again if its last offset is damaged.
        passed = stop + 8 <= len(data) and _integer(data, stop, 8) <= position
        at, count = stop, count + (not passed)
    return count


@kernel
def _find_records(
    data: Bytes, batches: Batches, position: int, records: Records
) -> tuple[int, int, int, int]:
    count = tombstones = 0
    for index in range(len(batches)):
        batch = batches[index]
        following, stop = batch.start, batch.stop
        while following < stop:
            size, at = _varint(data, following, stop)
            if not 0 < size <= stop - at:
                return count, tombstones, position, index
            following = at + size
            time, at = _varint(data, at + 1, following)
            delta, at = _varint(data, at, following)
            key_size, key_at = _varint(data, at, following)
            size, at = _varint(data, key_at + max(min(key_size, following), 0), following)
            # The count of headers takes at least a byte after the value.
            if max(size, 0) >= following - at or not 0 <= delta < batch.end - batch.offset:
                return count, tombstones, position, index
            if batch.offset + delta < position:
                continue
            position = batch.offset + delta + 1
            if size < 0:
                tombstones += 1
                continue
            records.offsets[count] = batch.offset + delta
            records.times[count] = batch.time + (0 if batch.attributes & _APPEND_TIME else time)
            records.key_starts[count], records.key_stops[count] = key_at, key_at + key_size
            records.starts[count], records.stops[count] = at, at + size
            count += 1
    return count, tombstones, position, len(batches)


@kernel
def _measure_records(data: Bytes) -> tuple[int, int]:
    whole = 0
    while True:
        size, at = _varint(data, whole, len(data))
        if at > len(data):
            return whole, at
        if not 0 < size < 1 << 31:
            return whole, -1
        if at + size > len(data):
            return whole, at + size
        whole = at + size


@kernel
def _offset_delta(record: Bytes) -> int:
    _, at = _varint(record, 0, len(record))  # its size
    _, at = _varint(record, at + 1, len(record))  # its time
    return _varint(record, at, len(record))[0]


@inlined
def _varint(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """A zigzag-coded number and where it ends, which is past `stop` if it is cut short."""
    number = shift = 0
    byte = 0x80
    while byte >= 0x80 and shift < 64:
        byte = int(data[np.uint64(at)]) if at < stop else 0
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return (number >> 1) ^ -(number & 1), at


@inner
def _integer(data: Bytes, at: int, size: int) -> int:
    """Big-endian. Only one of eight bytes can be negative."""
    number = 0
    for index in range(at, at + size):
        number = number << 8 | data[index]
    return number


@kernel
def _gather(data: Bytes, starts: Integers, sizes: Integers, gathered: Bytes) -> None:
    filled = 0
    for row in range(len(starts)):
        # Unsigned indexes cannot count from the end, which lets the copy use vector instructions.
        source, target = np.uint64(starts[row]), np.uint64(filled)
        for step in range(np.uint64(sizes[row])):
            gathered[target + step] = data[source + step]
        filled += sizes[row]
