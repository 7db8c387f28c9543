"""Plain LDA, for `topics.count`: so many topics from first to last, and no events."""

from collections.abc import Sequence

import numpy as np

from tidemix.topics.bags import Bags
from tidemix.topics.entries import Entries, Summary, plain_entry
from tidemix.topics.lda.model import Lda
from tidemix.topics.listing import TOP_WORDS
from tidemix.topics.sample import Sampled
from tidemix.topics.settings import TopicSettings
from tidemix.topics.text.corpus import Corpus
from tidemix.topics.topic_set import TopicSet, prior_of
from tidemix_protocol import Topic
from tidemix_protocol.arrays import Floats, Integers, Mask

MEMORY = 50_000  # documents; with no news to follow, more of them fit better
WARM_UP = 2500  # documents that are fitted too poorly to be worth keeping


class PlainLda(TopicSet):
    """It learns from the first document on, and its topics are `new` when that period closes."""

    def __init__(self, settings: TopicSettings, count: int) -> None:
        super().__init__(settings, Lda(prior_of(settings), count, TOP_WORDS))

    def _close(
        self, starts: list[int], sampled: Sampled, bounds: Integers, id_to_word: Sequence[str]
    ) -> tuple[list[Entries], list[Topic], dict[int, int]]:
        if first := not self.ids and self._lda.documents:
            # These documents were fitted while the topics were still noise.
            sampled = sampled._replace(mixtures=self._lda.infer(sampled.bags))
            self.ids = {column: column for column in range(self._lda.topics)}
        if self._until_due <= 0:
            self._rank()
        entries = Summary.of(sampled, bounds, self._lda).entries(self._sample, self.ids)
        for column in (begun := list(self.ids) if first else []):
            topic = entries[0].setdefault(column, plain_entry(column))
            topic.state, topic.since, topic.parents = "new", starts[0], []
        return entries, [], self._founders(sampled, begun)

    def _bags(self, corpus: Corpus) -> Bags:
        return Bags.of(corpus)

    def _steps(self, learned: Mask) -> Floats:
        """The topics start from noise, so the first documents are forgotten sooner."""
        seen = self._lda.documents + learned.cumsum()
        return np.asarray(learned / np.minimum(MEMORY, np.maximum(25 + seen / 4, seen - WARM_UP)))
