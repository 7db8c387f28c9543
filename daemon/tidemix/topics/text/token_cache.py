"""Numbers the pieces of text between spaces, so that Python analyses each distinct one once."""

import string

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.text.corpus import Corpus, Pieces
from tidemix.topics.text.spelling import END
from tidemix_protocol import limits
from tidemix_protocol.arrays import Bytes

Hashes = NDArray[np.uint64]

SLOTS = 1 << 19  # of the hash table, which is filled up to half
CAPACITY = SLOTS // 2
LOW_BITS = np.uint64(SLOTS - 1)
FNV_OFFSET, FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)

# The kinds of byte, as bits. Punctuation at the end of a piece is cut off, so that "oil", "oil,"
# and "oil." are one piece. A symbol is not: it is part of "c++", "5%" or an address.
SPACE, PUNCTUATION, POINT, SYMBOL, DIGIT, LETTER = 0, 1, 2, 4, 8, 16
DECIMAL = 32  # marks a piece with a digit after a point, such as "1,200.50"


class TokenCache:
    """A piece is known by a 64-bit hash. Those that find no room are new every time.

    Pieces that can hold no word are skipped: bare punctuation and, unless `keep_decimals`, decimal
    numbers, of which a stream has endless different ones.
    """

    def __init__(self, keep_decimals: bool = False) -> None:
        self.count = 0
        self._table = np.zeros(SLOTS, np.uint64)  # a hash's high bits, and a number in the rest
        self._kinds = kinds = np.full(256, LETTER, np.uint8)
        kinds[: ord(" ") + 1] = SPACE
        kinds[list(string.punctuation.encode())] = PUNCTUATION
        kinds[list(b".,:")] = PUNCTUATION if keep_decimals else POINT
        kinds[list(b"/%+#$")] = SYMBOL
        kinds[list(b'"<>')] = SPACE
        kinds[list(string.digits.encode())] = DIGIT

    def cut(self, texts: str, count: int) -> tuple[Pieces, list[str]]:
        """So many texts, each followed by END, as piece numbers.

        Also returns the new pieces, which take the next numbers in turn.
        """
        data = np.frombuffer(texts.encode(errors="replace"), np.uint8)
        most = len(data) // 2 + 1
        hashes, ends = np.empty(most, np.uint64), np.empty(most, np.uint32)
        starts = np.zeros(count + 1, np.int64)
        _hash_pieces(data, self._kinds, hashes, ends, starts)
        numbers, new_bytes = np.empty(starts[-1], np.int32), np.empty_like(data)
        size = _number(data, self._kinds, hashes, ends, self._table, self.count, numbers, new_bytes)
        new = new_bytes[:size].tobytes().decode(errors="replace").split(END)[:-1]
        self.count += len(new)
        return Pieces(Corpus(numbers, starts)), new


@kernel
def _hash_pieces(
    data: Bytes, kinds: Bytes, hashes: Hashes, ends: NDArray[np.uint32], starts: NDArray[np.int64]
) -> None:
    """Note each piece's FNV-1a hash, the offset of the space after it, and each text's first piece.

    Each byte does the same work, because a branch at the end of a piece cannot be predicted.
    """
    running = trimmed = FNV_OFFSET  # the hash so far, and that without punctuation at the end
    total = seen = previous = np.uint64(0)
    document, most = 0, np.uint64(limits.DOCUMENT_WORDS)
    for offset in range(len(data)):
        kind = np.uint64(kinds[data[offset]])
        running = (running ^ np.uint64(data[offset])) * FNV_PRIME
        trimmed = running if kind >= SYMBOL else trimmed
        hashes[total], ends[total] = trimmed, offset
        wanted = (seen & np.uint64(LETTER) != 0) | (seen & np.uint64(DIGIT | DECIMAL) == DIGIT)
        total += np.uint64((kind == SPACE) & wanted)
        inside = np.uint64(0) - np.uint64(kind != SPACE)  # all ones, or all zeros
        decimal = np.uint64(DECIMAL) * np.uint64((previous == POINT) & (kind == DIGIT))
        running = (running & inside) | (FNV_OFFSET & ~inside)
        seen, previous = (seen | kind | decimal) & inside, kind
        if data[offset] == 0:
            total = min(total, np.uint64(starts[document]) + most)
            document += 1
            starts[document] = total


@kernel
def _number(
    data: Bytes,
    kinds: Bytes,
    hashes: Hashes,
    ends: NDArray[np.uint32],
    table: Hashes,
    count: int,
    numbers: NDArray[np.int32],
    new_bytes: Bytes,
) -> int:
    """Look each piece up by linear probing, and copy the new ones. Returns the bytes copied."""
    copied = 0
    for piece in range(len(numbers)):
        key = (hashes[piece] ^ (hashes[piece] >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        slot = key & LOW_BITS
        while table[slot] and table[slot] ^ key > LOW_BITS:
            slot = (slot + np.uint64(1)) & LOW_BITS
        if table[slot]:
            numbers[piece] = table[slot] & LOW_BITS
            continue
        if count < CAPACITY:
            table[slot] = key & ~LOW_BITS | np.uint64(count)
        first = end = np.int64(ends[piece])
        while first and kinds[data[first - 1]] != SPACE:
            first -= 1
        while kinds[data[end - 1]] < SYMBOL:
            end -= 1
        for source in range(first, end):
            new_bytes[copied + source - first] = data[source]
        copied += int(end - first) + 1
        new_bytes[copied - 1], numbers[piece], count = 0, count, count + 1
    return copied
