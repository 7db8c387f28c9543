"""Numbers the pieces of text between spaces, so that Python looks at each distinct one once."""

import string

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.corpus import Corpus
from tidemix_protocol import limits
from tidemix_protocol.arrays import Bytes

SLOTS = 1 << 19  # of the hash table, which is filled up to half
ROOM = SLOTS // 2
LOW = np.uint64(SLOTS - 1)
END = "\0"  # follows each document

# Each byte's kind. Trailing marks are cut off, so that "oil", "oil," and "oil." are one piece; a
# slash is not, as it may be the sign of an address. A piece without a letter is skipped.
SPACE, MARK, DIGIT, LETTER = range(4)
KINDS = np.full(256, LETTER, np.uint8)
KINDS[: ord(" ") + 1] = SPACE
KINDS[list(string.punctuation.replace("/", "").encode())] = MARK
KINDS[list(b"/" + string.digits.encode())] = DIGIT


class Pieces:
    """A piece is known by a 64-bit hash. Those that find no room are new every time."""

    def __init__(self) -> None:
        self.count = 0
        self._table = np.zeros(SLOTS, np.uint64)  # a hash's high bits, and a number in the rest

    def cut(self, texts: list[str]) -> tuple[Corpus, list[str]]:
        """The texts as piece numbers, and the new pieces, which take the next numbers in turn."""
        joined = END.join([*texts, ""])
        if joined.count(END) > len(texts):
            return self.cut([text.replace(END, " ") for text in texts])
        data = np.frombuffer(joined.encode(errors="replace").lower(), np.uint8)
        found = Corpus(np.empty(len(data) // 2, np.int32), np.zeros(len(texts) + 1, np.int64))
        fresh = np.empty_like(data)
        size = _cut(data, KINDS, self._table, self.count, found, fresh)
        new = fresh[:size].tobytes().decode(errors="replace").split(END)[:-1]
        self.count += len(new)
        return found.part(0, len(texts)), new


@kernel
def _cut(
    data: Bytes,
    kinds: Bytes,
    table: NDArray[np.uint64],
    count: int,
    found: Corpus,
    fresh: Bytes,
) -> int:
    """Fill `found`, and copy new pieces to `fresh`. Returns the bytes that they take there."""
    at = copied = total = document = 0
    while at < len(data):
        first = end = at
        running = key = np.uint64(0xCBF29CE484222325)  # FNV-1a
        lettered = False
        while True:
            byte = data[np.uint64(at)]  # an unsigned index needs no check for a negative one
            kind = kinds[byte]
            if kind == SPACE:
                break
            running = (running ^ np.uint64(byte)) * np.uint64(0x100000001B3)
            at += 1
            lettered |= kind == LETTER
            if kind != MARK:
                key, end = running, at
        if lettered and total - found.starts[document] < limits.DOCUMENT_WORDS:
            key = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            slot = key & LOW
            while table[slot] and table[slot] ^ key > LOW:
                slot = (slot + np.uint64(1)) & LOW
            if table[slot]:
                found.words[total] = table[slot] & LOW
            else:
                if count < ROOM:
                    table[slot] = key & ~LOW | np.uint64(count)
                found.words[total] = count
                count += 1
                for source in range(first, end):
                    fresh[copied] = data[source]
                    copied += 1
                fresh[copied] = 0
                copied += 1
            total += 1
        if byte == 0:
            document += 1
            found.starts[document] = total
        at += 1
    return copied
