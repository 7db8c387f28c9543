"""Latent Dirichlet allocation by online EM: each document updates the counts once, in order.

    φ[w, k] = (counts[w, k] + B·p[w]) / (totals[k] + B)     p[w]: the word's share of all text
    r[w, k] = θ[k]·φ[w, k] / (Σ θ·φ[w] + background·Σ θ·p[w])
    θ[k]    = α + Σ c[w]·r[w, k]

B is β times the number of words seen. The prior has the shape of the word frequencies, because
under a flat one the first topics to learn the common words take every document.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import kernel
from tidemix.topics.bags import Bags, Floats, Indices, Words

Doubles = NDArray[np.float64]

WIDE_PASSES = 2  # over all topics, to find the few that a document may be about
NARROW_PASSES = 8  # over those few
FEW = 8  # a document has at most so many topics, and one for so many distinct words
RESCALE = 1e6  # the scale at which it is divided out, well inside float32's range
DOCUMENTS, SCALE, TOKENS, VOCABULARY = range(4)  # the places in `Tables.tally`


class Prior(NamedTuple):
    alpha: float
    beta: float
    background: float  # the odds that a word is common usage, and belongs to no topic
    seed: int


class Tables(NamedTuple):
    """Forgetting is lazy: new counts are multiplied by a scale that keeps rising."""

    counts: Floats  # [word, topic]
    totals: Doubles  # [topic]
    frequency: Doubles  # [word]
    tally: Doubles


@dataclass
class Lda:
    """Topics are columns, which can be added and dropped. Counts are read and given unscaled."""

    prior: Prior
    tables: Tables

    @classmethod
    def blank(cls, prior: Prior, topics: int, words: int = 0) -> "Lda":
        counts = np.zeros((words, topics), np.float32)
        return cls(
            prior, Tables(counts, np.zeros(topics), np.zeros(words), np.array([0, 1.0, 0, 0]))
        )

    @property
    def topics(self) -> int:
        return len(self.tables.totals)

    @property
    def words(self) -> int:
        return len(self.tables.frequency)

    @property
    def scale(self) -> float:
        return float(self.tables.tally[SCALE])

    def learn(self, bags: Bags, memory: float) -> Floats:
        """Learn, forgetting over `memory` documents. Returns the words given to each topic."""
        self.make_room(bags.words.max(initial=-1) + 1)
        return self._sweep(bags, memory)

    def infer(self, bags: Bags) -> Floats:
        """How many of each document's words each topic explains."""
        if bags.words.max(initial=-1) >= self.words:
            bags = bags.only(np.arange(bags.words.max() + 1) < self.words)
        return self._sweep(bags, 0.0)

    def _sweep(self, bags: Bags, memory: float) -> Floats:
        explained = np.zeros((bags.size, self.topics), np.float32)
        longest = bags.lengths.max(initial=0)
        _sweep(
            bags,
            self.tables,
            self.prior,
            float(memory),
            explained,
            np.empty((FEW + 2, longest), np.float32),
            np.empty((4, self.topics + FEW), np.float32),
            np.empty(FEW, np.int64),
        )
        return explained

    def make_room(self, words: int) -> None:
        if words > self.words:
            # Sizes come from one fixed series, so that batch cuts leave no trace in the state.
            step = 1 << max(8, int(words).bit_length() - 3)
            extra = -(-words // step) * step - self.words
            counts, totals, frequency, tally = self.tables
            counts = np.pad(counts, ((0, extra), (0, 0)))
            self.tables = Tables(counts, totals, np.pad(frequency, (0, extra)), tally)

    def phi(self) -> Doubles:
        """Each topic's word probabilities, a row each."""
        counts, totals, frequency, tally = self.tables
        mass = self.prior.beta * max(tally[VOCABULARY], 1) * self.scale
        known = np.flatnonzero(frequency).max(initial=-1) + 1
        common = frequency[:known] + 1e-6 * self.scale
        return np.asarray(
            (counts[:known].T + mass * common / common.sum()) / (totals[:, None] + mass)
        )

    def column(self, topic: int) -> Doubles:
        return self.tables.counts[:, topic] / np.float64(self.scale)

    def rearrange(self, kept: Indices, added: Doubles) -> None:
        """Keep the topics `kept`, then add the rows of `added`, taking their words from those."""
        counts, _, frequency, tally = self.tables
        added = np.minimum(added * self.scale, frequency)
        counts = counts[:, kept]
        taken = np.flatnonzero(added.any(0))
        left = np.maximum(frequency[taken] - added[:, taken].sum(0), 0)
        counts[taken] *= np.minimum(1, left / (counts[taken].sum(1) + 1e-30))[:, None]
        counts = np.ascontiguousarray(np.hstack([counts, added.T], dtype=np.float32))
        self.tables = Tables(counts, counts.sum(0, np.float64), frequency, tally)

    def forget(self, words: Words) -> None:
        counts, totals, frequency, tally = self.tables
        words = words[words < self.words]
        tally[TOKENS] -= frequency[words].sum()
        tally[VOCABULARY] -= np.count_nonzero(frequency[words])
        counts[words] = frequency[words] = 0
        totals[:] = counts.sum(0, np.float64)

    def state(self) -> dict[str, Any]:
        counts = self.tables.counts
        used = counts > 0
        return self.tables._asdict() | {"counts": counts[used], "used": np.packbits(used)}

    @classmethod
    def restore(cls, state: dict[str, Any], prior: Prior) -> "Lda":
        totals, frequency, tally = (state[name].copy() for name in Tables._fields[1:])
        counts = np.zeros((len(frequency), len(totals)), np.float32)
        counts.reshape(-1)[np.unpackbits(state["used"], count=counts.size) > 0] = state["counts"]
        return cls(prior, Tables(counts, totals, frequency, tally))


@kernel
def _sweep(
    bags: Bags,
    tables: Tables,
    prior: Prior,
    memory: float,
    explained: Floats,
    by_word: Floats,
    by_topic: Floats,
    chosen: Indices,
) -> None:
    """Fit each document's mixture in turn and, unless `memory` is 0, add its counts."""
    counts, totals, frequency, tally = tables
    topics = len(totals)
    theta, inverse, weight, gain = by_topic[0], by_topic[1], by_topic[2], by_topic[3]
    common, ratio = by_word[FEW], by_word[FEW + 1]
    alpha = np.float32(prior.alpha)
    for document in range(len(explained)):
        words = bags.words[bags.starts[document] : bags.starts[document + 1]]
        times = bags.counts[bags.starts[document] : bags.starts[document + 1]]
        size = len(words)
        if size == 0:
            continue
        if memory:
            tally[DOCUMENTS] += 1
            tally[SCALE] /= 1 - max(2 / (tally[DOCUMENTS] + 100), 1 / memory)
            if tally[SCALE] > RESCALE:
                for word in range(len(frequency)):
                    frequency[word] = frequency[word] / tally[SCALE] + 1e-20 * (frequency[word] > 0)
                    for k in range(topics):
                        count = counts[word, k] / tally[SCALE]
                        counts[word, k] = count if count > 1e-9 else 0
                for k in range(topics):
                    totals[k] /= tally[SCALE]
                tally[TOKENS] /= tally[SCALE]
                tally[SCALE] = 1
            for i in range(size):
                tally[VOCABULARY] += frequency[words[i]] == 0
                frequency[words[i]] += tally[SCALE] * times[i]
                tally[TOKENS] += tally[SCALE] * times[i]
        if topics == 0 or tally[TOKENS] <= 0:
            continue
        mass = np.float32(prior.beta * tally[VOCABULARY] * tally[SCALE])
        for i in range(size):
            common[i] = frequency[words[i]] / tally[TOKENS] + 1e-15
        for k in range(topics):
            theta[k] = 1
            inverse[k] = 1 / (totals[k] + mass)
        if memory and tally[DOCUMENTS] <= 10 * topics:  # blank topics are alike but for this noise
            noise = (prior.seed * 7919 + int(tally[DOCUMENTS])) % 2147483646 + 1
            for k in range(topics):
                noise = (noise * noise + 48271 * k + 1) % 2147483647
                theta[k] += 0.1 * (noise % 1009) / 1009

        for _ in range(WIDE_PASSES):
            smooth = idle = smoothed = np.float32(0)
            for k in range(topics):
                weight[k], gain[k] = theta[k] * inverse[k], 0
                smooth += weight[k] * mass
                idle += theta[k] * np.float32(prior.background)
            for i in range(size):
                word, total = words[i], (smooth + idle) * common[i]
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
            chosen[j], weight[j], theta[best] = best, theta[best], -1
            for i in range(size):
                by_word[j, i] = (counts[words[i], best] + mass * common[i]) * inverse[best]
        for step in range(NARROW_PASSES if few > 1 else 1):
            idle = np.float32(0)
            for j in range(few):
                if step:
                    weight[j] = alpha + gain[j]
                idle += weight[j] * np.float32(prior.background)
            for i in range(size):
                ratio[i] = idle * common[i]
            for j in range(few):
                for i in range(size):
                    ratio[i] += weight[j] * by_word[j, i]
            for i in range(size):
                ratio[i] = times[i] / ratio[i]
            for j in range(few):
                total = np.float32(0)
                for i in range(size):
                    total += ratio[i] * by_word[j, i]
                gain[j] = weight[j] * total

        for j in range(few):
            for i in range(size):  # what the prior alone explains is no sign of the topic
                explained[document, chosen[j]] += (
                    weight[j] * ratio[i] * counts[words[i], chosen[j]] * inverse[chosen[j]]
                )
            if memory and gain[j] > 0.01:
                totals[chosen[j]] += tally[SCALE] * gain[j]
                part = np.float32(tally[SCALE] * weight[j])
                for i in range(size):
                    counts[words[i], chosen[j]] += part * ratio[i] * by_word[j, i]
