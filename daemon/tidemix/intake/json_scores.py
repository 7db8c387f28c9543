"""Score records in JSON, turned into columns.

Parsing into fields named for the models is twice as fast as parsing into a dict, so the reader
expects the names that it has lately seen. A record with another name is parsed again, to a dict.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import iadd
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from msgspec.structs import astuple

from tidemix.intake import times
from tidemix.intake.columns import (
    Grid,
    Refusals,
    ScoreColumns,
    floats,
    grids_by_classes,
    not_found,
)
from tidemix.intake.objects import Field, Objects, field_names
from tidemix.intake.settings import ScoreFields
from tidemix_protocol import limits, records
from tidemix_protocol.batch import number_segments

# More unexpected names to a grid make it wider and emptier; fewer make more grids.
NEW_NAMES_TO_A_GRID = 32
# Changing the expected names costs about as much as parsing this many records twice.
SURPRISES_BEFORE_A_CHANGE = 64


class JsonScores:
    """What it has read before changes only how fast it reads."""

    def __init__(self, fields: ScoreFields, zone: ZoneInfo) -> None:
        self._fields, self._zone = fields, zone
        self._surprises = 0
        self._general = self._expected = self._objects(dict[str, records.Score])
        self._models: tuple[str, ...] = fields.models

    def read(self, values: Sequence[bytes], refusals: Refusals) -> ScoreColumns:
        fields, objects = self._fields, self._expected
        parsed, errors = objects.parse(values)
        if errors and objects is not self._general:
            rows = list(errors)
            again, faults = self._general.parse([values[row] for row in rows])
            for row, record in zip(rows, again, strict=True):
                parsed[row] = record
            errors = {rows[index]: fault for index, fault in faults.items()}
        for row, error in errors.items():
            if row not in refusals:
                refusals.add(row, *self._general.explain(values[row], error))

        labels = objects.column(parsed, fields.label)
        if fields.models:
            scores = list(zip(*(objects.column(parsed, m) for m in fields.models), strict=True))
        else:
            scores = objects.column(parsed, fields.scores)
        if None in labels or not all(scores):
            self._refuse_incomplete(values, labels, scores, refusals)
        weights = floats(objects.column(parsed, fields.weight))
        return ScoreColumns(
            list(self._grids(scores, refusals)),
            floats(labels),
            np.where(np.isnan(weights), 1.0, weights),
            times.from_values(objects.column(parsed, fields.ts), self._zone, refusals),
            number_segments(objects.column(parsed, fields.segment)),
        )

    def _refuse_incomplete(
        self, values: Sequence[bytes], labels: list[Any], scores: list[Any], refusals: Refusals
    ) -> None:
        fields = self._fields
        for row in [row for row, label in enumerate(labels) if label is None or not scores[row]]:
            if row in refusals:
                continue
            if labels[row] is None:
                reason = not_found([fields.label], field_names(values[row]), "scores.label=NAME")
                refusals.add(row, "label", reason)
            elif scores[row] is None:
                setting = "scores.scores=OBJECT or scores.models=NAME,NAME"
                refusals.add(
                    row, "field", not_found([fields.scores], field_names(values[row]), setting)
                )

    def _grids(self, scores: list[Any], refusals: Refusals) -> Iterator[Grid]:
        models = self._models
        if self._fields.models:
            yield from _lay_out(0, models, scores, refusals)
            return
        if models and dict not in set(map(type, scores)):
            blank = (math.nan,) * len(models)
            yield from _lay_out(0, models, [astuple(s) if s else blank for s in scores], refusals)
            return
        surprises = {row: held for row, held in enumerate(scores) if type(held) is dict}
        for start, stop, names in _stretches(models, surprises, len(scores)):
            blank = (math.nan,) * len(names)
            rest = blank[len(models) :]
            cells = [
                tuple(map(s.get, names, blank))
                if type(s) is dict
                else astuple(s) + rest
                if s
                else blank
                for s in scores[start:stop]
            ]
            yield from _lay_out(start, names, cells, refusals)
        self._surprises += len(surprises)
        if self._surprises >= SURPRISES_BEFORE_A_CHANGE:
            self._expect(list(surprises.values()), len(scores))

    def _expect(self, surprises: list[dict[str, Any]], count: int) -> None:
        """Add the names that came up in more than a stray record, and drop the oldest."""
        seen = Counter(chain.from_iterable(surprises))
        common = [
            name
            for name, uses in seen.items()
            if uses >= min(2, count) and name.isprintable() and not set(name) & set('"\\')
        ]
        kept = self._models if 2 * len(surprises) < count else ()
        names = tuple(dict.fromkeys([*kept, *common]))[-limits.MODELS :]
        self._surprises = 0
        if names and names != self._models:
            members = [
                (f"model{index}", records.Score, msgspec.field(default=math.nan, name=name))
                for index, name in enumerate(names)
            ]
            kind = msgspec.defstruct("Scores", members, gc=False, forbid_unknown_fields=True)
            self._expected, self._models = self._objects(kind), names

    def _objects(self, scores: Any) -> Objects:
        fields = self._fields
        models = {name: Field(records.Score, "score", math.nan) for name in fields.models}
        return Objects(
            {
                fields.ts: Field(records.Time, "time"),
                fields.label: Field(records.Label, "label"),
                **(models or {fields.scores: Field(scores, "score")}),
                fields.weight: Field(records.Weight, "weight", 1.0),
                fields.segment: Field(records.Segment),
            }
        )


def _stretches(
    expected: tuple[str, ...], surprises: dict[int, dict[str, Any]], count: int
) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    """Cut the rows into stretches, each with few enough names for one grid."""
    start, names = 0, dict.fromkeys(expected)
    for row, scores in surprises.items():
        if scores.keys() <= names.keys():
            continue
        if len(names) > len(expected) + NEW_NAMES_TO_A_GRID or len(scores) > limits.MODELS:
            yield start, row, tuple(names)
            start, names = row, dict.fromkeys(expected)
        names.update(scores)
        if len(scores) > limits.MODELS:
            yield row, row + 1, tuple(names)
            start, names = row + 1, dict.fromkeys(expected)
    yield start, count, tuple(names)


def _lay_out(
    start: int, models: tuple[str, ...], by_row: list[tuple[Any, ...]], refusals: Refusals
) -> Iterator[Grid]:
    rows, shape = np.arange(start, start + len(by_row)), (len(by_row), len(models))
    cells: list[Any] = reduce(iadd, by_row, [])
    try:
        yield Grid(rows, models, floats(cells).reshape(shape))
    except ValueError:  # some are lists of class probabilities
        lists = [c if type(c) is list else () if c is None or c != c else (1 - c, c) for c in cells]
        sizes = np.fromiter(map(len, lists), np.int64, len(lists)).reshape(shape)
        yield from grids_by_classes(rows, models, sizes, floats(reduce(iadd, lists, [])), refusals)
