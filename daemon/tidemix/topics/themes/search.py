"""Finds the subjects that are no one story, such as earnings reports, and that no theme covers.

Seeds come from clustering what the themes fail to account for: the documents that none explains,
and the words that are used more than before. Each seed grows by Rocchio's relevance feedback
(1971), in competition with the live themes. Clustering finds groups in any text, so a subject is
made from one stage of text, and must then hold in the next.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.topics.bags import Bags, Words
from tidemix.topics.themes.births import Known, onset
from tidemix.topics.themes.change import Change
from tidemix.topics.themes.clustering import RAREST, SMALLEST, cluster
from tidemix.topics.themes.cohesion import MIN_WORD_SHARE, RANKED_WORDS
from tidemix.topics.themes.profile import Profile, Usage
from tidemix.topics.themes.windows import Recent, Window
from tidemix_protocol.arrays import Floats, Integers, Mask, Singles

STAGE = 1000  # documents; there is a search each time that so many have come
BEFORE = 3000  # the documents before both stages that show what is usual
DRIFT = 1.3  # a word's rate wanders by about this factor when nothing has happened
UNSEEN = 0.3  # documents in which any word may turn up
RISEN_GROUPS, STRAY_GROUPS = 8, 24  # the most seeds of each kind
ROUNDS = 3  # of growth; with fewer, a broad subject comes out as one of its parts
MEMBER_Z_SCORE = 2.5  # how far a member's score is above the usual; lower lets any text in
MIN_Z_SCORE = 4.0  # the standard errors by which a new subject's members have become more common
MIN_NOVELTY = 0.25  # of its words' uses that are new; below this, old subjects have only mixed
MIN_RISEN_SHARE = 0.015  # of the documents; smaller news is left to the stories
MIN_STRAY_SHARE = 0.005  # of the documents, for a standing subject
POOR_FIT = 0.02  # a document that no theme fits better than this may be about one
MAX_OVERLAP = 0.15  # of its members that a stronger subject may have, or it is a part of that one


class Stages(NamedTuple):
    """Three runs of documents. Subjects are made from `older`, and tested on the others."""

    text: Window  # all three, and any gap
    before: slice
    older: slice
    newer: slice

    @classmethod
    def of(cls, recent: Recent, newer: int) -> "Stages":
        """If there is room, `before` ends a stage early, so that a subject has a second chance."""
        middle = recent.reach(newer)
        start = recent.reach(STAGE, end=middle)
        end = recent.reach(STAGE, end=start)
        end = end if end >= STAGE else start
        first = recent.reach(BEFORE, end=end)
        start, middle = start - first, middle - first
        text = recent.since(first)
        return cls(text, slice(0, end - first), slice(start, middle), slice(middle, text.size))

    @property
    def has_past(self) -> bool:
        return bool(2 * self.before.stop >= self.older.stop - self.older.start)

    @property
    def ordinary(self) -> slice:
        """The documents that show what is usual."""
        return self.before if self.has_past else self.older


def search(
    recent: Recent, unsearched: int, known: Known, words: int, seed: int
) -> Iterator[Change]:
    """A birth for each subject. The last `unsearched` documents are the newer stage."""
    stages = Stages.of(recent, unsearched)
    text = stages.text
    usual, older, newer = (
        Usage.of(text.bags.part(rows), words)
        for rows in (stages.ordinary, stages.older, stages.newer)
    )
    if not len(shared := np.flatnonzero(older.frequency >= RAREST)):
        return
    # Candidates are made of the shared words alone, which are numbered from 0.
    numbers = np.full(words + 1, -1, np.int32)  # with room for NO_WORD
    numbers[shared] = np.arange(len(shared))
    bags = text.bags.renumbered(numbers)
    members = _candidates(stages, bags, usual.rates(shared), *_weights(text, numbers, known), seed)

    now = members[stages.newer]
    rise = _z_scores(members[stages.before], now)
    risen = stages.has_past & (rise >= MIN_Z_SCORE) & (now.mean(0) >= MIN_RISEN_SHARE)
    standing = _are_standing(stages, bags, members, older.frequency[shared])
    taken = np.zeros(len(now), bool)
    for group in sorted(np.flatnonzero(risen | standing), key=lambda group: -rise[group]):
        if taken[now[:, group]].mean() > MAX_OVERLAP:
            continue
        theirs = members[:, group] & (np.arange(text.size) >= stages.older.start)
        profile = Profile.of(text.bags.where(theirs), usual)
        # The more it is like a live theme, the more of its words must be new.
        novel = profile.novelty(usual, newer) >= profile.cosines(known.top).max(initial=MIN_NOVELTY)
        if (novel or standing[group]) and profile.is_subject() and not known.covers(profile):
            column = profile.column(words)
            known, taken = known.extended(column), taken | now[:, group]
            since = onset(text.facts["period"], members[:, group])
            yield Change("new", since, [], [column], documents=text.facts["number"][theirs])


def _weights(text: Window, numbers: Words, known: Known) -> tuple[Floats, Singles]:
    """The idf of each shared word, and [shared word, theme]: the themes as unit vectors."""
    frequency, (words, counts) = text.bags.document_frequency(len(numbers)), known.top
    shared, own = (np.log((text.size + 1) / (frequency[at] + 1)) for at in (numbers >= 0, words))
    return shared, _columns(numbers[words], _unit(counts, own), len(shared))


def _candidates(
    stages: Stages, bags: Bags, usual: Floats, idf: Floats, themes: Singles, seed: int
) -> Mask:
    """[document, candidate]: whether it is a member. `usual` has each word's rate."""
    training, (older, facts) = bags.part(stages.older), stages.text.part(stages.older)
    rates, rivals = DRIFT * usual, _highest(training.sums(themes))
    members = _seeds(training, rates * len(older.words), facts["fit"] == 0, seed)
    for _ in range(ROUNDS - 1):
        scores, sure = _scores(training, _vectors(training, older.lengths, members, rates, idf))
        members = sure & (scores > rivals)
    vectors = _vectors(training, older.lengths, members, rates, idf)
    scores, sure = _scores(bags.only(vectors.sum(1) > 0), vectors)
    ordinary = scores[stages.ordinary]
    members = sure & (scores > ordinary.mean(0) + MEMBER_Z_SCORE * ordinary.std(0))
    tried = members.any(1)
    members[tried] &= scores[tried] > _highest(bags.where(tried).sums(themes))
    return np.asarray(members)


def _scores(bags: Bags, vectors: Singles) -> tuple[Singles, Mask]:
    """[document, subject]: its score, and whether that rests on two words or more."""
    scores, hits = np.hsplit(bags.sums(np.hstack([vectors, np.sign(vectors)])), 2)
    return scores, hits >= 2


def _highest(scores: Singles) -> Singles:
    """Of each row. `max` takes several times as long on short rows."""
    return np.take_along_axis(scores, scores.argmax(1)[:, None], 1)


def _seeds(bags: Bags, expected: Floats, strays: Mask, seed: int) -> Mask:
    """[document, seed]. `expected` has the number of documents in which each word is usual."""
    expected = expected + UNSEEN
    risen = bags.only(bags.document_frequency(len(expected)) > expected + 2 * np.sqrt(expected))
    seeds = [np.zeros((bags.size, 0), bool)]
    for view, chosen, groups in (
        (risen, risen.lengths >= 2, RISEN_GROUPS),
        (bags, strays & (bags.lengths > 0), STRAY_GROUPS),
    ):
        if chosen.sum() >= SMALLEST:
            labels = np.full(bags.size, -1)
            labels[chosen] = cluster(view.where(chosen), seed, groups)
            seeds.append(labels[:, None] == np.arange(labels.max() + 1))
    return np.hstack(seeds)


def _vectors(bags: Bags, lengths: Integers, members: Mask, rates: Floats, idf: Floats) -> Singles:
    """[word, subject]: unit vectors, each of as many words as a theme's, to compete fairly."""
    members, size = members[:, members.sum(0) >= SMALLEST], min(RANKED_WORDS, len(rates))
    expected = np.outer((lengths @ members).astype(np.float32), rates.astype(np.float32))
    lack = np.maximum(expected, 1) - bags.frequencies(members, len(rates))
    top = np.argpartition(lack, size - 1)[:, :size]
    excess = np.maximum(-np.take_along_axis(lack, top, 1), 0)
    return _columns(top, _unit(excess, idf[top]), len(rates))


def _columns(words: NDArray[np.integer], weights: Floats, size: int) -> Singles:
    """[word, vector], from each vector's words and their weights. A last row takes NO_WORD."""
    columns = np.zeros((size + 1, len(words)), np.float32)
    columns[words, np.arange(len(words))[:, None]] = weights
    return columns


def _unit(counts: Singles, idf: Floats) -> Floats:
    """Each row of counts as a tf-idf vector of length 1."""
    weights = np.sqrt(counts) * idf
    return np.asarray(weights / (np.linalg.norm(weights, axis=1, keepdims=True) + 1e-9))


def _are_standing(stages: Stages, bags: Bags, members: Mask, frequency: Words) -> Mask:
    """[candidate]: whether its own words meet beyond chance in newer text that no theme fits.

    `frequency` has the number of older documents with each word.
    """
    poor = stages.text.facts["fit"][stages.newer] <= POOR_FIT
    now, lengths = members[stages.newer], stages.text.bags.lengths[stages.newer]
    standing = now[poor].sum(0) >= np.maximum(now.sum(0) / 2, SMALLEST)
    if standing.any():
        older, newer = bags.part(stages.older), bags.part(stages.newer)
        theirs = older.frequencies(members[stages.older, standing], len(frequency))
        hits = newer.sums(((theirs >= RAREST) & (theirs > MIN_WORD_SHARE * frequency)).T)
        mean = np.outer(lengths[poor], hits.sum(0) / lengths.sum())
        chance = 1 - np.exp(-mean) * (1 + mean)  # of two hits or more, for a Poisson count
        beyond = ((hits[poor] >= 2) - chance).sum(0)
        standing[standing] = beyond >= max(SMALLEST, MIN_STRAY_SHARE * len(now))
    return np.asarray(standing)


def _z_scores(before: Mask, now: Mask) -> Floats:
    """For each column, the rise in its rate, by the score test for two Poisson counts."""
    past, present, exposure = before.sum(0) + 1, now.sum(0), len(now) / max(len(before), 1)
    return np.asarray((present - past * exposure) / np.sqrt((present + past) * exposure))
