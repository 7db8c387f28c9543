"""The demo's data holds what it says was planted."""

import re
from collections import Counter, defaultdict
from itertools import islice

import numpy as np

from tidemix.demo.news import EVENTS, HOUR_MS, make_news, theme_words
from tidemix.demo.scores import BROKEN_HOURS, CLICKLESS_HOURS, make_scores


def test_a_seed_repeats_and_another_differs():
    for make in (make_news, make_scores):
        first, again, other = (list(islice(make(seed, 0), 50)) for seed in (1, 1, 2))
        assert first == again != other


def test_each_planted_event_changes_the_stories_that_are_written_at_its_hour():
    themes = {name: own for name, own in theme_words().items() if name != "filler"}
    written = defaultdict(Counter)
    for document in make_news(3, 0):
        words = set(re.findall("[a-z]+", document.text.lower()))
        story = frozenset(name for name, own in themes.items() if len(words & own) >= 2)
        written[document.ts // HOUR_MS][story] += 1

    def stories(hour):
        return {story for story, documents in written[hour].items() if documents >= 8}

    for event in EVENTS:
        assert stories(event.hour - 1) - stories(event.hour) == set(map(frozenset, event.before))
        assert stories(event.hour) - stories(event.hour - 1) == set(map(frozenset, event.after))


def test_the_best_model_is_useless_while_broken_and_clicks_stop_when_planted():
    records = list(make_scores(3, 0))
    hours = np.array([record.ts // HOUR_MS for record in records])
    labels = np.array([record.label for record in records])
    scores = {m: np.array([record.scores[m] for record in records]) for m in records[0].scores}

    def worth(during):
        rows = np.isin(hours, during)
        return {m: np.corrcoef(p[rows], labels[rows])[0, 1] for m, p in scores.items()}

    for healthy in (worth(range(16)), worth(range(28, 39))):
        assert max(healthy, key=healthy.get) == "deep"
        assert abs(healthy["stale"]) < 0.03
    assert abs(worth(BROKEN_HOURS)["deep"]) < 0.03
    assert set(hours) - set(hours[labels == 1]) == set(CLICKLESS_HOURS)
