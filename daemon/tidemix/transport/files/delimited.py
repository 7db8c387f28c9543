"""CSV and TSV: finding where rows end. Arrow's reader parses the cells."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tidemix.transport.files.dialect import find_dialect
from tidemix.transport.files.forms import warn_of_cut
from tidemix.transport.port import Batch, Source
from tidemix.transport.raw import MISSING, Header, Lines, Table
from tidemix_protocol import limits
from tidemix_protocol.arrays import Integers
from tidemix_protocol.batch import Refusal


class Delimited:
    """Turns the blocks of one file, which starts with `head`, into batches."""

    def __init__(self, source: Source, head: bytes) -> None:
        self._source = source
        self.delimiter, self.header, self._header_line = find_dialect(source, head)
        # A quoted cell closes on its line, or spans lines (1), or is open at the block's end (2).
        self._quoted = re.compile(
            rb'"(?<![^%b\n]")(?:[^"\n]++|"")*+(?:"|(?:[^"]++|"")*+(?:(")(?=[%b\n])|(\Z))|)'
            % ((re.escape(self.delimiter.encode()),) * 2)
        )
        self._open_row = b""
        self._end = 1

    def batches(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        for block in blocks:
            yield self._batch(self._open_row + block, last=False)
        if self._has_stray_quote():
            yield self._batch(self._open_row, last=True)
        elif self._open_row:
            warn_of_cut(self._source)

    def looks_cut(self, line: bytes) -> bool:
        """Whether a last line, which has no line end, leaves its row unfinished."""
        row = (b"" if self._has_stray_quote() else self._open_row) + line + b"\n"
        still_open = any(cell.lastindex == 2 for cell in self._quoted.finditer(row))
        return still_open or self._cells(row) < len(self.header.names)

    def _has_stray_quote(self) -> bool:
        """A quote that is still open is a slip if rows follow it, or else the file is cut short."""
        later = self._open_row.splitlines(keepends=True)[1:]
        return 2 * sum(self._cells(line) == len(self.header.names) for line in later) > len(later)

    def _cells(self, row: bytes) -> int:
        return self._quoted.sub(b"", row).count(self.delimiter.encode()) + 1

    def _batch(self, block: bytes, last: bool) -> Batch:
        lines = Lines.split(block)
        count = len(lines)
        goes_on, unclosed = np.zeros(count, bool), np.zeros(count, bool)
        odd_cells = () if self._is_simple(lines) else self._odd_cells(lines.block, last)
        for start, stop, closed in odd_cells:
            first, final = lines.stops.searchsorted([start, stop])
            if closed is None:
                count = first
                while count and goes_on[count - 1]:
                    count -= 1
            elif closed:
                goes_on[first:final] = True
            else:
                unclosed[first] = True
        self._open_row = lines.block[lines.starts[count] :] if count < len(lines) else b""
        finals = np.flatnonzero(~goes_on[:count])
        firsts = np.concatenate([[0], finals + 1])[:-1]
        rows = Lines(lines.block, lines.starts[firsts], lines.stops[finals])
        kept = rows.filled(b" \t" + self.delimiter.encode())
        kept = kept[self._end + firsts[kept] > self._header_line]
        positions, self._end = self._end + firsts[kept], self._end + int(count)
        values = _Rows(self.header, self.delimiter, rows[kept], unclosed[finals[kept]])
        return Batch(self._source, positions, self._end, values, "table")

    def _is_simple(self, lines: Lines) -> bool:
        """Whether it is plain at a glance that each line is a row."""
        if b'"' not in lines.block:
            return True
        data = np.frombuffer(lines.block, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        in_pairs = not (quotes.searchsorted(lines.stops) % 2).any()
        openers = np.isin(data[quotes[::2] - 1], [*b'\n"', ord(self.delimiter)])
        return in_pairs and bool(openers.all())

    def _odd_cells(self, block: bytes, last: bool) -> Iterator[tuple[int, int, bool | None]]:
        """The quoted cells that pass a line end, and whether each closes. None: not known yet."""
        at = 0
        while cell := self._quoted.search(block, at):
            start, at = cell.span()
            if cell.lastindex == 1 and at - start <= limits.RECORD_BYTES:
                yield start, at, True
            elif cell.lastindex == 2 and at - start <= limits.RECORD_BYTES and not last:
                yield start, at, None
            elif cell.lastindex or cell[0].count(b'"') % 2:
                at = block.index(b"\n", start)
                yield start, at, False


class _Rows(Table):
    def __init__(self, header: Header, delimiter: str, lines: Lines, unclosed: Any) -> None:
        self.header, self._delimiter, self._lines, self._unclosed = (
            header,
            delimiter,
            lines,
            unclosed,
        )

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self._lines[rows]
        return _Rows(self.header, self._delimiter, self._lines[rows], self._unclosed[rows])

    def columns(
        self, wanted: Collection[int], numeric: Collection[int]
    ) -> tuple[dict[int, Any], list[Refusal]]:
        refusals = list(self._unreadable())
        rows: Integers = np.delete(np.arange(len(self)), [refusal.row for refusal in refusals])
        lines = self._lines[rows]
        try:
            table, ragged = self._parse(lines, wanted, numeric)
        except pa.ArrowInvalid:
            table, ragged = self._parse(lines, wanted, ())
        for index, cells in ragged.items():
            reason = f"the row has {cells} cells, but the header has {len(self.header.names)}."
            refusals.append(Refusal(int(rows[index]), "syntax", reason))
        if refusals:
            places = np.full(len(self), -1)
            places[np.delete(rows, list(ragged))] = np.arange(len(table))
            table = table.take(pa.array(places, mask=places < 0))
        return {index: table[str(index)].combine_chunks() for index in wanted}, refusals

    def _unreadable(self) -> Iterator[Refusal]:
        lines = self._lines
        for row in np.flatnonzero(lines.stops - lines.starts > limits.RECORD_BYTES).tolist():
            yield Refusal(row, "limit", limits.RECORD_TOO_LARGE)
        for row in np.flatnonzero(self._unclosed).tolist():
            yield Refusal(row, "syntax", 'a cell opens a quote (") that is never closed.')
        if not _is_utf8(lines.block):
            for row in (row for row in range(len(lines)) if not _is_utf8(lines[row])):
                yield Refusal(row, "syntax", "the row is not UTF-8. Save the file as UTF-8.")

    def _parse(
        self, lines: Lines, wanted: Collection[int], numeric: Collection[int]
    ) -> tuple[Any, dict[int, int]]:
        """The rows that have the header's number of cells, and how many each other row has."""
        ragged: dict[int, int] = {}

        def skip(row: Any) -> str:
            ragged[row.number - 1] = row.actual_columns
            return "skip"

        gaps = np.flatnonzero(lines.starts[1:] != lines.stops[:-1] + 1)
        spans = zip(
            lines.starts[:1].tolist() + lines.starts[gaps + 1].tolist(),
            lines.stops[gaps].tolist() + lines.stops[-1:].tolist(),
            strict=True,
        )
        data = b"\n".join([memoryview(lines.block)[start:stop] for start, stop in spans] + [b""])
        marks = self.header.decimal_marks
        mark = "," if any(marks[i] == "," for i in numeric) else "."
        types = {
            str(i): pa.float64() if i in numeric and marks[i] == mark else pa.string()
            for i in wanted
        }
        names = [str(index) for index in range(len(self.header.names))]
        table = pa.csv.read_csv(
            pa.py_buffer(data or b"\n"),
            pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
            pa.csv.ParseOptions(
                delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=skip
            ),
            pa.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING,
                decimal_point=mark,
            ),
        )
        return table, ragged


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data
