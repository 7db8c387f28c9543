"""Splits: two sets of a theme's words were used together, and no longer are.

The sets come from spectral bisection (Newman, 2006): the signs of the leading eigenvector of the
change in the words' modularity matrix, pairs - degree·degreeᵀ / Σ degree. They are chosen on one
stage of text and tested by their cohesion on the next, since some cut always looks good on the
documents that it was made from.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.bags import Bags, Groups
from tidemix.topics.lda.model import Lda
from tidemix.topics.themes.change import Change
from tidemix.topics.themes.cohesion import (
    MIN_Z_SCORE,
    TOGETHER,
    ChangeTest,
    Cohesion,
)
from tidemix_protocol.arrays import Integers, Mask, Singles

MIN_DOCUMENTS = 16  # of the theme in each stage, and twice those of a side; fewer show no cut
EDGE = 0.4  # words this near the cut, in root mean squares, belong to both sides and to neither


def find_splits(lda: Lda, test: ChangeTest, fading: Mask) -> Iterator[Change]:
    """`fading` marks the themes that are left out, as they seem to come apart while they end."""
    used = (test.latest.about >= MIN_DOCUMENTS) & ~fading
    for stage in test.earlier if used.any() else ():
        used &= stage.about >= MIN_DOCUMENTS
    if not len(tested := np.flatnonzero(used)):
        return
    anchors = [test.anchors.words[topic][test.anchors.owned[topic]] for topic in tested]
    pairs = _pairs(anchors, test.stages, lda.words)
    sides = _sides(_modularity(pairs[1]) - _modularity(pairs[0]))
    met = sides.mT @ pairs[1:] @ sides
    later = met[..., 0, 1] / np.sqrt(np.maximum(met[..., 0, 0] * met[..., 1, 1], 1))
    for i in np.flatnonzero(later.max(0) < TOGETHER):
        halves = [anchors[i][side[: len(anchors[i])] > 0] for side in sides[i].T]
        if change := _confirm(
            lda, test, int(test.columns[tested[i]]), Groups.of(halves, lda.words)
        ):
            yield change


def _confirm(lda: Lda, test: ChangeTest, column: int, halves: Groups) -> Change | None:
    """If the fall is sure, each word's counts go to the side whose documents use it more."""
    was, now = (Cohesion.of(bags, halves) for bags in test.stages[::2])
    if (was.value - now.value <= MIN_Z_SCORE * np.hypot(now.error, was.error))[0, 1]:
        return None
    bags = Bags.join(test.stages[1:])
    hits = bags.sums(halves.of_word[:, None] == [0, 1])
    about = [(hits.sum(1) >= 2) & (hits[:, side] > hits[:, 1 - side]) for side in (0, 1)]
    if np.sum(about, 1).min() < MIN_DOCUMENTS / 2:
        return None
    claims = [
        bags.where(documents).document_frequency(lda.words) ** 2.0 + 0.1 for documents in about
    ]
    counts = lda.column(column) / sum(claims)
    return Change("split", test.since, [column], [counts * claim for claim in claims])


def _pairs(anchors: list[Integers], stages: list[Bags], words: int) -> Singles:
    """[stage, topic, anchor, anchor]: the documents that have both."""
    width = max(map(len, anchors))
    topic_of = Groups.of(anchors, words).of_word
    rank_of, is_anchor = np.zeros(words, np.int16), topic_of >= 0
    for row in anchors:
        rank_of[row] = np.arange(len(row))
    pairs = np.zeros((len(stages), len(anchors), width, width), np.float32)
    for bags, table in zip(stages, pairs, strict=True):
        found = np.empty((len(anchors), width), np.intp)
        _count_pairs(
            bags.only(is_anchor), topic_of, rank_of, table, found, np.empty(len(anchors), np.intp)
        )
    return pairs + pairs.mT


def _modularity(pairs: Singles) -> Singles:
    """How much more often each two words meet than their degrees give, on a common scale."""
    degree = pairs.sum(2, keepdims=True)
    total = degree.sum(1, keepdims=True) + 1e-9
    scale = 1 / np.sqrt(degree + total / 400)  # rare words would outweigh the rest with noise
    modularity: Singles = (pairs - degree / total * degree.mT) * scale * scale.mT
    return modularity


def _sides(change: Singles) -> Singles:
    """[topic, anchor, side], from the sign of each matrix's leading eigenvector.

    Repeated squaring does all topics at once, in a tenth of the time of a full decomposition.
    """
    shift = np.linalg.norm(change, axis=(1, 2), keepdims=True) / 2
    power = change + shift * np.eye(change.shape[1], dtype=np.float32)
    for _ in range(6):
        power = power @ power
        power *= 1 / (power.trace(0, 1, 2)[:, None, None] + 1e-30)
    vectors = power[np.arange(len(power)), power.diagonal(0, 1, 2).argmax(1)]
    edge = EDGE * np.sqrt((vectors * vectors).mean(1, keepdims=True))
    return np.stack([vectors > edge, vectors < -edge], 2).astype(np.float32)


@kernel
def _count_pairs(
    bags: Bags,
    topic_of: NDArray[np.int16],
    rank_of: NDArray[np.int16],
    pairs: Singles,
    found: Integers,
    sizes: Integers,
) -> None:
    """Count each pair once. `found[topic, : sizes[topic]]` are its anchors in the document."""
    for document in range(len(bags.starts) - 1):
        for topic in range(len(sizes)):
            sizes[topic] = 0
        for word in bags.words[bags.starts[document] : bags.starts[document + 1]]:
            topic, rank = topic_of[word], rank_of[word]
            for other in found[topic, : sizes[topic]]:
                pairs[topic, rank, other] += 1
            found[topic, sizes[topic]] = rank
            sizes[topic] += 1
