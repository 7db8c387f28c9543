"""A file gives its history with no settings, and the store remembers those that were given."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from threading import Event
from zoneinfo import ZoneInfo

import psutil
import pytest

from tests.jobs import ON_FILES, store_with
from tidemix.cli.options import deployment
from tidemix.cli.run import run_files
from tidemix.settings import load
from tidemix.topics.periods.choice import suitable_period
from tidemix.transport.files.backend import StoreBackend
from tidemix_protocol.errors import TidemixError

START = datetime(2026, 1, 5, tzinfo=UTC)
WORDS = ["oil gas pipeline barrel crude", "goal match keeper league coach"]


def rows(days, a_day=40):
    times = [START + timedelta(day + n / a_day) for day in days for n in range(a_day)]
    return [f"{t:%d %b %Y %H:%M},{WORDS[n % 2]} item{t:%d%H%M}" for n, t in enumerate(times)]


def learn(store, paths, *assignments):
    run_files(store, {"documents": list(map(str, paths))}, load(assignments), Event())
    return [json.loads(message) for message in StoreBackend(store).read("evolution")]


def write(path, lines, header="sent,wording"):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *lines, ""]))
    return path


def test_any_order_in_any_number_of_files_gives_the_history_of_the_sorted_file(tmp_path):
    lines = rows(range(4))
    history = learn(tmp_path / "sorted.db", [write(tmp_path / "sorted.csv", lines)])
    assert [(one["end"] - one["start"], one["documents"]) for one in history] == [
        (86_400_000, 40)
    ] * 4
    random.Random(0).shuffle(lines)
    assert learn(tmp_path / "one.db", [write(tmp_path / "one.csv", lines)]) == history
    for parts in (3, 40):
        for part in range(parts):
            write(tmp_path / f"{parts}" / f"{part}.csv", lines[part::parts])
        assert learn(tmp_path / f"{parts}.db", [tmp_path / f"{parts}"]) == history


def test_the_period_and_the_order_go_by_the_records_that_are_learned(tmp_path):
    def record(hours, **fields):
        return {"ts": (START + timedelta(hours=hours)).isoformat(), **fields}

    documents = [record(n * 0.6, text=WORDS[n % 2]) for n in range(480)]
    capitals = [{name.upper(): value for name, value in one.items()} for one in documents[300:]]
    textless = [record(n / 100) for n in range(5000)]
    histories = []
    for name, records in (
        ("clean", documents),
        ("capitals", documents[:300] + capitals[::-1]),
        ("textless", documents + textless),
    ):
        path = tmp_path / f"{name}.jsonl"
        path.write_text("".join(f"{json.dumps(one)}\n" for one in records))
        histories.append(learn(tmp_path / f"{name}.db", [path]))
    assert [period["documents"] for period in histories[0]] == [40] * 12
    assert histories[0] == histories[1] == histories[2]


def test_many_files_are_not_open_at_once(tmp_path):
    for day in range(30):
        write(tmp_path / "days" / f"{day}.csv", rows([day], 2))
    before = psutil.Process().num_fds()
    transport = store_with(tmp_path / "a.db", documents=[tmp_path / "days"]).open(
        ON_FILES["topics"]
    )
    transport.restore()
    assert len(transport.poll()) == 30
    assert psutil.Process().num_fds() < before + 10
    transport.close()


def test_a_store_remembers_its_period_zone_and_fields(tmp_path):
    store, header = tmp_path / "a.db", "sent,title,body"
    first, second = (
        write(tmp_path / f"{day}.csv", [f"{row},more" for row in rows([day], 1000)], header)
        for day in (0, 1)
    )
    with pytest.raises(TidemixError, match="typo"):
        learn(store, [first], "documents.text=typo")
    learn(
        store,
        [first],
        "documents.text=title,body",
        "topics.timezone=Asia/Tokyo",
        "topics.period=1d",
    )
    history = learn(store, [second])
    tokyo = round(START.timestamp() * 1000) - 9 * 3_600_000
    assert [one["start"] for one in history] == [tokyo, tokyo + 86_400_000]
    with deployment(store, None, None, None) as (_, settings):
        assert (settings.zone.key, settings.documents.text) == ("Asia/Tokyo", ("title", "body"))
    assert len(learn(store, [write(tmp_path / "usual.csv", rows([2]), "ts,text")])) == 3


@pytest.mark.parametrize(
    ("apart", "each", "count", "period"),
    [
        (timedelta(minutes=1), 1, 3000, "1h"),
        (timedelta(minutes=30), 1, 3000, "1d"),
        (timedelta(hours=3), 1, 3000, "1w"),
        (timedelta(days=1), 500, 1, "1d"),
        (timedelta(hours=1), 100, 24 * 365, "1d"),
        (timedelta(days=30.5), 100, 12, "1mo"),
        (timedelta(hours=5), 1, 12, "1d"),
    ],
)
def test_the_period_is_the_shortest_that_the_documents_fill(apart, each, count, period):
    times = Counter({round((START + n * apart).timestamp() * 1000): each for n in range(count)})
    assert suitable_period(times, ZoneInfo("UTC")) == period
