"""Score records in JSON, turned into columns.

Parsing into fields named for the models is twice as fast as parsing into a dict, so the reader
expects the names that it has lately seen. A record with another name is parsed again, to a dict.
"""

import math
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, starmap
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
from tidemix.intake.objects import Field, Objects, collect, field_names
from tidemix.intake.settings import ScoreFields
from tidemix_protocol import limits, records
from tidemix_protocol.batch import Integers, number_segments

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
        self._models: tuple[str, ...] = ()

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

        labels = floats(objects.column(parsed, fields.label))
        for row in np.flatnonzero(np.isnan(labels)).tolist():
            if row not in refusals:
                found = field_names(values[row])
                refusals.add(row, "label", not_found([fields.label], found, "scores.label=NAME"))
        if fields.models:
            cells = zip(*(objects.column(parsed, name) for name in fields.models), strict=True)
            grids = _lay_out(0, fields.models, list(cells), refusals)
        else:
            grids = self._grids(values, objects.column(parsed, fields.scores), refusals)
        weights = floats(objects.column(parsed, fields.weight))
        return ScoreColumns(
            grids,
            labels,
            np.where(np.isnan(weights), 1.0, weights),
            times.from_values(objects.column(parsed, fields.ts), self._zone, refusals),
            number_segments(objects.column(parsed, fields.segment)),
        )

    def _grids(self, values: Sequence[bytes], scores: list[Any], refusals: Refusals) -> list[Grid]:
        models = self._models
        by_row, others = collect(
            map(astuple, scores), len(scores), TypeError, (math.nan,) * len(models)
        )
        surprises = {row: scores[row] for row in others if scores[row]}
        for row in others:
            if scores[row] is None and row not in refusals:
                setting = "scores.scores=OBJECT or scores.models=NAME,NAME"
                reason = not_found([self._fields.scores], field_names(values[row]), setting)
                refusals.add(row, "field", reason)
        grids = []
        for start, stop, names in _stretches(models, surprises, len(scores)):
            blank = (math.nan,) * len(names)
            cells = by_row[start:stop]
            if surprises:
                rest = blank[len(models) :]
                cells = [
                    tuple(map(surprises[row].get, names, blank))
                    if row in surprises
                    else held + rest
                    for row, held in enumerate(cells, start)
                ]
            grids += _lay_out(start, names, cells, refusals)
        self._surprises += len(surprises)
        if surprises and self._surprises >= SURPRISES_BEFORE_A_CHANGE:
            self._expect(list(surprises.values()), len(scores))
        return grids

    def _expect(self, surprises: list[dict[str, Any]], count: int) -> None:
        """Add the names that came up in more than a stray record, and drop the oldest."""
        seen = Counter(chain.from_iterable(surprises))
        common = [
            name
            for name, uses in seen.items()
            if uses > 1 and name.isprintable() and not set(name) & set('"\\')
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
) -> list[Grid]:
    """Rows of bare numbers, if they are the rule, are packed one by one, which is quickest."""
    rows = np.arange(start, start + len(by_row))
    if any(type(cell) is not float for cells in by_row[:4] for cell in cells):
        return _lay_out_any(rows, models, by_row, refusals)
    row = struct.Struct(f"{len(models)}d")
    packed, failed = collect(starmap(row.pack, by_row), len(rows), struct.error, bytes(row.size))
    bare = np.frombuffer(bytearray().join(packed)).reshape(len(rows), len(models))
    if not (others := list(failed)):
        return [Grid(rows, models, bare)]
    grids = _lay_out_any(rows[others], models, [by_row[index] for index in others], refusals)
    if len(grids) == 1 and grids[0].scores.ndim == 2:
        bare[others] = grids[0].scores
        return [Grid(rows, models, bare)]
    return [Grid(np.delete(rows, others), models, np.delete(bare, others, axis=0)), *grids]


def _lay_out_any(
    rows: Integers, models: tuple[str, ...], by_row: list[tuple[Any, ...]], refusals: Refusals
) -> list[Grid]:
    cells: list[Any] = reduce(iadd, by_row, [])
    if list not in map(type, cells):
        return [Grid(rows, models, floats(cells).reshape(len(rows), len(models)))]
    try:
        sizes = np.fromiter(map(len, cells), np.int64, len(cells))
    except TypeError:
        cells = [c if type(c) is list else () if c is None or c != c else (c,) for c in cells]
        sizes = np.fromiter(map(len, cells), np.int64, len(cells))
    numbers = floats(reduce(iadd, cells, []))
    return list(grids_by_classes(rows, models, sizes.reshape(len(rows), -1), numbers, refusals))
