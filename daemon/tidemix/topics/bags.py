"""Documents as bags of words: each distinct word once, with its count."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.text.corpus import Corpus
from tidemix_protocol.arrays import Integers, Mask, Singles

Words = NDArray[np.int32]


class BagsState(Struct):
    words: Words
    counts: Singles
    starts: Integers


class Bags(NamedTuple):
    """Document `d` has `words[starts[d] : starts[d + 1]]`, each as often as `counts` says."""

    words: Words
    counts: Singles
    starts: Integers

    @classmethod
    def of(cls, corpus: Corpus) -> "Bags":
        size = len(corpus.words)
        bags = cls(np.empty(size, np.int32), np.empty(size, np.float32), corpus.starts.copy())
        _count(corpus.words, bags, np.full(corpus.words.max(initial=0) + 1, -1, np.int32))
        return bags._trimmed()

    @classmethod
    def join(cls, parts: Iterable["Bags"]) -> "Bags":
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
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
    def lengths(self) -> Integers:
        return self.starts[1:] - self.starts[:-1]

    @property
    def documents(self) -> Integers:
        """For each entry of `words`, its document."""
        return np.arange(self.size).repeat(self.lengths)

    def document_frequency(self, words: int) -> Words:
        """For each word id, how many documents have it. All must be below `words`."""
        frequency = np.zeros(words, np.int32)
        _tally(self.words, frequency)
        return frequency

    def sums(self, by_word: Singles | Mask) -> Singles:
        """[document, column]: the sum of the rows of `by_word` for the document's words."""
        sums = np.zeros((self.size, by_word.shape[1]), np.float32)
        _add_by_document(self, np.ascontiguousarray(by_word, np.float32), sums)
        return sums

    def frequencies(self, members: Mask, words: int) -> Singles:
        """[group, word]: how many of each group have the word. `members` is [document, group]."""
        frequencies = np.zeros((members.shape[1], words), np.float32)
        _add_by_word(self, np.ascontiguousarray(members), frequencies)
        return frequencies

    def part(self, documents: slice) -> "Bags":
        first, end, _ = documents.indices(self.size)
        entries = slice(self.starts[first], self.starts[end])
        starts = self.starts[first : end + 1] - entries.start
        return Bags(self.words[entries], self.counts[entries], starts)

    def where(self, wanted: Mask) -> "Bags":
        """The documents that `wanted` marks."""
        if wanted.all():
            return self
        lengths = self.lengths[wanted]
        starts = np.concatenate([[0], lengths.cumsum()])
        entries = (self.starts[:-1][wanted] - starts[:-1]).repeat(lengths) + np.arange(starts[-1])
        return Bags(self.words[entries], self.counts[entries], starts)

    def only(self, wanted: Mask) -> "Bags":
        """The same documents, with only the word ids that `wanted` marks."""
        kept = Bags(*map(np.empty_like, self))
        _keep(self, wanted, kept)
        return kept._trimmed()

    def renumbered(self, numbers: Words) -> "Bags":
        """The same documents with these new word ids, and without the words that have -1."""
        kept = self.only(numbers >= 0)
        return kept._replace(words=numbers.take(kept.words))

    def _trimmed(self) -> "Bags":
        return Bags(self.words[: self.starts[-1]], self.counts[: self.starts[-1]], self.starts)


def distinct(words: Words) -> Words:
    """Each of the words once, in the order of their first use."""
    return Bags.of(Corpus(words, np.array([0, len(words)]))).words


class Groups(NamedTuple):
    """Sets of words that do not overlap. A word in none of them has -1."""

    of_word: NDArray[np.int16]
    size: int

    @classmethod
    def of(cls, sets: Sequence[Integers], words: int) -> "Groups":
        of_word = np.full(words, -1, np.int16)
        for group, members in enumerate(sets):
            of_word[members] = group
        return cls(of_word, len(sets))


@kernel
def _count(tokens: Words, bags: Bags, entry_of: Words) -> None:
    """Fill `bags`, whose `starts` come in as offsets into `tokens`."""
    words, counts, starts = bags
    token = filled = 0
    for document in range(len(starts) - 1):
        first = starts[document]
        while token < starts[document + 1]:
            word = np.uint32(tokens[np.uint64(token)])
            fresh = entry_of[word] < first
            entry = entry_of[word] = filled if fresh else entry_of[word]
            # The next entry is made ready in any case, which spares a branch.
            words[np.uint64(filled)], counts[np.uint64(filled)] = word, 0
            counts[np.uint64(entry)] += 1
            filled += fresh
            token += 1
        starts[document + 1] = filled


@kernel
def _tally(words: Words, frequency: Words) -> None:
    for word in words:
        frequency[np.uint32(word)] += 1


@kernel
def _keep(bags: Bags, wanted: Mask, kept: Bags) -> None:
    """Each entry is written, and stays if wanted: a branch would often be guessed wrong."""
    filled = kept.starts[0] = np.uint64(0)
    for document in range(bags.starts.size - 1):
        for entry in range(np.uint64(bags.starts[document]), np.uint64(bags.starts[document + 1])):
            kept.words[filled], kept.counts[filled] = bags.words[entry], bags.counts[entry]
            filled += np.uint64(wanted[np.uint32(bags.words[entry])])
        kept.starts[document + 1] = filled


@kernel
def _add_by_document(bags: Bags, by_word: Singles, sums: Singles) -> None:
    for document in range(len(sums)):
        for word in bags.words[bags.starts[document] : bags.starts[document + 1]]:
            for column in range(sums.shape[1]):
                sums[document, column] += by_word[np.uint32(word), column]


@kernel
def _add_by_word(bags: Bags, members: Mask, frequencies: Singles) -> None:
    for document in range(len(members)):
        for group in range(members.shape[1]):
            if members[document, group]:
                for word in bags.words[bags.starts[document] : bags.starts[document + 1]]:
                    frequencies[group, np.uint32(word)] += 1
