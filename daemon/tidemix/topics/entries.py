"""What a period's own documents say of each topic: its share, examples and sources."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tidemix.kernel import kernel
from tidemix.topics.lda.model import Lda
from tidemix.topics.lda.online_em import Mixtures
from tidemix.topics.sample import Sample, Sampled
from tidemix_protocol import Topic
from tidemix_protocol.arrays import Floats, Integers

EXAMPLES = 3
TOP_SOURCES = 10
NONE = -1

Entries = dict[int, Topic]
"""By column, the topics of which a period has something to say. `listing.py` adds their words."""


def plain_entry(id_: int) -> Topic:
    """That of a topic which goes on, and has no document in the period."""
    return Topic(id=id_, state="grow", parents=[id_], share=0.0, words=[], examples=[])


class Summary(NamedTuple):
    """The sample of some periods, by [period, topic]. Topics are columns of the LDA tables."""

    bounds: Integers  # period i has the sample's rows from bounds[i] up to bounds[i + 1]
    mass: Floats  # the sum of the topic's weights in the documents that it explains
    support: Floats  # the sum of its squared fits, in which weak matches count for little
    examples: Integers  # and by rank: the documents most surely about it, then NONE
    merits: Floats  # and by rank: how surely
    main: Integers  # [document]: its largest topic, or NONE

    @classmethod
    def of(cls, sampled: Sampled, bounds: Integers, lda: Lda) -> "Summary":
        shape = (len(bounds) - 1, lda.topics)
        summary = cls(
            bounds,
            np.zeros(shape),
            np.zeros(shape),
            np.full((*shape, EXAMPLES), NONE),
            np.zeros((*shape, EXAMPLES)),
            np.full(sampled.bags.size, NONE),
        )
        _summarize(sampled.mixtures, sampled.bags.starts, not lda.prior.min_odds, summary)
        return summary

    def entries(self, sample: Sample, ids: Mapping[int, int]) -> list[Entries]:
        """For each period. `ids` has the live topics, by column."""
        periods, columns = present = self.mass.nonzero()
        sizes = self.bounds[periods + 1] - self.bounds[periods]
        # Rounded down, so that they never sum to more than 1.
        shares = np.floor(self.mass[present] / sizes * 1e6) / 1e6
        entries: list[Entries] = [{} for _ in self.mass]
        by_entry = periods, columns, shares, self.examples[present]
        for period, column, share, rows in zip(*(each.tolist() for each in by_entry), strict=True):
            if column in ids:
                entry = entries[period][column] = plain_entry(ids[column])
                entry.share = share
                entry.examples = [sample.example(row) for row in rows if row != NONE]
        if any(sources := sample.sources()):
            pairs = list(zip(self.main.tolist(), sources, strict=True))
            for own, (first, end) in zip(entries, pairwise(self.bounds.tolist()), strict=True):
                _add_sources(own, Counter(pairs[first:end]), sample.thinning)
        return entries


def _add_sources(entries: Entries, found: Counter[tuple[int, str | None]], thinning: float) -> None:
    """`found` counts documents by topic and source. The sample has one in `thinning` of them."""
    for (column, source), count in found.most_common():
        if source and column in entries and len(entries[column].sources) < TOP_SOURCES:
            entries[column].sources.append((source, round(count * thinning)))


@kernel
def _summarize(mixtures: Mixtures, starts: Integers, plain: bool, summary: Summary) -> None:
    """In `plain` LDA a topic needs no fit to count, since there is no background."""
    (topics, weights, fits, _), period = mixtures, 0
    for document in range(len(topics)):
        while document >= summary.bounds[period + 1]:
            period += 1
        largest = NONE
        for j in range(topics.shape[1]):
            if weights[document, j] and (fits[document, j] or plain):
                summary.mass[period, topics[document, j]] += weights[document, j]
                summary.support[period, topics[document, j]] += fits[document, j] ** 2
                if largest == NONE or weights[document, j] > weights[document, largest]:
                    largest = j
        if largest != NONE:
            topic = summary.main[document] = topics[document, largest]
            words = starts[document + 1] - starts[document]
            merit = weights[document, largest] * fits[document, largest] * np.sqrt(words)
            merits, examples = summary.merits[period, topic], summary.examples[period, topic]
            example = document
            for rank in range(EXAMPLES):
                if merit > merits[rank]:
                    merit, merits[rank] = merits[rank], merit
                    example, examples[rank] = examples[rank], example
