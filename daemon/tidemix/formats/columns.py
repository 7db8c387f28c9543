"""What a format is asked for, and the typed columns with which every format answers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import msgpack

from tidemix_protocol.arrays import Floats, Integers
from tidemix_protocol.batch import Cause, Refusal

# The first records of a file, by which its fields are told apart.
SAMPLE_ROWS = 100
MISSING = ("", "NA", "N/A", "#N/A", "n/a", "null", "NULL", "None", "\\N")
"""How text says that there is no number."""
INVALID = np.inf
"""Stands for a cell that should hold a number and holds something else. NaN is an empty cell."""

Kind = Literal["number", "time", "name", "id", "text", "words", "any"]
"""What a field should hold. A name repeats, and an id does not. This lets a format choose a fast
way, and binds it to nothing."""


class Request(NamedTuple):
    """The fields to find, by dotted name."""

    fields: Mapping[str, Kind]
    content: tuple[str, ...]
    """The fields of which a record needs at least one."""
    models: tuple[str, ...] = ()
    """The fields that hold one model's score each."""
    scores: str | None = None
    """The field that maps models' names to their scores."""


class Packed(NamedTuple):
    """Cells as stretches of MessagePack. One that is null may have no bytes."""

    data: bytes
    starts: Integers
    stops: Integers


class Column(NamedTuple):
    """One field of each record. A cell is in `values` if that is not None, or else in `numbers`.

    A field of the kind "any" may have `packed` in place of `numbers`.
    """

    numbers: Floats | None = None
    values: list[Any] | None = None
    clock: Literal["utc", "local"] | None = None
    """Set if the numbers are timestamps: milliseconds since 1970 on that clock."""
    codes: Integers | None = None
    """For a value that repeats. If set, `values` has each once, and this each row's index."""
    packed: Packed | None = None

    def by_row(self) -> list[Any] | None:
        """Each row's cell, unless it is in `numbers`."""
        if self.values is not None and self.codes is not None:
            return list(map(self.values.__getitem__, self.codes.tolist()))
        if self.packed is None:
            return self.values
        data, starts, stops = self.packed
        cells = zip(self.values or [None] * len(starts), starts, stops, strict=True)
        return [msgpack.decode(data[a:b]) if a < b else value for value, a, b in cells]


class Grid(NamedTuple):
    """Dense scores: [row, model, class], or [row, model] for class 1 of two. NaN is no score."""

    rows: Integers
    models: tuple[str, ...]
    scores: Floats

    def scoring_models(self) -> list[str]:
        return [m for i, m in enumerate(self.models) if not np.isnan(self.scores[:, i]).all()]


class Entries(NamedTuple):
    """Sparse scores. Entry i is the next `sizes[i]` numbers, from one model for one row."""

    rows: Integers
    models: tuple[str, ...]
    indexes: Integers
    """Each entry's index into `models`."""
    sizes: Integers
    """At least 1."""
    numbers: Floats

    def scoring_models(self) -> list[str]:
        return [self.models[index] for index in np.unique(self.indexes).tolist()]


class Refusals(dict[int, Refusal]):
    """The first fault that was found in each row of a batch."""

    def add(self, row: int, cause: Cause, reason: str) -> None:
        """The reason goes to the log, so it may quote names and numbers, but never a text."""
        self.setdefault(row, Refusal(row, cause, reason))


class Columns(NamedTuple):
    """A batch of records, not yet checked."""

    fields: dict[str, Column]
    """One that no record has may be left out."""
    scores: list[Grid | Entries]
    refusals: Refusals
    """The records that could not be parsed. Their cells mean nothing."""
    names: Callable[[int], Sequence[str]]
    """The names of all the fields in a row, to tell a user what there is to choose from."""


class Header(NamedTuple):
    """The fields of a file, each with its cells in the first records."""

    names: tuple[str, ...]
    sample: list[list[Any]]
    complete: bool = True
    """Whether it is certain that no later record has another field."""

    def cells(self, name: str) -> list[Any]:
        """Those of a field that are not empty."""
        found = self.sample[self.names.index(name)] if name in self.names else []
        return [cell for cell in found if cell is not None and cell != "" and cell == cell]


def interleaved(parts: Sequence[tuple[Sequence[int], Columns]], count: int) -> Columns:
    """One batch from the columns of several parts, each given with its rows in that batch."""
    if len(parts) == 1:
        return parts[0][1]
    refusals, scores = Refusals(), list[Grid | Entries]()
    owners: dict[int, tuple[Columns, int]] = {}
    for rows, part in parts:
        owners |= {row: (part, index) for index, row in enumerate(rows)}
        scores += [piece._replace(rows=np.take(rows, piece.rows)) for piece in part.scores]
        for index, cause, reason in part.refusals.values():
            refusals.add(rows[index], cause, reason)
    fields = {
        name: _interleaved([(r, p.fields[name]) for r, p in parts if name in p.fields], count)
        for name in {name for _, part in parts for name in part.fields}
    }
    return Columns(fields, scores, refusals, lambda row: owners[row][0].names(owners[row][1]))


def _interleaved(parts: Sequence[tuple[Sequence[int], Column]], count: int) -> Column:
    """If the parts differ in their clocks, timestamps become plain epoch milliseconds."""
    numbers, values = np.full(count, np.nan), list[Any]([None] * count)
    for rows, column in parts:
        if column.numbers is not None:
            numbers[rows] = column.numbers
        for row, value in zip(rows, column.by_row() or (), strict=False):
            values[row] = value
    clocks = {column.clock for _, column in parts if column.numbers is not None}
    has_values = any(column.values or column.packed for _, column in parts)
    return Column(
        numbers if clocks else None,
        values if has_values else None,
        clocks.pop() if len(clocks) == 1 else None,
    )
