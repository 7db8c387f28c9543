"""The recent documents against which a change is tested."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from tidemix.topics.bags import Bags
from tidemix_protocol.arrays import Floats, Integers, Mask
from tidemix_protocol.messages import TopicState

THIN = 100  # periods are pooled until they have so many documents; fewer prove too little
SLICES = 6  # three from before a change, one that may be either side of it, and two that show it
POOL = 2500  # thin streams keep more slices, to make up so many documents


class Change(NamedTuple):
    """The topics in the places `parents` end, and each column of counts in `children` begins."""

    state: TopicState
    since: int
    parents: list[int]
    children: list[Floats]
    sudden: bool = False  # a story, which is at its full size when it is found


class Slice(NamedTuple):
    """The sample of one period, or of several thin ones, the first of which began at `start`."""

    start: int
    bags: Bags
    strays: Mask  # the documents that no topic explained
    periods: int = 1

    @classmethod
    def join(cls, parts: list["Slice"]) -> "Slice":
        starts, bags, strays, periods = zip(*parts, strict=True)
        return cls(starts[0], Bags.join(bags), np.concatenate(strays), sum(periods))


@dataclass
class Evidence:
    """The latest slices, and each word's usual share of the text before the very last."""

    slices: list[Slice] = field(default_factory=list)
    rates: Floats = field(default_factory=lambda: np.zeros(0))
    pool: list[Slice] = field(default_factory=list)  # the periods that make no slice yet

    @property
    def basis(self) -> int:
        """About how many words of text `rates` rests on."""
        return 1 + sum(len(each.bags.words) for each in self.slices[:-1])

    def add(self, period: Slice, words: int, at_once: bool) -> bool:
        """Whether this period completes a slice."""
        self.pool.append(period)
        if documents_in(self.pool) < THIN and not at_once:
            return False
        if words > len(self.rates):
            self.rates = np.pad(self.rates, (0, words - len(self.rates)))
        self.slices.append(Slice.join(self.pool))
        self.pool = []
        if len(self.slices) > 1:
            last, basis = self.slices[-2].bags.words, self.basis
            self.rates *= 1 - len(last) / basis
            np.add.at(self.rates, last, 1 / basis)
        self.slices = self.latest(SLICES)
        return True

    def latest(self, least: int) -> list[Slice]:
        """The last `least` slices, and as many more as make up POOL documents."""
        documents = np.cumsum([each.bags.size for each in reversed(self.slices)])
        return self.slices[-max(least, int(documents.searchsorted(POOL)) + 1) :]

    def expect(self, words: Integers, bound: np.ufunc) -> None:
        """Raise or lower these words' usual rates to those of the last slice.

        After a birth its words are not news again; after a death their return is.
        """
        last = self.slices[-1].bags
        latest = last.spread(len(self.rates))[words] / max(len(last.words), 1)
        self.rates[words] = bound(self.rates[words], latest)

    def forget(self, gone: Mask) -> None:
        self.rates[gone[: len(self.rates)]] = 0
        for slices in (self.slices, self.pool):
            slices[:] = [each._replace(bags=each.bags.only(~gone)) for each in slices]

    def state(self) -> dict[str, Any]:
        slices = [[start, list(bags), *rest] for start, bags, *rest in self.slices + self.pool]
        return {"slices": slices, "complete": len(self.slices), "rates": self.rates.copy()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        slices = [Slice(start, Bags(*bags), *rest) for start, bags, *rest in state["slices"]]
        complete = state["complete"]
        return cls(slices[:complete], state["rates"].copy(), slices[complete:])


def documents_in(slices: list[Slice]) -> int:
    return sum(each.bags.size for each in slices)
