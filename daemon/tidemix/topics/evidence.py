"""The recent documents against which a change is tested."""

from typing import NamedTuple

import numpy as np

from tidemix.topics.bags import Bags, Indices
from tidemix.topics.lda import Doubles


class Slice(NamedTuple):
    """A sample of one period, or of several thin ones, the first of which began at `start`."""

    start: int
    bags: Bags


class Change(NamedTuple):
    """Topics end, by column, and topics begin, each as a row of word counts."""

    state: str
    since: int
    parents: list[int]
    children: list[Doubles]


def excess(bags: Bags, rates: Doubles) -> Doubles:
    """How much more often these documents have each word than its usual rate gives."""
    return np.maximum(bags.spread(len(rates)) - rates * bags.size, 0)


def largest(values: Doubles, count: int) -> Indices:
    """The places of the `count` largest positive values, the largest first."""
    places = np.flatnonzero(values > 0)
    return places[np.argsort(-values[places], kind="stable")[:count]]
