"""Parquet files. The fields of a nested column are columns with dotted names."""

import io
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet
import xxhash
from numpy.typing import NDArray

from tidemix.transport.files.forms import check_width
from tidemix.transport.port import Batch, Source
from tidemix.transport.raw import SAMPLE_ROWS, Header, Table, in_python
from tidemix_protocol.batch import Refusal
from tidemix_protocol.errors import TidemixError

_BATCH_CELLS = {"scores": 1 << 17, "documents": 1 << 12}
_ODD = np.uint64(0x9E3779B97F4A7C15)


def read_parquet(
    source: Source,
    file: io.BufferedReader,
    progress: Callable[[int], None],
    watch: Callable[[bytes], bytes],
) -> Iterator[Batch]:
    """`watch` sees a short line for each row, so a file rewritten with more rows has only grown."""
    size, end, header = file.seek(0, io.SEEK_END), 1, None
    try:
        reader = pa.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
        check_width(source, reader.metadata.num_columns)
        count = max(SAMPLE_ROWS, _BATCH_CELLS[source.stream] // max(1, reader.metadata.num_columns))
        # Texts are slow to hash, and rows of scores that have floats differ enough without them.
        floats = {column.physical_type for column in reader.schema} & {"FLOAT", "DOUBLE"}
        texts = source.stream == "documents" or not floats
        for rows in reader.iter_batches(count, use_threads=False):
            table = pa.Table.from_batches([rows])
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            arrays = [_plain(column.combine_chunks()) for column in table.columns]
            sample = [array[:SAMPLE_ROWS] for array in arrays]
            header = header or Header(tuple(table.column_names), sample, (".",) * len(arrays))
            hashes = np.zeros(len(table), np.uint64)
            for array in arrays:
                hashes = _mix(hashes + _hashes(array, texts))
            watch((hashes << np.uint64(8) | np.uint64(ord("\n"))).astype(">u8").tobytes())
            start, end = end, end + len(table)
            progress(size * (end - 1) // reader.metadata.num_rows)
            yield Batch(source, np.arange(start, end), end, _Rows(header, arrays), "table")
    except pa.ArrowException as error:
        raise TidemixError(
            f"{source} is a half-written or damaged Parquet file. Run again once it is whole. "
            f"({error})"
        ) from error


class _Rows(Table):
    def __init__(self, header: Header, arrays: list[Any]) -> None:
        self.header, self._arrays = header, arrays

    def __len__(self) -> int:
        return len(self._arrays[0])

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return _Rows(self.header, [array[rows] for array in self._arrays])
        cells = (_values(array.slice(rows, 1))[0] for array in self._arrays)
        return orjson.dumps(dict(zip(self.header.names, cells, strict=True)), str)

    def columns(
        self, wanted: Collection[int], numeric: Collection[int]
    ) -> tuple[dict[int, Any], list[Refusal]]:
        return {index: self._arrays[index] for index in wanted}, []


def _values(array: Any) -> list[Any]:
    return in_python(array.cast(pa.int64()) if pa.types.is_timestamp(array.type) else array)


def _plain(array: Any) -> Any:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _hashes(array: Any, texts: bool) -> NDArray[np.uint64]:
    """A number for each cell. Without `texts`, only numbers and lists of them count."""
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    if pa.types.is_floating(array.type) or pa.types.is_integer(array.type):
        return np.asarray(array.to_numpy(zero_copy_only=False), np.float64).view(np.uint64)
    if texts:
        cells = (repr(cell).encode() for cell in _values(array))
        return np.fromiter(map(xxhash.xxh3_64_intdigest, cells), np.uint64, len(array))
    hashes = np.zeros(len(array), np.uint64)
    # A map passes for a list, but flattening one aborts the process.
    if hasattr(array, "value_parent_indices") and not pa.types.is_map(array.type):
        np.add.at(hashes, array.value_parent_indices(), _mix(_hashes(array.flatten(), texts)))
    return hashes


def _mix(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return (numbers ^ numbers >> np.uint64(29)) * _ODD
