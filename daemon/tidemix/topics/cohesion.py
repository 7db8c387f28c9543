"""Merges and splits: changes in whether two sets of words are used in the same documents.

For sets of which a document has a and b words, cohesion is Σab / √(Σa(a−1)·Σb(b−1)). It is about 1
if they are used together and 0 if apart, however long the documents and however many there are.
"""

from collections.abc import Iterator

import numpy as np

from tidemix.kernel import kernel
from tidemix.topics.bags import Bags, Doubles, Floats, Groups, Indices
from tidemix.topics.evidence import Change, Slice
from tidemix.topics.lda import Lda

OWNED = 0.4  # a word marks the topic that has this share of its uses; higher leaves too few marks
TOGETHER = 0.3  # the least cohesion of topics that have merged
APART = 0.4  # the most cohesion of the sides of a split
CHANGE = 2  # cohesion must also have changed by this factor,
SURE = 3.0  # and by so many standard errors
SIDE = 0.15  # the least share of the documents that a side of a split has
PAIRS = 16
GAP = 3
BOTH = 0


def find_rearrangements(lda: Lda, ripe: list[int], slices: list[Slice]) -> Iterator[Change]:
    """The merges, then the splits, of the topics `ripe`, that both of the last two slices show."""
    leaders, counts = lda.leaders.words[ripe], lda.leaders.counts[ripe]
    owned = (counts > OWNED * lda.tables.frequency[leaders]) & (counts > 0)
    owned &= counts >= lda.tables.counts[leaders].max(2) if BOTH else True
    marks = [words[own] for words, own in zip(leaders, owned, strict=True)]
    groups = Groups.of(marks, lda.words)
    earlier = Bags.join(each.bags for each in slices[-6 : -GAP if len(slices) > GAP + 1 else 2])
    stages = [
        bags.only(groups.of_word >= 0) for bags in (earlier, slices[-2].bags, slices[-1].bags)
    ]
    hits = [bags.hits(groups) for bags in stages]
    since = slices[-2].start
    for members in _merged(hits):
        parents = [ripe[member] for member in members]
        yield Change("merge", since, parents, [np.sum([lda.column(k) for k in parents], 0)])

    enough = np.flatnonzero(np.min([(each >= 2).sum(0) for each in hits], 0) >= PAIRS)
    if not len(enough):
        return
    marks = [marks[member] for member in enough]
    for member, words, side in zip(enough, marks, _cuts(marks, lda.words, stages), strict=True):
        if side is None:
            continue
        sides = Groups.of([words[side[: len(words)]], words[~side[: len(words)]]], lda.words)
        side_hits = [bags.hits(sides) for bags in stages]
        (was, was_error), (now, error) = (np.array(cohesion(side_hits[i]))[:, 0, 1] for i in (0, 2))
        recent = np.vstack(side_hits[1:])
        about = [(recent.sum(1) >= 2) & (recent.argmax(1) == i) for i in (0, 1)]
        sizes = [each.sum() for each in about]
        if was - now > SURE * np.hypot(error, was_error) and min(sizes) > SIDE * sum(sizes):
            bags = Bags.join(each.bags for each in slices[-2:])
            uses = [bags.where(each).spread(lda.words) + 0.1 for each in about]
            column = lda.column(ripe[member]) / sum(uses)
            yield Change("split", since, [ripe[member]], [column * each for each in uses])


def cohesion(hits: Floats) -> tuple[Doubles, Doubles]:
    """The cohesion of each two columns of `hits`, and its standard error."""
    products, squares = (hits.T @ hits).astype(np.float64), hits * hits
    alone = np.sqrt(np.maximum(products.diagonal() - hits.sum(0), 1))
    scale = np.outer(alone, alone)
    return products / scale, np.sqrt(squares.T @ squares + 1) / scale


def _merged(hits: list[Floats]) -> Iterator[list[int]]:
    """The sets of columns that are linked by risen cohesion."""
    (was, was_error), *recent = map(cohesion, hits)
    linked = ~np.eye(len(was), dtype=bool)
    for now, error in recent:
        linked &= (now > TOGETHER) & (now > CHANGE * was)
        linked &= now - was > SURE * np.hypot(error, was_error)
    while linked.any():
        members = linked[linked.any(1).argmax()].copy()
        while linked[members].any():
            reached = linked[members].any(0)
            linked[members] = False
            members |= reached
        yield np.flatnonzero(members).tolist()


def _cuts(marks, words, stages):
    width = max(map(len, marks))
    place = np.full(words, -1)
    for group, members in enumerate(marks):
        place[members] = group * width + np.arange(len(members))
    pairs = np.zeros((3, len(marks), width, width), np.float32)
    room = np.empty((len(marks), width + 1), np.intp)
    for bags, table in zip(stages, pairs):
        _pair(bags, place, table, room)
    pairs += pairs.transpose(0, 1, 3, 2)
    change = _affinity(pairs[1]) - _affinity(pairs[0])
    change += (
        np.eye(width, dtype=np.float32) * np.sqrt((change * change).sum((1, 2), keepdims=True)) / 2
    )
    for _ in range(5):
        change = change @ change
        change /= np.abs(change).max((1, 2), keepdims=True) + 1e-30
    side = change[np.arange(len(marks)), change.diagonal(0, 1, 2).argmax(1)] > 0
    sides = np.stack([side, ~side], 2).astype(np.float32)
    met = sides.transpose(0, 2, 1) @ pairs @ sides
    was, first, now = met[..., 0, 1] / np.sqrt(
        np.maximum(met[..., 0, 0], 1) * np.maximum(met[..., 1, 1], 1)
    )
    parted = np.maximum(first, now) < np.minimum(APART, was / CHANGE)
    return [s if p else None for s, p in zip(side, parted)]


def _affinity(pairs: Floats) -> Floats:
    """How much more often each two words meet than their degrees give."""
    degree = pairs.sum(2, keepdims=True)
    total = degree.sum(1, keepdims=True) + 1e-9
    root = 1 / np.sqrt(degree + total / 400)
    return (pairs - degree / total * degree.transpose(0, 2, 1)) * root * root.transpose(0, 2, 1)


@kernel
def _pair(bags: Bags, place: Indices, pairs: Floats, met: Indices) -> None:
    width = pairs.shape[1]
    for document in range(len(bags.starts) - 1):
        for group in range(len(met)):
            met[group, width] = 0
        for word in bags.words[bags.starts[document] : bags.starts[document + 1]]:
            if place[word] >= 0:
                group, rank = place[word] // width, place[word] % width
                count = met[group, width]
                for other in range(count):
                    pairs[group, rank, met[group, other]] += 1
                met[group, count], met[group, width] = rank, count + 1
