"""One parse of a batch of messages for all the decoders that read it: the join's, and each blend's.

A record that cannot be parsed is then refused by all. A decoder whose fields do not fit with the
others' parses the batch itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tidemix.formats.columns import Column, Columns, Entries, Grid, Packed, Refusals, Request


class Reading(NamedTuple):
    """All on which a decoder's parse of a message depends."""

    request: Request
    format: str | None
    schema_file: object


@dataclass(frozen=True)
class Parsed(Sequence[bytes]):
    """Raw records, which are the rows from `first` on of columns that serve all the `readings`."""

    values: Sequence[bytes]
    readings: Sequence[Reading]
    whole: Columns
    first: int = 0

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice):
            return self.values[rows]
        first = self.first + rows.indices(len(self))[0]
        return replace(self, values=self.values[rows], first=first)

    def columns(self) -> Columns:
        whole, rows, refusals = self.whole, slice(self.first, self.first + len(self)), Refusals()
        for row, cause, reason in whole.refusals.values():
            if rows.start <= row < rows.stop:
                refusals.add(row - rows.start, cause, reason)
        return Columns(
            {name: _cut_column(column, rows) for name, column in whole.fields.items()},
            [_cut_scores(piece, rows) for piece in whole.scores],
            refusals,
            lambda row: whole.names(rows.start + row),
        )


def combined(readings: Sequence[Reading]) -> tuple[Request, list[Reading]]:
    """The first request with the fields of those others that fit it, and the readings it serves."""
    first, *others = readings
    request, served = first.request, [first]
    for other in others:
        own = other.request
        fields = {**request.fields, **own.fields}
        names = {*fields, *request.content}
        same_scores = (own.scores, own.models) == (request.scores, request.models)
        if (
            other._replace(request=first.request) == first
            and (same_scores or not (own.scores or own.models))
            and request.fields.items() <= fields.items()
            and not fields.keys() & {request.scores, *request.models}
            and not any(inner.startswith(f"{outer}.") for inner in names for outer in names)
        ):
            request, served = request._replace(fields=fields), [*served, other]
    return request, served


def _cut_column(column: Column, rows: slice) -> Column:
    numbers, values, clock, codes, packed = column
    return Column(
        None if numbers is None else numbers[rows],
        values if values is None or codes is not None else values[rows],
        clock,
        None if codes is None else codes[rows],
        packed and Packed(packed.data, packed.starts[rows], packed.stops[rows]),
    )


def _cut_scores(piece: Grid | Entries, rows: slice) -> Grid | Entries:
    kept = slice(*np.searchsorted(piece.rows, [rows.start, rows.stop]))
    own = piece.rows[kept] - rows.start
    if isinstance(piece, Grid):
        return Grid(own, piece.models, piece.scores[kept])
    sizes, before = piece.sizes[kept], piece.sizes[: kept.start].sum()
    numbers = piece.numbers[before : before + sizes.sum()]
    return Entries(own, piece.models, piece.indexes[kept], sizes, numbers)
