"""Hashing each record's features, from the fields that `scores.features` names."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tidemix.formats.columns import Column, Columns, Packed
from tidemix.formats.decoder import Layout
from tidemix.formats.settings import ScoreFields
from tidemix_protocol.features import Features

LeftOut = Callable[[int, str], None]
"""Is told the row and the name of a value that cannot be a feature."""


def feature_fields(fields: ScoreFields, others: Iterable[str]) -> list[str]:
    """A field named `features` is not read as such if it holds one of the `others`."""
    taken = [name.partition(".")[0] for name in others]
    return [name for name in fields.features if name != "features" or name not in taken]


def feature_columns(
    given: ScoreFields, layout: Layout[ScoreFields], columns: Columns
) -> Iterator[tuple[str, Column]]:
    """A feature has the name that the settings give it, however a file spells its column."""
    for name, field in zip(given.features, layout.fields.features, strict=False):
        column = columns.fields.get(field, Column())
        if column.values or column.packed:
            yield name, column


def hashed(columns: Iterable[tuple[str, Column]], left_out: LeftOut) -> Features | None:
    """The tokens of each row, or None if no row has any."""
    fields = [
        (None if name == "features" else name, cells)
        for name, column in columns
        for cells in filter(None, (column.packed, _packed_values(column)))
    ]
    if not fields:
        return None
    from tidemix.formats.tokens import hash_cells  # numba takes time to load

    features, unusable = hash_cells(fields)
    if unusable:
        left_out(*unusable)
    return features if len(features.slots) else None


def _packed_values(column: Column) -> Packed | None:
    if not column.values:
        return None
    from tidemix.formats.packed import pack

    try:
        data, starts, stops = pack(column.values)
    except OverflowError:
        data, starts, stops = pack([_within_64_bits(cell, True) for cell in column.values])
    rows = slice(None) if column.codes is None else column.codes
    return Packed(data, starts[rows], stops[rows])


def _within_64_bits(value: Any, is_cell: bool) -> Any:
    """A larger integer is an id, like its digits. What cannot be a feature becomes bytes."""
    if isinstance(value, dict):
        return {name: _within_64_bits(v, False) for name, v in value.items()} if is_cell else b""
    if isinstance(value, list):
        return [item if isinstance(item, str | None) else b"" for item in value]
    return str(value) if type(value) is int and abs(value) >= 1 << 63 else value
