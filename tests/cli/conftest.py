from itertools import islice

import msgspec
import pytest

from tests.commands import tidemix
from tidemix.demo.news import make_news
from tidemix.demo.scores import make_scores

START_MS = 1_767_571_200_000  # 2026-01-05T00:00Z


def _write(path, records):
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))
    return path


@pytest.fixture(scope="session")
def scores(tmp_path_factory):
    """6,500 ad scores."""
    records = islice(make_scores(7, START_MS), 6500)
    return _write(tmp_path_factory.mktemp("input") / "scores.jsonl", records)


@pytest.fixture(scope="session")
def news(tmp_path_factory):
    """Twelve hours of news."""
    documents = [each for each in make_news(7, START_MS) if each.ts < START_MS + 12 * 3_600_000]
    return _write(tmp_path_factory.mktemp("input") / "news.jsonl", documents)


@pytest.fixture(scope="session")
def learned(tmp_path_factory, scores, news):
    """A store that has learned both, with tags. A test that would change it takes a copy."""
    store = tmp_path_factory.mktemp("learned") / "store.db"
    tidemix("run", "--store", store, "--scores", scores, "--documents", news, "--set=topics.tags=1")
    return store
