import numpy as np
import pytest

from benchmarks.blend_streams import distance, generate, inverted, publish, relabel
from tests.blend.oracles import gap, learned
from tidemix.blend.learner import Blend
from tidemix.blend.settings import BlendSettings

STREAM = generate(30_000)
LATER = generate(50_000, seed=1)
FAULTS = {"all 0": np.zeros_like, "all 1": np.ones_like, "inverted": lambda labels: 1 - labels}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("rate", "records"), [(0.5, 30_000), (0.2, 30_000), (0.002, 200_000)])
def test_an_outage_is_held_and_not_learned(fault, rate, records):
    good, later = generate(records, rate=rate), generate(50_000, seed=1, rate=rate)
    blend = learned(good)
    before = blend.snapshot().weights
    during = publish(blend, relabel(later, FAULTS[fault](later.labels)))
    first = next(i for i, each in enumerate(during) if each.snapshot.held)
    assert during[first].sudden
    assert all(each.snapshot.held for each in during[first:])
    assert max(distance(before, each.snapshot.weights) for each in during) < 0.1
    release = next(each for each in publish(blend, later) if not each.snapshot.held)
    assert release.sudden
    assert distance(blend.weights, learned(good, later).weights) < 0.1


def test_an_outage_and_the_backlog_of_clicks_after_it_are_held_however_long():
    blend = learned(STREAM)
    before = blend.weights
    for labels in [0] * 20 + [1]:
        blend.learn(relabel(LATER, labels))
        assert blend.snapshot().held
    assert distance(before, blend.weights) < 0.05


def test_a_label_stuck_on_one_of_seven_classes_is_held():
    batch = generate(5000, rate=6 / 7, classes=7)
    assert learned(batch, relabel(batch[:200], 3)).snapshot().held


def test_the_measures_show_the_outage():
    assert learned(STREAM, relabel(LATER, 0)).snapshot().calibration.blend > 5


@pytest.mark.parametrize("kept", [0.5, 0.05])
def test_a_lasting_fall_in_clicks_is_learned_with_no_operator(kept):
    fewer = relabel(LATER, LATER.labels * (np.random.default_rng(0).random(len(LATER)) < kept))
    run = publish(learned(STREAM), fewer)
    assert any(each.snapshot.held for each in run) == (kept < 0.5)
    assert not run[-1].snapshot.held
    assert gap(fewer, run[-1].snapshot.weights) < 1e-3


def test_inverted_models_are_not_taken_for_inverted_labels():
    blend, broken = learned(generate(30_000, rate=0.5)), generate(2000, seed=1, rate=0.5)
    for model in ("best", "good", "poor"):
        broken = inverted(broken, model)
    assert not any(each.snapshot.held for each in publish(blend, broken))
    assert blend.weights["fair"] > 0.7


def test_good_labels_after_a_bad_start_are_not_held():
    for fault in FAULTS.values():
        blend = learned(relabel(STREAM, fault(STREAM.labels)), LATER)
        assert not blend.snapshot().held
        assert gap(LATER, blend.weights) < 1e-3


def test_a_quiet_spell_that_the_models_foresee_is_not_held():
    night = generate(20_000, seed=2, rate=0.001)
    assert not any(each.snapshot.held for each in publish(learned(STREAM), night))


def test_without_the_guard_an_outage_is_learned():
    held = learned(STREAM, relabel(LATER[:1000], 1))
    blend = Blend.restore(held.state(), BlendSettings(guard=False))
    assert not blend.snapshot().held
    blend.learn(relabel(LATER, 1))
    assert distance(blend.weights, held.weights) > 1
