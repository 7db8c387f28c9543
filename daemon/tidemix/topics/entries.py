"""What a period's message says of each topic: its share, its words and its examples."""

from collections.abc import Sequence

import numpy as np

from tidemix.topics.lda import Lda
from tidemix.topics.sample import Part
from tidemix_protocol.arrays import Integers

TOP_WORDS = 20
EXAMPLES = 3


def shares(part: Part, lda: Lda) -> list[float]:
    """Each topic's share of the documents. The rest is background."""
    _, weights, fits = part.mixtures
    counted = weights * (fits > 0) if lda.prior.background else weights
    means = np.array(part.mixtures.by_topic(counted, lda.topics)) / max(1, part.bags.size)
    # Rounded down, so that they never sum to more than 1.
    return list((np.floor(means * 1e6) / 1e6).tolist())


def top_words(lda: Lda, spell: Sequence[str]) -> list[list[tuple[str, float]]]:
    """Each topic's most used words, with their shares of its text."""
    words, counts = (table[:, :TOP_WORDS] for table in lda.leaders)
    probabilities = (counts / np.maximum(lda.tables.totals, 1e-30)[:, None]).round(6)
    listed = probabilities > 0
    spelled = [spell[word] for word in words[listed].tolist()]
    pairs = list(zip(spelled, probabilities[listed].tolist(), strict=True))
    ends = listed.sum(1).cumsum().tolist()
    return [pairs[first:end] for first, end in zip([0, *ends], ends, strict=False)]


def examples(part: Part, topics: int) -> list[list[int]]:
    """For each topic, the numbers of the documents that are most surely about it."""
    places, weights, fits = part.mixtures
    main: tuple[Integers, Integers] = np.arange(len(weights)), weights.argmax(1)
    merit = weights[main] * fits[main] * np.sqrt(part.bags.lengths)
    order = np.lexsort((-merit, places[main]))
    order = order[merit[order] > 0]
    bounds = places[main][order].searchsorted(np.arange(topics + 1)).tolist()
    numbers = part.numbers[order].tolist()
    return [numbers[bounds[k] : min(bounds[k] + EXAMPLES, bounds[k + 1])] for k in range(topics)]
