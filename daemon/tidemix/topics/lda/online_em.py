"""Online EM for latent Dirichlet allocation (LDA), one document to a step.

The model is that of Blei, Ng and Jordan (2003), with the background distribution of Chemudugunta,
Smyth and Steyvers (2006). The update is that of Cappé and Moulines (2009). For a document in which
word w occurs c[w] times, the E-step repeats

    r[w, k] = θ[k]·φ[w, k] / (Σ θ·φ[w] + background·Σ θ·p[w])
    θ[k]    = alpha + Σ c[w]·r[w, k]

where φ[w, k] = (counts[w, k] + B·p[w]) / (totals[k] + B), p[w] is the word's share of all text, and
B is beta times the number of words known. The M-step, with step size s, is

    counts[w, k] = (1 - s)·counts[w, k] + c[w]·r[w, k]

The prior has the shape of p, because under a flat one the first topics to learn the common words
take every document.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import inner, kernel
from tidemix.topics.bags import Bags, Words
from tidemix_protocol.arrays import Floats, Integers, Mask, Singles

WIDE_PASSES = 2  # over all topics, to shortlist the few that a document may be about
NARROW_PASSES = 8  # over the shortlist; more cost time and gain no likelihood
MAX_SHORTLIST = 8  # the most topics that a document has
WORDS_PER_TOPIC = 12  # it has about one for so many distinct words; more blur the topics
MAX_SCALE = 2.0  # when the scale gets here it is divided out, and what has faded is dropped
KNOWN_FREQUENCY = 0.1  # a word that has faded below this is not known, or B would grow with age
MIN_FREQUENCY, MIN_COUNT = 1e-6, 1e-3  # smaller ones change nothing, and take room in the state

UNFITTED = -1.0  # the coverage of a document whose mixture is still to be found

TALLY = np.dtype(
    [
        ("documents", np.float64),  # learned so far
        ("scale", np.float64),
        ("tokens", np.float64),  # the sum of `Tables.frequency`
        ("known_words", np.float64),  # those whose frequency is over KNOWN_FREQUENCY
    ]
)


class Prior(NamedTuple):
    """The hyperparameters. With the defaults, the model is plain LDA."""

    alpha: float
    beta: float
    seed: int
    background: float = 0.0  # the odds that a word is common usage and no topic's
    min_odds: float = 0.0  # a topic learns only from documents that it makes so much likelier


class Tables(NamedTuple):
    """The expected counts, all multiplied by `tally["scale"]`.

    Raising the scale by 1 / (1 - s) fades every count without touching one.
    """

    counts: Singles  # [word, topic]
    totals: Floats  # [topic]: the sum of its counts
    live: Mask  # [topic]: false where the column is free
    frequency: Floats  # [word]: its count in all text, the background's too
    tally: NDArray[np.void]  # one TALLY record


class Mixtures(NamedTuple):
    """Each document's shortlist. The first three arrays are [document, MAX_SHORTLIST]."""

    topics: NDArray[np.int16]  # columns of the tables
    weights: Singles  # θ without its prior; a row sums to 1, or to 0 if no topic explains it
    fits: Singles  # log likelihood gained for each word, beyond `Prior.min_odds`; from 0 to 1
    coverage: Singles  # [document]: the share of its words that those topics account for

    @classmethod
    def blank(cls, documents: int) -> "Mixtures":
        shape = (documents, MAX_SHORTLIST)
        return cls(
            np.zeros(shape, np.int16),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.float32),
            np.full(documents, UNFITTED, np.float32),
        )

    def where(self, documents: Mask | slice) -> "Mixtures":
        topics, weights, fits, coverage = self
        return Mixtures(topics[documents], weights[documents], fits[documents], coverage[documents])

    def replaced(self, rows: Integers, others: "Mixtures") -> "Mixtures":
        """A copy that has `others` in these rows."""
        topics, weights, fits, coverage = self
        new = Mixtures(topics.copy(), weights.copy(), fits.copy(), coverage.copy())
        new.topics[rows], new.weights[rows], new.fits[rows], new.coverage[rows] = others
        return new


class Workspace(NamedTuple):
    """Scratch arrays for one document. `i` counts its words, `k` all topics, `j` its shortlist."""

    p: Singles  # [i]
    r_normalizer: Singles  # [i]: 1 over the denominator of r
    phi: Singles  # [j, i]
    phi_normalizer: Singles  # [k]: 1 over the denominator of φ
    wide_theta: Singles  # [k]
    wide_weight: Singles  # [k]: θ over the denominator of φ
    wide_sum: Singles  # [k]: Σ c·counts over the denominator of r
    theta: Singles  # [j]
    assigned: Singles  # [j]: Σ c·r

    @classmethod
    def make(cls, words: int, topics: int) -> "Workspace":
        return cls(
            *np.empty((2, words), np.float32),
            np.empty((MAX_SHORTLIST, words), np.float32),
            *np.empty((4, topics), np.float32),
            *np.empty((2, MAX_SHORTLIST), np.float32),
        )  # type: ignore[call-arg]


@kernel
def online_em(
    bags: Bags, steps: Floats, tables: Tables, prior: Prior, mixtures: Mixtures, work: Workspace
) -> None:
    """Fill in each document's mixture in turn, and learn from it unless its step size is 0.

    A mixture that is given, with a coverage other than UNFITTED, is only refined by one pass.
    """
    totals, frequency, tally = tables.totals, tables.frequency, tables.tally[0]
    for document, step in enumerate(steps):
        words = bags.words[bags.starts[document] : bags.starts[document + 1]]
        uses = bags.counts[bags.starts[document] : bags.starts[document + 1]]
        given, mixtures.coverage[document] = mixtures.coverage[document], 0
        if len(words) and step:
            _fade(tables, step)
            for i in range(len(words)):
                tally["known_words"] += frequency[words[i]] <= KNOWN_FREQUENCY * tally["scale"]
                frequency[words[i]] += tally["scale"] * uses[i]
                tally["tokens"] += tally["scale"] * uses[i]
        shortlist, weights = mixtures.topics[document], mixtures.weights[document]
        size = _take_shortlist(shortlist, weights, given * _sum(uses), len(totals), work)
        if len(words) == 0 or len(totals) == 0 or tally["known_words"] == 0:
            continue
        prior_mass = np.float32(prior.beta * tally["known_words"] * tally["scale"])
        for i in range(len(words)):
            work.p[i] = frequency[words[i]] / tally["tokens"] + 1e-15
        for k in range(len(totals)):
            work.phi_normalizer[k] = tables.live[k] / (totals[k] + prior_mass)
            work.wide_theta[k] = 1
        if given == UNFITTED:
            if step and tally["documents"] <= 10 * len(totals):
                _break_symmetry(work.wide_theta, prior.seed * 7919 + int(tally["documents"]))
            size = min(MAX_SHORTLIST, len(totals), (len(words) + 3) // WORDS_PER_TOPIC + 1)
            _fit_all(words, uses, tables.counts, prior, prior_mass, work)
            _fill_shortlist(prior, work, shortlist[:size])
        for j in range(size):
            normalizer = work.phi_normalizer[shortlist[j]]
            for i in range(len(words)):
                count = tables.counts[np.uint32(words[i]), np.uint16(shortlist[j])]
                work.phi[j, i] = (count + prior_mass * work.p[i]) * normalizer
        passes, fits = (
            NARROW_PASSES if given == UNFITTED and size > 1 else 1,
            mixtures.fits[document],
        )
        _fit_shortlist(uses, prior, work, size, passes)
        _test_topics(len(words), prior, work, weights[:size], fits)
        mixtures.coverage[document] = _sum(work.assigned[:size]) / _sum(uses)
        for j in range(size if step else 0):
            if work.assigned[j] and (fits[j] or not prior.min_odds):
                totals[shortlist[j]] += tally["scale"] * work.assigned[j]
                scaled_theta = np.float32(tally["scale"] * work.theta[j])
                for i in range(len(words)):
                    added = scaled_theta * uses[i] * work.r_normalizer[i] * work.phi[j, i]
                    tables.counts[np.uint32(words[i]), np.uint16(shortlist[j])] += added


@inner
def _fit_all(
    words: Words, uses: Singles, counts: Singles, prior: Prior, mass: np.float32, work: Workspace
) -> None:
    """The E-step over all topics. φ is never formed: the part from its prior is summed apart."""
    p, wide_theta, wide_weight, wide_sum = work.p, work.wide_theta, work.wide_weight, work.wide_sum
    for _ in range(WIDE_PASSES):
        p_weight = prior_sum = np.float32(0)
        for k in range(len(wide_theta)):
            wide_weight[k], wide_sum[k] = wide_theta[k] * work.phi_normalizer[k], 0
            p_weight += wide_weight[k] * mass + wide_theta[k] * np.float32(prior.background)
        for i in range(len(words)):
            word, denominator = np.uint32(words[i]), p_weight * p[i]
            for k in range(len(wide_theta)):
                denominator += counts[word, k] * wide_weight[k]
            ratio = uses[i] / denominator
            prior_sum += ratio * p[i] * mass
            for k in range(len(wide_theta)):
                wide_sum[k] += ratio * counts[word, k]
        for k in range(len(wide_theta)):
            wide_theta[k] = np.float32(prior.alpha) + wide_weight[k] * (wide_sum[k] + prior_sum)


@inner
def _fill_shortlist(prior: Prior, work: Workspace, shortlist: NDArray[np.int16]) -> None:
    """Choose the topics of highest θ."""
    wide_theta = work.wide_theta
    for j in range(len(shortlist)):
        best, highest = 0, wide_theta[0]
        for k in range(len(wide_theta)):
            if wide_theta[k] > highest:
                best, highest = k, wide_theta[k]
        shortlist[j], work.assigned[j], wide_theta[best] = (
            best,
            highest - np.float32(prior.alpha),
            -1,
        )


@inner
def _take_shortlist(
    shortlist: NDArray[np.int16], weights: Singles, covered: float, topics: int, work: Workspace
) -> int:
    """Move the topics that a given mixture uses to the front, and return their number."""
    size = 0
    for j in range(len(shortlist) if covered >= 0 else 0):
        weight, weights[j] = weights[j], 0
        if weight and shortlist[j] < topics:
            shortlist[size], work.assigned[size] = shortlist[j], weight * covered
            size += 1
    return size


@inner
def _fit_shortlist(uses: Singles, prior: Prior, work: Workspace, size: int, passes: int) -> None:
    """The E-step over the shortlist."""
    p, r_normalizer, phi, theta = work.p, work.r_normalizer, work.phi, work.theta
    for _ in range(passes):
        p_weight = np.float32(0)
        for j in range(size):
            theta[j] = np.float32(prior.alpha) + work.assigned[j]
            p_weight += theta[j] * np.float32(prior.background)
        for i in range(len(uses)):
            r_normalizer[i] = p_weight * p[i]
        for j in range(size):
            for i in range(len(uses)):
                r_normalizer[i] += theta[j] * phi[j, i]
        for i in range(len(uses)):
            r_normalizer[i] = np.float32(1) / r_normalizer[i]
        for j in range(size):
            total = np.float32(0)
            for i in range(len(uses)):
                total += uses[i] * r_normalizer[i] * phi[j, i]
            work.assigned[j] = theta[j] * total


@inner
def _test_topics(
    words: int, prior: Prior, work: Workspace, weights: Singles, fits: Singles
) -> None:
    """A likelihood ratio test of each shortlisted topic, against common usage in its stead."""
    p, r_normalizer, phi, assigned = work.p, work.r_normalizer, work.phi, work.assigned
    total = 1e-30
    for j in range(len(weights)):
        without = 1.0  # the document's likelihood without the topic, over that with it
        for i in range(words):
            without *= 1 + work.theta[j] * r_normalizer[i] * (p[i] - phi[j, i])
        fits[j] = min(1, max(0, -np.log(max(without, 1e-300) * (prior.min_odds or 1)) / words))
        if assigned[j] < 0.01 or without * min(prior.min_odds, 1) >= 1:
            assigned[j] = fits[j] = 0
        total += assigned[j]
    for j in range(len(weights)):
        weights[j] = assigned[j] / total


@inner
def _fade(tables: Tables, step: float) -> None:
    """Multiply all counts by 1 - step."""
    counts, totals, frequency = tables.counts, tables.totals, tables.frequency
    tally = tables.tally[0]
    tally["documents"] += 1
    tally["scale"] /= 1 - step
    if tally["scale"] > MAX_SCALE:
        scale = tally["scale"]
        tally["scale"], tally["tokens"], tally["known_words"] = 1, 0, 0
        for k in range(len(totals)):
            totals[k] = 0
        for word in range(len(frequency)):
            has_counts = frequency[word] > MIN_COUNT
            frequency[word] = frequency[word] / scale if frequency[word] > MIN_FREQUENCY else 0
            tally["tokens"] += frequency[word]
            tally["known_words"] += frequency[word] > KNOWN_FREQUENCY
            for k in range(len(totals) if has_counts else 0):
                count = counts[word, k] / np.float32(scale)
                counts[word, k] = count if count > MIN_COUNT else 0
                totals[k] += counts[word, k]


@inner
def _sum(values: Singles) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@inner
def _break_symmetry(theta: Singles, noise: int) -> None:
    """Blank topics are alike, and would stay so but for this."""
    for k in range(len(theta)):
        noise = (noise % 2147483647) ** 2 + 48271 * k + 1
        theta[k] += 0.1 * (noise % 2147483647 % 1009) / 1009
