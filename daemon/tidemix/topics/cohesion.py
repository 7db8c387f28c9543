"""Merges and splits: changes in whether two sets of words are used in the same documents."""

from collections.abc import Iterator

import numpy as np

from tidemix.topics.bags import Bags, Floats, Indices
from tidemix.topics.evidence import Change, Slice
from tidemix.topics.lda import Doubles, Lda

SIGNATURE = 60
TOGETHER = 0.3
APART = 0.4
SURE = 3.0


def signatures(lda: Lda) -> list[Indices]:
    """For each topic, the most used of the words that are mostly its own."""
    counts, _, frequency, _ = lda.tables
    words = np.flatnonzero(frequency > 2 * lda.scale)
    owner = counts[words].argmax(1)
    count = counts[words, owner]
    owned = count / frequency[words]
    order = np.argsort(-count * owned, kind="stable")
    order = order[owned[order] > 0.5]
    words, owner = words[order], owner[order]
    return [words[owner == topic][:SIGNATURE] for topic in range(lda.topics)]


def cohesion(hits: Floats) -> tuple[Doubles, Doubles]:
    """For each pair of word sets: 1 if used together, 0 if apart; and the standard error."""
    both = (hits.T @ hits).astype(np.float64)
    alone = np.sqrt(np.maximum(both.diagonal() - hits.sum(0), 1))
    scale, squares = np.outer(alone, alone), hits * hits
    return both / scale, np.sqrt(squares.T @ squares + 1) / scale


def grouping(sets: list[Indices], words: int) -> Indices:
    group_of = np.full(words, -1)
    for group, members in enumerate(sets):
        group_of[members] = group
    return group_of


def find_merges(
    lda: Lda, marks: list[Indices], before: Bags, recent: list[Slice]
) -> Iterator[Change]:
    group_of = grouping(marks, lda.words)
    was, was_error = cohesion(before.hits(group_of, len(marks)))
    joined = ~np.eye(len(marks), dtype=bool)
    for part in recent:
        now, error = cohesion(part.bags.hits(group_of, len(marks)))
        joined &= (
            (now > TOGETHER) & (now > 2 * was) & (now - was > SURE * np.hypot(error, was_error))
        )
    while joined.any():
        members = joined[joined.any(1).argmax()]
        for _ in marks:
            members = members | joined[members].any(0)
        joined[members] = False
        parents = np.flatnonzero(members).tolist()
        yield Change("merge", recent[0].start, parents, [sum(map(lda.column, parents))])


def find_splits(
    lda: Lda, marks: list[Indices], before: Bags, recent: list[Slice]
) -> Iterator[Change]:
    owner = grouping(marks, lda.words)
    stages = [before, *(part.bags for part in recent)]
    all_hits = [bags.hits(owner, len(marks)) for bags in stages]
    for topic, words in enumerate(marks):
        chosen = [np.flatnonzero(hits[:, topic] >= 2) for hits in all_hits]
        if len(words) < 6 or min(map(len, chosen)) < 16:
            continue
        group_of = np.full(lda.words, -1)
        group_of[words] = np.arange(len(words))
        parts = [bags.take(documents) for bags, documents in zip(stages, chosen)]
        has = [part.hits(group_of, len(words)) for part in parts]
        side = np.linalg.eigh(_affinity(has[1]) - _affinity(has[0]))[1][:, -1] > 0
        sides = np.stack([side, ~side], 1).astype(np.float32)
        hits = [table @ sides for table in has]
        (was, was_error), (first, _), (now, error) = (np.array(cohesion(h))[:, 0, 1] for h in hits)
        second = np.vstack(hits[1:]).argmax(1) > 0
        if (
            max(first, now) < min(APART, was / 2)
            and was - now > SURE * np.hypot(error, was_error)
            and 0.15 < second.mean() < 0.85
        ):
            after = Bags.join(parts[1:])
            a, b = (
                after.take(np.flatnonzero(d)).spread(lda.words) + 0.1 for d in (second, ~second)
            )
            column = lda.column(topic)
            yield Change(
                "split", recent[0].start, [topic], [column * a / (a + b), column * b / (a + b)]
            )


def _affinity(has: Floats) -> Floats:
    """How much more each pair of words goes together than their degrees give."""
    both = has.T @ has
    np.fill_diagonal(both, 0)
    degree = both.sum(0) + both.sum() / len(both) / 10 + 1e-9
    root = np.sqrt(degree)
    return (both - np.outer(both.sum(0), both.sum(0)) / (both.sum() + 1e-9)) / np.outer(root, root)
