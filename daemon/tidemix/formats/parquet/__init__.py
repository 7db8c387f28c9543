"""Parquet files. The fields of a nested column are columns with dotted names."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from tidemix.formats import arrow
from tidemix.formats.base import File, Format
from tidemix.formats.columns import SAMPLE_ROWS, Columns, Header
from tidemix.formats.parquet import checksums
from tidemix.formats.parquet.row_groups import row_batches
from tidemix.transport.files.blocks import BLOCK_BYTES
from tidemix.transport.port import Batch
from tidemix_protocol.errors import TidemixError


@dataclass(frozen=True)
class Rows(Sequence[bytes]):
    """A row's bytes are JSON, which is made only if the row is rejected."""

    header: Header
    arrays: list[Any]

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return replace(self, arrays=[array[rows] for array in self.arrays])
        cells = (arrow.in_python(array.slice(rows, 1))[0] for array in self.arrays)
        return orjson.dumps(dict(zip(self.header.names, cells, strict=True)), str)


class Parquet(Format):
    def parse(self, values: Sequence[bytes]) -> Columns:
        assert isinstance(values, Rows)
        names = values.header.names
        return arrow.columns_of(dict(zip(names, values.arrays, strict=True)), self.request, names)

    @staticmethod
    def header(values: Sequence[bytes]) -> Header:
        assert isinstance(values, Rows)
        return values.header

    @classmethod
    def split(cls, file: File) -> Iterator[Batch]:
        try:
            yield from _batches(file)
        except (pa.ArrowException, ValueError) as error:
            raise TidemixError(
                f"{file.source} is a half-written or damaged Parquet file. Run again once it is "
                f"whole. ({error})"
            ) from error


def _batches(file: File) -> Iterator[Batch]:
    size, end, header = file.stream.seek(0, io.SEEK_END), 1, None
    metadata = pa.parquet.read_metadata(file.stream)
    file.check_width(metadata.num_columns)
    types = {column.path: column.physical_type for column in metadata.schema}
    with_texts = file.source.stream == "documents" or not {"FLOAT", "DOUBLE"} & {*types.values()}
    for rows in row_batches(file, metadata):
        names, arrays = zip(*arrow.flattened(rows), strict=True)
        # Spark and Hive write INT96, which is UTC, though Arrow gives it no zone.
        columns = [
            array.cast(pa.timestamp(array.type.unit, "UTC"))
            if types.get(name) == "INT96"
            else array
            for name, array in zip(names, arrays, strict=True)
        ]
        for start, stop in _stretches(columns):
            first = slice(min(stop, SAMPLE_ROWS))
            header = header or Header(names, [arrow.in_python(array[first]) for array in columns])
            part = Rows(header, columns)[start:stop]
            former = partial(checksums.format1_lines, rows[start:stop], with_texts)
            file.watch(checksums.lines(part.arrays), former)
            end += len(part)
            file.progress(size * (end - 1) // metadata.num_rows)
            yield Batch(file.source, np.arange(end - len(part), end), end, part)


def _stretches(columns: list[Any]) -> Iterator[tuple[int, int]]:
    """Cut the rows wherever their texts, written out, pass the size of a block."""
    sizes = np.zeros(len(columns[0]), np.int64)
    for array in columns:
        if pa.types.is_dictionary(array.type) and checksums.is_bytes(array.dictionary):
            sizes += pc.binary_length(array.dictionary).take(array.indices).fill_null(0).to_numpy()
    ends = sizes.cumsum().searchsorted(np.arange(0, sizes.sum() + 1, 2 * BLOCK_BYTES))
    return pairwise(sorted({*ends.tolist(), len(sizes)}))
