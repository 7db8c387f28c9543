"""The comparison gives credit only for the right event, of the right stories, at the right time."""

import pytest

from tests.report.histories import HOUR, START, period, snapshot, topic
from tidemix.demo.compare import compare_news, compare_scores

CHESS, FOOTBALL = "chess bishop rook gambit", "rovers goal league penalty"


@pytest.mark.parametrize(
    ("hour", "words", "credited"),
    [(12, CHESS, True), (10, CHESS, False), (20, CHESS, False), (12, FOOTBALL, False)],
)
def test_a_wrong_report_is_both_a_miss_and_an_extra(hour, words, credited):
    history = [period(0, [topic(1, words, state="new")]), period(hour, [topic(1, words, 0, "die")])]
    findings = compare_news(history, START)
    found = [(each.planted, each.found_hour) for each in findings if each.found]
    assert found == [("die: The chess match ends" if credited else None, hour)]
    assert len(findings) == (11 if credited else 12)


def test_a_split_counts_only_if_its_heirs_have_come_apart():
    quake, oil = "earthquake rescue rubble", "pipeline oil spill"

    def credited(*heirs):
        parent = period(8, [topic(1, f"{quake} {oil}", state="new")])
        split = period(
            19, [topic(2 + i, words, 0.1, "split", [1]) for i, words in enumerate(heirs)]
        )
        return [f.planted_hour for f in compare_news([parent, split], START) if f.found]

    assert credited(oil, quake) == [18]
    assert credited(oil, f"{quake} {oil}") == [None]


def hourly(weight, held):
    weights = [{"deep": weight(hour), "other": 1 - weight(hour)} for hour in range(48)]
    return [snapshot(h, ts=START + h * HOUR, weights=weights[h], held=h in held) for h in range(48)]


def test_the_blend_is_credited_at_its_first_answer_and_a_needless_hold_is_shown():
    snapshots = hourly(lambda hour: 0.0 if 17 <= hour < 30 else 0.6, held={5, 6, 40})
    hours = [(each.planted_hour, each.found_hour) for each in compare_scores(snapshots, START)]
    assert hours == [(16, 17), (28, 30), (39, 40), (41, 41), (None, 5)]


def test_a_blend_that_never_moves_finds_nothing():
    findings = compare_scores(hourly(lambda hour: 0.6, held=()), START)
    assert [each.found for each in findings] == [None] * 4
