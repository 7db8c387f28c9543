"""A bounded sample of the open period's documents, from which shares and examples are read.

It is a bottom-k sample: the documents whose arrival numbers hash lowest, however batches fall.
"""

from itertools import compress
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from tidemix.topics.bags import Bags, BagsState
from tidemix.topics.lda.online_em import Mixtures
from tidemix.topics.text.spelling import snippet
from tidemix_protocol import Document, Example
from tidemix_protocol.arrays import Integers, Mask, Singles

CAPACITY = 200_000  # in words; more would show smaller topics, and make closes and the state larger
QUOTE_WORDS = 40  # the room that a document takes besides its words
SHORT_TEXT = 4000  # characters; longer would let the texts that wait take much memory


class MixturesState(Struct):
    topics: NDArray[np.int16]
    weights: Singles
    fits: Singles
    coverage: Singles


class Quote(Struct):
    """What may be shown of a sampled document."""

    id: str | None
    snippet: str | None = None
    url: str | None = None
    source: str | None = None


class SampleState(Struct):
    offered: int
    numbers: Integers
    stories: Integers
    bags: BagsState
    mixtures: MixturesState
    quotes: list[Quote]


class Sampled(NamedTuple):
    """Documents, each with its mixture when it was learned."""

    numbers: Integers  # in the order of arrival
    stories: Integers  # 0 for none
    bags: Bags
    mixtures: Mixtures

    def part(self, rows: slice) -> "Sampled":
        bags, mixtures = self.bags.part(rows), self.mixtures.where(rows)
        return Sampled(self.numbers[rows], self.stories[rows], bags, mixtures)

    def where(self, wanted: Mask) -> "Sampled":
        if wanted.all():
            return self
        bags, mixtures = self.bags.where(wanted), self.mixtures.where(wanted)
        return Sampled(self.numbers[wanted], self.stories[wanted], bags, mixtures)

    @classmethod
    def join(cls, parts: list["Sampled"]) -> "Sampled":
        if not parts:
            return cls(
                np.zeros(0, np.int64), np.zeros(0, np.int64), Bags.join([]), Mixtures.blank(0)
            )
        if len(parts) == 1:
            return parts[0]
        numbers, stories, bags, mixtures = zip(*parts, strict=True)
        joined = Mixtures(*map(np.concatenate, zip(*mixtures, strict=True)))
        return cls(np.concatenate(numbers), np.concatenate(stories), Bags.join(bags), joined)


class Sample:
    def __init__(self, snippets: bool) -> None:
        self._snippets = snippets
        self.clear()

    def clear(self) -> None:
        self.offered = 0
        self._parts: list[Sampled] = []
        self._load = 0
        self._highest: np.uint64 | None = None  # the hash past which a full sample takes nothing
        # Most documents are never shown, so a short one waits as it is.
        self._quotes: list[Quote | Document] = []

    @property
    def thinning(self) -> float:
        """Once gathered, it has one in so many of the documents."""
        return self.offered / max(len(self._quotes), 1)

    def room(self, lengths: Integers) -> int:
        """How many of the next documents surely fit, if they have so many words."""
        return int((lengths + QUOTE_WORDS).cumsum().searchsorted(CAPACITY - self._load, "right"))

    def add(self, part: Sampled, wanted: Mask, documents: list[Document]) -> None:
        """Offer the documents that `wanted` marks."""
        offered = int(np.count_nonzero(wanted))
        self.offered += offered
        if self._highest is not None:
            wanted = wanted & (_hashes(part.numbers) < self._highest)
        if self._highest is not None or offered < len(wanted):
            part, documents = part.where(wanted), list(compress(documents, wanted.tolist()))
        self._parts.append(part)
        self._quotes += [
            self._quote(each) if each.tokens or len(each.text) > SHORT_TEXT else each
            for each in documents
        ]
        self._load += len(part.bags.words) + QUOTE_WORDS * len(documents)
        if self._load > 2 * CAPACITY or len(self._parts) > 1000:
            self.gather()

    def gather(self) -> Sampled:
        """The sample so far. `example` and `sources` go by its rows."""
        part = Sampled.join(self._parts)
        self._load = len(part.bags.words) + QUOTE_WORDS * len(self._quotes)
        self._highest = None
        if self._load > CAPACITY:
            loads, hashes = part.bags.lengths + QUOTE_WORDS, _hashes(part.numbers)
            order = hashes.argsort()
            self._highest = hashes[order[loads[order].cumsum().searchsorted(CAPACITY)]]
            kept = hashes <= self._highest
            self._quotes = list(compress(self._quotes, kept.tolist()))
            part, self._load = part.where(kept), int(loads[kept].sum())
        self._parts = [part]
        return part

    def example(self, row: int) -> Example:
        document = self._quotes[row]
        return Example(document.id, self._snippet(document), document.url)

    def sources(self) -> list[str | None]:
        return [each.source for each in self._quotes]

    def forget(self, gone: Mask) -> None:
        """Drop the word ids that `gone` marks."""
        part = self.gather()
        self._parts = [part._replace(bags=part.bags.only(~gone))]
        self.gather()

    def _snippet(self, document: Quote | Document) -> str | None:
        if isinstance(document, Quote):
            return document.snippet
        return snippet(document) if self._snippets else None

    def _quote(self, document: Quote | Document) -> Quote:
        return Quote(document.id, self._snippet(document), document.url, document.source)

    def state(self) -> SampleState:
        numbers, stories, bags, mixtures = self.gather()
        self._quotes[:] = quotes = list(map(self._quote, self._quotes))
        return SampleState(
            offered=self.offered,
            numbers=numbers,
            stories=stories,
            bags=BagsState(*bags),
            mixtures=MixturesState(*mixtures),
            quotes=quotes,
        )

    @classmethod
    def restore(cls, state: SampleState, snippets: bool) -> Self:
        sample = cls(snippets)
        sample.offered = state.offered
        mixtures = Mixtures(*astuple(state.mixtures))
        sample._parts = [
            Sampled(state.numbers, state.stories, Bags(*astuple(state.bags)), mixtures)
        ]
        sample._quotes = list(state.quotes)
        sample.gather()
        return sample


def _hashes(numbers: Integers) -> NDArray[np.uint64]:
    """Multiples of the golden ratio fall evenly, and in step with no cycle of sources."""
    return numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
