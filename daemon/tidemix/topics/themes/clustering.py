"""Groups of documents that are alike, found with no count given.

Spherical k-means (Dhillon and Modha, 2001) on unit tf-idf vectors maximises Σ ‖sum of a group‖,
here by Hartigan's method, which moves one document at a time. It cuts the documents too finely,
and groups that are alike are then joined by average linkage.
"""

from typing import NamedTuple

import numpy as np

from tidemix.kernel import inner, kernel
from tidemix.topics.bags import Bags, Words
from tidemix_protocol.arrays import Floats, Integers, Mask, Singles

GROUPS = 25  # of the first cut; more find smaller themes, and more that are chance
PASSES = 6  # of k-means; the groups hardly move after that
ALIKE = 0.25  # the cosine about the mean at which groups are joined; higher keeps sub-themes apart
ONE_SUBJECT = 0.7  # if any two documents share this much of what two of a group do, all are one
SMALLEST = 5  # documents in a theme
MIN_AGREEMENT = 0.25  # of the rough cuts on a group; below this, it is made of leftovers
RAREST = 3  # a word in fewer documents says nothing of a theme
_COLUMNS = 128  # groups that are fitted side by side; more would not fit the processor's cache


class Workspace(NamedTuple):
    """Each array has an entry for each group."""

    squares: Singles  # the squared length of its sum
    dots: Singles  # the product of its sum with the document in hand
    gains: Singles  # how much longer its sum would be with that document


def cluster(bags: Bags, seed: int, groups: int = GROUPS, drafts: int = 0) -> Integers:
    """Each document's group, counting from 0; or -1 if it is like no others.

    `drafts` is how many rough cuts vote on the first cut into `groups`, and on which are real.
    """
    frequency = bags.document_frequency(bags.words.max(initial=0) + 1)
    shared = frequency >= np.clip(frequency.max(), 1, RAREST)
    bags = bags.only(shared)
    usable = bags.lengths > 0
    clusters = np.full(bags.size, -1)
    if usable.any():
        vectors = _vectors(bags.where(usable), frequency, shared)
        rng = np.random.default_rng(seed)
        labels = rng.integers(groups, size=vectors.size)
        cuts = rng.integers(1 + groups // 2, size=(drafts, vectors.size))
        if drafts:
            _k_means(_drafts(vectors, cuts), labels, PASSES)
        for passes in (PASSES, 2, 1):
            labels = _join(labels, _k_means(vectors, labels, passes))
        whole = np.zeros_like(labels)
        one_subject = _shared_words(vectors, whole) > ONE_SUBJECT * _shared_words(vectors, labels)
        if drafts:
            agreement = _agreement(labels, cuts)
            labels[agreement[labels] < min(MIN_AGREEMENT, agreement.max())] = -1
        clusters[usable] = whole if one_subject else labels
    return clusters


def _vectors(bags: Bags, frequency: Words, shared: Mask) -> Bags:
    """Unit tf-idf vectors, over the shared words numbered from 0."""
    documents = bags.documents
    weights = bags.counts * np.log((bags.size + 1) / frequency.take(bags.words))
    weights /= np.sqrt(np.bincount(documents, weights**2)).take(documents)
    words = shared.cumsum(dtype=np.int32).take(bags.words) - 1
    return Bags(words, weights.astype(np.float32), bags.starts)


def _drafts(vectors: Bags, cuts: Integers) -> Bags:
    """Consensus clustering: fit each row of `cuts`, and describe documents by their groups.

    One cut of real text is much a matter of luck. What several agree on is not.
    """
    step = max(1, _COLUMNS // (cuts.max() + 1))
    for first in range(0, len(cuts), step):
        _k_means(vectors, cuts[first : first + step], PASSES)
    words = (cuts.T + np.arange(len(cuts)) * (cuts.max() + 1)).ravel().astype(np.int32)
    weights = np.full(len(words), len(cuts) ** -0.5, np.float32)
    return Bags(words, weights, np.arange(vectors.size + 1) * len(cuts))


def _agreement(labels: Integers, cuts: Integers) -> Floats:
    """[group]: how far the cuts keep its documents together, or at least apart from all others."""
    met = np.zeros((labels.max() + 1, len(cuts), cuts.max() + 1))
    np.add.at(met, (labels, np.arange(len(cuts))[:, None], cuts), 1)
    sizes = np.bincount(labels)
    pairs, neighbours = ((met * (others - 1)).sum(2).mean(1) for others in (met, met.sum(0)))
    return np.asarray(pairs / np.minimum(sizes * (sizes - 1), 2 * neighbours).clip(1))


def _k_means(vectors: Bags, cuts: Integers, passes: int) -> Singles:
    """Improve a row of labels, or several, in place. Returns each group's sum, a column each."""
    cuts, groups = np.atleast_2d(cuts), cuts.max() + 1
    sums = np.zeros((vectors.words.max() + 1, len(cuts) * groups), np.float32)
    _move(vectors, cuts, sums, Workspace(*np.zeros((3, sums.shape[1]), np.float32)), passes)
    return sums


def _join(labels: Integers, sums: Singles) -> Integers:
    """Join the two groups that differ from the mean in the likest way, until none are alike.

    Joined groups count by the mean of their parts' cosines: their sum would be like everything.
    """
    sizes = np.bincount(labels, minlength=sums.shape[1]).astype(np.float64)
    centred = sums - np.outer(sums.sum(1), sizes / len(labels))
    products = centred.T @ centred
    # A document's likeness to itself is left out, or small groups would seem unlike any other.
    between = np.maximum(products.diagonal() - sizes, 1e-3)
    lengths = np.sqrt(between * sizes / np.maximum(sizes - 1, 1))
    joined = np.arange(len(sizes))
    _link(products, lengths, joined)
    return np.asarray((np.bincount(joined, sizes) > 0).cumsum()[joined][labels] - 1)


def _shared_words(vectors: Bags, labels: Integers) -> float:
    """How many words two documents of one group have in common, on average."""
    frequency = np.bincount(vectors.words * (labels.max() + 1) + labels[vectors.documents])
    sizes = np.bincount(labels)
    return float(frequency @ (frequency - 1)) / max(float(sizes @ (sizes - 1)), 1)


@kernel
def _link(products: Floats, lengths: Floats, joined: Integers) -> None:
    """Add up the groups' products and lengths as they join, and note which each has joined."""
    while True:
        kept = gone = 0
        likest = -1.0
        for one in range(len(lengths)):
            for other in range(one + 1, len(lengths)):
                cosine = products[one, other] / (lengths[one] * lengths[other] + 1e-9)
                if cosine > likest:
                    kept, gone, likest = one, other, cosine
        if likest < ALIKE:
            return
        lengths[kept], lengths[gone] = lengths[kept] + lengths[gone], 0
        for group in range(len(lengths)):
            product = products[kept, group] + products[gone, group]
            products[kept, group] = products[group, kept] = product
            if joined[group] == gone:
                joined[group] = kept
        for group in range(len(lengths)):
            products[gone, group] = products[group, gone] = 0


@kernel
def _move(vectors: Bags, cuts: Integers, sums: Singles, work: Workspace, passes: int) -> None:
    """Fill `sums`, then move each unit vector in turn to the group whose sum it lengthens most.

    The groups of all cuts stand side by side, which makes the loops over them long and quick.
    """
    (squares, dots, gains), groups = work, sums.shape[1] // len(cuts)
    for document in range(cuts.shape[1]):
        for cut in range(len(cuts)):
            _add(vectors, document, sums, cut * groups + cuts[cut, document], 1.0)
    for word in range(len(sums)):
        for group in range(len(squares)):
            squares[group] += sums[word, group] * sums[word, group]
    last_move = 0
    for turn in range(passes * cuts.shape[1]):
        if turn > last_move + cuts.shape[1]:
            return
        document = turn % cuts.shape[1]
        _multiply(vectors, document, sums, dots)
        for cut in range(len(cuts)):
            old = cut * groups + cuts[cut, document]
            dots[old] = max(dots[old] - 1, 0)  # less its product with itself
            squares[old] = max(squares[old] - 2 * dots[old] - 1, 0)
        for group in range(len(gains)):
            longer = squares[group] + dots[group] + dots[group] + np.float32(1)
            gains[group] = np.sqrt(longer) - np.sqrt(squares[group])
        for cut in range(len(cuts)):
            old = new = cut * groups + cuts[cut, document]
            for group in range(cut * groups, (cut + 1) * groups):
                if gains[np.uint64(group)] > gains[np.uint64(new)]:
                    new = group
            squares[new] += 2 * dots[new] + 1
            if new != old:
                cuts[cut, document] += new - old
                last_move = turn
                _add(vectors, document, sums, old, -1.0)
                _add(vectors, document, sums, new, 1.0)


@inner
def _add(vectors: Bags, document: int, sums: Singles, group: int, sign: float) -> None:
    for entry in range(vectors.starts[document], vectors.starts[document + 1]):
        sums[vectors.words[entry], group] += sign * vectors.counts[entry]


@inner
def _multiply(vectors: Bags, document: int, sums: Singles, dots: Singles) -> None:
    for group in range(len(dots)):
        dots[group] = 0
    for entry in range(vectors.starts[document], vectors.starts[document + 1]):
        word, weight = vectors.words[entry], vectors.counts[entry]
        for group in range(len(dots)):
            dots[group] += weight * sums[word, group]
