"""Copies the records of a batch into the minibatch."""

import math
from typing import NamedTuple

import numpy as np

from tidemix.blend import importance
from tidemix.blend.features.notes import Notes
from tidemix.blend.minibatch import (
    FIRST_MODEL,
    FLOOR,
    MAX_SIZE,
    NO_SEGMENT,
    SERVED,
    UNIFORM,
    Minibatch,
    blend_record,
)
from tidemix.blend.order import backfill, bursts
from tidemix.blend.state import State
from tidemix.blend.workspace import Workspace
from tidemix.kernel import inlined, inner
from tidemix_protocol.arrays import Floats, Integers
from tidemix_protocol.batch import NO_TIME

ABSENT = -1
"""The column of a model that a batch lacks."""
NEW_SEGMENT = -2
"""The row of a segment that is to be given one."""

NO_OBSTACLE, NEEDS_NAME, RUN_ENDED = range(3)
"""What stopped `gather`."""


class Rows(NamedTuple):
    """The arrays of a ScoreBatch, and where its names are in the state."""

    scores: Floats
    labels: Integers
    importance: Floats
    times: Integers
    segments: Integers
    columns: Integers
    """For each model of the state, its column of `scores`."""
    new_columns: Integers
    """The columns of the models that are to be given a row."""
    segment_rows: Integers
    """For each of the batch's segments its row, and NO_SEGMENT at the end."""
    online: Floats
    """Unless empty, it gets each record's probability of its label before that is learned."""


_NONE = np.zeros(0, np.int64)
NO_ROWS = Rows._make([np.zeros((0, 0, 0)), _NONE, np.zeros(0), *[_NONE] * 5, np.zeros(0)])


@inner
def gather(
    state: State,
    work: Workspace,
    rows: Rows,
    notes: Notes,
    span: tuple[int, int],
    full: int,
    latest: int,
) -> tuple[int, int]:
    """Take rows of the `span` until the minibatch is `full`. Returns the next, and the obstacle."""
    minibatch, (row, stop), obstacle = state.minibatch, span, NO_OBSTACLE
    first = size = minibatch.filled.size
    while row < stop and size < full:
        at, i = np.uint64(row), np.uint64(size)
        label, segment = rows.labels[at], rows.segment_rows[rows.segments[at]]
        if segment == NEW_SEGMENT or _needs_model(rows, at):
            obstacle = NEEDS_NAME
            break
        if rows.importance[at] > importance.MIN_WEIGHT:
            if bursts.ends_run(state.bursts.runs, label):
                obstacle = RUN_ENDED
                break
            time = rows.times[at] if rows.times[at] <= latest else NO_TIME
            minibatch.ages[i] = backfill.age_of(state.backfill, time, label, segment)
            minibatch.importance[i] = importance.cut_one(rows.importance[at], state.usual_weight)
            minibatch.labels[i], minibatch.segments[i] = label, segment
            work.batch_rows[i], notes.in_minibatch[i] = at, MAX_SIZE + row
            size += 1
        row += 1
    minibatch.filled.size = size
    _copy_scores(rows, work.batch_rows, minibatch, first)
    _note_served_weights(state, work.served_weights, first)
    _blend_new(state, work, first)
    for new in range(first, size if len(rows.online) else 0):
        rows.online[work.batch_rows[new]] = _online_probability(state, new)
    return row, obstacle


@inlined
def _needs_model(rows: Rows, row: np.uint64) -> bool:
    """Whether a record has a model that is to be given a row, or only models that have none."""
    for i in range(len(rows.new_columns)):
        if not math.isnan(rows.scores[row, rows.new_columns[i], 0]):
            return True
    for m in range(len(rows.columns)):
        if rows.columns[m] != ABSENT and not math.isnan(rows.scores[row, rows.columns[m], 0]):
            return False
    for column in range(rows.scores.shape[1]):
        if not math.isnan(rows.scores[row, column, 0]):
            return True
    return False


@inlined
def _copy_scores(rows: Rows, batch_rows: Integers, minibatch: Minibatch, first: int) -> None:
    """Indexes are unsigned, which spares numba the check for an index from the end."""
    new = range(np.uint64(first), np.uint64(minibatch.filled.size))
    scores, shifted = rows.scores, minibatch.scores.shape[1]
    labelled, positive = minibatch.label_probability, minibatch.positive_probability
    for m in range(len(rows.columns)):
        of_label, of_positives = labelled[FIRST_MODEL + m], positive[FIRST_MODEL + m]
        column, in_batch = np.uint64(rows.columns[m]), rows.columns[m] != ABSENT
        for i in new:
            row, label = np.uint64(batch_rows[i]), np.uint64(minibatch.labels[i])
            of_label[i] = scores[row, column, label] if in_batch else math.nan
            of_positives[i] = 1.0 - scores[row, column, 0] if in_batch else math.nan
    for m in range(len(rows.columns)):  # Apart from the copying, this uses vector instructions.
        of_label, of_positives = labelled[FIRST_MODEL + m], positive[FIRST_MODEL + m]
        for i in new:
            present = not math.isnan(of_positives[i])
            of_label[i] = max(of_label[i], FLOOR) if present else 0.0
            of_positives[i] = of_positives[i] if present else 0.0
        if shifted == 1:
            for i in new:
                minibatch.scores[m, 0, i] = of_positives[i]
        for k in range(shifted if shifted > 1 else 0):
            for i in new:
                row, column = np.uint64(batch_rows[i]), np.uint64(rows.columns[m])
                minibatch.scores[m, k, i] = scores[row, column, k] if of_label[i] else 0.0


@inlined
def _note_served_weights(state: State, weights: Floats, first: int) -> None:
    new = range(np.uint64(first), np.uint64(state.minibatch.filled.size))
    for m in range(len(weights)):
        weight = state.served[0, m]
        for i in new:
            weights[m, i] = weight
    if len(state.served) > 1:
        for i in new:
            for m in range(len(weights)):
                weights[m, i] = state.served[1 + state.minibatch.segments[i], m]


@inlined
def _blend_new(state: State, work: Workspace, first: int) -> None:
    """Find the new records' uniform and served blends."""
    minibatch, base_rate = state.minibatch, state.correction.served.base_rate[0]
    of_label, of_positives = minibatch.label_probability, minibatch.positive_probability
    weights, total = work.served_weights, work.total
    new = range(np.uint64(first), np.uint64(minibatch.filled.size))
    for blend in (UNIFORM, SERVED):
        label_sum, positive_sum = of_label[blend], of_positives[blend]
        for i in new:
            total[i], label_sum[i], positive_sum[i] = 0.0, 0.0, 0.0
        for m in range(len(weights)):
            label, positive = of_label[FIRST_MODEL + m], of_positives[FIRST_MODEL + m]
            weight = work.ones if blend == UNIFORM else weights[m]
            for i in new:
                total[i] += weight[i] * (label[i] > 0.0)
                label_sum[i] += weight[i] * label[i]
            for i in new:
                positive_sum[i] += weight[i] * positive[i]
        for i in new:
            label_sum[i], positive_sum[i] = label_sum[i] / total[i], positive_sum[i] / total[i]
        for i in new:
            if total[i] == 0.0 and blend == SERVED:
                label_sum[i], positive_sum[i] = of_label[UNIFORM, i], of_positives[UNIFORM, i]
            elif total[i] == 0.0:  # It has features alone.
                label_sum[i] = max(base_rate if minibatch.labels[i] else 1.0 - base_rate, FLOOR)
                positive_sum[i] = base_rate


@inlined
def _online_probability(state: State, i: int) -> float:
    scores, segment = state.minibatch.label_probability, state.minibatch.segments[i]
    online = blend_record(scores, i, state.learners.mixed)[0]
    if segment != NO_SEGMENT:
        own = blend_record(scores, i, state.segments.weights[segment])[0]
        online += state.segments.mixing_weights[segment] * (own - online)
    return online
