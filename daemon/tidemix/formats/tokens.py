"""The learner's side of the hashing trick: a batch's features, from MessagePack to slots.

A scorer has no numba, and finds the same tokens a record at a time, in `tidemix_protocol.features`.
The CRC-32 goes a byte at a time by a table (Sarwate, 1988), and is inverted until its token ends.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from tidemix.formats import packed
from tidemix.formats.columns import Packed
from tidemix.formats.packed import FLOAT, LIST, MAP, NEGATIVE, NULL, TEXT, TRUTH, WHOLE, head, skip
from tidemix.kernel import inner, kernel
from tidemix_protocol.arrays import Bytes, Integers, Singles
from tidemix_protocol.features import MAX_LINEAR, MAX_WHOLE, SLOT_BITS, SPREAD, Features

_ONES = 0xFFFF_FFFF
_CRC_TABLE = np.array([crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.uint32)
_EQUALS, _TILDE, _COMMA, _MINUS, _ZERO = np.array([*b"=~,-0"])
_TRUTHS, _FALSE_LENGTH = np.array([*b"falsetrue"]), len("false")
_NO_NAME = _UNUSABLE = -1
_CULPRIT = np.dtype([(name, np.int64) for name in ("row", "field", "name_start", "name_stop")])


class _Tokens(NamedTuple):
    """Room for a `Features`."""

    starts: Integers
    slots: NDArray[np.uint32]
    values: Singles


class _Cells(NamedTuple):
    """Each array is [row, field]."""

    starts: Integers
    sizes: Integers
    first_rows: Integers  # whose tokens are copied, so that a value that repeats is hashed once
    bounds: Integers  # room for where its tokens begin, and after the last field where they end


def hash_cells(
    fields: Sequence[tuple[str | None, Packed]],
) -> tuple[Features, tuple[int, str] | None]:
    """The tokens of each row, and the row and the name of the first value that is no feature.

    A cell is an object of features, or else the value of a feature with its field's name, if any.
    """
    blocks = {id(cells.data): cells.data for _, cells in fields}
    offsets = dict(zip(blocks, np.cumsum([0, *map(len, blocks.values())]), strict=False))
    data = b"".join(blocks.values())
    starts = np.column_stack([cells.starts + offsets[id(cells.data)] for _, cells in fields])
    sizes = np.column_stack([cells.stops - cells.starts for _, cells in fields])
    # A text is one token. A number gives up to three, and with its name takes two bytes or more.
    texts = packed.are_texts_or_blobs(Packed(data, starts, starts + sizes))
    room = 3 * (int(sizes[~texts].sum()) + sizes.size) // 2
    first_rows = np.column_stack([_first_rows(cells.starts) for _, cells in fields])
    cells = _Cells(starts, sizes, first_rows, np.empty((len(starts), len(fields) + 1), np.int64))
    out = _Tokens(
        np.zeros(len(starts) + 1, np.int64), np.empty(room, np.uint32), np.empty(room, np.float32)
    )
    names = [_NO_NAME if name is None else crc32(name.encode()) ^ _ONES for name, _ in fields]
    culprit = np.full(1, -1, _CULPRIT)
    count = _hash_rows(np.frombuffer(data, np.uint8), cells, np.array(names), out, culprit)
    features = Features(out.starts, out.slots[:count].copy(), out.values[:count].copy())
    row, field, start, stop = culprit[0].item()
    if row < 0:
        return features, None
    return features, (row, str(msgpack.decode(data[start:stop]) if stop else fields[field][0]))


def _first_rows(starts: Integers) -> Integers:
    """For each row, the first that has the same bytes, as those of a dictionary's value are."""
    if (starts[1:] > starts[:-1]).all():
        return np.arange(len(starts))
    _, first, value = np.unique(starts, return_index=True, return_inverse=True)
    return np.asarray(first[value])


@kernel
def _hash_rows(data: Bytes, cells: _Cells, names: Integers, out: _Tokens, culprit: Any) -> int:
    count, first = int(out.starts[0]), culprit[0]
    starts, sizes, first_rows, bounds = cells
    for row in range(len(starts)):
        for field in range(len(names)):
            bounds[row, field], same = count, first_rows[row, field]
            if not sizes[row, field]:
                continue
            if same < row and sizes[same, field]:
                for token in range(bounds[same, field], bounds[same, field + 1]):
                    out.slots[count], out.values[count] = out.slots[token], out.values[token]
                    count += 1
                continue
            kind, number, inside = head(data, starts[row, field])
            # An empty cell is no value, as in a table it cannot be told from one.
            named = names[field] != _NO_NAME and (kind != TEXT or number > 0)
            at = inside if kind == MAP else starts[row, field]
            for _ in range(number if kind == MAP else int(named)):
                name_start, name = at, names[field]
                if kind == MAP:
                    name, at = _add_name(data, at)
                added, stop = _add_feature(data, at, name, out, count)
                if added != _UNUSABLE:
                    count = added
                elif first.row < 0:
                    first.row, first.field = row, field
                    first.name_start, first.name_stop = name_start, at * (kind == MAP)
                at = stop
        out.starts[row + 1] = bounds[row, len(names)] = count
    return count


@inner
def _add_name(data: Bytes, start: int) -> tuple[int, int]:
    """The CRC of a member's name, and where that ends."""
    (kind, number, at), crc = head(data, start), np.int64(_ONES)
    if kind == TEXT:
        return _add_text(crc, data, at, at + number), at + number
    if kind in (WHOLE, NEGATIVE):
        return _add_digits(crc, number, kind == NEGATIVE), at
    return _NO_NAME, skip(data, start)


@inner
def _add_feature(data: Bytes, start: int, name: int, out: _Tokens, count: int) -> tuple[int, int]:
    """Add a value's tokens to the `count` so far. Returns the new count, and where it ends."""
    (kind, number, at), named = head(data, start), _add_byte(name, _EQUALS)
    if name == _NO_NAME:
        return _UNUSABLE, skip(data, start)
    if kind in (FLOAT, WHOLE, NEGATIVE):
        return _add_number(kind, number, name, out, count), at
    if kind == TRUTH:
        word = (_FALSE_LENGTH, len(_TRUTHS)) if number else (0, _FALSE_LENGTH)
        for letter in range(word[0], word[1]):
            named = _add_byte(named, _TRUTHS[letter])
        return _put(named, 1.0, out, count), at
    items, at = (number, at) if kind == LIST else (1, start)
    for _ in range(items):
        kind, length, at = head(data, at)
        if kind == TEXT:
            count = _put(_add_text(named, data, at, at + length), 1.0, out, count)
            at += length
        elif kind != NULL:
            return _UNUSABLE, skip(data, start)
    return count, at


@inner
def _add_number(kind: int, number: int, name: int, out: _Tokens, count: int) -> int:
    value = float(np.uint64(number)) if kind == WHOLE else float(number)
    value = packed.as_float(number) if kind == FLOAT else value
    size = abs(value)
    if kind != FLOAT or (size < MAX_WHOLE and value == math.floor(value)):
        whole = int(value) if kind == FLOAT else number
        count = _put(_add_digits(_add_byte(name, _EQUALS), whole, value < 0.0), 1.0, out, count)
    if size < (math.inf if kind == FLOAT else MAX_WHOLE):
        fraction, exponent = math.frexp(value)
        crc = _add_digits(_add_byte(name, _TILDE), int(exponent), exponent < 0)
        crc = _add_digits(_add_byte(crc, _COMMA), int(4 * fraction), fraction < 0.0)
        count = _put(crc, 1.0, out, count)
    if 0.0 < size < MAX_LINEAR:
        count = _put(name, value, out, count)
    return count


@inner
def _put(crc: int, value: float, out: _Tokens, count: int) -> int:
    out.slots[np.uint64(count)] = ((crc ^ _ONES) * SPREAD & _ONES) >> (32 - SLOT_BITS)
    out.values[np.uint64(count)] = value
    return count + 1


@inner
def _add_byte(crc: Any, byte: Any) -> int:
    return int(_CRC_TABLE[np.uint8(crc ^ byte)] ^ (crc >> 8))


@inner
def _add_text(crc: Any, data: Bytes, start: int, stop: int) -> int:
    for at in range(np.uint64(start), np.uint64(stop)):
        crc = _add_byte(crc, np.int64(data[at]))
    return int(crc)


@inner
def _add_digits(crc: Any, number: int, negative: bool) -> int:
    """Unless it is negative, the number's 64 bits have no sign."""
    rest, power, ten = np.uint64(-number if negative else number), np.uint64(1), np.uint64(10)
    crc = _add_byte(crc, _MINUS) if negative else crc
    while power <= rest // ten:
        power *= ten
    while power:
        crc = _add_byte(crc, _ZERO + np.int64(rest // power))
        rest, power = rest % power, power // ten
    return int(crc)
