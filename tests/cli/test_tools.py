"""The commands that read a store or a file and learn nothing lasting."""

import json

import numpy as np

from tests.commands import replay, tidemix, write_lines

TEXTS = [
    {"id": "w", "text": "Drought ruins the wheat harvest, say farmers", "tokens": []},
    {"text": ""},
]


def test_infer_tags_each_document_with_topics_of_the_last_period(tmp_path, learned):
    file = write_lines(tmp_path / "new.jsonl", TEXTS)
    wheat, empty = map(json.loads, tidemix("infer", "--store", learned, file).stdout.splitlines())
    last = replay("evolution", "--store", learned)[-1]
    assert (wheat["id"], wheat["as_of"]) == ("w", last["start"])
    assert "wheat" in wheat["tags"]
    assert {id_ for id_, _ in wheat["topics"]} <= {topic["id"] for topic in last["topics"]}
    assert empty["topics"] == []


def test_export_needs_none_of_the_settings_that_the_store_was_made_with(tmp_path, news):
    store, out = tmp_path / "store.db", tmp_path / "lda"
    tidemix("run", "--store", store, "--documents", news, "--set", "topics.count=6")
    file = write_lines(tmp_path / "new.jsonl", TEXTS)
    tidemix("export", "--store", store, "--out", out, "--documents", file)
    words = int((out / "wordmap.txt").read_text().split()[0])
    assert np.loadtxt(out / "model-final.phi").shape == (6, words)
    assert np.loadtxt(out / "model-final.theta").shape == (2, 6)


def test_backtest_ends_with_the_weights_that_a_run_publishes(learned, scores):
    result = json.loads(tidemix("backtest", scores, "--json").stdout)
    served = replay("weights", "--store", learned)[-1]["weights"]
    assert result["records"] == 6500
    assert result["weights"] == served
    assert f"{result['hindsight']['log_loss']:.6f}" in tidemix("backtest", scores).stdout


def test_report_writes_a_page_that_holds_the_topics(tmp_path, learned):
    tidemix("report", "--store", learned, "--out", tmp_path / "report.html")
    assert "wheat" in (tmp_path / "report.html").read_text()
