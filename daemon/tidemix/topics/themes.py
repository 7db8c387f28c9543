"""Standing themes: groups of documents that are alike, found with no count given.

Spherical k-means cuts the documents too finely, then groups that are nearly as like each other
as they are like themselves are joined.
"""

import numpy as np

from tidemix.kernel import kernel
from tidemix.topics.bags import Bags, Floats, Indices

GROUPS = 40
PASSES = 6
ALIKE = 0.2


def find_themes(bags: Bags, words: int, seed: int) -> list[Indices]:
    """The documents of each theme, the largest theme first."""
    spread = bags.spread(words)
    shared = spread >= min(3, spread.max())
    bags = bags.only(shared)
    usable = np.flatnonzero(bags.lengths)
    bags = bags.take(usable)
    weights = np.log((bags.size + 1) / spread[bags.words])
    norms = np.sqrt(np.bincount(bags.documents, weights**2))
    vectors = Bags(
        (shared.cumsum() - 1)[bags.words].astype(np.int32),
        (weights / norms[bags.documents]).astype(np.float32),
        bags.starts,
    )
    groups = min(GROUPS, 1 + bags.size // 8)
    labels = np.random.default_rng(seed).integers(groups, size=bags.size)
    for passes in (PASSES, 2, 1):
        labels = _join(labels, _settle(vectors, labels, passes))
    sizes = np.bincount(labels)
    return [usable[labels == group] for group in np.argsort(-sizes, kind="stable")]


def _settle(vectors: Bags, labels: Indices, passes: int) -> Floats:
    groups = labels.max() + 1
    sums = np.zeros((vectors.words.max() + 1, groups), np.float32)
    np.add.at(sums, (vectors.words, labels[vectors.documents]), vectors.counts)
    _move(vectors, labels, sums, (sums * sums).sum(0), np.empty(groups, np.float32), passes)
    return sums


def _join(labels: Indices, sums: Floats) -> Indices:
    sizes = np.bincount(labels, minlength=sums.shape[1]).astype(np.float64)
    centred = sums - np.outer(sums.sum(1), sizes / len(labels))
    products = centred.T @ centred
    while True:
        within = np.sqrt(
            np.maximum(products.diagonal() - sizes, 1e-3) * sizes / np.maximum(sizes - 1, 1)
        )
        alike = np.triu(products / (np.outer(within, within) + 1e-9), 1)
        kept, gone = np.unravel_index(alike.argmax(), alike.shape)
        if alike[kept, gone] < ALIKE:
            return np.unique(labels, return_inverse=True)[1]
        labels[labels == gone] = kept
        for table in (products, products.T, sizes):
            table[kept] += table[gone]
            table[gone] = 0


@kernel
def _move(
    vectors: Bags, labels: Indices, sums: Floats, squares: Floats, dots: Floats, passes: int
) -> None:
    """Move each unit vector in turn to the group whose sum it lengthens most."""
    words, weights, starts = vectors
    for _ in range(passes):
        for document in range(len(labels)):
            old = new = labels[document]
            for group in range(len(dots)):
                dots[group] = 0
            for place in range(starts[document], starts[document + 1]):
                word, weight = words[place], weights[place]
                sums[word, old] -= weight
                for group in range(len(dots)):
                    dots[group] += weight * sums[word, group]
            squares[old] = max(squares[old] - 2 * dots[old] - 1, 0)
            most = 0.0
            for group in range(len(dots)):
                gain = np.sqrt(squares[group] + 2 * dots[group] + 1) - np.sqrt(squares[group])
                if gain > most:
                    most, new = gain, group
            squares[new] += 2 * dots[new] + 1
            labels[document] = new
            for place in range(starts[document], starts[document + 1]):
                sums[words[place], new] += weights[place]
