"""Stories: words that surge in the same documents."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tidemix.topics.bags import Bags, Doubles, Mask

SURGE = 1.5
SWELL = 3.0
SEEDS = 6
COMPANY = 4.0
UNSEEN = 0.3
NOTABLE = 2.0
ROUNDS = 3
JOIN = 3.0
SHARE = 0.012
TOP = 30
TOLL = 2


class Story(NamedTuple):
    strength: float
    seed: int
    documents: Mask


def surprise(seen: Doubles, expected: Doubles) -> Doubles:
    """The log likelihood ratio of a Poisson count that is higher than expected."""
    return np.where(seen > expected, seen * np.log(seen / expected) - seen + expected, 0)


def find_stories(bags: Bags, rates: Doubles) -> Iterator[Story]:
    spread = bags.spread(len(rates))
    words = np.flatnonzero(spread >= 3)
    seen, usual = spread[words], rates[words] * len(bags.words)
    chosen = (surprise(seen, usual + UNSEEN) > NOTABLE) & (seen > SURGE * (usual + UNSEEN))
    words, seen, usual = words[chosen], seen[chosen], usual[chosen]
    surge = surprise(seen, usual * SWELL + UNSEEN) + 1e-3
    expected = usual + UNSEEN
    wanted = np.zeros(len(rates), bool)
    wanted[words] = True
    few = bags.only(wanted)
    W, D, n, m = words.searchsorted(few.words), few.documents, bags.size, len(words)
    L = bags.lengths / max(1, len(bags.words))
    left = surge.copy()
    free = np.ones(n, bool)
    for _ in range(SEEDS):
        if not m or left.max() <= NOTABLE:
            break
        seed = left.argmax()
        inside = np.zeros(n, bool)
        inside[D[W == seed]] = True
        inside &= free
        core = inside
        for _ in range(ROUNDS):
            size = inside.sum()
            frac = L[inside].sum()
            if size < 3:
                break
            mine = inside[D]
            shared = np.bincount(W, mine, m)
            extra = np.minimum(np.maximum(shared - seen * frac, 0), seen - expected) * (left > 0)
            base = np.maximum(expected, seen - extra) * frac
            gain = np.log1p(np.maximum(extra[W] - mine, 0) / base[W])
            grown = core | free & (
                np.bincount(D, gain, n) > extra.sum() * np.maximum(L / frac, 1 / size) + JOIN
            )
            if (grown == inside).all():
                break
            inside = grown
        left[seed] = 0
        if size < 3:
            continue
        shared = np.bincount(W, inside[D], m)
        part = (
            np.minimum(np.maximum((shared - seen * L[inside].sum()) / (seen - expected), 0), 1)
            * (shared >= 2)
            * (left > 0)
        )
        part[seed] = 1
        parts = np.sort(np.maximum(surge * part - TOLL, 0))[::-1][:TOP]
        left[part > 0.5] = 0
        free &= ~inside
        if parts[1:].sum() >= COMPANY and inside.sum() >= SHARE * n:
            yield Story(float(parts.sum()), int(words[seed]), inside)
