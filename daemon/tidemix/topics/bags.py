"""Documents as bags of words: each distinct word once, with its count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.corpus import Corpus

Words = NDArray[np.int32]
Indices = NDArray[np.int64]
Floats = NDArray[np.float32]


class Bags(NamedTuple):
    """Document `d` has `words[starts[d]:starts[d + 1]]`, each as often as `counts` says."""

    words: Words
    counts: Floats
    starts: Indices

    @classmethod
    def of(cls, corpus: Corpus) -> "Bags":
        size = len(corpus.words)
        bags = cls(np.empty(size, np.int32), np.empty(size, np.float32), corpus.starts.copy())
        _count(corpus.words, bags, np.full(corpus.words.max(initial=0) + 1, -1))
        return cls(bags.words[: bags.starts[-1]], bags.counts[: bags.starts[-1]], bags.starts)

    @classmethod
    def join(cls, parts: Sequence["Bags"]) -> "Bags":
        return cls(
            np.concatenate([np.empty(0, np.int32), *(part.words for part in parts)]),
            np.concatenate([np.empty(0, np.float32), *(part.counts for part in parts)]),
            np.concatenate([[0], *(part.lengths for part in parts)]).cumsum(),
        )

    @property
    def size(self) -> int:
        """The number of documents."""
        return len(self.starts) - 1

    @property
    def lengths(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    @property
    def documents(self) -> Indices:
        """For each entry of `words`, its document."""
        return np.repeat(np.arange(self.size), self.lengths)

    def spread(self, words: int) -> Indices:
        """For each word id below `words`, how many documents have it."""
        return np.bincount(self.words, minlength=words)

    def hits(self, group_of: Indices, groups: int) -> Floats:
        """How many words of each group each document has. A word of no group has -1."""
        hits = np.zeros((self.size, groups), np.float32)
        _hit(self, group_of, hits)
        return hits

    def take(self, documents: Indices) -> "Bags":
        lengths = self.lengths[documents]
        starts = np.concatenate([[0], lengths.cumsum()])
        places = np.repeat(self.starts[documents] - starts[:-1], lengths) + np.arange(starts[-1])
        return Bags(self.words[places], self.counts[places], starts)

    def only(self, wanted: NDArray[np.bool_]) -> "Bags":
        """The same documents, with only the words whose ids `wanted` marks."""
        places = np.flatnonzero(wanted[self.words])
        return Bags(self.words[places], self.counts[places], places.searchsorted(self.starts))


@kernel
def _count(tokens: Words, bags: Bags, place_of: Indices) -> None:
    """Fill `bags`, whose `starts` come in as offsets into `tokens`."""
    words, counts, starts = bags
    token = filled = 0
    for document in range(len(starts) - 1):
        while token < starts[document + 1]:
            word = tokens[token]
            if place_of[word] < starts[document]:
                place_of[word], words[filled], counts[filled] = filled, word, 0
                filled += 1
            counts[place_of[word]] += 1
            token += 1
        starts[document + 1] = filled


@kernel
def _hit(bags: Bags, group_of: Indices, hits: Floats) -> None:
    for document in range(len(hits)):
        for place in range(bags.starts[document], bags.starts[document + 1]):
            group = group_of[bags.words[place]]
            if group >= 0:
                hits[document, group] += 1
