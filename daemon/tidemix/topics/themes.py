"""Themes: groups of documents that are alike, found with no count given.

Spherical k-means cuts the documents too finely. Groups that are alike are then joined.
"""

from collections.abc import Iterator

import numpy as np

from tidemix.kernel import kernel
from tidemix.topics.bags import Bags, Floats, Groups, Indices, Mask

GROUPS = 30  # of the first cut; more find smaller themes, and more that are chance
GROUP_DOCUMENTS = 8  # few documents are cut into fewer groups
PASSES = 6
ALIKE = 0.2  # the cosine at which groups are joined; higher keeps sub-themes apart
MARKS = 20  # the words by which a theme is recognised in other documents
LIFT = 3  # how much more often than by chance they must meet there


def find_themes(bags: Bags, seed: int) -> Indices:
    """Each document's theme, counting from 0; or -1 if it shares no word with the others."""
    spread = bags.spread(1)
    shared = spread >= min(3, max(spread.max(), 1))
    bags = bags.only(shared)
    usable = bags.lengths > 0
    themes = np.full(bags.size, -1)
    if usable.any():
        vectors = _vectors(bags.where(usable), spread, shared)
        groups = min(GROUPS, 1 + vectors.size // GROUP_DOCUMENTS)
        labels = np.random.default_rng(seed).integers(groups, size=vectors.size)
        for passes in (PASSES, 2, 1):
            labels = _join(labels, _settle(vectors, labels, passes))
        themes[usable] = labels
    return themes


def lasting_themes(older: Bags, newer: Bags, words: int, least: float, seed: int) -> Iterator[Bags]:
    """The documents of each theme in `older` whose words meet in `least` documents of `newer`."""
    labels = find_themes(older, seed)[older.documents]
    themes = labels.max(initial=-1) + 1
    if not themes:
        return
    common = np.flatnonzero(older.spread(words) >= 3)
    index = np.full(words, len(common))
    index[common] = np.arange(len(common))
    spread = np.bincount(
        index[older.words] * themes + np.maximum(labels, 0), minlength=(len(common) + 1) * themes
    ).reshape(-1, themes)[:-1]
    order = np.argsort(-spread.max(1), kind="stable")
    order = order[2 * spread.max(1)[order] > spread.sum(1)[order]]
    owner = spread.argmax(1)[order]
    marks = Groups.of([common[order[owner == theme][:MARKS]] for theme in range(themes)], words)
    earlier, hits = older.hits(marks) >= 2, newer.hits(marks)
    mean = np.outer(newer.lengths, hits.sum(0) / (len(newer.words) + 1))
    chance, met = (1 - np.exp(-mean) * (1 + mean)).sum(0), (hits >= 2).sum(0)
    for theme in np.flatnonzero((met >= LIFT * chance) & (met - chance >= least)):
        yield Bags.join([older.where(earlier[:, theme]), newer.where(hits[:, theme] >= 2)])


def _vectors(bags: Bags, spread: Indices, shared: Mask) -> Bags:
    """Unit vectors of inverse document frequency, over the shared words numbered from 0."""
    weights = np.log((bags.size + 1) / spread[bags.words])
    weights /= np.sqrt(np.bincount(bags.documents, weights**2))[bags.documents]
    words = (shared.cumsum() - 1)[bags.words]
    return Bags(words.astype(np.int32), weights.astype(np.float32), bags.starts)


def _settle(vectors: Bags, labels: Indices, passes: int) -> Floats:
    """Improve `labels` in place. Returns the sum of each group's vectors, a column each."""
    groups = labels.max() + 1
    sums = np.zeros((vectors.words.max() + 1, groups), np.float32)
    np.add.at(sums.ravel(), vectors.words * groups + labels[vectors.documents], vectors.counts)
    _move(vectors, labels, sums, (sums * sums).sum(0), np.empty(groups, np.float32), passes)
    return sums


def _join(labels: Indices, sums: Floats) -> Indices:
    """Join the likest two groups until none are alike."""
    sizes = np.bincount(labels, minlength=sums.shape[1]).astype(np.float64)
    centred = sums - np.outer(sums.sum(1), sizes / len(labels))
    products = centred.T @ centred
    while True:
        # A document's likeness to itself is left out, or small groups would seem unlike any other.
        lengths = np.sqrt(
            np.maximum(products.diagonal() - sizes, 1e-3) * sizes / np.maximum(sizes - 1, 1)
        )
        cosines = np.triu(products / (np.outer(lengths, lengths) + 1e-9), 1)
        kept, gone = divmod(cosines.argmax(), len(cosines))
        if cosines[kept, gone] < ALIKE:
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
            for entry in range(starts[document], starts[document + 1]):
                word, weight = words[entry], weights[entry]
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
            for entry in range(starts[document], starts[document + 1]):
                sums[words[entry], new] += weights[entry]
