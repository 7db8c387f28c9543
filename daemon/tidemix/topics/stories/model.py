"""The story learner: word ids in, each document's story and the stories' messages out."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple, Self

import numpy as np

from tidemix.event_time import Watermark
from tidemix.state.parts import Parts
from tidemix.topics.bags import Bags
from tidemix.topics.settings import TopicSettings
from tidemix.topics.stories import learning, pace, tables
from tidemix.topics.stories.figures import are_tabular
from tidemix.topics.stories.learning import OUTBOX_LIMIT, Arrivals, Choices, Scratch
from tidemix.topics.stories.matching import Ballot
from tidemix.topics.stories.messages import messages
from tidemix.topics.stories.quotes import Quotes
from tidemix.topics.stories.stems import Stems
from tidemix.topics.stories.tables import (
    DOCUMENT_WORDS,
    POSTINGS,
    SAMPLE,
    STORIES,
    STORY_WORDS,
    Change,
    Outbox,
    Records,
    Sample,
    Status,
    Tables,
    Vector,
)
from tidemix.topics.text.corpus import Corpus
from tidemix_protocol import Document, Example, Story
from tidemix_protocol.arrays import Floats, Integers, Mask
from tidemix_protocol.batch import NO_TIME


class Event(NamedTuple):
    """A message, with the index of the document that caused it."""

    index: int  # type: ignore[assignment]
    message: Story


class Learned(NamedTuple):
    """What a batch led to. An index is a document's place in the batch."""

    stories: Integers
    """Each document's story, published or not. It is 0 for a document with no words."""
    confidence: Floats
    events: list[Event]
    centroids: Bags
    """For each event, the word counts that its story had then."""
    absorbed: list[tuple[int, int, int]]
    """An index, the id of a draft or story, and the id of the one that took it in."""
    moved: list[tuple[int, int, int]]
    """An index, the position of a document, and the id of the story that a split gave it to."""


class StoryState(Parts):
    stream: Records
    stories: Records
    deadlines: Floats
    words: Records
    recent: Records
    watermark: Watermark
    examples: dict[int, Example]
    sources: list[str]


class StoryModel:
    """Learns document by document: neither batch cuts nor a restore change what it says."""

    def __init__(self, settings: TopicSettings, generation: int = 1) -> None:
        self.generation = generation
        self._tables = _empty_tables(settings.vocabulary)
        self._scratch = _scratch(settings.vocabulary)
        # One document can end every story, and split one.
        room = OUTBOX_LIMIT + STORIES + 2 * SAMPLE
        self._outbox = Outbox(
            np.zeros(1, np.int64),
            np.zeros(room, tables.CHANGE),
            np.zeros(room, tables.STORY),
            np.zeros((room, STORY_WORDS), np.float32),
        )
        self._stems = Stems(self._tables.words)
        self._watermark = Watermark()
        self._quotes = Quotes(settings.snippets, {}, [])

    @property
    def documents(self) -> int:
        """The number learned, which is also the position of the next."""
        return int(self._tables.stream["position"][0])

    @property
    def live(self) -> int:
        return int(np.count_nonzero(self._stories["status"] == Status.LIVE))

    @property
    def drafts(self) -> int:
        return int(np.count_nonzero(self._stories["status"] == Status.DRAFT))

    @property
    def _stories(self) -> Records:
        return self._tables.stories[: self._tables.stream["rows"][0]]

    def learn(
        self, corpus: Corpus, documents: Sequence[Document], id_to_word: Sequence[str]
    ) -> Learned:
        """`corpus` has the documents' word ids, and `id_to_word` the word for each id."""
        dates = [NO_TIME if document.ts is None else document.ts for document in documents]
        times = np.array(dates, np.int64)
        watermarks = self._watermark.advance(times, now=None)
        times = np.where(times == NO_TIME, watermarks, times)
        sources = self._quotes.source_keys(documents)
        arrivals = Arrivals(times, watermarks, sources, are_tabular(documents))
        self._stems.admit(corpus.words, id_to_word)
        choices, outbox = _no_choices(corpus), self._outbox
        learned, centroids = Learned(*choices, [], Bags.join([]), [], []), []
        first, done = self.documents, 0
        while done < corpus.size:
            outbox.size[0] = 0
            done = learning.learn(
                self._tables, corpus, arrivals, done, choices, outbox, self._scratch
            )
            changes, stories = outbox.changes[: outbox.size[0]], outbox.stories[: outbox.size[0]]
            kinds, indexes = changes["kind"], changes["position"] - first
            for kind, notes in ((Change.ABSORBED, learned.absorbed), (Change.MOVED, learned.moved)):
                rows = np.flatnonzero(kinds == kind)
                columns = indexes[rows], changes["other"][rows], stories["id"][rows]
                notes += zip(*(column.tolist() for column in columns), strict=True)
            if len(rows := np.flatnonzero(kinds <= Change.DIE)):
                at = np.where(kinds == Change.DIE, watermarks[indexes], times[indexes])[rows]
                changes, stories = changes[rows], stories.take(rows)
                self._quotes.keep_examples(stories, documents, first)
                said = messages(
                    changes,
                    stories,
                    outbox.weights[rows],
                    at,
                    self._quotes,
                    id_to_word,
                    self.generation,
                )
                learned.events.extend(map(Event, indexes[rows].tolist(), said))
                centroids.append(_centroids(stories))
        self._quotes.keep_examples(self._stories, documents, first)
        if self._quotes.is_cluttered:
            self._quotes.drop_unused(self._tables)
        return learned._replace(centroids=Bags.join(centroids))

    def infer(self, corpus: Corpus, unknown: Integers) -> Choices:
        """The story that each document would join now, or 0, and how sure that is.

        `unknown` is the number of words that each has besides, for which there is no id.
        """
        choices = _no_choices(corpus)
        learning.infer(self._tables, corpus, unknown, choices, self._scratch)
        return choices

    def held_words(self, only_live: bool = False) -> Mask:
        """By word id, whether more than one document of some story has it."""
        stories, held = self._stories, np.zeros(len(self._tables.words), np.bool_)
        stories = stories[stories["status"] == Status.LIVE] if only_live else stories
        held[stories["words"][_in_use(stories) & (stories["counts"] > 1)]] = True
        return held

    def forget(self, words: Integers) -> None:
        """These ids are about to be given to other words."""
        is_forgotten = np.zeros(len(self._tables.words), np.bool_)
        is_forgotten[words] = True
        self._stems.forget(is_forgotten)
        _drop_words(self._stories, is_forgotten, "words", "counts", "uses")
        _drop_words(self._tables.recent, is_forgotten, "words")

    def state(self) -> StoryState:
        self._quotes.drop_unused(self._tables)
        stream, _, deadlines, words, recent = self._tables
        return StoryState(
            stream=stream.copy(),
            stories=self._stories.copy(),
            deadlines=deadlines[: len(self._stories)].copy(),
            words=words[: stream["word_ids"][0]].copy(),
            recent=recent[: self.documents].copy(),
            watermark=deepcopy(self._watermark),
            examples=self._quotes.examples,
            sources=list(self._quotes.sources.values()),
        )

    @classmethod
    def restore(cls, state: StoryState, settings: TopicSettings, generation: int = 1) -> Self:
        model = cls(settings, generation)
        for name, table in model._tables._asdict().items():
            stored = getattr(state, name)
            table[: len(stored)] = stored
        model._watermark = deepcopy(state.watermark)
        model._quotes = Quotes(settings.snippets, dict(state.examples), state.sources)
        return model


def _empty_tables(vocabulary: int) -> Tables:
    stream = np.zeros(1, tables.STREAM)
    stream["time"], stream["novelty"] = NO_TIME, pace.FIRST_NOVELTY
    stream["log_delay"], stream["delays"] = np.log(pace.FIRST_DELAY), pace.DELAY_PRIOR
    return Tables(
        stream=stream,
        stories=np.zeros(STORIES + 1, tables.STORY),
        deadlines=np.full(STORIES, np.inf),
        words=np.zeros(vocabulary, tables.WORD),
        recent=np.zeros(tables.RECENT_DOCUMENTS, tables.RECENT),
    )


def _scratch(vocabulary: int) -> Scratch:
    return Scratch(
        Vector(np.zeros(DOCUMENT_WORDS + 1, np.int32), np.zeros(vocabulary, np.float32)),
        Ballot(np.zeros(DOCUMENT_WORDS * POSTINGS, np.int32), np.zeros(STORIES, np.float32)),
        Sample(np.zeros(SAMPLE, np.int64), np.zeros(STORY_WORDS, tables.SAMPLE_WORD)),
    )


def _no_choices(corpus: Corpus) -> Choices:
    return Choices(np.zeros(corpus.size, np.int64), np.zeros(corpus.size))


def _in_use(bags: Records) -> Mask:
    return np.asarray(np.arange(bags["words"].shape[1]) < bags["length"][:, None])


def _centroids(stories: Records) -> Bags:
    in_use, starts = _in_use(stories), np.concatenate([[0], stories["length"].cumsum()])
    return Bags(stories["words"][in_use], stories["counts"][in_use], starts)


def _drop_words(bags: Records, is_forgotten: Mask, *columns: str) -> None:
    """Close the gaps that forgotten words leave in each of the columns."""
    kept = _in_use(bags) & ~is_forgotten[bags["words"]]
    order = np.argsort(~kept, axis=1, kind="stable")
    for column in columns:
        bags[column] = np.take_along_axis(bags[column], order, axis=1)
    bags["length"] = kept.sum(axis=1)
