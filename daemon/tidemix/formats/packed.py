"""Python values as MessagePack, which a kernel can read with no step of Python for each.

msgspec writes them. The format is at https://github.com/msgpack/msgpack/blob/master/spec.md.
Indexes are unsigned, which spares numba the check for an index from the end.
"""

from typing import Any

import numpy as np
from msgspec import msgpack

from tidemix.formats.columns import Packed
from tidemix.kernel import inner, kernel
from tidemix_protocol.arrays import Bytes, Integers, Mask

TEXT, BLOB, LIST, MAP, NULL, TRUTH, FLOAT, WHOLE, NEGATIVE = range(9)
"""The kinds of value. msgspec writes a date or a UUID as TEXT, and what it cannot as a BLOB."""

# First bytes, their kind of value, how many bytes of number follow each, and what it adds to that.
_TAGS: list[tuple[Any, int, Any, Any]] = [
    (range(0x80), WHOLE, 0, range(128)),
    (range(0x80, 0x90), MAP, 0, range(16)),
    (range(0x90, 0xA0), LIST, 0, range(16)),
    (range(0xA0, 0xC0), TEXT, 0, range(32)),
    (0xC0, NULL, 0, 0),
    (range(0xC2, 0xC4), TRUTH, 0, (0, 1)),
    (range(0xC4, 0xCA), BLOB, (1, 2, 4, 1, 2, 4), (0, 0, 0, 1, 1, 1)),
    (0xCB, FLOAT, 8, 0),
    (range(0xCC, 0xD0), WHOLE, (1, 2, 4, 8), 0),
    (range(0xD0, 0xD4), NEGATIVE, (1, 2, 4, 8), (-(1 << 8), -(1 << 16), -(1 << 32), 0)),
    (range(0xD4, 0xD9), BLOB, 0, (2, 3, 5, 9, 17)),
    (range(0xD9, 0xDC), TEXT, (1, 2, 4), 0),
    (range(0xDC, 0xDE), LIST, (2, 4), 0),
    (range(0xDE, 0xE0), MAP, (2, 4), 0),
    (range(0xE0, 0x100), NEGATIVE, 0, range(-32, 0)),
]
_KINDS, _WIDTHS, _ADDED = np.zeros((3, 256), np.int64)
for _tags, *_meaning in _TAGS:
    _KINDS[_tags], _WIDTHS[_tags], _ADDED[_tags] = _meaning

encode = msgpack.Encoder(enc_hook=lambda value: b"", decimal_format="number").encode
"""Raises OverflowError for an integer past 64 bits."""


def are_texts_or_blobs(cells: Packed) -> Mask:
    tags = np.frombuffer(cells.data, np.uint8).take(cells.starts, mode="clip")
    return np.asarray(_KINDS[tags] <= BLOB)


def pack(values: list[Any]) -> Packed:
    data, bounds = encode(values), np.empty(len(values) + 1, np.int64)
    _find_items(np.frombuffer(data, np.uint8), bounds)
    return Packed(data, bounds[:-1], bounds[1:])


@kernel
def _find_items(data: Bytes, bounds: Integers) -> None:
    bounds[0] = head(data, np.int64(0))[2]
    for item in range(1, len(bounds)):
        bounds[item] = skip(data, bounds[item - 1])


@inner
def head(data: Bytes, at: Any) -> tuple[int, int, int]:
    """A value's kind, its number, and where its content begins.

    The number is a length, or else the value itself in 64 bits.
    """
    tag, number = data[np.uint64(at)], 0
    # The commonest need no table, so that the processor can guess where the next value is.
    if tag >> 5 == 0b101:
        return TEXT, tag & 31, at + 1
    if tag == 0xCB:
        for step in range(1, 9):
            number = number << 8 | data[np.uint64(at + step)]
        return FLOAT, number, at + 9
    for step in range(_WIDTHS[tag]):
        number = number << 8 | data[np.uint64(at + 1 + step)]
    return _KINDS[tag], _ADDED[tag] + number, at + 1 + _WIDTHS[tag]


@inner
def as_float(number: int) -> float:
    """The value of a FLOAT."""
    return float(np.int64(number).view(np.float64))


@inner
def skip(data: Bytes, at: int) -> int:
    """Where a value ends."""
    values = 1
    while values:
        kind, number, at = head(data, at)
        at += number if kind <= BLOB else 0
        values += (number if kind == LIST else 2 * number if kind == MAP else 0) - 1
    return at
