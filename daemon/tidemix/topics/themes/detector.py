"""Keeps the recent documents, and decides after each window which themes end and begin."""

from collections.abc import Container, Iterator
from typing import Self

import numpy as np

from tidemix.topics.lda.model import Lda
from tidemix.topics.lda.top_words import TopWords
from tidemix.topics.themes import births, opening
from tidemix.topics.themes.change import Change
from tidemix.topics.themes.cohesion import ChangeTest
from tidemix.topics.themes.lives import Lives, end_window
from tidemix.topics.themes.merges import find_duplicates, find_merges
from tidemix.topics.themes.search import STAGE, search
from tidemix.topics.themes.splits import find_splits
from tidemix.topics.themes.state import DetectorState
from tidemix.topics.themes.windows import KEPT_WINDOWS, MIN_WINDOW, Recent, Window, window_size
from tidemix_protocol.arrays import Floats, Mask

MIN_AGE = 4  # in stages: a younger theme has no past that a split or merge can be tested against
TESTED_DOCUMENTS = 2500  # in thin streams, splits and merges are also tested on so many


class Detector:
    """It proposes changes, and makes none. Only the themes' `Lives` are kept up here."""

    def __init__(self) -> None:
        self.pending_documents = 0
        self._recent = Recent.of([])
        self._pending: list[Window] = []  # the periods that make no window yet
        self._merged: list[tuple[int, int]] = []  # stories, each with the one that took it in
        self._cut_from = 0  # the documents that the opening themes were last cut from
        self._completed = 0  # windows so far
        self._unsearched = 0  # documents since the last search for subjects

    def examine(
        self, period: Window, lda: Lda, lives: Lives, known: TopWords, stories: Container[int]
    ) -> tuple[list[Change], Floats]:
        """The changes, and each theme's surge or 0. A theme makes the first change that names it.

        `known` has the themes as they stood before this period, and `stories` the live stories.
        """
        self._pending.append(period)
        self.pending_documents += period.size
        themes = int(np.count_nonzero(lda.tables.live))
        if themes and self.pending_documents < window_size(themes):
            return [], np.zeros(0)
        window, self._pending, self.pending_documents = Window.join(self._pending), [], 0
        self._recent = self._recent.followed_by(window)
        ids = self._recent.text.facts["story"]
        for story, into in self._merged:
            ids[ids == story] = into
        self._completed, self._merged = self._completed + 1, []
        if not themes:
            self._cut_from = window.size
            return [opening.first_themes(window, lda)], np.zeros(0)
        dead, surges = end_window(lives, window.start, window.size)
        if opening.is_due(self._cut_from, self._recent.text.size):
            too_few, self._cut_from = self._cut_from < MIN_WINDOW, self._recent.text.size
            bags, provisional = self._recent.text.bags, lives["provisional"]
            changes = list(opening.recut(bags, window.start, lda, provisional, too_few))
            if changes or too_few:
                return changes, np.zeros(0)
        self._unsearched += window.size
        large = births.large_stories(self._recent, stories)
        # A theme that merges fits its documents less well by itself, which looks like a death.
        return [
            *self._merges_and_splits(lda, lives),
            *self._deaths(dead, lda, lives, large),
            *self._births(lda, lives, births.Known(known, lives["age"]), large),
        ], surges

    def _deaths(self, dead: Mask, lda: Lda, lives: Lives, large: list[int]) -> Iterator[Change]:
        live = lda.tables.live
        for column in np.flatnonzero(dead & live)[: live.sum() - 1].tolist():  # one stays
            if lives["story"][column] in large:  # it would be born again at once
                lives["shortfall"][column] = 0
                lives["usual_support"][column] /= 2
            else:
                yield Change("die", int(lives["faded_since"][column]), [column], [])

    def _merges_and_splits(self, lda: Lda, lives: Lives) -> Iterator[Change]:
        recent = self._recent
        windows = len(recent.bounds) - 1 - recent.bounds.index(recent.reach(TESTED_DOCUMENTS))
        # Where windows are thin, small themes show a change only in stages of several.
        for stage in sorted({1, max(1, windows // KEPT_WINDOWS)}):
            old = lda.tables.live & (lives["age"] >= MIN_AGE * stage)
            if self._completed % stage == 0 and old.any():
                test = ChangeTest(lda, old.nonzero()[0], recent, stage)
                yield from find_merges(lda, test)
                yield from find_splits(lda, test, fading=lives["shortfall"][old] > 0)

    def _births(
        self, lda: Lda, lives: Lives, known: births.Known, large: list[int]
    ) -> Iterator[Change]:
        recent, seeded = self._recent, lives["story"][lda.tables.live].tolist()
        stories = [story for story in large if story not in seeded]
        for change in births.sudden(recent, stories, known, lda.words, lda.prior.seed):
            known = known.extended(change.children[0])
            yield change
        if self._unsearched >= min(STAGE, recent.text.size / 2):
            unsearched, self._unsearched = self._unsearched, 0
            yield from search(recent, unsearched, known, lda.words, lda.prior.seed)
            yield from find_duplicates(lda, recent.since(recent.reach(STAGE, 2)))

    def merge_stories(self, stories: list[int], into: int) -> None:
        """It takes effect when the window is full, and so covers that window's later documents."""
        self._merged += [(story, into) for story in stories]

    def forget(self, gone: Mask) -> None:
        """Drop the word ids that `gone` marks."""
        windows = (self._recent.text, *self._pending)
        text, *self._pending = (each._replace(bags=each.bags.only(~gone)) for each in windows)
        self._recent = self._recent._replace(text=text)

    def state(self) -> DetectorState:
        (text, bounds), pending = self._recent, Window.join(self._pending)
        return DetectorState(
            recent=text.state(),
            bounds=bounds,
            pending=pending.state(),
            cut_from=self._cut_from,
            completed=self._completed,
            unsearched=self._unsearched,
            merged=list(self._merged),
        )

    @classmethod
    def restore(cls, state: DetectorState) -> Self:
        detector, pending = cls(), Window.restore(state.pending)
        detector._recent = Recent(Window.restore(state.recent), state.bounds)
        detector._pending, detector.pending_documents = [pending], pending.size
        detector._completed, detector._unsearched = state.completed, state.unsearched
        detector._cut_from, detector._merged = state.cut_from, list(state.merged)
        return detector
