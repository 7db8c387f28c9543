import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from benchmarks.blend_streams import generate, inverted, publish, relabel, rescore, thinned
from tests.blend.oracles import learned, loss_of
from tidemix.blend.learner import Blend
from tidemix.blend.settings import BlendSettings
from tidemix.blend.stored import BlendState
from tidemix.state.codec import pack, unpack

STREAM = generate(20_000)


def eventful():
    """Absent scores, importance, segments and times; a model joins, breaks, and the labels fail."""
    rng, rows = np.random.default_rng(0), np.arange(4000)
    batch = rescore(thinned(STREAM[:4000], 0.1, rng), "good", STREAM.scores[:4000, 1])
    batch = rescore(batch, "poor", np.nan, rows < 700)
    batch = rescore(batch, "best", batch.scores[2000:, 0, ::-1], rows >= 2000)
    return replace(
        relabel(batch, np.where(rows // 500 == 6, 0, batch.labels)),
        weights=rng.choice([0.0, 1.0, 2.5], 4000, p=[0.05, 0.8, 0.15]),
        times=rows * 50,
        segment_names=("a", "b", "c"),
        segments=rng.integers(-1, 3, 4000),
    )


def reordered(batch):
    return replace(
        batch,
        models=batch.models[::-1],
        scores=batch.scores[:, ::-1],
        segment_names=batch.segment_names[::-1],
        segments=np.where(batch.segments < 0, -1, 2 - batch.segments),
    )


def outputs(cuts):
    batch, blend, messages, published = eventful(), Blend(), [], 0
    for number, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(batch)], strict=True)):
        piece, row = reordered(batch[start:stop]) if number % 2 else batch[start:stop], 0
        while row < len(piece):
            row, _, sudden = blend.advance(piece, row, published + 250 - blend.records)
            if sudden or blend.records == published + 250:
                messages.append(blend.snapshot().encode())
                published = blend.records
        blend = Blend.restore(unpack(pack(blend.state()), BlendState), BlendSettings())
    return messages


@settings(max_examples=20)
@given(st.lists(st.integers(0, 4000), min_size=1, max_size=8).map(sorted))
def test_cuts_restarts_and_the_order_of_names_change_no_byte(cuts):
    whole = outputs([])
    assert any(b'"held":true' in message for message in whole)
    assert outputs(cuts) == whole


def test_a_snapshot_tells_its_version_records_and_time():
    blend = learned(eventful())
    blend.snapshot()
    snapshot = Blend.restore(blend.state()).snapshot(3, {"0": 4000}, published_at=17)
    assert (snapshot.generation, snapshot.version, snapshot.records) == (3, 2, 4000)
    assert (snapshot.ts, snapshot.published_at, snapshot.offsets) == (3999 * 50, 17, {"0": 4000})


def test_a_pin_outlasts_a_restart_while_learning_goes_on():
    blend = learned(eventful()[:2000])
    pinned = blend.snapshot()
    blend.pin(pinned)
    blend, broken = Blend.restore(unpack(pack(blend.state()), BlendState)), inverted(STREAM, "best")
    last = [publish(blend, broken) for _ in range(3)][-1][-1].snapshot
    assert (last.weights, last.segments, last.pinned_version) == (
        pinned.weights,
        pinned.segments,
        1,
    )
    assert last.log_loss.blend == pytest.approx(loss_of(broken, pinned.weights), rel=0.02)
    blend.unpin()
    snapshot = blend.snapshot()
    assert snapshot.pinned_version is None
    assert snapshot.weights["best"] == 0.0


def test_the_measures_are_those_worked_out_by_hand():
    # The same 16 records over and over, so that forgetting changes no mean.
    weights = np.tile([1.0, 1.0, 3.0, 1.0], 4)
    batch = relabel(replace(STREAM[:16], weights=weights), np.arange(16) % 3 == 0)
    batch = rescore(batch, "poor", np.nan, np.arange(16) % 2 == 0)
    snapshot = learned(batch[np.arange(64_000) % 16]).snapshot()
    for model, rows in (("best", slice(None)), ("poor", slice(1, None, 2))):
        part = batch[rows]
        rate = np.average(part.labels, weights=part.weights)
        predicted = np.average(part.scores[:, batch.models.index(model), 1], weights=part.weights)
        loss, entropy = loss_of(part, {model: 1}), -np.log(rate**rate * (1 - rate) ** (1 - rate))
        assert snapshot.log_loss.models[model] == pytest.approx(loss, rel=1e-4)
        assert snapshot.normalized_entropy.models[model] == pytest.approx(loss / entropy, rel=1e-4)
        assert snapshot.calibration.models[model] == pytest.approx(predicted / rate, rel=1e-4)
    assert snapshot.log_loss.uniform == pytest.approx(loss_of(batch, {}), rel=1e-4)


def test_measures_that_need_a_click_are_absent_until_one_comes():
    snapshot = learned(relabel(STREAM[:100], 0)).snapshot()
    assert snapshot.log_loss.blend > 0
    assert snapshot.calibration.blend is snapshot.normalized_entropy.blend is None


@pytest.mark.parametrize("setting", ["publish_seconds", "publish_records"])
@pytest.mark.parametrize("value", [0, -1])
def test_a_setting_of_zero_or_below_is_refused(setting, value):
    with pytest.raises(ValidationError, match=setting):
        BlendSettings(**{setting: value})


@pytest.mark.parametrize("through_a_replica", [False, True])
def test_a_snapshot_takes_a_leap_in_time_only_once_more_records_confirm_it(through_a_replica):
    later, blend, dates = 60 * 86_400_000, Blend(), []
    for time in (1000, later, 2000, later, later + 1, later + 2):
        replica = Blend.restore(blend.state())
        replica.learn(replace(STREAM[:1], times=np.array([time])))
        if through_a_replica:
            blend.merge(replica.take_delta())
        else:
            blend = replica
        dates.append(blend.snapshot().ts)
    assert dates == [1000, 1000, 2000, 2000, 2000, later + 1]


def test_a_date_after_the_wall_time_is_never_a_snapshots():
    blend = Blend()
    blend.now = 5000
    blend.learn(replace(STREAM[:500], times=np.where(np.arange(500), 10**13, 1000)))
    assert blend.snapshot().ts == 1000


@pytest.mark.parametrize("number", [np.nan, np.inf])
@pytest.mark.parametrize("array", ["ftrl.half_curvature", "ftrl.mixed", "measures.label_weight"])
def test_numbers_that_are_not_finite_in_the_state_do_not_stop_the_learning(array, number):
    state = learned(eventful()).state()
    state.arrays[array][...] = number
    blend = Blend.restore(state)
    assert sum(blend.snapshot().weights.values()) == pytest.approx(1.0)
    blend.learn(STREAM)
    assert blend.snapshot().weights == pytest.approx(learned(STREAM).weights, abs=0.01)


@pytest.mark.parametrize("array", ["ftrl.mixed", "correction.mixed"])
def test_a_number_that_stops_being_finite_reaches_no_snapshot(array):
    blend = learned(STREAM)
    before = blend.snapshot()
    blend._engine.named.arrays[array][0] = np.nan
    after = blend.snapshot()
    assert after.version == before.version + 1
    assert after.weights == dict.fromkeys(before.weights, 1 / len(before.weights))


@pytest.mark.parametrize(("rate", "kept"), [(0.01, 0.001), (0.2, 0.002)])
def test_heavy_weights_that_recur_are_measured_in_full(rate, kept):
    full, rng = generate(20_000, rate=0.5), np.random.default_rng(0)
    chances = np.where(full.labels, rate, (1 - rate) * kept)
    sample = full[rng.choice(20_000, 2000, p=chances / chances.sum())]
    sample = replace(sample, weights=np.where(sample.labels, 1.0, 1 / kept))
    # The same records over and over, so that forgetting changes no mean.
    snapshot = learned(sample[np.arange(60_000) % 2000]).snapshot()
    predicted = np.average(sample.scores[:, 0, 1], weights=sample.weights)
    observed = np.average(sample.labels, weights=sample.weights)
    assert snapshot.log_loss.models["best"] == pytest.approx(loss_of(sample, {"best": 1}), rel=0.03)
    assert snapshot.calibration.models["best"] == pytest.approx(predicted / observed, rel=0.05)


@pytest.mark.parametrize("rows", [[0], [1], [19_000], [100, 5000, 19_000]])
def test_a_few_enormous_weights_do_not_skew_the_published_loss(rows):
    weights, labels = STREAM.weights.copy(), STREAM.labels.copy()
    weights[rows], labels[rows] = 1e12, 1
    snapshot = learned(replace(STREAM, weights=weights, labels=labels)).snapshot()
    assert snapshot.log_loss.uniform == pytest.approx(
        learned(STREAM).snapshot().log_loss.uniform, rel=0.002
    )


def test_the_stored_names_of_the_arrays_stay_as_they_are():
    stored = {name: list(array.dtype.names or ()) for name, array in Blend().state().arrays.items()}
    assert stored == json.loads(Path(__file__).with_name("stored_arrays.json").read_text())
