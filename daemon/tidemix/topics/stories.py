"""Stories: words that surge together."""

from typing import NamedTuple

import numpy as np

from tidemix.topics.bags import Bags, Indices
from tidemix.topics.evidence import largest
from tidemix.topics.lda import Doubles

SURGE = 3
SEEDS = 8
COMPANY = 10.0


class Story(NamedTuple):
    strength: float
    documents: Indices


def find_stories(bags: Bags, rates: Doubles) -> list[Story]:
    """The stories in `bags`, strongest first, given the share of documents that had each word."""
    spread = bags.spread(len(rates))
    words = np.flatnonzero(spread >= 3)
    seen, expected = spread[words], rates[words] * bags.size + 0.3
    surprise = np.where(
        seen >= SURGE * expected, seen * np.log(seen / expected) - seen + expected, 0
    )
    chosen = largest(surprise, 200)
    group_of = np.full(len(rates), -1)
    group_of[words[chosen]] = np.arange(len(chosen))
    has, seen, surprise = bags.hits(group_of, len(chosen)), seen[chosen], surprise[chosen]
    stories = []
    free = np.ones(len(chosen), bool)
    for _ in range(SEEDS):
        if not free.any():
            break
        seed = free.argmax()
        inside = has[:, seed] > 0
        for _ in range(3):
            shared = has[inside].sum(0)
            chance = inside.mean()
            own = free & (shared >= 2) & (shared / seen >= chance + 0.3 * (1 - chance))
            inside = (has[:, seed] > 0) | (has @ own >= 2)
        free[own] = free[seed] = False
        parts = np.sort((surprise * shared / seen)[own])[::-1][:10]
        if parts[1:].sum() >= COMPANY:
            stories.append(Story(float(parts.sum()), np.flatnonzero(inside)))
    return sorted(stories, key=lambda story: -story.strength)
