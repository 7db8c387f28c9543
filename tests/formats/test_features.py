"""The learner hashes features to the tokens that a scorer does."""

import json
from datetime import date

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.formats.outcomes import batch_of, decoder_for
from tidemix.formats.columns import Column
from tidemix.formats.features import hashed
from tidemix_protocol.features import Features

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)

EDGES = [0, -0.0, 0.75, 0.9999999999999999, 3.9999999, 4, -33, 5e-324, 1e308, 2.0**53, 2**53 - 1]
EDGES += [2**53, -(2**63), 2**64 - 1, 10**19, -129, -40_000, -(2**31) - 1, "x" * 40, "é" * 40_000]
texts = st.text(max_size=40)
values = st.one_of(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.sampled_from(EDGES),
    st.lists(texts | st.none(), max_size=20),
)
records = st.lists(st.dictionaries(texts, values, max_size=20) | st.none(), min_size=1, max_size=5)


def tokens(features, rows):
    features = features or Features.from_records([None] * rows)
    return [array.tolist() for array in (features.starts, features.slots, features.values)]


def never(row, name):
    raise AssertionError(name)


@seeded
@given(records)
@example([{f"edge{index}": value for index, value in enumerate(EDGES)}])
@example([{"huge": 10**400, "small": -(2**63) - 1}, {"plain": 1.5}])
def test_json_features_get_the_tokens_of_a_scorer(features):
    lines = [json.dumps({"label": 1, "scores": {"a": 0.5}, "features": f}) for f in features]
    batch = batch_of([line.encode() for line in lines] * 60)
    [(found, _)] = decoder_for("scores").decode(batch).runs
    rows = len(found)
    assert tokens(found.features, rows) == tokens(Features.from_records(features * 60), rows)


@seeded
@given(st.lists(values.filter(lambda value: value != ""), min_size=1, max_size=5))
def test_a_column_is_a_feature_of_its_name_and_a_map_may_have_numbers_for_names(cells):
    codes = np.array([0, len(cells) - 1, 0])
    columns = [("ad", Column(values=cells, codes=codes)), ("map", Column(values=[{-7: "x"}] * 3))]
    wanted = Features.from_records([{"ad": cells[code], -7: "x"} for code in codes])
    assert tokens(hashed(columns, never), 3) == tokens(wanted, 3)


def test_the_first_value_that_is_no_feature_is_named_and_none_of_it_counts():
    told, cells = [], [{"a": "x"}, {"mixed": ["y", 1], "b": "z", "deep": {"c": 10**30}}]
    found = hashed([("features", Column(values=cells))], lambda *place: told.append(place))
    assert tokens(found, 2) == tokens(Features.from_records([{"a": "x"}, {"b": "z"}]), 2)
    hashed([("raw", Column(values=[None, "", b"\1"]))], lambda *place: told.append(place))
    assert told == [(1, "mixed"), (2, "raw")]


def test_a_long_value_that_many_rows_share_is_hashed_once():
    value, codes = "x" * 500_000, np.arange(20_000) % 3 - 1
    found = hashed([("page", Column(values=[value, 2.5, None], codes=codes))], never)
    each = Features.from_records([None, {"page": value}, {"page": 2.5}])
    assert found.slots[: 2 * len(each.slots)].tolist() == each.slots.tolist() * 2
    assert np.diff(found.starts).tolist() == np.diff(each.starts)[codes + 1].tolist()


def test_a_date_in_a_typed_column_is_the_feature_that_its_text_is():
    found = hashed([("day", Column(values=[date(2026, 1, 5)]))], never)
    assert tokens(found, 1) == tokens(Features.from_records([{"day": "2026-01-05"}]), 1)
