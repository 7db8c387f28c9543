"""The per-document kernel: one step of online EM for latent Dirichlet allocation.

    φ[w, k] = (counts[w, k] + B·p[w]) / (totals[k] + B)
    r[w, k] = θ[k]·φ[w, k] / (Σ θ·φ[w] + background·Σ θ·p[w])
    θ[k]    = alpha + Σ c[w]·r[w, k]

p[w] is the word's share of all text, c[w] its count in the document, and B is beta times the number
of words known. The document then adds c[w]·r[w, k] to the counts. The prior has the shape of p,
because under a flat one the first topics to learn the common words take every document.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import inner, kernel
from tidemix.topics.bags import Bags, Words
from tidemix_protocol.arrays import Floats, Mask, Singles

Places = NDArray[np.int16]

WIDE_PASSES = 2  # over all topics, to find the few that a document may be about
NARROW_PASSES = 8  # over those few; more cost time and gain no likelihood
FEW = 8  # the most topics that a document has
WORDS_A_TOPIC = 12  # it has about one for so many distinct words; more blur the topics
WARM_UP = 2500  # documents that plain LDA fits too poorly to be worth keeping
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

    counts: Singles  # [word, topic]
    totals: Floats  # [topic]
    frequency: Floats  # [word]
    tally: Floats


class Mixtures(NamedTuple):
    """A row for each document, and in it a place for each of its few topics."""

    topics: Places
    weights: Singles  # a row sums to 1, or to 0 if no topic explains the document
    fits: Singles  # log likelihood gained for each word, beyond `Prior.odds`; from 0 to 1

    @classmethod
    def blank(cls, documents: int) -> "Mixtures":
        shape = (documents, FEW)
        return cls(np.zeros(shape, np.int16), *np.zeros((2, *shape), np.float32))

    def where(self, documents: Mask) -> "Mixtures":
        return Mixtures(self.topics[documents], self.weights[documents], self.fits[documents])

    def by_topic(self, values: Singles, topics: int) -> list[float]:
        """Add up, for each topic, a value that each document has for each of its topics."""
        return list(np.bincount(self.topics.ravel(), values.ravel(), topics).tolist())


class Room(NamedTuple):
    """Where one document is worked on. `i` counts its words, `k` all topics and `j` its few."""

    common: Singles  # [i]: p
    ratio: Singles  # [i]: 1 over the denominator of r
    phi: Singles  # [j, i]
    inverse: Singles  # [k]: 1 over the denominator of φ
    theta: Singles  # [k]
    weight: Singles  # [k] or [j]
    gain: Singles  # [k] or [j]: Σ c·r

    @classmethod
    def make(cls, words: int, topics: int) -> "Room":
        by_word = np.empty((FEW + 2, words), np.float32)
        return cls(by_word[0], by_word[1], by_word[2:], *np.empty((4, topics), np.float32))


@kernel
def sweep(
    bags: Bags,
    learned: Mask,
    tables: Tables,
    prior: Prior,
    memory: float,
    mixtures: Mixtures,
    room: Room,
) -> None:
    """Fit each document in turn, and add those that are `learned` to the tables."""
    _, totals, frequency, tally = tables
    for document in range(len(learned)):
        words = bags.words[bags.starts[document] : bags.starts[document + 1]]
        times = bags.counts[bags.starts[document] : bags.starts[document + 1]]
        if len(words) and learned[document]:
            _age(tables, prior, memory)
            for i in range(len(words)):
                tally[KNOWN] += frequency[words[i]] == 0
                frequency[words[i]] += tally[SCALE] * times[i]
                tally[TOKENS] += tally[SCALE] * times[i]
        if len(words) == 0 or len(totals) == 0 or tally[KNOWN] == 0:
            continue
        mass = np.float32(prior.beta * tally[KNOWN] * tally[SCALE])
        for i in range(len(words)):
            room.common[i] = frequency[words[i]] / tally[TOKENS] + 1e-15
        for k in range(len(totals)):
            # Beside a background, a topic with no counts is an empty place.
            room.inverse[k] = (totals[k] > 0 or not prior.background) / (totals[k] + mass)
            room.theta[k] = 1
        if learned[document] and tally[DOCUMENTS] <= 10 * len(totals):
            _shake(room.theta, prior.seed * 7919 + int(tally[DOCUMENTS]))
        few = min(FEW, len(totals), (len(words) + 3) // WORDS_A_TOPIC + 1)
        chosen = mixtures.topics[document, :few]
        _fit_all(words, times, tables.counts, prior, mass, room)
        _choose(words, tables.counts, prior, mass, room, chosen)
        _fit_few(times, prior, room, few)
        _weigh(len(words), prior, room, mixtures.weights[document, :few], mixtures.fits[document])
        for j in range(few if learned[document] else 0):
            if room.gain[j] and (mixtures.fits[document, j] or not prior.background):
                totals[chosen[j]] += tally[SCALE] * room.gain[j]
                part = np.float32(tally[SCALE] * room.weight[j])
                for i in range(len(words)):
                    added = part * times[i] * room.ratio[i] * room.phi[j, i]
                    tables.counts[words[i], chosen[j]] += added


@inner
def _fit_all(
    words: Words, times: Singles, counts: Singles, prior: Prior, mass: np.float32, room: Room
) -> None:
    """Estimate θ over all topics. φ is never formed: its prior part is summed apart."""
    common, _, _, inverse, theta, weight, gain = room
    for _ in range(WIDE_PASSES):
        shared = smoothed = np.float32(0)
        for k in range(len(theta)):
            weight[k], gain[k] = theta[k] * inverse[k], 0
            shared += weight[k] * mass + theta[k] * np.float32(prior.background)
        for i in range(len(words)):
            word, total = words[i], shared * common[i]
            for k in range(len(theta)):
                total += counts[word, k] * weight[k]
            part = times[i] / total
            smoothed += part * common[i] * mass
            for k in range(len(theta)):
                gain[k] += part * counts[word, k]
        for k in range(len(theta)):
            theta[k] = np.float32(prior.alpha) + weight[k] * (gain[k] + smoothed)


@inner
def _choose(
    words: Words, counts: Singles, prior: Prior, mass: np.float32, room: Room, chosen: Places
) -> None:
    """Choose the topics of highest θ, and gather their φ where it is quick to read."""
    common, _, phi, inverse, theta, _, gain = room
    for j in range(len(chosen)):
        best = 0
        for k in range(len(theta)):
            if theta[k] > theta[best]:
                best = k
        chosen[j], gain[j], theta[best] = best, theta[best] - np.float32(prior.alpha), -1
        for i in range(len(words)):
            phi[j, i] = (counts[words[i], best] + mass * common[i]) * inverse[best]


@inner
def _fit_few(times: Singles, prior: Prior, room: Room, few: int) -> None:
    """Estimate θ over the chosen topics."""
    common, ratio, phi, _, _, weight, gain = room
    for _ in range(NARROW_PASSES if few > 1 else 1):
        shared = np.float32(0)
        for j in range(few):
            weight[j] = np.float32(prior.alpha) + gain[j]
            shared += weight[j] * np.float32(prior.background)
        for i in range(len(times)):
            ratio[i] = shared * common[i]
        for j in range(few):
            for i in range(len(times)):
                ratio[i] += weight[j] * phi[j, i]
        for i in range(len(times)):
            ratio[i] = np.float32(1) / ratio[i]
        for j in range(few):
            total = np.float32(0)
            for i in range(len(times)):
                total += times[i] * ratio[i] * phi[j, i]
            gain[j] = weight[j] * total


@inner
def _weigh(size: int, prior: Prior, room: Room, weights: Singles, fits: Singles) -> None:
    """Ask of each chosen topic how likely the document would be with common usage in its place."""
    common, ratio, phi, _, _, weight, gain = room
    explained = 1e-30
    for j in range(len(weights)):
        without = 1.0
        for i in range(size):
            without *= 1 + weight[j] * ratio[i] * (common[i] - phi[j, i])
        fits[j] = min(1, max(0, -np.log(max(without, 1e-300) * prior.odds) / size))
        if gain[j] < 0.01 or (prior.background and without * min(prior.odds, 1) >= 1):
            gain[j] = fits[j] = 0
        explained += gain[j]
    for j in range(len(weights)):
        weights[j] = gain[j] / explained


@inner
def _age(tables: Tables, prior: Prior, memory: float) -> None:
    """Forget a little. Plain LDA starts from noise, so it forgets its first documents sooner."""
    counts, totals, frequency, tally = tables
    tally[DOCUMENTS] += 1
    if not prior.background:
        memory = min(memory, max(25 + tally[DOCUMENTS] / 4, tally[DOCUMENTS] - WARM_UP))
    tally[SCALE] /= 1 - 1 / memory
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


@inner
def _shake(theta: Singles, noise: int) -> None:
    """Blank topics are alike, and would stay so but for this."""
    for k in range(len(theta)):
        noise = (noise % 2147483647) ** 2 + 48271 * k + 1
        theta[k] += 0.1 * (noise % 2147483647 % 1009) / 1009
