"""What plain LDA and the themes share: a model, the ids of its topics, and the open period."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tidemix.state.parts import Parts
from tidemix.topics.arrivals import Arrivals
from tidemix.topics.bags import Bags
from tidemix.topics.entries import NONE, Entries
from tidemix.topics.guesses import Version
from tidemix.topics.lda.model import Lda, LdaState
from tidemix.topics.lda.online_em import Mixtures, Prior
from tidemix.topics.listing import Lister, Listing
from tidemix.topics.matches import Matches
from tidemix.topics.sample import Sample, Sampled, SampleState
from tidemix.topics.settings import TopicSettings
from tidemix.topics.text.corpus import Corpus
from tidemix.topics.themes.state import ThemesState
from tidemix_protocol import Document, Story, Topic
from tidemix_protocol.arrays import Floats, Integers, Mask, Singles

MIN_PRIOR = 1e-6  # smaller ones learn nothing different, and would underflow in float32
RELATED = 0.25  # the least cosine between a story and the topic that it belongs to
# The top words are ranked again once so many documents have come, or this share of all so far.
RANKING_DOCUMENTS, RANKING_SHARE = 250, 0.02


class TopicSetState(Parts):
    lda: LdaState
    sample: SampleState
    ids: list[tuple[int, int]]  # the column and the id of each live topic
    until_ranking: int
    themes: ThemesState | None = None  # plain LDA has none


def prior_of(settings: TopicSettings) -> Prior:
    return Prior(max(settings.alpha, MIN_PRIOR), max(settings.beta, MIN_PRIOR), settings.seed)


class Fitted(NamedTuple):
    """Documents, with their topics as they were when each came."""

    sampled: Sampled
    learned: Mask  # false for copies, and for documents with no words
    matches: Matches

    def part(self, rows: slice) -> "Fitted":
        matches = Matches(self.matches.mixtures.where(rows), self.matches.main[rows])
        return Fitted(self.sampled.part(rows), self.learned[rows], matches)


class Closed(NamedTuple):
    """What the close of a period gives."""

    listing: Listing
    entries: Entries
    dead: list[Topic]
    founders: dict[int, int]  # by arrival number, the earlier documents of the topics that began


class TopicSet(ABC):
    """Learns document by document, and lists its topics when a period closes."""

    def __init__(self, settings: TopicSettings, lda: Lda) -> None:
        self.ids: dict[int, int] = {}  # of the live topics, by column, oldest first
        self._settings, self._lda = settings, lda
        self._sample = Sample(settings.snippets)
        self._lister = Lister()
        self._story_titles: Mapping[int, str] = {}  # by column; it is replaced, never changed
        self._until_ranking = 0  # documents

    @property
    def version(self) -> Version:
        return Version(zlib.crc32(repr(self.ids).encode()), self._lda.documents)

    def thin_documents(self, corpus: Corpus, first: int) -> int:
        """Periods are *thin* if they end before so many documents, from `first` on, are offered.

        Their closes neither read nor change the model, and the sample keeps all their documents.
        """
        starts = corpus.starts[first : first + max(self._until_due, 0) + 1]
        return min(self._until_due, self._sample.room(np.diff(starts)) + 1)

    def close(
        self, starts: list[int], later: Integers, id_to_word: Sequence[str]
    ) -> Iterator[Closed]:
        """End the period that began at each of `starts`. If there are several, all must be thin.

        `later` has the number of documents that were offered after each. Between two of the
        results, call `follow` for the stories that came between those periods.
        """
        sampled = self._sample.gather()
        bounds = np.concatenate([[0], sampled.bags.size - later])
        entries, dead, founders = self._close(starts, sampled, bounds, id_to_word)
        self._sample.clear()
        for own in entries:
            listing = self._lister(self._lda, self.ids, self._story_titles, id_to_word)
            yield Closed(listing, own, dead, founders)

    @property
    def _until_due(self) -> int:
        """Until so many more documents have been offered, no close reads or changes the model."""
        return self._until_ranking

    @abstractmethod
    def _close(
        self, starts: list[int], sampled: Sampled, bounds: Integers, id_to_word: Sequence[str]
    ) -> tuple[list[Entries], list[Topic], dict[int, int]]:
        """The entries of each period, whose rows `bounds` gives, and the rest of `Closed`."""

    @abstractmethod
    def _bags(self, corpus: Corpus) -> Bags:
        """The documents as the model counts them."""

    @abstractmethod
    def _steps(self, learned: Mask) -> Floats:
        """Online EM's step size for each of the next documents: 0 unless it is to be learned."""

    def learn(self, arrivals: Arrivals, copies: Mask, guesses: Mixtures | None) -> Fitted:
        """Learn all but the `copies`. They may run past the closes of thin periods."""
        bags = self._bags(arrivals.corpus)
        learned = ~copies & (bags.lengths > 0)
        mixtures = self._lda.learn(bags, self._steps(learned), guesses)
        sampled = Sampled(arrivals.numbers, arrivals.stories, bags, mixtures)
        return Fitted(sampled, learned, Matches.of(bags, mixtures, self._lda))

    def learn_in_copy(self, corpus: Corpus) -> Mixtures:
        """`learn` for a replica, which keeps no sample and closes no period."""
        bags = self._bags(corpus)
        return self._lda.learn(bags, self._steps(bags.lengths > 0))

    def offer(self, fitted: Fitted, documents: list[Document]) -> None:
        """Count documents that have been learned in the open period."""
        before = self._sample.offered
        self._sample.add(fitted.sampled, fitted.learned, documents)
        self._until_ranking -= self._sample.offered - before

    def follow(self, story: Story) -> None:  # noqa: B027
        """Take note of what has happened to a story, and name the topic that it has seeded."""

    def likest(self, stories: Bags) -> list[int | None]:
        """For each story's word counts, the id of its topic as of the last ranking."""
        if not self.ids:
            return [None] * stories.size
        cosines = self._lda.top.cosines(stories)
        columns = np.where(cosines.max(1) >= RELATED, cosines.argmax(1), NONE)
        return list(map(self.ids.get, columns.tolist()))

    def infer(self, corpus: Corpus) -> Matches:
        bags = self._bags(corpus)
        return Matches.of(bags, self._lda.infer(bags), self._lda)

    def theta(self, corpus: Corpus) -> Singles:
        """[document, topic], in the order of `ids`: LDA's own mixtures, with the weak matches."""
        return self.dense(self._lda.infer(self._bags(corpus)))

    def main_topics(self, matches: Matches) -> Integers:
        """The id of each document's largest topic, or NONE."""
        ids = np.full(self._lda.topics + 1, NONE)
        ids[list(self.ids)] = list(self.ids.values())
        return ids[matches.main]

    def dense(self, mixtures: Mixtures) -> Singles:
        """[document, topic], in the order of `ids`."""
        dense = np.zeros((len(mixtures.topics), self._lda.topics), np.float32)
        rows, ranks = np.nonzero(mixtures.weights)
        dense[rows, mixtures.topics[rows, ranks]] = mixtures.weights[rows, ranks]
        return dense[:, list(self.ids)]

    def phi(self) -> Floats:
        """[topic, word], in the order of `ids`: smoothed word probabilities."""
        return self._lda.phi()[list(self.ids)]

    def word_frequency(self) -> Floats:
        """How often each word has been used lately."""
        return self._lda.tables.frequency / self._lda.scale

    def forget(self, words: Integers) -> None:
        """Lose all trace of these word ids, so that they can be used again."""
        self._forget(np.isin(np.arange(self._lda.words), words))

    def _forget(self, gone: Mask) -> None:
        self._lda.forget(gone)
        self._sample.forget(gone)
        self._lister, self._until_ranking = Lister(), 0

    def _rank(self) -> None:
        self._lda.rank()
        self._until_ranking = min(RANKING_DOCUMENTS, int(RANKING_SHARE * self._lda.documents))

    def _founders(self, sampled: Sampled, columns: list[int]) -> dict[int, int]:
        """The sampled documents that are mainly about the newest topics, in these columns."""
        if not columns:
            return {}
        main = self.main_topics(Matches.of(sampled.bags, sampled.mixtures, self._lda))
        theirs = main >= min(self.ids[column] for column in columns)  # ids count up
        return dict(zip(sampled.numbers[theirs].tolist(), main[theirs].tolist(), strict=True))

    def state(self) -> TopicSetState:
        lda, sample = self._lda.state(), self._sample.state()
        return TopicSetState(lda, sample, list(self.ids.items()), self._until_ranking)

    def restore(self, state: TopicSetState) -> None:
        self._lda = Lda.restore(state.lda, self._lda.prior)
        self._sample = Sample.restore(state.sample, self._settings.snippets)
        self.ids, self._until_ranking = dict(state.ids), state.until_ranking
