"""The join and several blends parse a message once, and each gets what it would have alone."""

import json
from collections import Counter

import pytest

from tests.formats.outcomes import outcomes
from tests.jobs import batch
from tidemix import plan
from tidemix.formats.json import Json
from tidemix.settings import load

SCORES = [{"a": 0.5, "b": 0.25}, {"a": [0.5, 0.5], "b": 0.1}, {"c": [0.2, 0.3, 0.5]}, {"a": 7}, {}]
RECORDS = [
    {
        "id": None if number % 13 == 0 else number if number % 2 else f"i{number}",
        "ts": 1_767_225_600_000 + number,
        "bought": number % 2,
        "scores": SCORES[number % 5],
        "sale_scores": {"s": 0.125},
        "segment": f"site{number % 4}",
        "features": {"ad": f"ad{number % 9}"} if number % 7 else None,
    }
    for number in range(400)
]
LINES = [
    json.dumps(record).encode()[: -9 if record["ts"] % 31 == 0 else None] for record in RECORDS
]


def read_by_all(settings, messages):
    *blends, keys = plan.further_decoders(settings, "impressions")
    [((ids, times), rows)], refusals, *_ = keys.decode(messages)
    fates = [outcomes(one, messages) for one in (plan.score_decoder(settings), *blends)]
    return fates, ids, times.tolist(), rows.tolist(), refusals


@pytest.mark.parametrize(
    ("more", "parses"),
    [
        ([], 1),
        (["blends.sales.label=bought"], 1),
        (["blends.sales.label=bought", "blends.sales.scores=sale_scores"], 2),
        (["join.key=features.ad"], 2),
    ],
)
def test_any_part_of_a_batch_reads_as_it_would_alone(monkeypatch, more, parses):
    settings, calls, parse = load(["join.window=30m", *more]), Counter(), Json.parse
    monkeypatch.setattr(Json, "parse", lambda *given: calls.update(["parse"]) or parse(*given))
    unpack = plan.pipelines(settings, live=True)["blend"].unpack
    read_by_all(settings, *unpack(batch("impressions", [LINES[1], LINES[6]])))
    assert calls["parse"] == parses
    raw = batch("impressions", LINES)
    [shared] = unpack(raw)
    assert read_by_all(settings, shared) == read_by_all(settings, raw)
    assert read_by_all(settings, shared[30:][3:170]) == read_by_all(settings, raw[33:200])
    assert list(shared[30:35].values) == LINES[30:35]


def test_a_key_in_capitals_is_found_beside_scores_that_are_not():
    settings, line = (
        load(["join.window=30m"]),
        b'{"ID": "x", "ts": 1767225600, "scores": {"a": 0.5}}',
    )
    [shared] = plan.pipelines(settings, live=True)["blend"].unpack(batch("impressions", [line]))
    _, ids, _, rows, refusals = read_by_all(settings, shared)
    assert (len(ids), rows, list(refusals)) == (1, [0], [])


def test_features_that_only_a_named_blend_reads_count_once():
    settings = load(["blends.sales.label=bought", "blends.sales.features=context"])
    raw = batch("scores", [b'{"bought": 1, "context": {"ad": "a"}}'] * 80)
    [shared] = plan.pipelines(settings, live=True)["blend"].unpack(raw)
    [(records, _)] = plan.further_decoders(settings, "scores")[0].decode(shared).runs
    assert records.features.starts.tolist() == list(range(81))
