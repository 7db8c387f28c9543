"""Finds the copies in a flood of one text, which would otherwise become a topic."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.corpus import Corpus

ALLOWED = 3  # sightings of a text in a period that are learned; too few to be a topic
SLOTS = 1 << 16  # a text is remembered for some 10,000 documents after its last sighting
GROUPS = 4  # more catch a changed word in a shorter text, and cost a look-up each
SHARED_WORDS, SHARED_PART = 6, 0.75  # what near copies have in common; less catches form letters


class Copies:
    """A text has several fingerprints, each blind to one of the usual disguises.

    One covers all its words. The others leave out the words that are new in this period, such as
    random codes, and a different quarter of the vocabulary each, which hides any one word changed.
    """

    def __init__(self, vocabulary: int) -> None:
        self._sightings = np.zeros(SLOTS, np.uint32)  # a fingerprint, and a count in the low bits
        self._met = np.zeros(vocabulary, np.bool_)

    def find(self, corpus: Corpus) -> NDArray[np.bool_]:
        """Which documents have been seen too often in this period."""
        copies = np.zeros(corpus.size, np.bool_)
        sums, sizes = np.empty(GROUPS + 1, np.uint64), np.empty(GROUPS + 1, np.int64)
        _find(corpus, self._met, self._sightings, sums, sizes, copies)
        return copies

    def forget(self, words: NDArray[np.int32]) -> None:
        self._met[words] = False

    def start_period(self) -> None:
        self._sightings[:] = self._met[:] = 0

    def state(self) -> dict[str, Any]:
        return {"sightings": self._sightings.copy(), "met": np.packbits(self._met)}

    @classmethod
    def restore(cls, state: dict[str, Any], vocabulary: int) -> Self:
        copies = cls(vocabulary)
        copies._sightings[:] = state["sightings"]
        copies._met[:] = np.unpackbits(state["met"], count=vocabulary)
        return copies


@kernel
def _find(
    corpus: Corpus,
    met: NDArray[np.bool_],
    sightings: NDArray[np.uint32],
    sums: NDArray[np.uint64],
    sizes: NDArray[np.int64],
    copies: NDArray[np.bool_],
) -> None:
    """A fingerprint is the sum of its words' hashes. The last group holds the new words."""
    for document in range(len(copies)):
        words = corpus.words[corpus.starts[document] : corpus.starts[document + 1]]
        whole = np.uint64(0)
        for group in range(GROUPS + 1):
            sums[group] = sizes[group] = 0
        for word in words:
            mixed = np.uint64(word + 1) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            group = word % GROUPS if met[word] else GROUPS
            whole += mixed
            sums[group] += mixed
            sizes[group] += 1
        for word in words:
            met[word] = True
        for group in range(GROUPS + 1):
            mark, shared = whole, len(words)
            if group < GROUPS:
                mark += np.uint64((group + 1) << 16) - sums[group] - sums[GROUPS]
                shared -= sizes[group] + sizes[GROUPS]
                if shared < SHARED_WORDS or shared < SHARED_PART * len(words):
                    continue
            slot = (mark >> np.uint64(16)) % np.uint64(SLOTS)
            blank = np.int64(mark >> np.uint64(36)) << 4
            seen = sightings[slot] - blank
            if seen == ALLOWED:
                copies[document] = shared > 0
            else:
                sightings[slot] = blank + (seen + 1 if 0 <= seen < ALLOWED else 1)
