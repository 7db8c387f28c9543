"""One topic model that goes on, and the changes that keep its themes true to the stream.

Lineage is the change that was made: themes are never refitted and matched afterwards.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from tidemix.topics.bags import Bags
from tidemix.topics.entries import Entries, Summary, plain_entry
from tidemix.topics.lda.model import Lda
from tidemix.topics.lda.top_words import TopWords
from tidemix.topics.listing import listed
from tidemix.topics.sample import Sampled
from tidemix.topics.settings import TopicSettings
from tidemix.topics.text.corpus import Corpus
from tidemix.topics.themes.change import Change
from tidemix.topics.themes.cohesion import RANKED_WORDS
from tidemix.topics.themes.detector import Detector
from tidemix.topics.themes.lives import LIFE, add_periods, begin_life
from tidemix.topics.themes.state import ThemesState
from tidemix.topics.themes.windows import FACTS, Window, window_size
from tidemix.topics.topic_set import TopicSet, TopicSetState, prior_of
from tidemix_protocol import Story, Topic
from tidemix_protocol.arrays import Floats, Integers, Mask

BACKGROUND = 2.0  # two words in three are common usage; with none, themes absorb any text
MIN_ODDS = 5.0  # higher keeps themes purer, and leaves more documents to none
MEMORY = 5000  # in documents, or three periods if that is more; longer makes words lag the news
MAX_THEMES = 100


class Themes(TopicSet):
    """Says at each period's close what became of each theme."""

    def __init__(self, settings: TopicSettings) -> None:
        prior = prior_of(settings)._replace(background=BACKGROUND, min_odds=MIN_ODDS)
        super().__init__(settings, Lda(prior, 0, RANKED_WORDS))
        self._detector = Detector()
        self._lives = np.zeros(0, LIFE)
        self._titles: dict[int, str] = {}  # of the live stories
        self._seeds: dict[int, int] = {}  # for a story that has seeded themes, the first column
        self._last_size = 0  # of the period before this one
        self._next_id = 0

    @property
    def _until_due(self) -> int:
        if not self.ids or self._memory > MEMORY:
            return 0
        pooled = self._detector.pending_documents + self._sample.offered
        return min(super()._until_due, window_size(len(self.ids)) - pooled)

    @property
    def _memory(self) -> int:
        return max(MEMORY, 3 * self._last_size)

    def follow(self, story: Story) -> None:
        if story.state == "merge":
            self._detector.merge_stories(story.parents, story.id)
            for parent in story.parents:
                self._titles.pop(parent, None)
        self._titles[story.id] = story.title
        if story.state == "die":
            del self._titles[story.id]
        if story.state == "merge" and not self._seeds.keys().isdisjoint(story.parents):
            self._lives["story"][np.isin(self._lives["story"], story.parents)] = story.id
        elif story.id not in self._seeds:
            return
        self._find_seeds()
        story.topic = self.ids[self._seeds[story.id]]

    def _find_seeds(self) -> None:
        """Call this when a theme's story, or the title of such a story, has changed."""
        seeded = [pair for pair in enumerate(self._lives["story"].tolist()) if pair[1]]
        self._seeds = {story: column for column, story in reversed(seeded)}
        titles = self._titles
        self._story_titles = {column: titles[story] for column, story in seeded if story in titles}

    def _close(
        self, starts: list[int], sampled: Sampled, bounds: Integers, id_to_word: Sequence[str]
    ) -> tuple[list[Entries], list[Topic], dict[int, int]]:
        known, former_ids = self._lda.top, dict(self.ids)
        if self._until_due <= 0:
            self._rank()
        summary = Summary.of(sampled, bounds, self._lda)
        add_periods(self._lives, summary.mass, summary.support)
        changes, surges = self._examine(np.repeat(starts, np.diff(bounds)), sampled, known)
        dead = self._last_entries([one for one in changes if one.state == "die"], id_to_word)
        origins = self._apply(changes)
        if changes:
            sampled = self._refit(sampled, changes, origins)
            summary = Summary.of(sampled, bounds, self._lda)
        entries = summary.entries(self._sample, self.ids)
        founders = self._founders(sampled, list(origins))
        # Only a period that is closed by itself has surges or changes.
        for column in (self.ids.keys() - origins.keys()) & set(surges.nonzero()[0].tolist()):
            topic = entries[0].setdefault(column, plain_entry(self.ids[column]))
            topic.surge = round(float(surges[column]), 1)
        for column, change in origins.items():
            topic = entries[0].setdefault(column, plain_entry(self.ids[column]))
            topic.state, topic.since, topic.story = change.state, change.since, change.story or None
            topic.parents = [former_ids[parent] for parent in change.parents]
            founders |= dict.fromkeys(change.documents.tolist(), topic.id)
            mass, support = summary.mass[0, column], summary.support[0, column]
            begin_life(self._lives[column], mass, support, sampled.bags.size)
        self._last_size = self._sample.offered - int(bounds[-2])
        return entries, dead, founders

    def _last_entries(self, deaths: list[Change], id_to_word: Sequence[str]) -> list[Topic]:
        entries = []
        for death in deaths:
            [(column, topic)] = listed(self._lda, self.ids, death.parents, id_to_word).items()
            topic.story_title = self._story_titles.get(column)
            entries.append(replace(topic.completed(None), state="die", since=death.since))
        return entries

    def _bags(self, corpus: Corpus) -> Bags:
        """A word that one document repeats says less than the same count spread over many."""
        bags = Bags.of(corpus)
        return bags._replace(counts=np.sqrt(bags.counts))

    def _steps(self, learned: Mask) -> Floats:
        return learned / self._memory

    def _forget(self, gone: Mask) -> None:
        super()._forget(gone)
        self._detector.forget(gone)

    def _examine(
        self, periods: Integers, sampled: Sampled, known: TopWords
    ) -> tuple[list[Change], Floats]:
        """The changes, one at most for a theme and none past MAX_THEMES; and the surges."""
        if not sampled.bags.size:
            return [], np.zeros(0)
        facts = np.empty(sampled.bags.size, FACTS)
        facts["number"], facts["story"] = sampled.numbers, sampled.stories
        facts["period"], facts["fit"] = periods, sampled.mixtures.fits.max(1)
        period = Window(sampled.bags, facts)
        changes, staying, free = [], set(self.ids), MAX_THEMES - len(self.ids)
        proposed, surges = self._detector.examine(
            period, self._lda, self._lives, known, self._titles
        )
        for change in proposed:
            added = len(change.children) - len(change.parents)
            if staying.issuperset(change.parents) and added <= free:
                changes.append(change)
                staying, free = staying.difference(change.parents), free - added
        return changes, surges

    def _apply(self, changes: list[Change]) -> dict[int, Change]:
        """Returns the columns of the themes that begin, with the change that made each."""
        if not changes:
            return {}
        thinning = self._sample.thinning  # a new theme's counts come from the sample
        for column in (column for change in changes for column in change.parents):
            self._lda.clear(column)
            self._lives[column] = 0
            del self.ids[column]
        origins = {}
        for change in changes:
            for counts in change.children:
                column = self._lda.add(counts * thinning if change.state == "new" else counts)
                self.ids[column], origins[column] = self._next_id, change
                self._next_id += 1
        if added := self._lda.topics - len(self._lives):
            self._lives = np.append(self._lives, np.zeros(added, LIFE))
        for column, change in origins.items():
            self._lives[column] = 0
            life = self._lives[column]
            life["story"], life["provisional"] = change.story, change.provisional
        self._find_seeds()
        self._set_odds()
        self._lda.rank()
        return origins

    def _set_odds(self) -> None:
        """A few themes cannot differ much from the stream that they make up, so less is asked."""
        odds = min(MIN_ODDS, max(len(self.ids), 1) / 2)
        self._lda.prior = self._lda.prior._replace(min_odds=odds)

    def _refit(
        self, sampled: Sampled, changes: list[Change], origins: dict[int, Change]
    ) -> Sampled:
        """Fit again the period's documents that may have a theme that began or ended."""
        old, lda = sampled.mixtures, self._lda
        began, ended = np.zeros((2, lda.topics), bool)
        began[list(origins)] = ended[[k for change in changes for k in change.parents]] = True
        orphans = (ended[old.topics] * old.weights).sum(1) > 0
        marked = np.zeros(lda.words + 1, bool)  # with room for NO_WORD
        marked[lda.top.words[began]] = True
        tried = orphans | (sampled.bags.only(marked).lengths > 0)
        new = lda.infer(sampled.bags.where(tried))
        changed = orphans[tried] | (began[new.topics] * new.fits).any(1)
        rows = tried.nonzero()[0][changed]
        return sampled._replace(mixtures=old.replaced(rows, new.where(changed)))

    def state(self) -> TopicSetState:
        themes = ThemesState(
            lives=self._lives.copy(),
            story_titles=dict(self._titles),
            last_size=self._last_size,
            next_id=self._next_id,
            detector=self._detector.state(),
        )
        return replace(super().state(), themes=themes)

    def restore(self, state: TopicSetState) -> None:
        super().restore(state)
        if themes := state.themes:
            self._lives, self._titles = themes.lives.copy(), dict(themes.story_titles)
            self._last_size, self._next_id = themes.last_size, themes.next_id
            self._detector = Detector.restore(themes.detector)
            self._find_seeds()
            self._set_odds()
