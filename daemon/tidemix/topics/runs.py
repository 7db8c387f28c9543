"""The stretches in which the engine takes documents and story events up to their closes."""

import sys
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from tidemix.topics.arrivals import Arrivals
from tidemix.topics.bags import Bags
from tidemix.topics.periods.counter import Close, Period
from tidemix.topics.topic_set import Fitted
from tidemix_protocol import Document, Story
from tidemix_protocol.arrays import Integers

OPEN = Period(0, 0, "time", 0)
"""Stands for the period that has not closed, which ends every plan."""


def still_open(documents: int) -> Close:
    return Close(documents, OPEN, arrived=sys.maxsize)


class Run(NamedTuple):
    """Learned documents: those of one period, or of several thin ones, in the order of a plan."""

    first: int  # its place in the plan, from which `Close.after` counts too
    documents: list[Document]
    arrivals: Arrivals
    fitted: Fitted
    closes: list[Close]

    def part(self, first: int, end: int, closes: list[Close]) -> "Run":
        """From one place in the plan up to another."""
        rows = slice(first - self.first, end - self.first)
        arrivals = self.arrivals.part(rows.start, rows.stop)
        return Run(first, self.documents[rows], arrivals, self.fitted.part(rows), closes)

    def learned_after(self) -> Integers:
        """For each close, the documents that were learned after it."""
        learned = np.concatenate([[0], self.fitted.learned.cumsum()])
        ends = [close.after - self.first for close in self.closes]
        return np.asarray(learned[-1] - learned[ends])


class StoryEvents(NamedTuple):
    """In order. Each has the arrival number of the document that caused it."""

    numbers: list[int]
    messages: list[Story]
    centroids: Bags

    def before(self, arrived: int) -> int:
        """How many had happened when so many documents had arrived."""
        return bisect_left(self.numbers, arrived)


NO_EVENTS = StoryEvents([], [], Bags.join([]))
