"""Whether two sets of words are used in the same documents.

For sets of which a document has a and b words, cohesion is Σab / √(Σa(a-1)·Σb(b-1)). It is the
correlation of two Poisson rates, estimated by factorial moments: about 1 if the sets are used
together and 0 if apart, however long the documents and however many there are.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.bags import Bags, Groups
from tidemix.topics.lda.model import Lda
from tidemix.topics.themes.windows import KEPT_WINDOWS, Recent
from tidemix_protocol.arrays import Floats, Integers, Mask

RANKED_WORDS = 60  # the words of a theme that the tests read; more add noise
MIN_WORD_SHARE = 0.33  # of a word's uses, for it to anchor a theme; lower admits shared words
TOGETHER = 0.3  # the cohesion that merged themes are over, and the sides of a split under
MIN_Z_SCORE = 3.5  # the standard errors by which it must have changed; fewer report chance


class Anchors(NamedTuple):
    """Of some themes' top words, those that are largely their own. Arrays are [theme, rank]."""

    words: Integers
    owned: Mask

    @classmethod
    def of(cls, lda: Lda, columns: Integers) -> "Anchors":
        words, counts = lda.top.words[columns], lda.top.counts[columns]
        return cls(words, (counts > MIN_WORD_SHARE * lda.tables.frequency[words]) & (counts > 0))

    def groups(self, words: int) -> Groups:
        """A word that anchors two themes goes to the later one."""
        of_word = np.full(words, -1, np.int16)
        of_word[self.words[self.owned]] = self.owned.nonzero()[0]
        return Groups(of_word, len(self.words))


class _Sums(NamedTuple):
    """Over the documents."""

    products: Floats  # Σab
    squares: Floats  # Σ(ab)²
    totals: Floats  # Σa
    about: Integers


class Cohesion(NamedTuple):
    """Of some sets of words, in some text."""

    value: Floats  # [set, set], with 0 on the diagonal
    error: Floats  # [set, set]: its standard error
    rates: Floats  # [set]: how many of its words the mean document has
    about: Integers  # [set]: the documents that have two of its words or more

    @classmethod
    def of(cls, bags: Bags, sets: Groups) -> "Cohesion":
        size = sets.size
        products, squares = np.zeros((2, size, size))
        sums = _Sums(products, squares, np.zeros(size), np.zeros(size, np.int64))
        _add_up(bags, sets.of_word, sums, np.zeros(size, np.int64), np.empty(size + 1, np.int64))
        alone = np.sqrt(np.maximum(sums.products.diagonal() - sums.totals, 1))
        scale, rates = alone[:, None] * alone, sums.totals / max(bags.size, 1)
        np.fill_diagonal(sums.products, 0)
        return cls(sums.products / scale, np.sqrt(sums.squares + 1) / scale, rates, sums.about)


class ChangeTest:
    """Some themes, and three stages of text: from before a change, and two that would show it.

    The last stage mostly shows that nothing has changed, and then the others are never read.
    """

    def __init__(self, lda: Lda, columns: Integers, recent: Recent, stage: int) -> None:
        """Each later stage has `stage` windows, and the earlier one up to three times as many."""
        self.columns, self.anchors = columns, Anchors.of(lda, columns)
        self._text, self._groups = recent.text, self.anchors.groups(lda.words)
        self._spans = [
            slice(recent.back(first * stage), recent.back(end * stage))
            for first, end in ((KEPT_WINDOWS, 3), (2, 1), (1, 0))
        ]
        self.latest = Cohesion.of(recent.text.bags.part(self._spans[2]), self._groups)

    @property
    def since(self) -> int:
        return self._text.part(self._spans[1]).start

    @cached_property
    def stages(self) -> list[Bags]:
        return list(map(self._text.bags.part, self._spans))

    @cached_property
    def earlier(self) -> list[Cohesion]:
        """In the first two stages."""
        return [Cohesion.of(bags, self._groups) for bags in self.stages[:2]]


@kernel
def _add_up(
    bags: Bags, set_of: NDArray[np.int16], sums: _Sums, hits: Integers, hit_sets: Integers
) -> None:
    """`hit_sets` lists the sets of which the document in hand has `hits`."""
    products, squares, totals, about = sums
    for document in range(len(bags.starts) - 1):
        size = 0
        for entry in range(bags.starts[document], bags.starts[document + 1]):
            own = set_of[np.uint32(bags.words[entry])]
            if own >= 0:
                hit_sets[size] = own
                size += int(hits[own] == 0)
                hits[own] += 1
        for i in range(size):
            one = hit_sets[i]
            totals[one] += hits[one]
            about[one] += hits[one] >= 2
            for j in range(size):
                product = hits[one] * hits[hit_sets[j]]
                products[one, hit_sets[j]] += product
                squares[one, hit_sets[j]] += product * product
        for i in range(size):
            hits[hit_sets[i]] = 0
