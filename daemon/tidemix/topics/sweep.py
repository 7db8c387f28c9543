"""The per-document kernel: one step of online EM for latent Dirichlet allocation.

    φ[w, k] = (counts[w, k] + B·p[w]) / (totals[k] + B)
    r[w, k] = θ[k]·φ[w, k] / (Σ θ·φ[w] + background·Σ θ·p[w])
    θ[k]    = α + Σ c[w]·r[w, k]

p[w] is the word's share of all text, c[w] its count in the document, and B is β times the number
of words known. The document then adds c[w]·r[w, k] to the counts. The prior has the shape of p,
because under a flat one the first topics to learn the common words take every document.

After Cappé and Moulines, "On-line expectation-maximization algorithm for latent data models".
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.bags import Bags, Doubles, Floats, Mask

WIDE_PASSES = 2  # over all topics, to find the few that a document may be about
NARROW_PASSES = 8  # over those few; more cost time and gain no likelihood
FEW = 8  # a document has at most so many topics, and one to so many words
RESCALE = 1e6  # the scale is divided out when it gets here, well inside the range of float32
DOCUMENTS, SCALE, TOKENS, KNOWN = range(4)  # what `Tables.tally` holds


class Prior(NamedTuple):
    alpha: float
    beta: float
    background: float  # the odds that a word is common usage and no topic's; 0 in plain LDA
    odds: float  # a topic learns only from documents that it makes so many times likelier
    seed: int


class Tables(NamedTuple):
    """Forgetting is lazy: what is added is multiplied by a scale that keeps rising."""

    counts: Floats  # [word, topic]
    totals: Doubles  # [topic]
    frequency: Doubles  # [word]
    tally: Doubles


class Mixtures(NamedTuple):
    """A row for each document, and in it a place for each of its few topics."""

    topics: NDArray[np.int16]
    weights: Floats  # a row sums to 1, or to 0 if no topic explains the document
    fits: Floats  # log likelihood gained for each word, beyond `Prior.odds`; from 0 to 1


@kernel
def sweep(
    bags: Bags,
    learned: Mask,
    tables: Tables,
    prior: Prior,
    memory: float,
    mixtures: Mixtures,
    by_word: Floats,
    by_topic: Floats,
) -> None:
    """Fit each document in turn, and add those that are `learned` to the tables.

    `by_word` (FEW + 2 rows) and `by_topic` (4 rows) are room to work in.
    """
    counts, totals, frequency, tally = tables
    topics, alpha, background = len(totals), np.float32(prior.alpha), np.float32(prior.background)
    theta, inverse, weight, gain = by_topic[0], by_topic[1], by_topic[2], by_topic[3]
    phi, common, ratio = by_word, by_word[FEW], by_word[FEW + 1]
    for document in range(len(learned)):
        words = bags.words[bags.starts[document] : bags.starts[document + 1]]
        times = bags.counts[bags.starts[document] : bags.starts[document + 1]]
        size, chosen = len(words), mixtures.topics[document]
        if size and learned[document]:
            _age(tables, memory)
            for i in range(size):
                tally[KNOWN] += frequency[words[i]] == 0
                frequency[words[i]] += tally[SCALE] * times[i]
                tally[TOKENS] += tally[SCALE] * times[i]
        if size == 0 or topics == 0 or tally[KNOWN] == 0:
            continue

        mass = np.float32(prior.beta * tally[KNOWN] * tally[SCALE])
        for i in range(size):
            common[i] = frequency[words[i]] / tally[TOKENS] + 1e-15
        for k in range(topics):
            # Beside a background, a topic with no counts is an empty place.
            theta[k], inverse[k] = 1, (totals[k] > 0 or not background) / (totals[k] + mass)
        if learned[document] and tally[DOCUMENTS] <= 10 * topics:
            _shake(theta, prior.seed * 7919 + int(tally[DOCUMENTS]))

        for _ in range(WIDE_PASSES):
            shared = smoothed = np.float32(0)
            for k in range(topics):
                weight[k], gain[k] = theta[k] * inverse[k], 0
                shared += weight[k] * mass + theta[k] * background
            for i in range(size):
                word, total = words[i], shared * common[i]
                for k in range(topics):
                    total += counts[word, k] * weight[k]
                part = times[i] / total
                smoothed += part * common[i] * mass
                for k in range(topics):
                    gain[k] += part * counts[word, k]
            for k in range(topics):
                theta[k] = alpha + weight[k] * (gain[k] + smoothed)

        few = min(FEW, topics, (size + FEW - 1) // FEW)
        for j in range(few):
            best = 0
            for k in range(topics):
                if theta[k] > theta[best]:
                    best = k
            chosen[j], gain[j], theta[best] = best, theta[best] - alpha, -1
            for i in range(size):
                phi[j, i] = (counts[words[i], best] + mass * common[i]) * inverse[best]
        for _ in range(NARROW_PASSES if few > 1 else 1):
            shared = np.float32(0)
            for j in range(few):
                weight[j] = alpha + gain[j]
                shared += weight[j] * background
            for i in range(size):
                ratio[i] = shared * common[i]
            for j in range(few):
                for i in range(size):
                    ratio[i] += weight[j] * phi[j, i]
            for i in range(size):
                ratio[i] = 1 / ratio[i]
            for j in range(few):
                total = np.float32(0)
                for i in range(size):
                    total += times[i] * ratio[i] * phi[j, i]
                gain[j] = weight[j] * total

        explained = np.float32(0)
        for j in range(few):
            without = 1.0  # the document's likelihood with common usage in the topic's place
            for i in range(size):
                without *= 1 + weight[j] * ratio[i] * (common[i] - phi[j, i])
            fit = min(1, max(0, -np.log(max(without, 1e-300) * prior.odds) / size))
            mixtures.fits[document, j] = fit
            if gain[j] < 0.01 or (background and without >= 1):
                gain[j] = 0
            elif learned[document] and (fit or not background):
                totals[chosen[j]] += tally[SCALE] * gain[j]
                part = np.float32(tally[SCALE] * weight[j])
                for i in range(size):
                    counts[words[i], chosen[j]] += part * times[i] * ratio[i] * phi[j, i]
            explained += gain[j]
        for j in range(few if explained else 0):
            mixtures.weights[document, j] = gain[j] / explained


@kernel
def _age(tables: Tables, memory: float) -> None:
    """Forget a little: faster at first, when what was learned is still poor."""
    counts, totals, frequency, tally = tables
    tally[DOCUMENTS] += 1
    tally[SCALE] /= 1 - max(2 / (tally[DOCUMENTS] + 100), 1 / memory)
    if tally[SCALE] > RESCALE:
        scale = tally[SCALE]
        tally[SCALE], tally[TOKENS], tally[KNOWN] = 1, 0, 0
        for k in range(len(totals)):
            totals[k] /= scale
        for word in range(len(frequency)):
            # What has all but faded becomes 0, which takes no room in the state.
            frequency[word] = frequency[word] / scale if frequency[word] > 1 else 0
            tally[TOKENS] += frequency[word]
            tally[KNOWN] += frequency[word] > 0
            for k in range(len(totals)):
                counts[word, k] = counts[word, k] / scale if counts[word, k] > 1 else 0


@kernel
def _shake(theta: Floats, noise: int) -> None:
    """Blank topics are alike, and would stay so but for this."""
    for k in range(len(theta)):
        noise = (noise % 2147483647) ** 2 + 48271 * k + 1
        theta[k] += 0.1 * (noise % 2147483647 % 1009) / 1009
