"""One topic model that goes on, and the moves that keep its topics true to the stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec
import numpy as np

from tidemix.topics.bags import Bags, Floats, Indices, Words
from tidemix.topics.cohesion import find_merges, find_splits, signatures
from tidemix.topics.corpus import Corpus
from tidemix.topics.evidence import Change, Slice, excess, largest
from tidemix.topics.lda import Doubles, Lda, Prior
from tidemix.topics.settings import TopicSettings
from tidemix.topics.stories import find_stories
from tidemix.topics.themes import find_themes
from tidemix_protocol.errors import SettingError
from tidemix_protocol.messages import Example, Topic

BACKGROUND = 2.0
MEMORY = 5000
SAMPLE = 2000
THIN = 100
MOST_TOPICS = 100
FADED = 0.25
STRONG = 40.0
EXPLAINED = 0.3
SAME = 9


@dataclass
class Track:
    id: int
    age: int = 0
    support: float = 0.0
    level: float = 0.0
    doubt: float = 0.0
    faded: int = 0
    since: int = 0
    words: list[int] = field(default_factory=list)


class Model:
    """Learns document by document, and says at each period's close what became of each topic."""

    def __init__(self, settings: TopicSettings) -> None:
        self.fixed = settings.count
        prior = Prior(
            settings.alpha, settings.beta, 0.0 if self.fixed else BACKGROUND, settings.seed
        )
        self.lda = Lda.blank(prior, self.fixed or 0)
        self.tracks: list[Track] = []
        self.next_id = 0
        self.seen = 0
        self.sample = Bags.join([])
        self.keys = np.empty(0, np.uint32)
        self.examples: list[Example] = []
        self.slices: list[Slice] = []
        self.pool: list[Slice] = []
        self.rates = np.zeros(0)
        self.strengths: list[float] = []

    def learn(self, corpus: Corpus, describe: Callable[[int], Example]) -> None:
        bags = Bags.of(corpus)
        if not self.fixed:
            bags.counts[:] = 1
        self.lda.learn(bags, MEMORY)
        used = np.flatnonzero(bags.lengths)
        keys = np.concatenate(
            [
                self.keys,
                (self.seen + np.arange(len(used))).astype(np.uint32) * np.uint32(2654435761),
            ]
        )
        self.seen += len(used)
        kept = np.sort(np.argsort(keys, kind="stable")[:SAMPLE])
        old = len(self.keys)
        self.sample = Bags.join(
            [self.sample.take(kept[kept < old]), bags.take(used[kept[kept >= old] - old])]
        )
        self.examples = [
            self.examples[i] if i < old else describe(int(used[i - old])) for i in kept.tolist()
        ]
        self.keys = keys[kept]

    def close(self, start: int, spell: Sequence[str]) -> list[Topic]:
        entries: list[Topic] = []
        events: dict[int, dict[str, Any]] = {}
        if self.fixed and not self.tracks and self.sample.size:
            self.tracks = [Track(i) for i in range(self.fixed)]
            events = {i: {"state": "new", "parents": [], "since": start} for i in range(self.fixed)}
        mixtures = self._mixtures(self.sample)
        if not self.fixed and self.sample.size:
            self.pool.append(Slice(start, self.sample))
            for track, support in zip(self.tracks, mixtures.sum(0).tolist()):
                track.support += support
            gone: list[int] = []
            children = []
            for change in list(self._changes()):
                if set(change.parents) & set(gone):
                    continue
                gone += change.parents
                parents = [self.tracks[k].id for k in change.parents]
                if change.state == "die":
                    entries.append(
                        Topic(
                            id=parents[0],
                            state="die",
                            parents=parents,
                            since=change.since,
                            share=0.0,
                            words=self._words(change.parents[0], spell),
                            examples=[],
                        )
                    )
                for child in change.children:
                    events[self.next_id] = {
                        "state": change.state,
                        "parents": parents,
                        "since": change.since,
                    }
                    self.next_id += 1
                    children.append(child)
            if gone or children:
                kept = np.setdiff1d(np.arange(len(self.tracks)), gone)
                self.lda.rearrange(kept, np.array(children).reshape(-1, self.lda.words))
                self.tracks = [self.tracks[k] for k in kept] + [Track(i) for i in events]
                mixtures = self._mixtures(self.sample)
        shares = mixtures.sum(0, np.float64) / max(1, self.sample.size)
        fit = mixtures * np.log1p(self.sample.lengths)[:, None] ** 0.2
        for k, track in enumerate(self.tracks):
            track.words = largest(self.lda.column(k), 20).tolist()
            if not track.level:
                track.level = float(shares[k])
            event = events.get(track.id, {"state": "grow", "parents": [track.id]})
            examples = [self.examples[i] for i in largest(fit[:, k] * (mixtures[:, k] > 0.4), 3)]
            entries.append(
                Topic(
                    id=track.id,
                    share=round(float(shares[k]), 6),
                    words=self._words(k, spell),
                    examples=examples,
                    **event,
                )
            )
        self.sample, self.keys, self.examples = Bags.join([]), self.keys[:0], []
        return entries

    def _changes(self) -> Iterator[Change]:
        if self.tracks and sum(part.bags.size for part in self.pool) < THIN:
            return
        now = Slice(self.pool[0].start, Bags.join([part.bags for part in self.pool]))
        self.pool, self.slices = [], [*self.slices[-5:], now]
        spread = now.bags.spread(self.lda.words) / now.bags.size
        rates = np.pad(self.rates, (0, self.lda.words - len(self.rates)))
        weight = max(
            min(0.5, now.bags.size / MEMORY), 1 / len(self.slices) if len(self.slices) < 6 else 0.1
        )
        self.rates = rates + weight * (spread - rates)
        if not self.tracks:
            for n, documents in enumerate(
                find_themes(now.bags, self.lda.words, self.lda.prior.seed)
            ):
                if not n or len(documents) >= 5:
                    yield Change(
                        "new",
                        now.start,
                        [],
                        [
                            self._counts(
                                now.bags, documents, spread * (len(documents) < now.bags.size)
                            )
                        ],
                    )
            return
        if len(self.slices) >= 4:
            marks = [m if t.age >= 3 else m[:0] for m, t in zip(signatures(self.lda), self.tracks)]
            before = Bags.join([part.bags for part in self.slices[: max(2, len(self.slices) - 3)]])
            yield from find_merges(self.lda, marks, before, self.slices[-2:])
            yield from find_splits(self.lda, marks, before, self.slices[-2:])
        for k, track in enumerate(self.tracks):
            track.age += 1
            track.doubt = max(
                0, track.doubt + FADED * max(track.level, 0.01) * now.bags.size - track.support
            )
            track.faded = track.faded + 1 if track.doubt else 0
            if track.faded == 1:
                track.since = now.start
            if not track.faded:
                track.level += (track.support / now.bags.size - track.level) / min(
                    track.age + 1, 20
                )
            track.support = 0.0
            if track.faded >= 2 and track.doubt >= 2:
                yield Change("die", track.since, [k], [])
        stories = [
            story
            for story in find_stories(now.bags, rates)
            if not self._known(self._counts(now.bags, story.documents, rates))
        ]
        bar = max([STRONG, *sorted(self.strengths)[-16:-15]])
        best = [story.strength for story in stories[:3]]
        self.strengths = [*self.strengths[-57:], *best, *[0.0] * (3 - len(best))]
        for story in stories[: min(3, max(0, MOST_TOPICS - len(self.tracks)))]:
            if story.strength > bar:
                yield Change("new", now.start, [], [self._counts(now.bags, story.documents, rates)])

    def _known(self, counts: Doubles) -> bool:
        top = set(largest(counts, 20).tolist())
        return any(len(top.intersection(track.words)) >= SAME for track in self.tracks)

    def _counts(self, bags: Bags, documents: Indices, rates: Doubles) -> Doubles:
        return excess(bags.take(documents), rates)

    def _mixtures(self, bags: Bags) -> Floats:
        explained = self.lda.infer(bags)
        return explained / np.maximum(explained.sum(1), EXPLAINED * bags.lengths + 1e-9)[:, None]

    def _words(self, topic: int, spell: Sequence[str]) -> list[tuple[str, float]]:
        counts = self.lda.column(topic)
        total = counts.sum()
        return [(spell[w], round(float(counts[w] / total), 6)) for w in largest(counts, 20)]

    def forget(self, word_ids: Words) -> None:
        self.lda.forget(word_ids)
        wanted = ~np.isin(np.arange(self.lda.words), word_ids)
        self.sample = self.sample.only(wanted)
        self.rates = self.rates * wanted[: len(self.rates)]
        for parts in (self.slices, self.pool):
            parts[:] = [Slice(start, bags.only(wanted)) for start, bags in parts]

    def word_weights(self) -> Doubles:
        return self.lda.tables.frequency / self.lda.scale

    def infer(self, corpus: Corpus) -> tuple[list[int], Floats]:
        bags = Bags.of(corpus)
        if not self.fixed:
            bags.counts[:] = 1
        return [t.id for t in self.tracks], self._mixtures(bags)[:, : len(self.tracks)]

    def topic_words(self) -> tuple[list[int], Doubles]:
        return [t.id for t in self.tracks], self.lda.phi()[: len(self.tracks)]

    def state(self) -> dict[str, Any]:
        return {
            "count": self.fixed,
            "lda": self.lda.state(),
            "tracks": [asdict(t) for t in self.tracks],
            "next_id": self.next_id,
            "seen": self.seen,
            "sample": list(self.sample),
            "keys": self.keys,
            "examples": msgspec.to_builtins(self.examples),
            "rates": self.rates,
            "strengths": self.strengths,
            "slices": [[s, list(b)] for s, b in self.slices],
            "pool": [[s, list(b)] for s, b in self.pool],
        }

    @classmethod
    def restore(cls, state: dict[str, Any], settings: TopicSettings) -> "Model":
        if state["count"] != settings.count:
            raise SettingError(
                f"topics.count is {settings.count or 'unset'}, but the stored model was learned with "
                f"it {state['count'] or 'unset'}. Set it back, or start afresh with `tidemix reset` or a new store."
            )
        model = cls(settings)
        model.lda = Lda.restore(state["lda"], model.lda.prior)
        model.tracks = [Track(**track) for track in state["tracks"]]
        model.next_id, model.seen, model.keys = state["next_id"], state["seen"], state["keys"]
        model.sample, model.rates, model.strengths = (
            Bags(*state["sample"]),
            state["rates"],
            list(state["strengths"]),
        )
        model.examples = msgspec.convert(state["examples"], list[Example])
        model.slices, model.pool = (
            [Slice(s, Bags(*b)) for s, b in state[name]] for name in ("slices", "pool")
        )
        return model
