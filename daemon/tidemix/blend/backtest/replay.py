"""Runs the daemon's own learner on recorded scores, and serves each record as a scorer would.

This is progressive validation (Blum, Kalai and Langford, 1999) with delayed labels: a record is
served by the newest snapshot whose labels had all arrived by its time.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tidemix.blend.backtest.history import History, Outcomes, join, outcomes
from tidemix.blend.importance import MIN_WEIGHT
from tidemix.blend.job import BlendLearner
from tidemix.blend.learner import Blend
from tidemix.blend.settings import BlendSettings
from tidemix.state.checkpoint import Checkpoint
from tidemix_protocol import ScoreBatch, Snapshot
from tidemix_protocol.arrays import Floats, Integers, Mask
from tidemix_protocol.batch import NO_TIME, by_class
from tidemix_protocol.errors import TidemixError

# On Kafka each snapshot has a new features' model, so only a long backtest lets them share one.
_SNAPSHOTS_PER_AGE = 32


class Replayed(NamedTuple):
    history: History
    predicted: Outcomes
    served: Outcomes
    online: Outcomes
    blend: Blend
    """As it stands in the end."""
    refused: int


class _Sheet(NamedTuple):
    """What is noted of one batch, row by row."""

    batch: ScoreBatch
    counts: Mask
    """Whether the record was accepted, has a weight, and could be served."""
    predicted: Floats
    served: Floats
    online: Floats


class _Scorer:
    """Holds each snapshot back until the record at which it would have arrived."""

    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self.coming: deque[tuple[int, Snapshot]] = deque()

    def serve(self, sheet: _Sheet, rows: range, offset: int) -> None:
        """`offset` is the number of the batch's first record in the whole stream."""
        start = rows.start
        while start < rows.stop:
            while self.coming and self.coming[0][0] <= offset + start:
                self._snapshot = self.coming.popleft()[1]
            stop = min(rows.stop, self.coming[0][0] - offset) if self.coming else rows.stop
            if self._base_rate() is None:  # A scorer has no answer yet for features alone.
                sheet.counts[start:stop] &= _has_score(sheet.batch[start:stop])
            counted = start + np.flatnonzero(sheet.counts[start:stop])
            if len(counted):
                sheet.predicted[counted], sheet.served[counted] = self._score(sheet.batch[counted])
            start = stop

    def _score(self, batch: ScoreBatch) -> tuple[Floats, Floats]:
        """By `predict`, and by `blend`, for which the base rate stands in if there is no score."""
        scores, scored = batch.by_model(), _has_score(batch)
        snapshot = self._snapshot or Snapshot(
            version=0, weights=dict.fromkeys(scores, 1 / len(scores))
        )
        predicted = snapshot.predict_batch(scores, batch.by_segment(), batch.features)
        blended = np.full_like(predicted, self._base_rate() or np.nan)
        if scored.any():
            batch = batch if scored.all() else batch[scored]
            blended[scored] = snapshot.blend_batch(batch.by_model(), batch.by_segment())
        return by_class(predicted, 1), by_class(blended, 1)

    def _base_rate(self) -> float | None:
        correction = self._snapshot.correction if self._snapshot else None
        return correction.base_rate if correction else None


def _has_score(batch: ScoreBatch) -> Mask:
    return np.asarray(~np.isnan(batch.scores[:, :, 0]).all(axis=1))


def replay(batches: Sequence[ScoreBatch], settings: BlendSettings, delay: timedelta) -> Replayed:
    learner, scorer, refused = BlendLearner(settings, Checkpoint({})), _Scorer(), 0
    blend, classes = learner.blend, learner.blend.classes
    offsets = [0, *accumulate(map(len, batches))]
    arrivals = _label_arrivals(batches, offsets[-1], delay)
    counts = np.zeros(offsets[-1], np.bool_)
    sheets: list[_Sheet] = []
    previewed = 0
    for batch, offset in zip(batches, offsets, strict=False):
        predicted, served = np.zeros((2, len(batch), batch.scores.shape[2]))
        own = counts[offset : offset + len(batch)]
        sheets.append(sheet := _Sheet(batch, own, predicted, served, np.zeros(len(batch))))
        start = 0
        while start < len(batch):
            if delay:
                previewed = _preview(
                    blend, batches, offsets, previewed, int(arrivals[offset + start])
                )
            stop, learned = learner.learn_to_snapshot(
                batch, start, _SNAPSHOTS_PER_AGE, sheet.online
            )
            if blend.classes != classes:  # the first few records had another number of classes
                classes, scorer, counts[:] = blend.classes, _Scorer(), False
            own[start:stop] = batch.weights[start:stop] > MIN_WEIGHT
            own[[refusal.row for refusal in learned.refusals]] = False
            refused += len(learned.refusals)
            scorer.serve(sheet, range(start, stop), offset)
            if learned.messages and learner.snapshot:
                scorer.coming.append((int(arrivals[offset + stop - 1]), learner.snapshot))
            start = stop
    if not counts.any():
        raise TidemixError(
            "There is nothing to backtest: no record with a weight was accepted, or none has a "
            "score and there are too few for a snapshot."
        )
    labelled = np.searchsorted(arrivals[counts], np.flatnonzero(counts), side="right")
    return _gather([sheet for sheet in sheets if sheet.counts.any()], labelled, blend, refused)


def _preview(
    blend: Blend, batches: Sequence[ScoreBatch], offsets: list[int], start: int, stop: int
) -> int:
    """Show the blend the scores that have come while it waited for a label. Returns `stop`."""
    for number in range(bisect_right(offsets, start) - 1, bisect_left(offsets, stop)):
        blend.preview(batches[number][max(start - offsets[number], 0) : stop - offsets[number]])
    return stop


def _label_arrivals(batches: Sequence[ScoreBatch], records: int, delay: timedelta) -> Integers:
    """For each record, the number of the first one that is served after its label has come."""
    following = np.arange(1, records + 1)
    if not delay or not records:
        return following
    times = np.concatenate([batch.times for batch in batches])
    dated = times != NO_TIME
    if not dated.any():
        raise TidemixError("--delay needs the records' times. Name their field with scores.ts.")
    # The nth record comes at the nth smallest time, so a wrong date moves the others by one place.
    clock = np.sort(times[dated])[np.maximum(np.cumsum(dated) - 1, 0)]
    due = clock + delay // timedelta(milliseconds=1)
    return np.asarray(np.maximum(following, np.searchsorted(clock, due)))


def _gather(sheets: list[_Sheet], labelled: Integers, blend: Blend, refused: int) -> Replayed:
    batches = [one.batch if one.counts.all() else one.batch[one.counts] for one in sheets]
    history = join(batches, labelled)
    predicted = np.concatenate([sheet.predicted[sheet.counts] for sheet in sheets])
    served = np.concatenate([sheet.served[sheet.counts] for sheet in sheets])
    online = np.concatenate([sheet.online[sheet.counts] for sheet in sheets])
    # The learner tells only the true label's probability, which with two classes gives the other.
    positive = (
        np.where(history.labels, online, 1 - online) if blend.classes == 2 else online * np.nan
    )
    return Replayed(
        history,
        outcomes(predicted, history.labels),
        outcomes(served, history.labels),
        Outcomes(online, positive),
        blend,
        refused,
    )
