import csv
import io
import time
from subprocess import PIPE

import pytest

from tests.cli.conftest import START_MS
from tests.commands import replay, start, tidemix, write_lines
from tidemix.cli.replay import Selection
from tidemix.cli.replay import replay as replay_here
from tidemix.transport.files.backend import StoreBackend

HOUR = 3_600_000


@pytest.mark.parametrize(
    "flags",
    [
        ["--from", "2026-01-05T03:00Z", "--to", "2026-01-05 06:00"],
        ["--from", START_MS + 3 * HOUR, "--to", (START_MS + 6 * HOUR) // 1000],
        ["--from", "2026-01-05T11:00", "--to", "2026-01-05T14:00", "--set=topics.timezone=PRC"],
        ["--from", "20260105T03", "--to", "20260105T0600"],
    ],
)
def test_a_range_holds_its_start_and_not_its_end(learned, flags):
    periods = replay("evolution", "--store", learned, *flags)
    assert [each["start"] for each in periods] == [START_MS + hour * HOUR for hour in (3, 4, 5)]


def test_a_date_without_hyphens_is_not_taken_for_epoch_seconds(learned):
    assert len(replay("evolution", "--store", learned, "--to", "20260106")) == 12


def test_a_topic_is_shown_from_its_birth_without_its_neighbours(learned):
    history = replay("evolution", "--store", learned)
    born, topic = next((p, t) for p in history[3:] for t in p["topics"] if t["state"] == "new")
    lineage = replay("evolution", "--store", learned, "--topic", topic["id"])
    assert lineage[0]["start"] == born["start"]
    assert lineage[0]["topics"] == [topic]


def test_the_birth_of_a_story_is_found_by_one_of_its_words(learned):
    [period] = replay("evolution", "--store", learned, "--events", "--word", "Earthquake")
    assert (period["start"] - START_MS) // HOUR in (7, 8)  # it is planted in hour 7
    assert [topic["state"] for topic in period["topics"]] == ["new"]


def test_a_reader_that_leaves_early_is_no_failure(learned):
    with start("replay", "tags", "--store", learned, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_speed_spaces_messages_by_their_event_time(learned, monkeypatch, capsys):
    waited = []
    monkeypatch.setattr(time, "monotonic", lambda: sum(waited))
    monkeypatch.setattr(time, "sleep", waited.append)
    replay_here(StoreBackend(learned), Selection("evolution"), 1800, "jsonl", None)
    assert waited == [2.0] * 11
    assert len(capsys.readouterr().out.splitlines()) == 12


@pytest.mark.parametrize("stream", ["evolution", "tags"])
def test_a_table_fits_the_terminal(learned, stream, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    lines = tidemix("replay", stream, "--store", learned, "--format", "table").stdout.splitlines()
    assert lines[1].startswith("2026-01-05 00:")
    assert max(map(len, lines)) <= 100


def test_users_text_can_neither_be_a_formula_nor_steer_the_terminal(tmp_path):
    store, names = tmp_path / "store.db", ["=1+1", " @SUM(A1)", "\x1b[2Jfm"]
    records = [{"label": 1, "scores": dict.fromkeys(names, 0.5)}]
    tidemix("run", "--store", store, "--scores", write_lines(tmp_path / "s.jsonl", records))
    sheet = tidemix("replay", "weights", "--store", store, "--format", "csv").stdout
    models = {row["model"] for row in csv.DictReader(io.StringIO(sheet))}
    assert models == {"'=1+1", "' @SUM(A1)", "\\x1b[2Jfm"}
    assert "\x1b" not in tidemix("replay", "weights", "--store", store, "--format", "table").stdout
