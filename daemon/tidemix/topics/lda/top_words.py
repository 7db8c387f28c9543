"""Each topic's most used words, kept in order without sorting the vocabulary.

All counts fade alike, so only a word that was used since the last ranking can join a list.
"""

from typing import NamedTuple

import numpy as np

from tidemix.kernel import inner, kernel
from tidemix.topics.bags import Bags, Words
from tidemix_protocol.arrays import Floats, Integers, Singles

NO_WORD = -1
SLOTS = 1 << 13  # of the hash table in `_multiply`


class TopWords(NamedTuple):
    """Both arrays are [topic, rank]. A topic with too few words has NO_WORD at the end."""

    words: Integers
    counts: Singles

    def padded(self, topics: int) -> "TopWords":
        """A copy, with so many empty rows more."""
        empty = np.zeros((topics, self.words.shape[1]), np.float32)
        words = np.concatenate([self.words, np.full(empty.shape, NO_WORD)])
        return TopWords(words, np.concatenate([self.counts, empty]))

    def cosines(self, vectors: Bags, norms: Floats | None = None) -> Floats:
        """[vector, topic]. To divide by other norms than the vectors' own, give `norms`."""
        cosines = np.zeros((vectors.size, len(self.words)))
        _multiply(self, vectors, np.zeros(SLOTS + self.words.size, np.int32), cosines)
        if norms is None:
            norms = np.sqrt(np.bincount(vectors.documents, vectors.counts**2, vectors.size))
        return np.asarray(cosines / (norms[:, None] + 1e-12))

    def extended(self, column: Floats) -> "TopWords":
        """A copy with one more row, for a topic that has these counts of each word."""
        top, words = self.padded(1), np.flatnonzero(column > 0)
        words = words[np.argsort(-column[words], kind="stable")[: top.words.shape[1]]]
        top.words[-1, : len(words)], top.counts[-1, : len(words)] = words, column[words]
        return top

    def updated(self, counts: Singles, topics: Integers, used_words: Integers) -> "TopWords":
        """A copy in which these topics' rows follow `counts`, which is [word, topic]."""
        top = TopWords(self.words.copy(), self.counts.copy())
        _update(counts, topics, used_words, top, np.full(len(self.words), np.inf, np.float32))
        return top


@kernel
def _multiply(top: TopWords, vectors: Bags, table: Words, products: Floats) -> None:
    """Each vector with each topic's unit vector.

    `table` is a chained hash table of the top words: its links are their flat indexes plus 1.
    """
    heads, links, ranks = table[:SLOTS], table[SLOTS:], top.words.shape[1]
    for k in range(len(top.words)):
        for rank in range(ranks):
            slot = top.words[k, rank] & SLOTS - 1
            links[k * ranks + rank], heads[slot] = heads[slot], k * ranks + rank + 1
    for vector in range(len(products)):
        for entry in range(vectors.starts[vector], vectors.starts[vector + 1]):
            link = heads[vectors.words[entry] & SLOTS - 1]
            while link:
                k, rank = divmod(link - 1, ranks)
                if top.words[k, rank] == vectors.words[entry]:
                    products[vector, k] += top.counts[k, rank] * vectors.counts[entry]
                link = links[link - 1]
    for k in range(len(top.words)):
        squares = np.float32(0)
        for rank in range(ranks):
            squares += top.counts[k, rank] * top.counts[k, rank]
        for vector in range(len(products)):
            products[vector, k] /= np.sqrt(squares) + 1e-9


@kernel
def _update(
    counts: Singles, topics: Integers, used_words: Integers, top: TopWords, lowest: Singles
) -> None:
    """Sort each row by its present counts, then let in the words that beat its `lowest`."""
    last = top.words.shape[1] - 1
    for k in topics:
        for rank, word in enumerate(top.words[k]):
            top.counts[k, rank] = 0.0 if word == NO_WORD else counts[word, k]
        for rank in range(last + 1):
            count = top.counts[k, rank]
            _insert(top, k, rank, top.words[k, rank] if count else NO_WORD, count)
        lowest[k] = top.counts[k, last]
    for word in used_words:
        beaten = 0
        for k in range(len(lowest)):
            beaten += counts[np.uint64(word), k] > lowest[k]
        for k in range(len(lowest) if beaten else 0):
            if counts[word, k] > lowest[k]:
                listed = False
                for rank in range(last + 1):
                    listed |= top.words[k, rank] == word
                if not listed:
                    _insert(top, k, last, word, counts[word, k])
                    lowest[k] = top.counts[k, last]


@inner
def _insert(top: TopWords, k: int, rank: int, word: int, count: float) -> None:
    """A step of insertion sort: overwrite `rank` in row `k`, and move it up to where it belongs."""
    words, counts = top
    while rank and counts[k, rank - 1] < count:
        words[k, rank], counts[k, rank] = words[k, rank - 1], counts[k, rank - 1]
        rank -= 1
    words[k, rank], counts[k, rank] = word, count
