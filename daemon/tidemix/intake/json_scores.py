"""Score records in JSON, turned into columns.

Parsing into fields named for the models is twice as fast as parsing into a dict, so the reader
expects the names that it has lately seen. A record with another name is parsed again, to a dict.
"""

import math
import struct
from collections import Counter, defaultdict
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
from tidemix_protocol.batch import Cause, Integers, number_segments

# More unexpected names to a grid make it wider and emptier; fewer make more grids.
NEW_NAMES_TO_A_GRID = 32
# Changing the expected names costs about as much as parsing this many records twice.
SURPRISES_BEFORE_A_CHANGE = 64
# A batch is parsed in parts whose objects fit the CPU's cache. Smaller parts cost more calls.
PART_BYTES = 1 << 17


class JsonScores:
    """What it has read before changes only how fast it reads."""

    def __init__(self, fields: ScoreFields, zone: ZoneInfo) -> None:
        self._fields, self._zone = fields, zone
        self._surprises = 0
        self._general = self._expected = self._objects(dict[str, records.Score])
        self._models: tuple[str, ...] = ()

    def read(self, values: Sequence[bytes], refusals: Refusals) -> ScoreColumns:
        fields, grids = self._fields, []
        names = fields.label, fields.weight, fields.ts, fields.segment
        columns: dict[str, list[Any]] = {name: [] for name in names}
        unscored: list[int] = []
        step = 1 + PART_BYTES // (1 + len(values[len(values) // 2]))
        for start in range(0, len(values), step):
            parsed = self._parse(values[start : start + step], start, refusals)
            for name, column in columns.items():
                column += self._general.column(parsed, name)
            grids += self._grids(parsed, start, unscored, refusals)
            del parsed  # so that the next part takes its memory
        labels, weights = floats(columns[fields.label]), floats(columns[fields.weight])
        unlabelled = np.flatnonzero(np.isnan(labels)).tolist()
        _refuse_missing(values, unlabelled, "label", fields.label, "scores.label=NAME", refusals)
        setting = "scores.scores=OBJECT or scores.models=NAME,NAME"
        _refuse_missing(values, unscored, "field", fields.scores, setting, refusals)
        return ScoreColumns(
            _joined(grids),
            labels,
            np.where(np.isnan(weights), 1.0, weights),
            times.from_values(columns[fields.ts], self._zone, refusals),
            number_segments(columns[fields.segment]),
        )

    def _parse(self, values: Sequence[bytes], start: int, refusals: Refusals) -> list[Any]:
        parsed, errors = self._expected.parse(values)
        if rows := list(errors):
            again, errors = self._general.parse([values[row] for row in rows])
            for row, record in zip(rows, again, strict=True):
                parsed[row] = record
            for index, error in errors.items():
                refusals.add(
                    start + rows[index], *self._general.explain(values[rows[index]], error)
                )
        return parsed

    def _grids(
        self, parsed: list[Any], start: int, unscored: list[int], refusals: Refusals
    ) -> list[Grid]:
        fields, models = self._fields, self._models
        if fields.models:
            columns = (self._general.column(parsed, name) for name in fields.models)
            return _lay_out(start, fields.models, list(zip(*columns, strict=True)), refusals)
        scores, absent = self._general.column(parsed, fields.scores), (math.nan,) * len(models)
        by_row, others = collect(map(astuple, scores), len(scores), TypeError, absent)
        unscored += (start + row for row in others if scores[row] is None)
        if not (surprises := {row: scores[row] for row in others if scores[row]}):
            return _lay_out(start, models, by_row, refusals)
        grids = []
        for first, stop, names in _stretches(models, surprises, len(scores)):
            absent = (math.nan,) * len(names)
            cells = [cells + absent[len(models) :] for cells in by_row[first:stop]]
            for row in filter(surprises.__contains__, range(first, stop)):
                cells[row - first] = tuple(map(surprises[row].get, names, absent))
            grids += _lay_out(start + first, names, cells, refusals)
        self._surprises += len(surprises)
        if self._surprises >= SURPRISES_BEFORE_A_CHANGE:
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


def _refuse_missing(
    values: Sequence[bytes],
    rows: list[int],
    cause: Cause,
    name: str,
    setting: str,
    refusals: Refusals,
) -> None:
    for row in rows:
        if row not in refusals:
            refusals.add(row, cause, not_found([name], field_names(values[row]), setting))


def _joined(grids: list[Grid]) -> list[Grid]:
    alike = defaultdict(list)
    for grid in grids:
        alike[grid.models, grid.scores.shape[1:]].append(grid)
    return [
        Grid(
            np.concatenate([g.rows for g in group]),
            models,
            np.concatenate([g.scores for g in group]),
        )
        for (models, _), group in alike.items()
    ]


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
