"""What sets a group of documents apart: its words, and how far each exceeds its usual rate."""

from typing import NamedTuple

import numpy as np

from tidemix.topics.bags import Bags, Words
from tidemix.topics.lda.top_words import TopWords
from tidemix_protocol.arrays import Floats, Integers

DISCOUNT = 0.8  # off each count that starts a theme: a word seen once is mostly chance
MIN_EXCESS = 0.3  # of its words' uses, for a group to be distinct
ONE_TEXT = 0.75  # the share of their words that any two copies of a wire story have in common


class Usage(NamedTuple):
    """How much some text uses each word."""

    frequency: Words  # [word]: the documents that have it
    entries: int  # the sum of that, or 1 for no text

    @classmethod
    def of(cls, bags: Bags, words: int) -> "Usage":
        return cls(bags.document_frequency(words), max(len(bags.words), 1))

    def rates(self, words: Words | Integers) -> Floats:
        return self.frequency.take(words) / self.entries


class Profile(NamedTuple):
    """A group of documents. The arrays have an entry for each word that it uses, in order of id."""

    bags: Bags
    words: Words
    observed: Integers  # the documents that have the word
    expected: Floats  # those that would, if this were any other text

    @classmethod
    def of(cls, bags: Bags, other: Usage | None) -> "Profile":
        """The documents in `bags`, against `other` text."""
        words, observed = np.unique(bags.words, return_counts=True)
        expected = other.rates(words) * len(bags.words) if other else np.zeros(len(words))
        return cls(bags, words, observed, expected)

    @classmethod
    def within(cls, bags: Bags, whole: Usage) -> "Profile":
        """The documents in `bags`, against the rest of a text that they are part of."""
        profile, entries = cls.of(bags, None), len(bags.words)
        others = whole.frequency.take(profile.words) - profile.observed
        # Where a group fills the text, the little other text must not count for more than it is.
        return profile._replace(
            expected=others * entries / max(whole.entries - entries, entries, 1)
        )

    def is_subject(self) -> bool:
        """Whether the group differs from other text, and is more than versions of one text."""
        excess = np.maximum(self.observed - self.expected, 0)
        distinct = np.linalg.norm(excess) > MIN_EXCESS * np.linalg.norm(self.observed)
        shared = self.observed @ (self.observed - 1)
        return bool(distinct and shared < ONE_TEXT * (self.bags.size - 1) * self.observed.sum())

    def column(self, words: int) -> Floats:
        """[word]: the counts with which a theme about these documents starts."""
        column = np.bincount(self.bags.words, self.bags.counts, words).astype(float, copy=False)
        unusual = 1 - np.maximum(self.expected, DISCOUNT) / self.observed
        column[self.words] *= np.maximum(unusual, 0)
        return column

    def cosines(self, themes: TopWords) -> Floats:
        """[theme]: the cosine between its top words and this group's excess."""
        excess = self.observed - self.expected
        # Counting adds its variance to each square, which would make small groups unlike anything.
        length = np.sqrt(max((excess**2 - self.observed).sum(), 1))
        vector = Bags(self.words, excess.astype(np.float32), np.array([0, len(excess)]))
        return np.asarray(themes.cosines(vector, np.array([length]))[0])

    def novelty(self, before: Usage, now: Usage) -> float:
        """How much of its typical words' present rates is new, from 0 to 1.

        The leading word is left out: one new word does not make a new subject.
        """
        excess = np.maximum(self.observed - self.expected, 0)
        weights = np.maximum(excess**2 - self.observed, 0)
        weights[weights.argmax()] = 0
        new = np.clip(1 - before.rates(self.words) / (now.rates(self.words) + 1e-12), 0, 1)
        return float(weights @ new / (weights.sum() + 1e-9))
