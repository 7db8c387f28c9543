"""A short line for each row of a table, so that a file rewritten with more rows has only grown.

Bookmarks store digests of these lines, so a change here needs a new `Bookmark.version`.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from tidemix.formats import arrow
from tidemix.kernel import kernel
from tidemix_protocol.arrays import Bytes, Integers

Hashes = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def lines(arrays: list[Any]) -> bytes:
    return _as_lines([_hashes(array) for array in arrays])


def is_bytes(array: Any) -> bool:
    return array.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def flat(table: Any) -> Any:
    """The table with the fields of each struct as columns with dotted names."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _as_lines(columns: list[Hashes]) -> bytes:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes += column
        hashes = _mix(hashes)
    return (hashes << np.uint64(8) | np.uint64(ord("\n"))).astype(">u8").tobytes()


def _mix(numbers: Hashes) -> Hashes:
    mixed = numbers >> np.uint64(29)
    mixed ^= numbers
    mixed *= _ODD
    return mixed


def _hashes(array: Any) -> Hashes:
    """A number for each cell, whichever way the file encodes it."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        if len(array.dictionary) > len(array):
            return _hashes(array.dictionary_decode())
        distinct = np.append(_hashes(array.dictionary), _FNV_OFFSET)
        return np.asarray(distinct[array.indices.fill_null(-1).to_numpy()])
    if is_bytes(array):
        array = array.cast(pa.large_binary()).fill_null(b"")
        _, offsets, data = array.buffers()
        starts = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
        hashes = np.empty(len(array), np.uint64)
        _fnv(np.frombuffer(data or b"", np.uint8), starts, hashes)
        return hashes
    if pa.types.is_timestamp(kind) or pa.types.is_boolean(kind):
        return _bits(array.cast(pa.int64()))
    if _is_number(kind):
        return _bits(array)
    if pa.types.is_struct(kind):
        return np.frombuffer(lines(array.flatten()), ">u8").astype(np.uint64)
    if pa.types.is_map(kind):
        array = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    if arrow.is_list(array):
        sizes = array.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        items, ends = _hashes(array.flatten()), sizes.cumsum()
        ranks = np.arange(len(items)) - np.repeat(ends - sizes, sizes)
        sums = np.append(np.uint64(0), _mix(_mix(items) + ranks.astype(np.uint64)).cumsum())
        return np.asarray(sums[ends] - sums[ends - sizes])
    return _hashes_of_reprs(array)


@kernel
def _fnv(data: Bytes, starts: Integers, hashes: Hashes) -> None:
    """The 64-bit FNV-1a hash of each stretch of `data`."""
    for row in range(len(hashes)):
        value = _FNV_OFFSET
        for at in range(starts[row], starts[row + 1]):
            value = (value ^ data[np.uint64(at)]) * _FNV_PRIME
        hashes[row] = value


def _is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_decimal(kind) or pa.types.is_floating(kind) or pa.types.is_integer(kind)
    )


def _bits(array: Any) -> Hashes:
    array = array.cast(pa.float64()) if pa.types.is_decimal(array.type) else array
    return np.asarray(array.to_numpy(zero_copy_only=False), np.float64).view(np.uint64)


def _hashes_of_reprs(array: Any) -> Hashes:
    cells = (repr(cell).encode() for cell in arrow.in_python(array))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, cells), np.uint64, len(array))


def format1_lines(rows: Any, with_texts: bool) -> bytes:
    """The lines behind a bookmark of version 1. Without `with_texts`, only numbers counted."""
    table = flat(pa.Table.from_batches([rows]))
    return _as_lines([_format1(column.combine_chunks(), with_texts) for column in table.columns])


def _format1(array: Any, with_texts: bool) -> Hashes:
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    if _is_number(array.type):
        return _bits(array)
    if with_texts:
        return _hashes_of_reprs(
            array.cast(pa.int64()) if pa.types.is_timestamp(array.type) else array
        )
    hashes = np.zeros(len(array), np.uint64)
    if arrow.is_list(array) and hasattr(array, "value_parent_indices"):
        np.add.at(hashes, array.value_parent_indices(), _mix(_format1(array.flatten(), False)))
    return hashes
