"""The topic model as the daemon runs it: where its messages go, and what it stores."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Any

from msgspec import field

from tidemix.learner import Learned, Merging
from tidemix.ranking import Largest
from tidemix.state.checkpoint import Checkpoint
from tidemix.state.codec import Format1
from tidemix.state.parts import Parts
from tidemix.topics import format1
from tidemix.topics.engine import Outcomes
from tidemix.topics.learner import TopicModel
from tidemix.topics.listing import Report
from tidemix.topics.members import MemberLog
from tidemix.topics.parallel.fits import Fits
from tidemix.topics.settings import TopicSettings
from tidemix.topics.state import TopicModelState
from tidemix.topics.themes.tracker import MAX_THEMES
from tidemix.topics.watch import Watch
from tidemix.transport.port import Output
from tidemix_protocol import Document, Evolution, Story
from tidemix_protocol.errors import TidemixError

log = logging.getLogger(__name__)

LARGEST_STORIES = 10  # since this worker took the job, for the closing summary
# Each document may close a period, which has an entry of half a kilobyte for each topic.
_ENTRIES_AT_ONCE = 200_000


class StoredTopics(Parts):
    settings: dict[str, Any]
    model: TopicModelState
    evolution: bytes | None
    """The newest that was published."""
    alerted: list[int] = field(default_factory=list)
    """The stories that have raised their alert."""


def read_state(checkpoint: Checkpoint) -> StoredTopics | None:
    def migrate(old: Format1) -> StoredTopics:
        return StoredTopics(old["settings"], format1.topic_model(old["topics"]), old["evolution"])

    return checkpoint.learner(StoredTopics, migrate)


class TopicLearner(Merging[list[Document], Any]):
    delta_type = Fits

    def __init__(
        self, settings: TopicSettings, checkpoint: Checkpoint, live: bool, keep_open: bool
    ) -> None:
        self.settings, self._live, self._keep_open = settings, live, keep_open
        if stored := read_state(checkpoint):
            self.model = TopicModel.restore(stored.model, settings)
        else:
            self.model = TopicModel(settings, checkpoint.progress.generation)
        self._evolution = stored.evolution if stored else None
        self._decode = lru_cache(1)(Evolution.decode)
        self.records_at_once = _ENTRIES_AT_ONCE // max(settings.count or 0, MAX_THEMES)
        self._has_learned = self._disordered = False
        self.model.members = self._members = MemberLog()
        self._watch = Watch(settings.watch, stored.alerted if stored else ())
        self._largest = Largest(LARGEST_STORIES)

    def learn(self, records: list[Document]) -> Learned:
        self._has_learned = True
        return self._route(self.model.advance(records))

    def merge(self, delta: list[tuple[Fits, int]]) -> Learned:
        return self._route(self.model.merge(delta))

    def tick(self, now: int, quiet: timedelta) -> Learned:
        return self._route(self.model.close_quiet(now, quiet))

    def finish(self) -> Learned:
        return self._route([] if self._keep_open else self.model.finish())

    def state(self) -> StoredTopics:
        disorder = self.model.disorder()
        # A file can be sorted and read again, so a wrong history is never stored.
        if disorder and self._has_learned and not self._live:
            raise TidemixError(disorder)
        if disorder and self._live and not self._disordered:
            log.warning("%s", disorder)
        self._disordered = bool(disorder)
        settings, alerted = self.settings.model_dump(mode="json"), list(self._watch.alerted)
        return StoredTopics(settings, self.model.state(), self._evolution, alerted)

    def view(self) -> Mapping[str, Any]:
        return {
            "evolution": self._evolution and self._decode(self._evolution),
            "vocabulary": self.model.vocabulary_size,
            "late_documents": self.model.late_documents,
            "copies": self.model.copies,
            "live_stories": self.model.live_stories,
            "largest_stories": self._largest.stories(),
        }

    def _route(self, outcomes: Outcomes) -> Learned:
        learned = Learned()
        for outcome in outcomes:
            if isinstance(outcome, Report):
                self._route_period(outcome, learned)
            elif isinstance(outcome, Story):
                self._route_story(outcome, learned)
            else:
                key = None if outcome.id is None else outcome.id.encode()
                learned.messages.append(Output("tags", outcome.encode(), outcome.ts, key))
        members = self._members.take(self.model.generation)
        learned.messages += [Output("members", message.encode()) for message in members]
        return learned

    def _route_period(self, report: Report, learned: Learned) -> None:
        self._evolution = report.encode()
        learned.messages.append(Output("evolution", self._evolution, report.period.start))
        begun = [topic for topic in report.entries.values() if topic.state != "grow"]
        learned.counts["topic_states", "grow"] += len(report.live) - len(begun)
        for topic in begun + report.dead:
            learned.counts["topic_states", topic.state] += 1

    def _route_story(self, story: Story, learned: Learned) -> None:
        learned.messages.append(Output("stories", story.encode(), story.at))
        learned.counts["story_states", story.state] += 1
        learned.counts["story_states", "surge"] += story.surge is not None
        self._largest.add(story)
        if (self.settings.watch or self.settings.webhook) and (alert := self._watch.alert(story)):
            learned.messages.append(Output("alerts", alert.encode(), alert.at))
