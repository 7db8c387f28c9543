import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from tidemix.topics.bags import Bags, Groups
from tidemix.topics.lda.model import Lda
from tidemix.topics.lda.online_em import UNFITTED, Prior
from tidemix.topics.text.corpus import Corpus
from tidemix.topics.themes.cohesion import Cohesion

PLAIN = Prior(alpha=0.1, beta=0.01, seed=0)


def drawn_from_lda(topics, documents, words=300, length=50):
    rng = np.random.default_rng(0)
    phi = rng.dirichlet(np.full(words, 0.05), topics)
    theta = rng.dirichlet(np.full(topics, 0.1), documents)
    counts = rng.multinomial(length, theta @ phi)
    tokens = np.tile(np.arange(words, dtype=np.int32), documents).repeat(counts.ravel())
    return phi, theta, Bags.of(Corpus(tokens, np.arange(documents + 1) * length))


def learn(lda, bags, memory=5000):
    seen = lda.documents + np.arange(bags.size)
    return lda.learn(bags, 1 / np.minimum(memory, 25 + seen / 4))


def test_bags_have_each_word_once_with_its_count():
    bags = Bags.of(Corpus(np.array([3, 1, 3, 1, 1], np.int32), np.array([0, 3, 3, 5])))
    assert [each.tolist() for each in bags] == [[3, 1, 1], [2, 1, 2], [0, 2, 2, 3]]


def test_one_pass_recovers_planted_topics_and_mixtures():
    phi, theta, bags = drawn_from_lda(4, 4000)
    lda = Lda(PLAIN, 4, 20)
    learn(lda, bags)
    found = np.pad(lda.phi(), ((0, 0), (0, 300 - lda.phi().shape[1])))
    distances = np.abs(phi[:, None] - found).sum(2) / 2
    planted, matched = linear_sum_assignment(distances)
    assert distances[planted, matched].max() < 0.1
    places, weights, *_ = lda.infer(bags)
    inferred = np.stack([(weights * (places == k)).sum(1) for k in matched], 1)
    assert np.abs(inferred - theta).mean() < 0.05


def test_counts_stay_finite_and_consistent_through_many_rescalings():
    _, _, bags = drawn_from_lda(4, 4000)
    lda = Lda(PLAIN, 4, 20)
    learn(lda, bags, memory=20)
    counts, totals, _, frequency, _ = lda.tables
    assert frequency.sum() / lda.scale == pytest.approx(20 * 50, rel=0.01)
    assert totals == pytest.approx(counts.sum(0), rel=1e-3)
    assert totals.sum() == pytest.approx(frequency.sum(), rel=0.01)


def test_top_words_that_are_kept_up_bit_by_bit_are_those_of_a_full_sort():
    _, _, bags = drawn_from_lda(6, 600)
    lda = Lda(PLAIN, 6, 10)
    for first in range(0, 600, 3):
        learn(lda, bags.where(np.arange(600) // 3 == first // 3), memory=30)
        lda.rank()
        assert np.array_equal(lda.top.counts, -np.sort(-lda.tables.counts.T)[:, :10])


@pytest.mark.parametrize("together", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("length", [1, 10])
def test_cohesion_is_the_share_of_documents_that_two_sets_have_in_common(together, length):
    rng = np.random.default_rng(0)
    first = rng.random(50_000) < 0.5
    second = np.where(rng.random(50_000) < together, first, ~first)
    hits = rng.poisson(length * np.stack([first, second], 1))
    words = np.tile(np.arange(2, dtype=np.int32), len(hits)).repeat(hits.ravel())
    bags = Bags(words, np.ones(len(words), np.float32), np.append(0, hits.sum(1).cumsum()))
    assert Cohesion.of(bags, Groups.of([[0], [1]], 2)).value[0, 1] == pytest.approx(
        together, abs=0.03
    )


def test_a_model_that_is_given_a_copys_mixtures_learns_what_it_would_have_found_itself():
    _, _, bags = drawn_from_lda(4, 3000)
    first, rest = bags.part(slice(2000)), bags.part(slice(2000, None))
    alone, helped = Lda(PLAIN, 4, 20), Lda(PLAIN, 4, 20)
    learn(alone, first), learn(helped, first)
    steps, given = np.full(rest.size, 0.01), helped.infer(rest)
    given.coverage[::2] = UNFITTED
    given.weights[::2] = 0
    own, refined = alone.learn(rest, steps), helped.learn(rest, steps, given)
    assert np.abs(alone.phi() - helped.phi()).sum(1).max() < 0.05
    assert np.mean(own.topics[:, 0] == refined.topics[:, 0]) > 0.95
