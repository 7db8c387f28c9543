"""A bounded sample of the open period's documents, from which shares and examples are read."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from tidemix.topics.bags import Bags, Indices, Mask
from tidemix.topics.lda import no_mixtures
from tidemix.topics.sweep import Mixtures
from tidemix_protocol import Example

ROOM = 200_000  # in words; more would show smaller topics, and make closes and the state larger
EXAMPLE_WORDS = 40  # the room that a document takes besides its words


class Part(NamedTuple):
    """Documents, each with its number in the period and its mixture when it was learned."""

    numbers: Indices
    bags: Bags
    mixtures: Mixtures

    def where(self, wanted: Mask) -> "Part":
        if wanted.all():
            return self
        mixtures = Mixtures(*(table[wanted] for table in self.mixtures))
        return Part(self.numbers[wanted], self.bags.where(wanted), mixtures)

    @classmethod
    def join(cls, parts: list["Part"]) -> "Part":
        if len(parts) < 2:
            return parts[0] if parts else cls(np.zeros(0, np.intp), Bags.join([]), no_mixtures(0))
        numbers, bags, mixtures = zip(*parts, strict=True)
        tables = map(np.concatenate, zip(*mixtures, strict=True))
        return cls(np.concatenate(numbers), Bags.join(bags), Mixtures(*tables))


class Sample:
    """Keeps the documents whose numbers hash lowest, so batch cuts do not change which."""

    def __init__(self) -> None:
        self.offered = 0
        self._parts: list[Part] = []
        self._load = 0
        self._examples: dict[int, Example] = {}
        # Most examples are never shown, so those of the last batch are made only on demand.
        self._last_batch: tuple[Indices, Callable[[int], Example]] | None = None

    def add(
        self, bags: Bags, mixtures: Mixtures, wanted: Mask, describe: Callable[[int], Example]
    ) -> None:
        self._describe_last_batch()
        numbers = self.offered + np.arange(bags.size)
        self.offered += bags.size
        part = Part(numbers, bags, mixtures).where(wanted & (bags.lengths > 0))
        self._parts.append(part)
        self._last_batch = numbers, describe
        self._load += len(part.bags.words) + EXAMPLE_WORDS * part.bags.size
        if self._load > 2 * ROOM or len(self._parts) > 1000:
            self.gather()

    def gather(self) -> Part:
        """The sample so far."""
        part = Part.join(self._parts)
        loads = part.bags.lengths + EXAMPLE_WORDS
        if loads.sum() > ROOM:
            # Multiples of the golden ratio fall evenly, and in step with no cycle of sources.
            order = np.argsort(part.numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
            kept = np.zeros(len(order), bool)
            kept[order] = loads[order].cumsum() - loads[order] < ROOM
            for number in part.numbers[~kept].tolist():
                self._examples.pop(number, None)
            part, loads = part.where(kept), loads[kept]
        self._parts, self._load = [part], int(loads.sum())
        return part

    def example(self, number: int) -> Example:
        if number in self._examples or self._last_batch is None:
            return self._examples[number]
        numbers, describe = self._last_batch
        return describe(number - int(numbers[0]))

    def forget(self, gone: Mask) -> None:
        part = self.gather()
        self._parts = [part._replace(bags=part.bags.only(~gone))]
        self.gather()

    def _describe_last_batch(self) -> None:
        for number in self._parts[-1].numbers.tolist() if self._last_batch else ():
            self._examples[number] = self.example(number)
        self._last_batch = None

    def state(self) -> dict[str, Any]:
        self._describe_last_batch()
        numbers, bags, mixtures = self.gather()
        return {
            "offered": self.offered,
            "part": [numbers, list(bags), list(mixtures)],
            "examples": msgspec.to_builtins([self._examples[n] for n in numbers.tolist()]),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        sample = cls()
        numbers, bags, mixtures = state["part"]
        examples = msgspec.convert(state["examples"], list[Example])
        sample.offered = state["offered"]
        sample._parts = [Part(numbers, Bags(*bags), Mixtures(*mixtures))]
        sample._examples = dict(zip(numbers.tolist(), examples, strict=True))
        sample.gather()
        return sample
