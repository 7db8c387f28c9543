"""The word counts of every topic, which can be learned, ranked, cleared and filled."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tidemix.kernel import inner, kernel
from tidemix.topics.bags import Bags
from tidemix.topics.sweep import KNOWN, SCALE, TOKENS, Mixtures, Prior, Room, Tables, sweep
from tidemix_protocol.arrays import Floats, Integers, Mask, Singles

PLACES = 8  # room for topics is made so many at a time, the width of a vector instruction


class Leaders(NamedTuple):
    """A row for each topic: its most used words, then -1 if it has too few; and their counts."""

    words: Integers
    counts: Singles


@dataclass
class Lda:
    """A topic is a column of the tables. Counts go in and out with the scale taken off."""

    prior: Prior
    tables: Tables
    leaders: Leaders
    risen: Mask  # the words whose counts may have risen since `leaders` was made
    ranked_at: Floats | None = None  # the totals at that time, if nothing but learning came since

    @classmethod
    def blank(cls, prior: Prior, topics: int, leaders: int) -> Self:
        counts = np.zeros((0, topics), np.float32)
        tables = Tables(counts, np.zeros(topics), np.zeros(0), np.array([0.0, 1.0, 0.0, 0.0]))
        shape = (topics, leaders)
        no_leaders = Leaders(np.full(shape, -1), np.zeros(shape, np.float32))
        return cls(prior, tables, no_leaders, np.zeros(0, bool))

    @property
    def topics(self) -> int:
        """How many places there are, some of which may be empty."""
        return len(self.tables.totals)

    @property
    def words(self) -> int:
        """Word ids are below this."""
        return len(self.tables.frequency)

    @property
    def scale(self) -> float:
        return float(self.tables.tally[SCALE])

    def learn(self, bags: Bags, learned: Mask, memory: float) -> Mixtures:
        """Fit every document, and learn from those marked, forgetting over `memory` documents."""
        needed = int(bags.words.max(initial=-1)) + 1
        if needed > self.words:
            # Sizes come from one fixed series, so that batch cuts leave no trace in the state.
            step = 1 << max(8, needed.bit_length() - 3)
            self._grow(words=-(-needed // step) * step - self.words)
        self.risen[bags.words] = True
        return self._sweep(bags, learned, memory)

    def infer(self, bags: Bags) -> Mixtures:
        if bags.words.max(initial=-1) >= self.words:
            bags = bags.only(np.arange(bags.words.max() + 1) < self.words)
        return self._sweep(bags, np.zeros(bags.size, bool), 1)

    def rank(self) -> None:
        """Bring `leaders` up to date. All counts fade alike, so only risen words can join them."""
        self.leaders = Leaders(self.leaders.words.copy(), self.leaders.counts.copy())
        (counts, totals, *_), risen = self.tables, self.risen.nonzero()[0]
        changed = np.flatnonzero(totals != (np.nan if self.ranked_at is None else self.ranked_at))
        _rank(counts, changed, risen, self.leaders, np.full(self.topics, np.inf, np.float32))
        self.risen[risen], self.ranked_at = False, totals.copy()

    def phi(self) -> Floats:
        """Each topic's smoothed word probabilities, up to the last word in use."""
        counts, totals, frequency, tally = self.tables
        used = np.flatnonzero(frequency).max(initial=-1) + 1
        common = frequency[:used] + 1e-6 * self.scale
        mass = self.prior.beta * max(tally[KNOWN], 1) * self.scale
        phi: Floats = (counts[:used].T + mass * common / common.sum()) / (totals[:, None] + mass)
        return phi

    def column(self, topic: int) -> Floats:
        return self.tables.counts[:, topic] / np.float64(self.scale)

    def clear(self, topic: int) -> None:
        self.tables.counts[:, topic] = self.tables.totals[topic] = 0

    def fill(self, topic: int, column: Floats) -> None:
        """Start a topic in an empty place. It takes its words from topics that swallowed them."""
        if topic == self.topics:
            self._grow(topics=PLACES)
        counts, totals, frequency, _ = self.tables
        words = np.flatnonzero(column > 0)
        given = np.minimum(column[words] * self.scale, frequency[words])
        old = counts[words]
        new = old * np.minimum(1, (frequency[words] - given) / (old.sum(1) + 1e-30))[:, None]
        new[:, topic] = given
        counts[words] = new
        totals += (new - old).sum(0)
        self.risen[words], self.ranked_at = True, None

    def forget(self, gone: Mask) -> None:
        counts, totals, frequency, tally = self.tables
        counts[gone] = frequency[gone] = 0
        totals[:] = counts.sum(0, np.float64)
        tally[TOKENS], tally[KNOWN] = frequency.sum(), np.count_nonzero(frequency)
        self.risen[:], self.ranked_at = True, None
        self.rank()

    def _sweep(self, bags: Bags, learned: Mask, memory: float) -> Mixtures:
        mixtures = Mixtures.blank(bags.size)
        room = Room.make(bags.lengths.max(initial=0), self.topics)
        sweep(bags, learned, self.tables, self.prior, float(memory), mixtures, room)
        return mixtures

    def _grow(self, words: int = 0, topics: int = 0) -> None:
        counts, totals, frequency, tally = self.tables
        counts = np.pad(counts, ((0, words), (0, topics)))
        self.tables = Tables(
            counts, np.pad(totals, (0, topics)), np.pad(frequency, (0, words)), tally
        )
        self.risen = np.pad(self.risen, (0, words))
        below = ((0, topics), (0, 0))
        leaders, values = self.leaders
        self.leaders = Leaders(np.pad(leaders, below, constant_values=-1), np.pad(values, below))

    def state(self) -> dict[str, Any]:
        used = self.tables.counts > 0
        return {
            **self.tables._asdict(),
            "counts": self.tables.counts[used],
            "used": np.packbits(used),
            "leaders": list(self.leaders),
            "risen": self.risen,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], prior: Prior) -> Self:
        totals, frequency, tally = (state[name].copy() for name in Tables._fields[1:])
        counts = np.zeros((len(frequency), len(totals)), np.float32)
        counts.ravel()[np.unpackbits(state["used"], count=counts.size) > 0] = state["counts"]
        tables = Tables(counts, totals, frequency, tally)
        return cls(prior, tables, Leaders(*state["leaders"]), state["risen"].copy())


@kernel
def _rank(
    counts: Singles, changed: Integers, risen: Integers, leaders: Leaders, bars: Singles
) -> None:
    """Put each changed row in order by the present counts, then let the risen words in."""
    words, values = leaders
    last = words.shape[1] - 1
    for k in changed:
        for place in range(last + 1):
            values[k, place] = counts[words[k, place], k] if words[k, place] >= 0 else 0.0
        for place in range(last + 1):
            count = values[k, place]
            _promote(leaders, k, place, words[k, place] if count else -1, count)
        bars[k] = values[k, last]
    for word in risen:
        passed = 0
        for k in range(len(bars)):
            passed += counts[np.uint64(word), k] > bars[k]
        for k in range(len(bars) if passed else 0):
            if counts[word, k] > bars[k]:
                listed = False
                for place in range(last + 1):
                    listed |= words[k, place] == word
                if not listed:
                    _promote(leaders, k, last, word, counts[word, k])
                    bars[k] = values[k, last]


@inner
def _promote(leaders: Leaders, k: int, place: int, word: int, count: float) -> None:
    """Overwrite `place` in row `k`, and move it up to where it belongs."""
    words, values = leaders
    while place and values[k, place - 1] < count:
        words[k, place], values[k, place] = words[k, place - 1], values[k, place - 1]
        place -= 1
    words[k, place], values[k, place] = word, count
