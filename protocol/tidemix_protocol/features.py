"""Records' features, hashed into slots the same way for the learner and for a scorer.

This is the hashing trick (Weinberger et al., 2009). A feature gives one or more *tokens*, each with
a value, and a token's slot comes from its CRC-32. However many tokens there are, there are only so
many slots.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from math import frexp, inf
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tidemix_protocol.arrays import Integers, Singles

FeatureValues = Mapping[str, Any]
"""One record's features by name: each a string, a number or a list of strings."""

SLOT_BITS = 20
SLOTS = 1 << SLOT_BITS

# 2³² over the golden ratio. A CRC is linear, so alike tokens would collide in runs without it.
SPREAD = 0x9E3779B1
# A number on this scale, such as a standardised one, also counts in proportion to its size.
MAX_LINEAR = 4.0
MAX_WHOLE = 2.0**53
_NUMPY, _NUMBER = (np.generic, np.ndarray), (int, float)


@dataclass(frozen=True, slots=True)
class Features:
    """Compressed sparse rows: record r has the tokens from `starts[r]` up to `starts[r + 1]`."""

    starts: Integers
    slots: NDArray[np.uint32]
    values: Singles

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Features":
        firsts, ends = self.starts[:-1][rows], self.starts[1:][rows]
        if len(firsts) and (firsts[1:] == ends[:-1]).all():  # One stretch needs no copy.
            run = slice(firsts[0], ends[-1])
            return Features(
                np.append(firsts, run.stop) - run.start, self.slots[run], self.values[run]
            )
        starts = np.concatenate([[0], np.cumsum(ends - firsts)])
        tokens = np.repeat(firsts - starts[:-1], ends - firsts) + np.arange(starts[-1])
        return Features(starts, self.slots[tokens], self.values[tokens])

    @staticmethod
    def from_records(records: Iterable[FeatureValues | None]) -> "Features":
        """Raises ValueError, naming the feature, for a value of another kind.

        >>> features = Features.from_records([{"site": "a", "price": 2.5}, None, {"tags": ["x"]}])
        >>> features.starts, features.values
        (array([0, 3, 3, 4]), array([1. , 1. , 2.5, 1. ], dtype=float32))
        """
        starts = [0]
        hashes: list[int] = []
        linear: dict[int, float] = {}
        for record in records:
            for name, value in record.items() if record else ():
                if isinstance(value, str):
                    hashes.append(crc32(f"{name}={value}".encode()))
                elif value is not None:
                    _add_tokens(name, value, hashes, linear)
            starts.append(len(hashes))
        values = np.ones(len(hashes), np.float32)
        if linear:
            values[list(linear)] = list(linear.values())
        slots = (np.array(hashes, np.uint32) * np.uint32(SPREAD)) >> np.uint32(32 - SLOT_BITS)
        return Features(np.array(starts), slots, values)

    @staticmethod
    def concatenate(pieces: Sequence["Features"]) -> "Features":
        if len(filled := [piece for piece in pieces if len(piece)]) == 1:
            return filled[0]
        counts = np.concatenate([[0], *(np.diff(piece.starts) for piece in pieces)])
        slots, values = zip(*((piece.slots, piece.values) for piece in pieces), strict=True)
        return Features(np.cumsum(counts), np.concatenate(slots), np.concatenate(values))


def _add_tokens(name: str, value: Any, hashes: list[int], linear: dict[int, float]) -> None:
    """Add the hashes of a feature that is not one string, and by index the values other than 1."""
    if type(value) is not float and isinstance(value, _NUMPY):
        value = value.tolist()
    if value is True or value is False:
        hashes.append(crc32(f"{name}={'true' if value else 'false'}".encode()))
    elif isinstance(value, _NUMBER):
        size, key = abs(value), crc32(str(name).encode())
        if isinstance(value, int) or (size < MAX_WHOLE and value.is_integer()):
            hashes.append(crc32(b"=%d" % value, key))
        if size < (MAX_WHOLE if isinstance(value, int) else inf):  # A larger integer is an id.
            # Its range, of which there are two to each doubling, needs no scaling by the user.
            fraction, exponent = frexp(value)
            hashes.append(crc32(_range_name(exponent, int(4 * fraction)), key))
        if 0 < size < MAX_LINEAR:
            linear[len(hashes)] = value
            hashes.append(key)
    else:
        try:
            if type(value) is not list and isinstance(value, Mapping):
                raise TypeError
            strings = map(str.encode, [it for it in value if it is not None])
            hashes += map(crc32, strings, repeat(crc32(f"{name}=".encode())))
        except TypeError:
            kinds = "a string, a number or a list of strings"
            raise ValueError(f"feature {name!r} must be {kinds}.") from None


@cache
def _range_name(exponent: int, quarters: int) -> bytes:
    return b"~%d,%d" % (exponent, quarters)
