"""Decides at each period's close which topics end and begin. It changes none itself."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from tidemix.topics.events.births import Births
from tidemix.topics.events.cohesion import Trial, find_merges
from tidemix.topics.events.evidence import SLICES, Change, Evidence, Slice, documents_in
from tidemix.topics.events.fading import Track
from tidemix.topics.events.opening import open_topics
from tidemix.topics.events.splits import find_splits
from tidemix.topics.lda import Lda, Leaders

SETTLED = 1000  # topics that open from fewer documents are looked at again at four times as many
RIPE = 4  # the age, in stages, at which a topic has a past that a change can be tested against


@dataclass
class Judge:
    evidence: Evidence = field(default_factory=Evidence)
    births: Births = field(default_factory=Births)
    slices: int = 0  # judged so far
    opened_from: int = 0  # documents

    def changes(
        self, period: Slice, lda: Lda, tracks: dict[int, Track], known: Leaders
    ) -> Iterator[Change]:
        """In order of precedence: a topic makes only the first move that names it.

        `known` has the topics as they stood before this period.
        """
        if not self.evidence.add(period, lda.words, at_once=not tracks):
            return
        self.slices += 1
        slices = self.evidence.slices
        now = slices[-1]
        deaths = [
            Change("die", since, [place], [])
            for place, track in tracks.items()
            if (since := track.death(now.start, now.bags.size)) is not None
        ]
        yield from deaths[: len(tracks) - 1]  # the last topic waits for one to follow it
        if not tracks or self.opened_from < min(SETTLED, documents_in(slices) / 4):
            self.opened_from = documents_in(slices)
            yield from open_topics(lda, slices)
            return
        # Where slices are thin, small topics show a change only in stages of several.
        for step in sorted({1, max(1, len(slices) // SLICES)}):
            ripe = [
                k for k, each in tracks.items() if each.age >= RIPE * step and not each.shortfall
            ]
            if ripe and self.slices % step == 0:
                trial = Trial.of(lda, ripe, slices, step)
                yield from find_merges(lda, trial)
                yield from find_splits(lda, trial)
        yield from self.births.find(self.evidence, known, lda.prior.seed)
        for death in deaths:
            words = known.words[death.parents[0]]
            self.evidence.expect(words[words >= 0], np.minimum)

    def state(self) -> dict[str, Any]:
        return vars(self) | {"evidence": self.evidence.state(), "births": asdict(self.births)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        evidence, births = Evidence.restore(state["evidence"]), Births(**state["births"])
        return cls(evidence, births, state["slices"], state["opened_from"])
