"""What a release stored for the join, for features and for a named blend opens whole."""

import pytest

from tests import commands
from tests.join.traffic import join_in_sql
from tests.stored.deployment import restore_topics
from tests.stored.fixture import HERE, TOLERANCE, differences, load, tidemix
from tests.stored.joined import BLENDS, RECORDS, Joined

FOLDERS = sorted(HERE.glob("format-*/joined"))
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.parent.name)


def check_all_counts_once(served, recorded):
    for name in BLENDS:
        snapshots, before = served[name]["weights"], recorded[name]["weights"]
        assert [one["version"] for one in snapshots] == [*range(1, len(snapshots) + 1)]
        assert before[-1]["records"] < snapshots[-1]["records"] == RECORDS


@each_format
def test_a_store_serves_what_it_did_and_goes_on_as_if_it_had_not_stopped(folder, tmp_path):
    old, recorded = Joined(folder, tmp_path).unpack_store(), load(folder / "served-files.json")
    old.learn_files(1)
    assert [*differences(recorded, old.served(), TOLERANCE["blend"])] == []

    old.learn_files(2)
    pinned = old.served()["sales"]["predicted"]
    assert [*differences(recorded["sales"]["predicted"], pinned, TOLERANCE["blend"])] == []
    tidemix("unpin", *BLENDS["sales"], *old.flags)
    served, fresh = old.served(), Joined(folder, tmp_path / "fresh")
    check_all_counts_once(served, recorded)
    fresh.learn_files(2)
    for name, expected in fresh.served().items():
        near = {"rel_tol": 0.0, "abs_tol": 0.02}
        assert [*differences(expected["predicted"], served[name]["predicted"], near)] == []


@each_format
def test_a_worker_labels_the_open_windows_by_the_clicks_before_its_stop(folder, site, tmp_path):
    old, recorded = Joined(folder, tmp_path, site), load(folder / "served-kafka.json")
    old.send(1)
    restore_topics(site, folder / "topics.msgpack")
    assert [*differences(recorded, old.served(), TOLERANCE["blend"])] == []

    old.send(2)
    said = commands.tidemix("run", "--until-caught-up", *old.flags).stderr
    check_all_counts_once(old.served(), recorded)
    labels, _ = join_in_sql(old.records("impressions"), old.records("clicks"))
    unlearned = [*labels.values()][recorded["clicks"]["weights"][-1]["records"] :]
    assert f"Clicks: {sum(unlearned)} matched" in said
    assert tidemix("replay", "rejected", *old.flags) == []
