"""A partition's fetched bytes into arrays, without a Python object for each batch or record.

The layout is at https://kafka.apache.org/documentation/#recordbatch.
"""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from crc32c import crc32c
from kafka import codec

from tidemix.kernel import inner, kernel
from tidemix.transport.port import Batch, Source
from tidemix.transport.raw import Lines
from tidemix_protocol.arrays import Bytes, Integers
from tidemix_protocol.cluster import OutageError

_HEADER = 61
_CHECKED_HEADER = 40  # the end of the header, which the checksum covers
_CRC_RESET = 0x9BE09BAB
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
# The rows of the table of batches.
_START, _STOP, _ATTRIBUTES, _OFFSET, _TIME, _COUNT, _CRC = range(7)
_DECOMPRESS = (bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode)


def unpack(source: Source, position: int, fetched: Any) -> tuple[Batch, int]:
    """The committed records from `position` on, and the leader epoch of the last."""
    damaged = OutageError(f"{source} has a damaged or pre-0.11 record batch at offset {position}.")
    data = bytes(fetched.records or b"")
    aborted = [(t.producer_id, t.first_offset) for t in fetched.aborted_transactions or ()]
    batches = np.empty((7, len(data) // _HEADER + 1), np.int64)
    count, end, epoch = _find_batches(
        _array(data), np.array(aborted, np.int64).reshape(-1, 2), batches
    )
    batches = batches[:, : max(count, 0)].copy()
    if count < 0 or not _intact(data, batches):
        raise damaged

    if (codecs := batches[_ATTRIBUTES] & _CODEC).any():
        rows = zip(codecs.tolist(), *batches[[_START, _STOP]].tolist(), strict=True)
        bodies = [_DECOMPRESS[kind](data[start:stop]) for kind, start, stop in rows]
        sizes = np.array([len(body) for body in bodies])
        data, batches[_STOP] = b"".join(bodies), sizes.cumsum()
        batches[_START] = batches[_STOP] - sizes

    records = np.empty((6, batches[_COUNT].sum()), np.int64)
    count, tombstones = _find_records(_array(data), batches, position, records)
    if count < 0:
        raise damaged
    offsets, times, key_starts, key_stops, starts, stops = records[:, :count]
    values = _lines(data, starts, stops)
    keys = _Keys(data, key_starts, key_stops)
    end = max(end, position)
    batch = Batch(source, offsets, end, values, timestamps=times, keys=keys, tombstones=tombstones)
    return batch, epoch


class _Keys(Sequence[bytes | None]):
    """Cut out on demand, because only a rejected record's key is wanted."""

    def __init__(self, data: bytes, starts: Integers, stops: Integers) -> None:
        self._data, self._starts, self._stops = data, starts, stops

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, row: int) -> bytes | None: ...
    @overload
    def __getitem__(self, row: slice) -> "_Keys": ...
    def __getitem__(self, row: int | slice) -> "bytes | _Keys | None":
        if isinstance(row, slice):
            return _Keys(self._data, self._starts[row], self._stops[row])
        start, stop = self._starts[row], self._stops[row]
        return None if stop < start else self._data[start:stop]


def _intact(data: bytes, batches: Integers) -> bool:
    """Check every batch's CRC in one call, however small the batches are.

    Bytes followed by their CRC xor `_CRC_RESET` have a CRC of 0, as no bytes have. So does any run
    of such pieces. Each batch is copied with four bytes before it, as room for that.
    """
    starts = batches[_START] - _CHECKED_HEADER - 4
    sizes = batches[_STOP] - starts
    run = _joined(data, starts, sizes, spare=4)
    resets = (batches[_CRC] ^ _CRC_RESET).astype("<u4").view(np.uint8)
    run[(sizes.cumsum()[:, None] + np.arange(4)).ravel()] = resets
    return not crc32c(run[4:].data)


def _lines(data: bytes, starts: Integers, stops: Integers) -> Lines:
    """The values side by side, each followed by a line feed in place of its count of headers."""
    sizes = stops - starts + 1
    block, ends = _joined(data, starts, sizes), sizes.cumsum()
    block[ends - 1] = ord("\n")
    return Lines(block.tobytes(), ends - sizes, ends - 1)


def _joined(data: bytes, starts: Integers, sizes: Integers, spare: int = 0) -> Bytes:
    joined = np.empty(sizes.sum() + spare, np.uint8)
    _join(_array(data), starts, sizes, joined)
    return joined


def _array(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)


@kernel
def _find_batches(data: Bytes, aborted: Integers, batches: Integers) -> tuple[int, int, int]:
    """List the whole batches of committed records. Returns their count, next offset and epoch.

    An aborted transaction, (producer, first offset), runs up to that producer's next marker.
    """
    at, count, end, epoch = 0, 0, 0, -1
    while at + _HEADER <= len(data):
        stop = at + 12 + _integer(data, at + 8, at + 12)
        if data[at + 16] != 2 or stop < at + _HEADER:
            return -1, 0, 0
        if stop > len(data):
            break
        offset = _integer(data, at, at + 8)
        epoch = _integer(data, at + 12, at + 16)
        attributes = _integer(data, at + 21, at + 23)
        end = offset + _integer(data, at + 23, at + 27) + 1
        wanted = not attributes & _CONTROL
        if attributes & _TRANSACTIONAL:
            producer = _integer(data, at + 43, at + 51)
            for row in range(len(aborted)):
                if aborted[row, 0] == producer and aborted[row, 1] < end:
                    wanted = False
                    if attributes & _CONTROL:
                        aborted[row, 0] = -1
        records = _integer(data, at + 57, at + 61)
        if wanted and records:
            time_at = at + (35 if attributes & _APPEND_TIME else 27)
            batches[_START, count] = at + _HEADER
            batches[_STOP, count] = stop
            batches[_ATTRIBUTES, count] = attributes
            batches[_OFFSET, count] = offset
            batches[_TIME, count] = _integer(data, time_at, time_at + 8)
            batches[_COUNT, count] = records
            batches[_CRC, count] = _integer(data, at + 17, at + 21)
            count += 1
        at = stop
    return count, end, epoch


@kernel
def _find_records(
    data: Bytes, batches: Integers, position: int, records: Integers
) -> tuple[int, int]:
    """Note each record's offset, time, key and value. Returns their count, and the tombstones'."""

    def varint(at: int) -> tuple[int, int]:
        """A zigzag-coded number, and where it ends. As a closure it is compiled in line."""
        number = shift = 0
        while 0 <= at < len(data):
            byte = data[at]
            number |= (byte & 0x7F) << shift
            at, shift = at + 1, shift + 7
            if byte < 0x80:
                break
        return (number >> 1) ^ -(number & 1), at

    count = tombstones = 0
    for batch in range(batches.shape[1]):
        following = batches[_START, batch]
        for _ in range(batches[_COUNT, batch]):
            size, at = varint(following)
            following = at + size
            time, at = varint(at + 1)
            offset, at = varint(at)
            key_size, key_at = varint(at)
            size, at = varint(key_at + max(key_size, 0))
            offset += batches[_OFFSET, batch]
            if offset < position:
                continue
            if at < 0 or at + size >= len(data):
                return -1, 0
            if size < 0:
                tombstones += 1
                continue
            if batches[_ATTRIBUTES, batch] & _APPEND_TIME:
                time = 0
            records[0, count] = offset
            records[1, count] = batches[_TIME, batch] + time
            records[2, count] = key_at
            records[3, count] = key_at + key_size
            records[4, count] = at
            records[5, count] = at + size
            count += 1
    return count, tombstones


@inner
def _integer(data: Bytes, start: int, stop: int) -> int:
    number = 0
    for at in range(start, stop):
        number = number << 8 | data[at]
    return number


@kernel
def _join(data: Bytes, starts: Integers, sizes: Integers, joined: Bytes) -> None:
    filled = 0
    for row in range(len(starts)):
        # Unsigned indexes cannot count from the end, which lets the copy use vector instructions.
        source, target = np.uint64(starts[row]), np.uint64(filled)
        for step in range(np.uint64(sizes[row])):
            joined[target + step] = data[source + step]
        filled += sizes[row]
