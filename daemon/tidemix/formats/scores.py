"""Columns of any format, turned into checked score records."""

import logging
from collections import Counter
from collections.abc import Collection
from functools import partial
from itertools import pairwise
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from tidemix.formats import cells
from tidemix.formats.columns import Column, Columns, Entries, Grid, Header, Kind, Refusals, Request
from tidemix.formats.decoder import Decoder, Layout, listed, not_found
from tidemix.formats.features import feature_columns, feature_fields, hashed
from tidemix.formats.grids import from_logits, grids_of
from tidemix.formats.layout import score_layout
from tidemix.formats.settings import ScoreFields
from tidemix.learner import Decoded
from tidemix.transport.kafka.settings import RegistrySettings
from tidemix.transport.port import Batch, Source
from tidemix_protocol.arrays import Floats, Integers, Mask
from tidemix_protocol.batch import ScoreBatch, number_segments, quoted, screen

log = logging.getLogger(__name__)

SEGMENT_SEPARATOR = "/"
# Of the models whose scores are left out, so many are counted by name, and the rest as "other".
_MODELS_COUNTED = 32

Labels = Literal["required", "optional", "joined", "unused"]
"""A record with no label is refused, or is passed over; or the batch brings the labels; or the
records are to be predicted, and need neither labels nor weights."""
Run = tuple[ScoreBatch, Integers]
"""Accepted records, and the row of each in the raw batch."""


class ScoreDecoder(Decoder[ScoreFields, ScoreBatch]):
    """A new run starts where the number of classes changes, or after many new models' names."""

    def __init__(
        self,
        fields: ScoreFields,
        zone: ZoneInfo,
        registry: RegistrySettings | None = None,
        labels: Labels = "required",
        taken: Collection[str] = (),
    ) -> None:
        """`taken` are fields that others read, such as another blend's label."""
        fields = fields.waiving(["label", "weight"]) if labels == "unused" else fields
        super().__init__(fields, zone, registry)
        self._labels, self._taken = labels, taken
        self.fitting += (labels, taken)
        self._counted: set[str] = set()
        self._warned_of_features = False

    def lay_out(
        self, source: Source, layout: Layout[ScoreFields], header: Header
    ) -> Layout[ScoreFields]:
        return score_layout(source, layout, header, self._labels == "required", self._taken)

    def request(self, layout: Layout[ScoreFields]) -> Request:
        fields = layout.fields
        classes = [name for columns in layout.classes.values() for name in columns]
        # JSON is parsed fastest if the fields are asked for in the order that it has them.
        usual = [fields.ts, fields.label, fields.weight, *classes]
        kinds: dict[str, Kind] = dict.fromkeys(usual, "number")
        kinds[fields.ts] = "time"
        kinds |= dict.fromkeys(fields.segment, "name")
        scores = (*fields.score_fields, *classes) or (fields.scores,)
        features = feature_fields(fields, [*kinds, *scores])
        kinds |= dict.fromkeys(features, "any")
        if scores == (fields.scores,) and not fields.score_fields:
            return Request(kinds, (*scores, *features), scores=fields.scores)
        return Request(kinds, (*scores, *features), models=fields.score_fields)

    def _records(
        self, batch: Batch, layout: Layout[ScoreFields], columns: Columns
    ) -> Decoded[ScoreBatch]:
        count, refusals, fields = len(batch.positions), columns.refusals, layout.fields
        labels, weights = np.zeros(count), np.ones(count)
        if self._labels != "unused":
            if self._labels != "joined":
                labels = _labels(fields, columns, count, required=self._labels == "required")
            elif batch.labels is not None:
                labels = batch.labels.astype(float)
            weights = cells.numbers(columns.fields.get(fields.weight, Column()), count)
            weights = np.where(np.isnan(weights), 1.0, weights)
        # Those with no label, where that is allowed, pass the checks as 0 and are then left out.
        unlabelled = np.isnan(labels) if self._labels == "optional" else None
        labels = labels if unlabelled is None else np.where(unlabelled, 0.0, labels)
        moments = self._times(batch, layout, columns)
        names, segments = _segments(fields, columns, count)
        features = hashed(
            feature_columns(self.fields, layout, columns), partial(self._warn_of_feature, batch)
        )
        screened, counts = [], Counter[tuple[str, str]]()
        for rows, models, scores in grids_of(_pieces(layout, columns, count), count, refusals):
            own = slice(None) if len(rows) == count else rows
            records, faults, left_out = screen(
                models,
                scores,
                labels[own],
                weights[own],
                moments[own],
                names,
                segments[own],
                features if features is None or len(rows) == count else features[rows],
            )
            for fault in faults:
                row = int(rows[fault.row])
                if row not in refusals and np.isnan(scores[fault.row]).all():
                    _refuse_if_it_names_no_scores(fields, columns, row)
                refusals.add(row, fault.cause, fault.reason)
            if left_out is not None:
                counts += self._count(left_out, models, batch, rows)
            screened.append((records, rows))
        if len(screened) > 1 or refusals:
            screened = _in_order(screened, refusals, count)
        if unlabelled is not None and unlabelled.any():
            kept = ((records, rows, ~unlabelled[rows]) for records, rows in screened)
            screened = [(records[keep], rows[keep]) for records, rows, keep in kept if keep.any()]
        return Decoded(screened, sorted(refusals.values()), counts)

    def _warn_of_feature(self, batch: Batch, row: int, name: str) -> None:
        if not self._warned_of_features:
            self._warned_of_features = True
            message = "%s: features such as %s are left out. Each must be %s."
            kinds = "a string, a number or a list of strings"
            log.warning(message, batch.place(row), listed([name]), kinds)

    def _count(
        self, left_out: Mask, models: tuple[str, ...], batch: Batch, rows: Integers
    ) -> Counter[tuple[str, str]]:
        """How many scores of each model are no probability. A model's first is logged."""
        counts = Counter[tuple[str, str]]()
        for index in np.flatnonzero(left_out.any(axis=0)).tolist():
            model = models[index][:100]
            if model not in self._counted and len(self._counted) < _MODELS_COUNTED:
                self._counted.add(model)
                place = batch.place(int(rows[left_out[:, index].argmax()]))
                message = "%s: model %s gave no probability. Such scores are left out."
                log.warning(message, place, quoted(model))
            label = model if model in self._counted else "other"
            counts["scores_left_out", label] += int(left_out[:, index].sum())
        return counts


def _labels(fields: ScoreFields, columns: Columns, count: int, required: bool) -> Floats:
    labels = cells.numbers(columns.fields.get(fields.label, Column()), count)
    if fields.label_default is not None:
        return np.where(np.isnan(labels), fields.label_default, labels)
    for row in np.flatnonzero(np.isnan(labels)).tolist() if required else ():
        if row not in columns.refusals:
            found, reason = columns.names(row), "the label is missing."
            if fields.label not in found:
                reason = not_found([fields.label], found, "scores.label=NAME")
            advice = " If no label means class 0, use --set scores.label_default=0."
            columns.refusals.add(row, "label", reason + advice)
    return labels


def _segments(
    fields: ScoreFields, columns: Columns, count: int
) -> tuple[tuple[str, ...], Integers]:
    given = [columns.fields.get(name, Column()) for name in fields.segment]
    if all(column.values is None for column in given):
        return (), np.full(count, -1)
    parts = []
    for name, column in zip(fields.segment, given, strict=True):
        distinct, codes = cells.coded(name, column, count, columns.refusals)
        parts.append((number_segments(distinct), codes))
    if len(parts) == 1:
        [((names, numbers), codes)] = parts
        return names, numbers[codes]
    pieces = [np.array([*names, ""], object)[numbers[codes]] for (names, numbers), codes in parts]
    rows = zip(*pieces, strict=True)
    return number_segments([SEGMENT_SEPARATOR.join(row) if any(row) else None for row in rows])


def _pieces(layout: Layout[ScoreFields], columns: Columns, count: int) -> list[Grid | Entries]:
    """The scores as probabilities, under the names that scorers use."""
    fields = layout.fields
    prefix = "" if fields.score_fields else f"{fields.scores}."
    renamed = {field.removeprefix(prefix): model for model, field in fields.names.items()}
    pieces = [
        piece._replace(models=tuple(renamed.get(name, name) for name in piece.models))
        for piece in columns.scores
    ]
    for model, names in layout.classes.items():
        classes = [cells.numbers(columns.fields.get(name, Column()), count) for name in names]
        pieces.append(Grid(np.arange(count), (model,), np.stack(classes, axis=1)[:, None]))
    return [from_logits(pieces)] if fields.link == "logit" else pieces


def _refuse_if_it_names_no_scores(fields: ScoreFields, columns: Columns, row: int) -> None:
    found, wanted = columns.names(row), fields.score_fields or (fields.scores,)
    folded = [f"{name}.".casefold() for name in found]
    if not any(name.startswith(f"{one}.".casefold()) for name in folded for one in wanted):
        setting = "scores.scores=OBJECT or scores.models=NAME,NAME"
        columns.refusals.add(row, "field", not_found(wanted, found, setting))


def _in_order(screened: list[Run], refusals: Refusals, count: int) -> list[Run]:
    """Leave out the refused rows, and cut the grids wherever another's rows come between."""
    grid_of, index_in_grid = np.full(count, -1), np.zeros(count, np.int64)
    for index, (_, rows) in enumerate(screened):
        grid_of[rows], index_in_grid[rows] = index, np.arange(len(rows))
    grid_of[list(refusals)] = -1
    accepted = np.flatnonzero(grid_of >= 0)
    cuts = np.flatnonzero(np.diff(grid_of[accepted], prepend=-1, append=-1)).tolist()
    stretches = (accepted[start:stop] for start, stop in pairwise(cuts))
    return [(screened[grid_of[rows[0]]][0][index_in_grid[rows]], rows) for rows in stretches]
