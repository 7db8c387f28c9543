"""Merges: themes whose own words have come to be used together, or always were."""

from collections.abc import Iterator

import numpy as np

from tidemix.topics.lda.model import Lda
from tidemix.topics.themes.change import Change
from tidemix.topics.themes.cohesion import (
    MIN_Z_SCORE,
    TOGETHER,
    Anchors,
    ChangeTest,
    Cohesion,
)
from tidemix.topics.themes.windows import Window
from tidemix_protocol.arrays import Integers, Mask

ONE_SUBJECT = 0.6  # the cohesion, less two standard errors, at which two themes are one
STILL_USED = (
    0.35  # of its anchors' former rate; what is left of a dead theme is words that it shared
)
MIN_DOCUMENTS = 10  # with two of its anchors; a theme with fewer seems to cohere with any other


def find_merges(lda: Lda, test: ChangeTest) -> Iterator[Change]:
    """Themes whose cohesion has risen, and stayed so for a second stage."""
    latest = test.latest
    linked = latest.value > np.maximum(TOGETHER, MIN_Z_SCORE * latest.error)
    if linked.any():
        was, previous = test.earlier
        for now in (previous, latest):
            rise, error = now.value - was.value, np.hypot(now.error, was.error)
            linked &= (now.value > TOGETHER) & (rise > MIN_Z_SCORE * error)
        in_use = np.minimum(previous.rates, latest.rates) > STILL_USED * was.rates
        yield from _merges(lda, test.columns, linked & np.outer(in_use, in_use), test.since)


def find_duplicates(lda: Lda, recent: Window) -> Iterator[Change]:
    """Themes that began apart, as from two stories of one affair, and are about one subject."""
    columns = np.flatnonzero(lda.tables.live)
    now = Cohesion.of(recent.bags, Anchors.of(lda, columns).groups(lda.words))
    measured = now.about >= MIN_DOCUMENTS
    least = np.triu(now.value - 2 * now.error, 1) * np.outer(measured, measured)
    # Only the likest pair: a chain of pairs that are alike can join subjects that are not.
    linked = (least > ONE_SUBJECT) & (least == least.max())
    return _merges(lda, columns, linked | linked.T, recent.start)


def _merges(lda: Lda, columns: Integers, linked: Mask, since: int) -> Iterator[Change]:
    """A merge for each connected component of the graph `linked`, which is [theme, theme]."""
    while linked.any():
        members = linked[linked.any(1).argmax()].copy()
        while (reached := linked[members].any(0)).any():
            linked[members] = False
            members |= reached
        parents = columns[members].tolist()
        yield Change("merge", since, parents, [np.sum([lda.column(k) for k in parents], 0)])
