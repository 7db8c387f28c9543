from dataclasses import replace

import numpy as np
import pytest

from benchmarks.blend_streams import generate, publish, thinned
from tests.blend.oracles import learned, loss_of, optimum
from tidemix.blend.backtest import backtest
from tidemix.blend.learner import Blend
from tidemix.blend.settings import BlendSettings
from tidemix_protocol import ScoreBatch
from tidemix_protocol.errors import TidemixError

STREAM = generate(5000)


@pytest.mark.parametrize(
    "batch",
    [
        STREAM,
        thinned(STREAM, 0.3, np.random.default_rng(0)),
        replace(STREAM, weights=np.where(STREAM.labels, 1.0, 3.0)),
        generate(5000, rate=0.6, classes=3),
    ],
    ids=["plain", "missing", "weighted", "3 classes"],
)
def test_the_best_fixed_blend_is_scipys(batch):
    result, (weights, least) = backtest([batch]), optimum(batch)
    assert result.hindsight.log_loss == pytest.approx(least, abs=1e-6)
    assert result.hindsight_weights == pytest.approx(weights, abs=0.01)
    excess = (loss_of(batch, {}) - least) * batch.weights.sum()
    assert result.uniform.regret == pytest.approx(excess, abs=0.02)


def test_each_record_is_scored_before_it_is_learned():
    batch, blend, losses = STREAM[:300], Blend(), []
    for row in range(len(batch)):
        losses.append(loss_of(batch[row : row + 1], blend.weights))
        blend.learn(batch[row : row + 1])
    assert backtest([batch]).online.log_loss == pytest.approx(np.mean(losses))


def test_each_snapshot_scores_the_records_after_it():
    tables = [{}, *(each.snapshot.weights for each in publish(Blend(), STREAM, 500))]
    losses = [loss_of(STREAM[500 * n : 500 * n + 500], tables[n]) for n in range(10)]
    result = backtest([STREAM[:777], STREAM[777:]], BlendSettings(publish_records=500))
    assert result.served.log_loss == pytest.approx(np.mean(losses))
    assert result.weights == pytest.approx(learned(STREAM).weights, abs=0.02)


def test_a_model_is_judged_on_the_records_that_it_scored():
    scores = {"a": [0.5, 0.5, 0.5], "b": [0.8, np.nan, 0.4]}
    quality = backtest([ScoreBatch.from_arrays([1, 1, 0], scores)]).models["b"]
    loss = -np.log(0.8 * 0.6) / 2
    assert (quality.records, quality.log_loss) == (2, pytest.approx(loss))
    assert quality.normalized_entropy == pytest.approx(loss / np.log(2))
    assert quality.calibration == pytest.approx(1.2)


def test_refused_and_weightless_records_are_left_out():
    odd, idle = generate(1, classes=3), replace(STREAM[:10], weights=np.zeros(10))
    result, plain = backtest([STREAM[:50], odd, idle, STREAM[50:]]), backtest([STREAM])
    assert (result.refused, result.records) == (1, len(STREAM) + 10)
    assert (result.online, result.models) == (plain.online, plain.models)


def test_an_odd_first_record_is_left_out():
    result = backtest([generate(1, classes=3), STREAM])
    assert result.online == backtest([STREAM[1:]]).online


def test_nothing_to_learn_is_an_error():
    with pytest.raises(TidemixError, match="nothing to backtest"):
        backtest([])


def test_one_enormous_weight_does_not_decide_the_figures():
    batch = generate(6000)
    weights = np.where(np.arange(6000) == 3000, 1e12, 1.0)
    clean, odd = backtest([batch]), backtest([replace(batch, weights=weights)])
    assert odd.hindsight.log_loss == pytest.approx(clean.hindsight.log_loss, rel=0.1)
    assert odd.hindsight_weights == pytest.approx(clean.hindsight_weights, abs=0.15)
