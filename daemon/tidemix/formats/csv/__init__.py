"""CSV and TSV. rows.py finds where rows end, and Arrow's reader parses their cells."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tidemix.formats import arrow
from tidemix.formats.base import File, Format
from tidemix.formats.cells import number
from tidemix.formats.columns import MISSING, SAMPLE_ROWS, Columns, Header
from tidemix.formats.csv.dialect import Dialect, find_dialect, plain_number
from tidemix.formats.csv.rows import Rows, RowSplitter
from tidemix.transport.port import Batch

_GROUPED = r"^[-+]?[1-9]\d{0,2}\D\d{3}"


class Csv(Format):
    @classmethod
    def split(cls, file: File) -> Iterator[Batch]:
        return RowSplitter(file, find_dialect(file, file.head(SAMPLE_ROWS))).batches()

    @staticmethod
    def header(values: Sequence[bytes]) -> Header:
        assert isinstance(values, Rows)
        return values.dialect.header

    def parse(self, values: Sequence[bytes]) -> Columns:
        assert isinstance(values, Rows)
        dialect, request = values.dialect, self.request
        names = dialect.header.names
        scores = [*request.models, *filter(None, [request.scores])]
        kinds = dict[str, str](request.fields) | dict.fromkeys(scores, "number")
        wanted = {
            index: kind
            for index, name in enumerate(names)
            if (kind := kinds.get(name) or kinds.get(name.rpartition(".")[0]))
        }
        numeric = [i for i, kind in wanted.items() if kind in ("number", "time", "any")]
        table, faults = _parse_readable(values, wanted, [i for i in numeric if dialect.numeric[i]])
        arrays = {
            names[index]: _tidied(_whole(table[str(index)]), kind, dialect, index)
            for index, kind in wanted.items()
        }
        columns = arrow.columns_of(arrays, request, names)
        for row, reason in faults.items():
            columns.refusals.add(row, "syntax", reason)
        return columns


def _whole(column: Any) -> Any:
    """Arrow would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _tidied(array: Any, kind: str, dialect: Dialect, index: int) -> Any:
    """A column of texts without padding, with null for its empty cells, and decimal points."""
    if array.type != pa.string() or kind in ("text", "id", "words"):
        return array
    if kind in ("name", "any"):  # these repeat, so each is tidied once
        coded = array.dictionary_encode()
        return _tidied_texts(coded.dictionary, kind, dialect, index).take(coded.indices)
    return _tidied_texts(array, kind, dialect, index)


def _tidied_texts(array: Any, kind: str, dialect: Dialect, index: int) -> Any:
    array = pc.utf8_trim_whitespace(array)
    # Among names, NA is a place.
    empty = MISSING if kind in ("number", "time") else ("",)
    array = pc.if_else(pc.is_in(array, pa.array(empty)), None, array)
    if kind == "number" or (kind != "name" and dialect.numeric[index]):
        mark = dialect.decimal_marks[index]
        if pc.any(pc.match_substring_regex(array, _GROUPED)).as_py():
            array = pa.array([cell and plain_number(cell, mark) for cell in array.to_pylist()])
        elif mark == ",":
            array = pc.replace_substring_regex(array, r"^([-+]?\d*),(\d+([eE].*)?)$", r"\1.\2")
    if kind == "any" and dialect.numeric[index]:
        return pa.array(map(number, array.to_pylist()), pa.float64())
    if kind == "any":
        lower = pc.ascii_lower(array)
        return pc.if_else(pc.is_in(lower, pa.array(["true", "false"])), lower, array)
    return array


def _parse_readable(
    rows: Rows, wanted: Collection[int], numeric: Collection[int]
) -> tuple[Any, dict[int, str]]:
    """A table with all the rows, and why some are null in it."""
    unclosed = np.flatnonzero(rows.unclosed).tolist()
    faults = dict.fromkeys(unclosed, 'a cell opens a quote (") that is never closed.')
    if not _is_utf8(rows.block):
        for row in (row for row in range(len(rows)) if not _is_utf8(rows[row])):
            faults.setdefault(row, "the row is not UTF-8. Save the file as UTF-8.")
    readable = np.delete(np.arange(len(rows)), list(faults))
    data, parsed = _joined(rows[readable]), None
    with suppress(pa.ArrowInvalid):
        parsed = _parse(data, rows.dialect, wanted, numeric)
    table, ragged = parsed or _parse(data, rows.dialect, wanted, ())
    for index, cells in ragged.items():
        reason = f"the row has {cells} cells, but the header has {len(rows.dialect.header.names)}."
        faults[int(readable[index])] = reason
    if faults:
        indexes = np.full(len(rows), -1)
        indexes[np.delete(readable, list(ragged))] = np.arange(len(table))
        table = table.take(pa.array(indexes, mask=indexes < 0))
    return table, faults


def _joined(rows: Rows) -> bytes:
    """The rows, without what lies between them in their block."""
    gaps = np.flatnonzero(rows.starts[1:] != rows.stops[:-1] + 1)
    starts = rows.starts[:1].tolist() + rows.starts[gaps + 1].tolist()
    stops = rows.stops[gaps].tolist() + rows.stops[-1:].tolist()
    spans = [memoryview(rows.block)[start:stop] for start, stop in zip(starts, stops, strict=True)]
    # The blank line keeps Arrow from dropping a byte-order mark that begins the first row.
    return b"\n".join([b"", *spans, b""])


def _parse(
    data: bytes, dialect: Dialect, wanted: Collection[int], numeric: Collection[int]
) -> tuple[Any, dict[int, int]]:
    """The rows that have the header's number of cells, and how many each other row has."""
    ragged: dict[int, int] = {}

    def skip(row: Any) -> str:
        ragged[row.number - 1] = row.actual_columns
        return "skip"

    marks = dialect.decimal_marks
    mark = "," if any(marks[index] == "," for index in numeric) else "."
    types = {
        str(index): pa.float64() if index in numeric and marks[index] == mark else pa.string()
        for index in wanted
    }
    names = [str(index) for index in range(len(marks))]
    table = pa.csv.read_csv(
        pa.py_buffer(data or b"\n"),
        pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
        pa.csv.ParseOptions(
            delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=skip
        ),
        pa.csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=MISSING, decimal_point=mark
        ),
    )
    return table, ragged


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data
