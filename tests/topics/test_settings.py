from datetime import timedelta

import pytest

from tidemix.topics.settings import TopicSettings


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("15m", timedelta(minutes=15)),
        (" 1.5 H", timedelta(minutes=90)),
        ("1w", timedelta(days=7)),
        ("500", 500),
        (500, 500),
    ],
)
def test_a_period_is_a_length_of_time_or_a_count(typed, meant):
    assert TopicSettings(period=typed).period == meant


@pytest.mark.parametrize(("typed", "seconds"), [("90s", 90), (2, 2), ("0.5", 0.5), ("0", 0)])
def test_a_bare_number_elsewhere_is_seconds(typed, seconds):
    assert TopicSettings(idle_close=typed).idle_close.total_seconds() == seconds


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("period", value) for value in ["0", "0h", -5, "1M", "daily", "0.5s", 1.5, True]),
        ("lateness", "-1m"),
        ("lateness", "9999999999999w"),
        ("timezone", "Mars/Olympus"),
        ("timezone", "Europe"),
        ("count", 0),
        ("alpha", 0),
    ],
)
def test_a_setting_that_makes_no_sense_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        TopicSettings(**{name: value})


@pytest.mark.parametrize("typed", ["oil, 地震", '["oil", "地震"]', "oil，地震", ["oil", "地震"]])
def test_stop_words_are_a_list_or_one_string(typed):
    assert TopicSettings(stop_words=typed).stop_words == ("oil", "地震")


def test_settings_survive_being_stored():
    settings = TopicSettings(period="36h", lateness="0", idle_close="1.5s", stop_words="a,b")
    assert TopicSettings(**settings.model_dump(mode="json")) == settings
