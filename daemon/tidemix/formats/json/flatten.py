"""Parsed Structs as arrays, without a step of Python for each number.

In MessagePack every Struct has all its fields in their order and every float its eight bytes. A
kernel then needs neither names nor digits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.formats.columns import INVALID, Packed
from tidemix.formats.packed import FLOAT, NULL, TRUTH, as_float, encode, head, skip
from tidemix.kernel import inner, kernel
from tidemix_protocol.arrays import Bytes, Floats, Integers, Mask

COLUMN = np.dtype(
    [
        ("name_bytes", np.int64),  # in MessagePack
        ("next_sibling", np.int64),  # the first column after those of a Struct's own fields
        ("packed", np.int64),  # its number among the fields that stay MessagePack, or NOT_PACKED
        ("is_struct", bool),
        ("is_score", bool),
    ],
    align=True,
)
"""One field. A Struct's own fields follow it."""
NOT_PACKED = -1

OTHER = -1
"""The size of a cell that holds something other than a float, a truth value or a list of scores."""


class Cells(NamedTuple):
    numbers: Floats
    """[column, record] NaN unless the cell holds one float or truth value."""
    sizes: NDArray[np.int16]
    """[column, record] the length of a list of scores, OTHER, or else 0."""
    starts: Integers
    """[packed field, record] where the cell is in the bytes. A null takes none."""
    stops: Integers


class Flattener:
    """Fills in the cells of so many records, a part at a time. A score of NaN becomes INVALID."""

    def __init__(self, columns: NDArray[Any], records: int) -> None:
        """`columns` has a COLUMN for each field."""
        shape, packed = (len(columns), records), columns["packed"].max() + 1
        starts, stops = np.zeros((2, packed, records), np.int64)
        self.cells = Cells(np.full(shape, np.nan), np.zeros(shape, np.int16), starts, stops)
        self.listed: list[Floats] = []
        """For each part, the numbers of all its lists of scores."""
        self._columns, self._kept = columns, list[bytes]()

    def add(self, records: list[Any], first: int) -> Mask:
        """Returns which columns have cells with a size. Raises OverflowError as `encode` does."""
        data, rows = encode(records), slice(first, first + len(records))
        listed, offset = np.empty(len(data) // 9), sum(map(len, self._kept))
        count = _walk(
            np.frombuffer(data, np.uint8), offset, self._columns, self.cells, first, listed
        )
        self.listed.append(listed[:count])
        if self.cells.stops[:, rows].any():
            self._kept.append(data)
        return np.asarray(self.cells.sizes[:, rows].any(axis=1))

    def packed(self, column: int) -> Packed:
        own, self._kept = self._columns["packed"][column], [b"".join(self._kept)]
        return Packed(self._kept[0], self.cells.starts[own], self.cells.stops[own])


@kernel
def _walk(
    data: Bytes, offset: int, columns: NDArray[Any], cells: Cells, first: int, listed: Floats
) -> int:
    (_, records, at), filled = head(data, np.int64(0)), 0
    for record in range(np.uint64(first), np.uint64(first + records)):
        at, index = head(data, at)[2], 0
        while index < len(columns):
            cell = np.uint64(index)
            column = columns[cell]
            start = at + column.name_bytes
            (kind, number, at), index = head(data, start), column.next_sibling
            if kind == NULL:
                continue
            if column.packed != NOT_PACKED:
                cells.sizes[cell, record], at = OTHER, skip(data, start)
                cells.starts[column.packed, record] = offset + start
                cells.stops[column.packed, record] = offset + at
            elif kind == FLOAT:
                cells.numbers[cell, record] = _float(number, column.is_score)
            elif kind == TRUTH:
                cells.numbers[cell, record] = number
            elif column.is_struct:
                cells.sizes[cell, record], index = OTHER, int(np.int64(cell)) + 1
            elif column.is_score:
                cells.sizes[cell, record] = number
                for _ in range(number):
                    _, bits, at = head(data, at)
                    listed[np.uint64(filled)], filled = _float(bits, column.is_score), filled + 1
            else:
                cells.sizes[cell, record], at = OTHER, skip(data, start)
    return filled


@inner
def _float(bits: int, is_score: bool) -> float:
    value = as_float(bits)
    return INVALID if is_score and math.isnan(value) else value
