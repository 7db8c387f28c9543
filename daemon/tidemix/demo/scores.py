"""Two days of made-up ad scores, in which the best model breaks and heals, and clicks stop."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tidemix.demo.news import HOUR_MS, HOURS
from tidemix_protocol.records import ScoreRecord

RECORDS = 144_000
SEGMENTS = ("feed", "search")
# How far each model's log-odds stray from the truth, in each segment.
ERRORS = {"deep": (0.35, 0.6), "trees": (0.8, 0.45), "factors": (0.7, 0.8), "linear": (1.0, 1.0)}
BEST_MODEL = "deep"
USELESS_MODEL = "stale"
BROKEN_HOURS = range(16, 28)
CLICKLESS_HOURS = range(39, 41)


def make_scores(seed: int, start_ms: int) -> Iterator[ScoreRecord]:
    """Yield the records in order of time."""
    random = np.random.default_rng(seed)
    offsets = np.sort(random.integers(HOURS * HOUR_MS, size=RECORDS))
    hours = offsets // HOUR_MS
    segments = (random.random(RECORDS) < 0.3).astype(int)
    log_odds = random.normal(-2.0, 1.3, RECORDS)
    clicks = (random.random(RECORDS) < _sigmoid(log_odds)) & ~np.isin(hours, CLICKLESS_HOURS)

    scores = {
        model: _sigmoid(log_odds + random.normal(0, np.take(errors, segments)))
        for model, errors in ERRORS.items()
    }
    # Shuffled scores look healthy on a dashboard, yet say nothing about their own ad.
    scores[USELESS_MODEL] = random.permutation(scores["linear"])
    broken = np.isin(hours, BROKEN_HOURS)
    scores[BEST_MODEL][broken] = random.permutation(scores[BEST_MODEL][broken])

    rows = np.column_stack(list(scores.values())).clip(1e-4, 1 - 1e-4).round(4).tolist()
    for offset, click, segment, row in zip(
        offsets.tolist(), clicks.tolist(), segments.tolist(), rows, strict=True
    ):
        yield ScoreRecord(
            ts=start_ms + offset,
            label=int(click),
            scores=dict(zip(scores, row, strict=True)),
            segment=SEGMENTS[segment],
        )


def _sigmoid(log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
    probabilities: NDArray[np.float64] = 1 / (1 + np.exp(-log_odds))
    return probabilities
