"""The word counts of every LDA topic, which can be learned, ranked, cleared and added.

A topic is a column of the tables. `online_em.py` has the method.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from tidemix.topics.bags import Bags
from tidemix.topics.lda.online_em import (
    KNOWN_FREQUENCY,
    TALLY,
    Mixtures,
    Prior,
    Tables,
    Workspace,
    online_em,
)
from tidemix.topics.lda.top_words import NO_WORD, TopWords
from tidemix_protocol.arrays import Bytes, Floats, Integers, Mask, Singles

COLUMN_STEP = 8  # columns are added so many at a time, the width of a vector instruction


class LdaState(Struct):
    """`online_em.Tables`, with the counts in sparse form."""

    counts: Singles  # those above 0, word by word
    nonzero: Bytes  # a bit for each [word, topic]
    totals: Floats
    live: Mask
    frequency: Floats
    tally: dict[str, float]
    top_words: Integers
    top_counts: Singles
    ranked_totals: Floats
    unranked: Mask


class Lda:
    """Counts go in and out with the tables' scale taken off."""

    def __init__(self, prior: Prior, topics: int, top_words: int) -> None:
        """Start with so many blank topics, and rank so many words of each."""
        self.prior = prior
        self.tables = Tables(
            counts=np.zeros((0, topics), np.float32),
            totals=np.zeros(topics),
            live=np.ones(topics, bool),
            frequency=np.zeros(0),
            tally=np.zeros(1, TALLY),
        )
        self.tables.tally["scale"] = 1
        shape = (topics, top_words)
        self.top = TopWords(np.full(shape, NO_WORD), np.zeros(shape, np.float32))
        self.ranked_totals = np.zeros(topics)  # the totals that go with `top`
        self._unranked = np.zeros(0, bool)  # [word]: its counts may have risen since `rank`

    @property
    def topics(self) -> int:
        """The number of columns, some of which may be free."""
        return len(self.tables.totals)

    @property
    def words(self) -> int:
        """Word ids are below this."""
        return len(self.tables.frequency)

    @property
    def documents(self) -> int:
        """Those learned so far."""
        return int(self.tables.tally["documents"].item())

    @property
    def scale(self) -> float:
        return float(self.tables.tally["scale"].item())

    @property
    def _used(self) -> int:
        """The words in use have ids below this."""
        in_use = self.tables.frequency[::-1] > 0
        return len(in_use) - int(in_use.argmax()) if in_use.any() else 0

    def learn(self, bags: Bags, steps: Floats, given: Mixtures | None = None) -> Mixtures:
        """Fit each document, then learn from it with its step size, unless that is 0.

        `given` has the mixtures that a copy of this model found, or a coverage of UNFITTED.
        """
        needed = int(bags.words.max(initial=-1)) + 1
        if needed > self.words:
            # Sizes come from one fixed series, so that batch cuts leave no trace in the state.
            unit = 1 << max(8, needed.bit_length() - 2)
            self._grow(words=-(-needed // unit) * unit - self.words)
        self._unranked[bags.words] = True
        mixtures = Mixtures.blank(bags.size)
        if given:
            mixtures.topics[:], mixtures.weights[:], _, mixtures.coverage[:] = given
        return self._run(bags, steps, mixtures)

    def infer(self, bags: Bags) -> Mixtures:
        """Fit each document, and learn nothing."""
        if bags.words.max(initial=-1) >= self.words:
            bags = bags.only(np.arange(bags.words.max() + 1) < self.words)
        return self._run(bags, np.zeros(bags.size), Mixtures.blank(bags.size))

    def rank(self) -> None:
        """Replace `top` with the present top words."""
        totals, used = self.tables.totals, self._unranked.nonzero()[0]
        changed = totals != self.ranked_totals
        self.top = self.top.updated(self.tables.counts, changed.nonzero()[0], used)
        self._unranked[used], self.ranked_totals = False, totals.copy()

    def phi(self) -> Floats:
        """[topic, word]: smoothed probabilities, up to the last word in use."""
        tables, used = self.tables, self._used
        # A word that has not been seen for long is rare, but far from impossible.
        frequency = np.maximum(tables.frequency[:used], KNOWN_FREQUENCY * self.scale)
        mass = self.prior.beta * max(tables.tally["known_words"].item(), 1) * self.scale
        smoothed = tables.counts[:used].T + mass * frequency / frequency.sum()
        return np.asarray(smoothed / (tables.totals[:, None] + mass))

    def column(self, topic: int) -> Floats:
        """[word]: the topic's counts."""
        return self.tables.counts[:, topic] / np.float64(self.scale)

    def clear(self, topic: int) -> None:
        """End a topic, and free its column."""
        counts, totals, live, *_ = self.tables
        counts[: self._used, topic] = totals[topic] = live[topic] = 0

    def add(self, column: Floats) -> int:
        """Start a topic, and return its column. It takes its words from topics that had them."""
        if self.tables.live.all():
            self._grow(topics=COLUMN_STEP)
        topic = int(self.tables.live.argmin())
        counts, totals, live, frequency, _ = self.tables
        words = np.flatnonzero(column > 0)
        given = np.minimum(column[words] * self.scale, frequency[words])
        old = counts[words]
        new = old * np.minimum(1, (frequency[words] - given) / (old.sum(1) + 1e-30))[:, None]
        new[:, topic] = given
        counts[words], live[topic] = new, True
        totals += (new - old).sum(0)
        self._unranked[words], self.ranked_totals[topic] = True, np.nan
        return topic

    def forget(self, gone: Mask) -> None:
        """Drop the counts of the word ids that `gone` marks."""
        counts, totals, _, frequency, tally = self.tables
        counts[gone] = frequency[gone] = 0
        totals[:] = counts.sum(0, np.float64)
        tally["tokens"] = frequency.sum()
        tally["known_words"] = np.count_nonzero(frequency > KNOWN_FREQUENCY * self.scale)
        self._unranked[:], self.ranked_totals[:] = True, np.nan
        self.rank()

    def _run(self, bags: Bags, steps: Floats, mixtures: Mixtures) -> Mixtures:
        work = Workspace.make(bags.lengths.max(initial=0), self.topics)
        online_em(bags, steps, self.tables, self.prior, mixtures, work)
        return mixtures

    def _grow(self, words: int = 0, topics: int = 0) -> None:
        tables = self.tables
        # Unlike np.pad, this leaves the new rows untouched, so they take no memory until used.
        counts = np.zeros((self.words + words, self.topics + topics), np.float32)
        counts[: self.words, : self.topics] = tables.counts
        self.tables = tables._replace(
            counts=counts,
            totals=np.pad(tables.totals, (0, topics)),
            live=np.pad(tables.live, (0, topics)),
            frequency=np.pad(tables.frequency, (0, words)),
        )
        self._unranked = np.pad(self._unranked, (0, words))
        self.top = self.top.padded(topics)
        self.ranked_totals = np.pad(self.ranked_totals, (0, topics))

    def state(self) -> LdaState:
        tables, nonzero = self.tables, self.tables.counts > 0
        return LdaState(
            counts=tables.counts[nonzero],
            nonzero=np.packbits(nonzero),
            totals=tables.totals.copy(),
            live=tables.live.copy(),
            frequency=tables.frequency.copy(),
            tally={name: tables.tally[name].item() for name in TALLY.names or ()},
            top_words=self.top.words,
            top_counts=self.top.counts,
            ranked_totals=self.ranked_totals.copy(),
            unranked=self._unranked.copy(),
        )

    @classmethod
    def restore(cls, state: LdaState, prior: Prior) -> Self:
        lda = cls(prior, 0, 0)
        counts = np.zeros((len(state.frequency), len(state.totals)), np.float32)
        counts.ravel()[np.unpackbits(state.nonzero, count=counts.size) > 0] = state.counts
        tally = lda.tables.tally
        for name, value in state.tally.items():
            tally[name] = value
        lda.tables = Tables(
            counts, state.totals.copy(), state.live.copy(), state.frequency.copy(), tally
        )
        lda.top, lda._unranked = TopWords(state.top_words, state.top_counts), state.unranked.copy()
        lda.ranked_totals = state.ranked_totals.copy()
        return lda
