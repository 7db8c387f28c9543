"""Births: which stories and themes are new."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tidemix.topics.bags import Bags, Doubles
from tidemix.topics.evidence import POOL, THIN, Change, Evidence, Profile, Slice, documents_in
from tidemix.topics.lda import Leaders
from tidemix.topics.stories import find_stories
from tidemix.topics.themes import find_themes, lasting_themes

STRONG = 15.0
PACE = 0.8
RECENT = 20
SAME = 0.6
KIN = 0.4
SPAN = 2
CLAIM = 1
LEAST = 5
ADMIT = 0.004
THEMES = 1
LOG = None


def opening_topics(now: Slice, words: int, seed: int) -> Iterator[Change]:
    themes = find_themes(now.bags, seed)
    sizes = np.bincount(themes[themes >= 0], minlength=1)
    rates = now.bags.spread(words) / max(len(now.bags.words), 1) * (len(sizes) > 1)
    for theme in np.argsort(-sizes, kind="stable"):
        if sizes[theme] >= max(1, min(LEAST, sizes.max())):
            yield Change(
                "new",
                now.start,
                [],
                [Profile.of(now.bags.where(themes == theme), rates).column(words)],
            )


@dataclass
class Births:
    strengths: list[list[float]] = field(default_factory=list)
    told: bool = True
    unsearched: int = 0

    def find(self, evidence: Evidence, known: Leaders, seed: int) -> list[Change]:
        self.strengths = [*self.strengths[1 - RECENT :], []]
        rates = evidence.rates_before(1)
        born = self._stories(Slice.join(evidence.slices[-1:]), rates, known)
        if not born and not self.told and SPAN > 1:
            born = self._stories(Slice.join(evidence.slices[-2:]), evidence.rates_before(2), known)
        self.told = bool(born)
        for change in born:
            np.maximum(
                evidence.rates,
                CLAIM * change.children[0] / len(evidence.slices[-1].bags.words),
                out=evidence.rates,
            )
        return born + list(self._themes(evidence, rates, known, seed, born))

    def _stories(self, now: Slice, rates: Doubles, known: Leaders) -> list[Change]:
        found: list[tuple[float, Doubles]] = []
        for story in sorted(find_stories(now.bags, rates), key=lambda story: -story.strength):
            if story.strength <= STRONG:
                break
            profile = Profile.of(now.bags.where(story.documents), rates)
            like = likeness(profile, known, story.seed, len(rates))
            if LOG:
                LOG(
                    "story",
                    now.start,
                    story.strength,
                    story.documents.sum(),
                    like,
                    profile.column(len(rates)),
                )
            if like < SAME:
                column = profile.column(len(rates))
                kin = next((other for _, other in found if _cosine(column, other) > KIN), None)
                if kin is None:
                    found.append((story.strength, column))
                else:
                    kin += column
        self.strengths[-1] = max(self.strengths[-1], [strength for strength, _ in found])
        best = sorted((each for step in self.strengths for each in step), reverse=True)
        bar = min(best[: round(PACE * len(self.strengths))], default=0)
        return [
            Change("new", now.start, [], [column]) for strength, column in found if strength >= bar
        ]

    def _themes(self, evidence, rates, known, seed, born) -> Iterator[Change]:
        slices = evidence.slices
        self.unsearched += slices[-1].bags.size
        while len(slices) > 2 and documents_in(slices[1:]) >= POOL:
            slices = slices[1:]
        if not THEMES or 2 * self.unsearched < documents_in(slices):
            return
        self.unsearched, half = 0, len(slices) // 2
        older, newer = (
            Bags.join(each.bags.where(each.strays) for each in part)
            for part in (slices[:half], slices[half:])
        )
        for bags in lasting_themes(
            older, newer, len(rates), max(ADMIT * documents_in(slices[half:]), 4), seed
        ):
            profile = Profile.of(bags, rates)
            column = profile.column(len(rates))
            like = likeness(profile, known, -1, len(rates))
            if LOG:
                LOG("theme", slices[-1].start, 0, bags.size, like, column)
            if like < SAME and all(_cosine(column, other.children[0]) < KIN for other in born):
                yield Change("new", slices[0].start, [], [column])


def likeness(profile: Profile, known: Leaders, seed: int, words: int) -> float:
    others = profile.words != seed
    excess = np.zeros(words)
    excess[profile.words] = own = (profile.spread - profile.usual) * others
    length = np.sqrt(max(own @ own - profile.spread @ others, 1))
    counts = known.counts * (known.words != seed).astype(np.float64)
    cosines = (
        (excess[known.words] * counts).sum(1) / (np.linalg.norm(counts, axis=1) + 1e-9) / length
    )
    return float(cosines.max(initial=0))


def _cosine(one: Doubles, other: Doubles) -> float:
    return float(one @ other / np.sqrt((one @ one) * (other @ other) + 1e-9))
