"""The blend's charts, and a page with little or nothing to show, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.report.histories import family_history, snapshot
from tidemix_protocol.snapshot import Measure


def test_held_and_pinned_stretches_are_marked_where_they_were(show):
    snapshots = [
        snapshot(v, held=21 <= v < 41, pinned_version=7 if 81 <= v < 91 else None)
        for v in range(1, 102)
    ]
    page = show(snapshots=snapshots)
    expect(page.locator("#weights .stretch")).to_have_text(["held", "pinned to v7"])
    axis = page.locator("#weights .grid path").first.bounding_box()
    held = page.locator("#weights .held rect").bounding_box()
    assert (held["x"] - axis["x"]) / axis["width"] == pytest.approx(0.2, abs=0.01)
    assert held["width"] / axis["width"] == pytest.approx(0.2, abs=0.01)


def test_the_table_follows_the_slider(show):
    newest = snapshot(2, 0.25, segments={"<b>feed": {"fm": 0.9, "dnn": 0.1}})
    page = show(snapshots=[snapshot(1, 0.6), newest])
    expect(page.locator("#readout tr").nth(1)).to_have_text("fm25.0%0.4500")
    expect(page.locator("#readout tr").last).to_have_text("<b>feed90.0%10.0%")
    page.press("#snapshot", "ArrowLeft")
    expect(page.locator("#readout tr").nth(1)).to_have_text("fm60.0%0.4500")


def test_snapshots_without_times_or_losses_lie_along_the_count_of_records(show):
    page = show(snapshots=[snapshot(v, ts=None, log_loss=Measure()) for v in range(1, 11)])
    expect(page.locator("#weights .tick").last).to_have_text("10,000")


def test_one_wild_date_does_not_squeeze_the_rest(show):
    snapshots = [snapshot(v) for v in range(1, 11)]
    snapshots[4].ts = 4_070_908_800_000
    expect(show(snapshots=snapshots).locator("#weights .tick").last).to_have_text("10,000")


def test_only_what_has_been_published_is_shown(show):
    def visible(page):
        return [part for part in ("nothing", "topics", "blend") if page.is_visible(f"#{part}")]

    assert visible(show()) == ["nothing"]
    assert visible(show(family_history())) == ["topics"]
    assert visible(show(snapshots=[snapshot(1)])) == ["blend"]


def test_the_page_loads_nothing_but_itself(page, show):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    show(family_history(), [snapshot(1)])
    page.clock.run_for(60_000)
    assert requests == [page.url]
