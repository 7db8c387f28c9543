"""Takes each document through the vocabulary, the stories, the clock and the topics."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Self

import numpy as np
from msgspec.structs import replace

from tidemix.topics.arrivals import Arrivals
from tidemix.topics.guesses import usable_guesses
from tidemix.topics.listing import Report
from tidemix.topics.members import MemberLog
from tidemix.topics.parallel.fits import Fits
from tidemix.topics.periods.clock import Clock
from tidemix.topics.periods.counter import Period, PeriodPlan
from tidemix.topics.plain import PlainLda
from tidemix.topics.runs import NO_EVENTS, OPEN, Run, StoryEvents, still_open
from tidemix.topics.settings import TopicSettings
from tidemix.topics.state import TopicModelState
from tidemix.topics.stories import StoryModel
from tidemix.topics.tags import Tagger
from tidemix.topics.text.copies import Copies
from tidemix.topics.text.corpus import Corpus, Tokens, chunks
from tidemix.topics.text.vocabulary import Vocabulary
from tidemix.topics.themes.tracker import Themes
from tidemix.topics.topic_set import Closed, TopicSet
from tidemix_protocol import Document, Story, Tags
from tidemix_protocol.errors import SettingError

Outcomes = list[Report | Tags | Story]


def new_topics(settings: TopicSettings) -> TopicSet:
    return PlainLda(settings, settings.count) if settings.count else Themes(settings)


class TopicEngine:
    """What the daemon needs of the topic learner. `TopicModel` adds the rest."""

    def __init__(self, settings: TopicSettings | None = None, generation: int = 1) -> None:
        self.settings = settings = settings or TopicSettings()
        self.generation = generation
        self.copies = 0  # documents that were not learned because they flood
        self.empty_documents = 0
        self.members: MemberLog | None = None  # if set, it is told where each document belongs
        self._clock = Clock(settings)
        self._vocabulary = Vocabulary(settings)
        self._copies = Copies(settings.vocabulary)
        self._topics = new_topics(settings)
        self._stories = StoryModel(settings, generation)
        self._waiting = Arrivals.none()  # the documents that the clock holds back
        self._tagger = Tagger(generation)

    @property
    def documents(self) -> int:
        """Those counted so far, without the ones that still wait for their period."""
        return self._clock.documents

    @property
    def late_documents(self) -> int:
        """Those that count in another period than the one they are dated in."""
        return self._clock.late_documents

    @property
    def vocabulary_size(self) -> int:
        return len(self._vocabulary)

    @property
    def live_topics(self) -> int:
        return len(self._tagger.words)

    @property
    def live_stories(self) -> int:
        return self._stories.live

    def advance(self, documents: Sequence[Document]) -> Outcomes:
        """Learn them. Returns the stories' events, the periods that closed, and any tags."""
        outcomes: Outcomes = []
        for chunk in chunks(documents):
            outcomes += self._learn_tokens(chunk, self._vocabulary.tokenize(chunk))
        return outcomes

    def merge(self, rows: list[tuple[Fits, int]]) -> Outcomes:
        """`advance` for the documents at these rows of replicas' deltas."""
        documents: list[Document] = [fits.documents[row] for fits, row in rows]
        return self._learn_tokens(documents, self._vocabulary.number(rows))

    def finish(self) -> Outcomes:
        """End the input: learn what is held back, and close the last period."""
        return self._follow(self._clock.close())

    def close_quiet(self, now: int, quiet: timedelta) -> Outcomes:
        """Close what is over at wall time `now`, in a fully read stream that has been `quiet`.

        It may be called at any time, and does nothing before `topics.idle_close` has passed.
        """
        return self._follow(self._clock.close_quiet(now, quiet))

    def set_wall_time(self, now: int, live: bool) -> None:
        """Tell the present, so that dates in the future are not believed."""
        self._clock.set_wall_time(now, live)

    def disorder(self) -> str | None:
        """What is wrong, if more than stragglers have counted in periods other than their own."""
        return self._clock.disorder()

    def _learn_tokens(self, documents: list[Document], tokens: Tokens) -> Outcomes:
        outcomes: Outcomes = []
        for corpus in self._vocabulary.admit(tokens):
            part, documents = documents[: corpus.size], documents[corpus.size :]
            outcomes += self._admit(part, corpus)
            self._make_room()
        return outcomes

    def _admit(self, documents: list[Document], corpus: Corpus) -> Outcomes:
        """Stories learn each document as it arrives. Themes wait for the clock to place it."""
        first = self._clock.arrived
        plan = self._clock.admit(documents)
        # Each document that is too old to learn, with the number of the next one that is not.
        backfill = [(first + row - n, documents[row]) for n, row in enumerate(plan.backfill)]
        if backfill:
            rows = np.delete(np.arange(corpus.size), plan.backfill)
            documents, corpus = [documents[row] for row in rows.tolist()], corpus.select(rows)
        offset = first - self._stories.documents  # a history may be older than its stories
        dated = list(documents)
        for number, time in plan.redated.items():
            dated[number - first] = replace(documents[number - first], ts=time)
        learned = self._stories.learn(corpus, dated, self._vocabulary.id_to_word)
        numbers = np.arange(first, first + corpus.size)
        arrivals = Arrivals(numbers, corpus, learned.stories, learned.confidence)
        self._waiting = self._waiting.followed_by(arrivals)
        if self.members:
            self.members.arrived(first, documents, learned.stories)
            self.members.absorbed((old, into) for _, old, into in learned.absorbed)
            self.members.moved((offset + position, into) for _, position, into in learned.moved)
        causes = [first + event.index for event in learned.events]
        messages = [event.message for event in learned.events]
        return self._follow(plan, StoryEvents(causes, messages, learned.centroids), backfill)

    def _follow(
        self,
        plan: PeriodPlan,
        events: StoryEvents = NO_EVENTS,
        backfill: Iterable[tuple[int, Document]] = (),
    ) -> Outcomes:
        """Carry out a plan. Each close sees just the story events that arrived before it."""
        outcomes: Outcomes = []
        told, backfill = 0, deque(backfill)
        for run in self._learn(plan):
            self._topics.offer(run.fitted, run.documents)
            self._name_topics(events, slice(told, events.before(run.closes[-1].arrived)))
            closed, first = self._close(run), run.first
            for end, period, arrived in run.closes:
                if self.settings.tags:
                    outcomes += self._tag(run.part(first, end, []), _before(backfill, arrived))
                for story in events.messages[told : events.before(arrived)]:
                    self._topics.follow(story)
                    outcomes.append(story)
                    told += 1
                if period is not OPEN:
                    outcomes.append(self._report(period, next(closed)))
                first = end
        return outcomes

    def _learn(self, plan: PeriodPlan) -> Iterator[Run]:
        """Thin periods leave the model alone, so they are learned with the period after them."""
        placed, self._waiting = self._waiting.take(plan.numbers)
        closes = [*plan.closes, still_open(len(plan.documents))]
        ends = [close.after for close in closes]
        copies = self._copies.find(placed.corpus, ends[:-1])
        self.copies += int(np.count_nonzero(copies))
        self.empty_documents += len(copies) - int(np.count_nonzero(placed.corpus.lengths))
        first = at = 0
        while at < len(closes):
            thin = self._topics.thin_documents(placed.corpus, first)
            due = bisect_left(ends, first + thin, at, len(ends) - 1)
            end = ends[due]
            documents, arrivals = plan.documents[first:end], placed.part(first, end)
            guesses = usable_guesses(documents, self._topics.version)
            fitted = self._topics.learn(arrivals, copies[first:end], guesses)
            if self.members:
                self.members.themed(arrivals.numbers, self._topics.main_topics(fitted.matches))
            run = Run(first, documents, arrivals, fitted, [closes[due]])
            if due > at:
                yield run.part(first, ends[due - 1], closes[at:due])
                run = run.part(ends[due - 1], end, run.closes)
            yield run
            first, at = end, due + 1

    def _name_topics(self, events: StoryEvents, rows: slice) -> None:
        if stories := events.messages[rows]:
            topics = self._topics.likest(events.centroids.part(rows))
            for story, topic in zip(stories, topics, strict=True):
                story.topic = topic

    def _tag(self, run: Run, backfill: list[tuple[int, Document]]) -> list[Tags]:
        numbers, _, stories, confidence = run.arrivals
        tags = self._tagger.tag(
            run.documents, self._topics, run.fitted.matches, stories, confidence
        )
        return self._tagger.insert_untagged(tags, numbers, backfill)

    def _close(self, run: Run) -> Iterator[Closed]:
        """Nothing is closed until the first of these is asked for."""
        starts = [close.period.start for close in run.closes]
        yield from self._topics.close(starts, run.learned_after(), self._vocabulary.id_to_word)

    def _report(self, period: Period, closed: Closed) -> Report:
        listing, entries, dead, founders = closed
        if self.members and founders:
            self.members.themed(list(founders), np.array(list(founders.values())))
        self._tagger = Tagger(self.generation, period.start, listing.tag_words)
        return Report(self.generation, period, listing.topics, entries, dead)

    def _make_room(self) -> None:
        """If the vocabulary is full, evict the words that are used least and that nothing needs."""
        if self._vocabulary.full:
            weights = np.zeros(len(self._vocabulary.id_to_word))
            frequency = self._topics.word_frequency()[: len(weights)]
            weights[: len(frequency)] = frequency
            weights[self._stories.held_words()] += 1
            weights[self._waiting.corpus.words] += 1
            # These go last, since a live story has a message to come, which lists its words.
            weights[self._stories.held_words(only_live=True)] += weights.max()
            evicted = self._vocabulary.evict(weights)
            for part in (self._topics, self._stories, self._copies):
                part.forget(evicted)
            self._waiting = self._waiting.without_words(evicted)

    def _tokenize_held(self) -> None:
        """The first stored format kept only the text of the documents that were held back."""
        numbers, documents = zip(*self._clock.held(), strict=True)
        next(self._vocabulary.admit(self._vocabulary.tokenize(documents)))
        corpus = self._vocabulary.look_up(documents)
        self._waiting = Arrivals.without_stories(np.array(numbers), corpus)
        self._make_room()

    def state(self) -> TopicModelState:
        return TopicModelState(
            generation=self.generation,
            copied_documents=self.copies,
            empty_documents=self.empty_documents,
            clock=self._clock.state(),
            vocabulary=self._vocabulary.state(),
            copies=self._copies.state(),
            count=self.settings.count,
            topics=self._topics.state(),
            stories=self._stories.state(),
            waiting=self._waiting.state(),
            as_of=self._tagger.as_of,
            tag_words=self._tagger.words,
        )

    @classmethod
    def restore(cls, state: TopicModelState, settings: TopicSettings) -> Self:
        """Raises SettingError if the state cannot follow the settings."""
        if state.count != settings.count:
            raise SettingError(
                f"topics.count is {settings.count or 'unset'}, but it was "
                f"{state.count or 'unset'} when the stored topics were learned. "
                "Set it back, or start afresh with `tidemix reset topics` or a new store."
            )
        model = cls(settings, state.generation)
        model.copies, model.empty_documents = state.copied_documents, state.empty_documents
        model._clock = Clock.restore(state.clock, settings)
        model._vocabulary = Vocabulary.restore(state.vocabulary, settings)
        model._copies = Copies.restore(state.copies, settings.vocabulary)
        model._topics.restore(state.topics)
        model._stories = StoryModel.restore(state.stories, settings, state.generation)
        model._waiting = Arrivals.restore(state.waiting)
        model._tagger = Tagger(state.generation, state.as_of, state.tag_words)
        if model._clock.arrived > model.documents + len(state.waiting.numbers):
            model._tokenize_held()
        return model


def _before(queue: deque[tuple[int, Document]], end: int) -> list[tuple[int, Document]]:
    """Take from the queue all whose arrival number is below `end`."""
    taken = []
    while queue and queue[0][0] < end:
        taken.append(queue.popleft())
    return taken
