"""The recent documents against which a change is tested, and the measures that the rules share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from tidemix.topics.bags import Bags, Doubles, Indices, Mask
from tidemix_protocol.messages import TopicState

THIN = 100  # periods are pooled until they have so many documents; fewer prove too little
SLICES = 6  # three from before a change, one that may be either side of it, and two that show it
POOL = 2500  # thin streams keep more slices, up to so many documents, to find themes in
RATE_SLICES = 10  # a word's usual rate is its mean over about so many slices
DISCOUNT = 0.8  # off each count that starts a topic: a word seen once is mostly chance


class Slice(NamedTuple):
    """The sample of one period, or of several thin ones, the first of which began at `start`."""

    start: int
    bags: Bags
    strays: Mask  # the documents that no topic explained

    @classmethod
    def join(cls, parts: list["Slice"]) -> "Slice":
        starts, bags, strays = zip(*parts, strict=True)
        return cls(starts[0], Bags.join(bags), np.concatenate(strays))


class Change(NamedTuple):
    """The topics in the places `parents` end, and each column of counts in `children` begins."""

    state: TopicState
    since: int
    parents: list[int]
    children: list[Doubles]


@dataclass
class Evidence:
    """`rates` is each word's usual share of the text before the last two slices."""

    slices: list[Slice] = field(default_factory=list)
    rates: Doubles = field(default_factory=lambda: np.zeros(0))
    count: int = 0  # of all slices so far
    pool: Slice | None = None

    def add(self, period: Slice, words: int, at_once: bool) -> bool:
        """Whether this period completes a slice."""
        self.pool = Slice.join([self.pool, period]) if self.pool else period
        if self.pool.bags.size < THIN and not at_once:
            return False
        if words > len(self.rates):
            self.rates = np.pad(self.rates, (0, words - len(self.rates)))
        self.slices.append(self.pool)
        self.pool, self.count = None, self.count + 1
        if self.count > 2:
            self.rates = self._after(self.slices[-3].bags, self.count - 2)
        while len(self.slices) > SLICES and documents_in(self.slices[1:]) >= POOL:
            del self.slices[0]
        return True

    def rates_before(self, span: int) -> Doubles:
        """The usual rates before the last slice, or the last two."""
        return self._after(self.slices[-2].bags, self.count - 1) if span == 1 else self.rates

    def _after(self, bags: Bags, count: int) -> Doubles:
        weight = 1 / min(count, RATE_SLICES)
        rates = self.rates * (1 - weight)
        np.add.at(rates, bags.words, weight / max(len(bags.words), 1))
        return rates

    def forget(self, gone: Mask) -> None:
        self.rates = np.where(gone[: len(self.rates)], 0, self.rates)
        self.slices = [each._replace(bags=each.bags.only(~gone)) for each in self.slices]
        self.pool = self.pool and self.pool._replace(bags=self.pool.bags.only(~gone))

    def state(self) -> dict[str, Any]:
        slices = [
            [s.start, list(s.bags), s.strays] if s else None for s in (*self.slices, self.pool)
        ]
        return {"slices": slices, "rates": self.rates, "count": self.count}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        *slices, pool = (s and Slice(s[0], Bags(*s[1]), s[2]) for s in state["slices"])
        return cls(slices, state["rates"].copy(), state["count"], pool)


def documents_in(slices: list[Slice]) -> int:
    return sum(each.bags.size for each in slices)


class Profile(NamedTuple):
    """What sets some documents apart: their words, and how far each exceeds its usual rate."""

    words: Indices
    spread: Indices  # the documents that have each word
    usual: Doubles  # those that would, in other text
    counts: Doubles

    @classmethod
    def of(cls, bags: Bags, rates: Doubles) -> "Profile":
        words, index, spread = np.unique(bags.words, return_inverse=True, return_counts=True)
        usual = rates[words] * len(bags.words)
        return cls(words, spread, usual, np.bincount(index, bags.counts, len(words)))

    def column(self, words: int) -> Doubles:
        """The counts with which a topic about these documents starts."""
        column = np.zeros(words)
        share = 1 - np.maximum(self.usual, DISCOUNT) / self.spread
        column[self.words] = self.counts * np.maximum(share, 0)
        return column
