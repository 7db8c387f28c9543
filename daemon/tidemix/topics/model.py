"""One topic model that goes on, and the moves that keep its topics true to the stream.

Lineage is the move that was made: topics are never refitted and matched afterwards.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any, Self

import numpy as np

from tidemix.topics.bags import Bags, Doubles, Floats, Indices, Mask
from tidemix.topics.births import Births, opening_topics
from tidemix.topics.cohesion import find_rearrangements
from tidemix.topics.corpus import Corpus
from tidemix.topics.evidence import Change, Evidence, Slice
from tidemix.topics.fading import BIRTH, Track
from tidemix.topics.lda import Lda, Leaders
from tidemix.topics.sample import Part, Sample
from tidemix.topics.settings import TopicSettings
from tidemix.topics.sweep import Mixtures, Prior
from tidemix_protocol import Example, Topic
from tidemix_protocol.errors import SettingError

BACKGROUND = 2.0  # two words in three are common usage; with none, topics absorb any text
ODDS = 5.0  # higher keeps topics purer, and leaves more documents to none
MEMORY = 5000  # in documents, or three periods if that is more
RIPE = 4  # the age, in slices, at which a topic has a past that a change can be tested against
MOST_TOPICS = 100
TOP_WORDS = 20
EXAMPLES = 3
BETA = 1
TF = 0.5


class Model:
    """Learns document by document, and says at each period's close what became of each topic."""

    def __init__(self, settings: TopicSettings) -> None:
        self._settings = settings
        background, odds = (0.0, 1.0) if settings.count else (float(BACKGROUND), float(ODDS))
        prior = Prior(settings.alpha, settings.beta * BETA, background, odds, settings.seed)
        self._lda = Lda.blank(prior, settings.count or 0)
        self._memory = MEMORY
        self._sample = Sample()
        self._evidence = Evidence()
        self._births = Births()
        self._tracks: dict[int, Track] = {}  # by place in the tables, oldest first
        self._next_id = 0

    def learn(
        self, corpus: Corpus, describe: Callable[[int], Example], copies: Mask
    ) -> tuple[list[int], Floats]:
        """Learn all but the `copies`. With `topics.tags`, returns each mixture as it was then.

        `describe` makes the example for a document, and may be called until the next batch.
        """
        bags = self._bags(corpus)
        mixtures = self._lda.learn(bags, ~copies, self._memory)
        self._sample.add(bags, mixtures, ~copies, describe)
        return self._dense(mixtures) if self._settings.tags else ([], mixtures.weights[:, :0])

    def infer(self, corpus: Corpus) -> tuple[list[int], Floats]:
        """The live topics' ids, and a row for each document that sums to 1, or to 0."""
        return self._dense(self._lda.infer(self._bags(corpus)))

    def topic_words(self) -> tuple[list[int], Doubles]:
        """The live topics' ids, and a row of smoothed word probabilities for each."""
        return self._ids(), self._lda.phi()[list(self._tracks)]

    def word_weights(self) -> Doubles:
        """How often each word has been used lately."""
        return self._lda.tables.frequency / self._lda.scale

    def forget(self, words: Indices) -> None:
        """Lose all trace of these word ids, so that they can be used again."""
        gone = np.isin(np.arange(self._lda.words), words)
        for part in (self._lda, self._sample, self._evidence):
            part.forget(gone)

    def close(self, start: int, spell: Sequence[str]) -> list[Topic]:
        """End the period that began at `start`."""
        part, known = self._sample.gather(), self._lda.leaders
        self._lda.rank()
        dead: list[Topic] = []
        origins: dict[int, dict[str, Any]] = {}
        ended: dict[int, int] = {}
        changes = list(self._changes(start, part, known)) if part.bags.size else []
        children: list[tuple[dict[str, Any], Doubles]] = []
        for state, since, parents, columns in changes:
            crowded = len(self._tracks) + len(children) + len(columns) - len(parents) > MOST_TOPICS
            if any(place in ended for place in parents) or (crowded and not self._settings.count):
                continue
            ended |= {place: self._tracks.pop(place).id for place in parents}
            origin = {"state": state, "since": since, "parents": [ended[k] for k in parents]}
            children += [(origin, column) for column in columns]
            if state == "die":
                words = self._top_words(spell)[parents[0]]
                dead.append(
                    Topic(id=ended[parents[0]], share=0.0, words=words, examples=[], **origin)
                )
        for place in ended:
            self._lda.clear(place)
        for origin, column in children:
            place = next(place for place in count() if place not in self._tracks)
            if not self._settings.count:
                self._lda.fill(place, column)
            self._tracks[place], origins[place] = Track(self._next_id), origin
            self._next_id += 1
        if ended or origins:
            self._lda.rank()
            part = part._replace(mixtures=self._refit(part, list(ended), origins))
        topics = self._entries(part, origins, spell)
        self._memory = max(MEMORY, 3 * self._sample.offered)
        self._sample = Sample()
        return topics + dead

    def _changes(self, start: int, part: Part, known: Leaders) -> Iterator[Change]:
        if self._settings.count:
            if not self._tracks:
                yield Change("new", start, [], [np.zeros(0)] * self._settings.count)
            return
        lda, evidence, tracks = self._lda, self._evidence, self._tracks
        support = self._sum(part.mixtures.topics, part.mixtures.fits)
        for place, track in tracks.items():
            track.support += support[place]
        period = Slice(start, part.bags, ~part.mixtures.fits.any(1))
        if not evidence.add(period, lda.words, at_once=not tracks):
            return
        now = evidence.slices[-1]
        if not tracks:
            yield from opening_topics(now, lda.words, lda.prior.seed)
            return
        for place, track in tracks.items():
            if track.has_died(now.start, now.bags.size) and track.faded_since is not None:
                yield Change("die", track.faded_since, [place], [])
        if ripe := [k for k, track in tracks.items() if track.age >= RIPE and not track.shortfall]:
            yield from find_rearrangements(lda, ripe, evidence.slices)
        yield from self._births.find(evidence, known, lda.prior.seed)

    def _refit(self, part: Part, ended: list[int], origins) -> Mixtures:
        """The period's mixtures, fitted again where they have topics that began or ended."""
        old, new = part.mixtures, self._lda.infer(part.bags)
        places = np.arange(self._lda.topics)
        changed = (np.isin(places, ended)[old.topics] * old.weights).any(1)
        changed |= (np.isin(places, list(origins))[new.topics] * new.fits).any(1)
        support = self._sum(new.topics, new.fits)
        for place, origin in origins.items():
            if origin["state"] == "new" and self._births.told and self._evidence.count > 1:
                self._tracks[place].usual = BIRTH * support[place] / part.bags.size
        return Mixtures(*(np.where(changed[:, None], *pair) for pair in zip(new, old, strict=True)))

    def _entries(self, part: Part, origins, spell: Sequence[str]) -> list[Topic]:
        places, weights, fits = part.mixtures
        if not self._settings.count:
            weights = weights * (fits > 0)
        shares = self._sum(places, weights)
        words = self._top_words(spell)
        main = weights.argmax(1)[:, None]
        owner = np.take_along_axis(places, main, 1)[:, 0]
        merit = np.take_along_axis(weights * fits, main, 1)[:, 0] * np.sqrt(part.bags.lengths)
        order = np.lexsort((-merit, owner))
        order = order[merit[order] > 0]
        bounds = owner[order].searchsorted(np.arange(self._lda.topics + 1)).tolist()
        numbers = part.numbers[order].tolist()
        return [
            Topic(
                id=track.id,
                share=round(shares[place] / max(1, part.bags.size), 6),
                words=words[place],
                examples=[
                    self._sample.example(n)
                    for n in numbers[bounds[place] : bounds[place + 1]][:EXAMPLES]
                ],
                **origins.get(place, {"state": "grow", "parents": [track.id]}),
            )
            for place, track in self._tracks.items()
        ]

    def _top_words(self, spell: Sequence[str]) -> list[list[tuple[str, float]]]:
        words, counts = (table[:, :TOP_WORDS] for table in self._lda.leaders)
        shares = (counts / np.maximum(self._lda.tables.totals, 1e-30)[:, None]).round(6)
        return [
            [(spell[word], share) for word, share in zip(*row, strict=True) if share]
            for row in zip(words.tolist(), shares.tolist(), strict=True)
        ]

    def _sum(self, places, values) -> list[float]:
        return np.bincount(places.ravel(), values.ravel(), self._lda.topics).tolist()

    def _bags(self, corpus: Corpus) -> Bags:
        bags = Bags.of(corpus)
        # A word that one document repeats says less than the same count spread over many.
        return bags if self._settings.count else bags._replace(counts=bags.counts ** np.float32(TF))

    def _ids(self) -> list[int]:
        return [track.id for track in self._tracks.values()]

    def _dense(self, mixtures: Mixtures) -> tuple[list[int], Floats]:
        dense = np.zeros((len(mixtures.topics), self._lda.topics), np.float32)
        documents, parts = np.nonzero(mixtures.weights)
        dense[documents, mixtures.topics[documents, parts]] = mixtures.weights[documents, parts]
        return self._ids(), dense[:, list(self._tracks)]

    def state(self) -> dict[str, Any]:
        return {
            "count": self._settings.count,
            "lda": self._lda.state(),
            "memory": self._memory,
            "sample": self._sample.state(),
            "evidence": self._evidence.state(),
            "births": asdict(self._births),
            "tracks": [[place, asdict(track)] for place, track in self._tracks.items()],
            "next_id": self._next_id,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], settings: TopicSettings) -> Self:
        if state["count"] != settings.count:
            raise SettingError(
                f"topics.count is {settings.count or 'unset'}, but it was "
                f"{state['count'] or 'unset'} when the stored topics were learned. "
                "Set it back, or start afresh with `tidemix reset` or a new store."
            )
        model = cls(settings)
        model._lda = Lda.restore(state["lda"], model._lda.prior)
        model._sample = Sample.restore(state["sample"])
        model._evidence = Evidence.restore(state["evidence"])
        model._births = Births(**state["births"])
        model._tracks = {place: Track(**track) for place, track in state["tracks"]}
        model._memory, model._next_id = state["memory"], state["next_id"]
        return model
