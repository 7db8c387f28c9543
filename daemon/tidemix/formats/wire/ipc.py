"""Arrow's IPC formats: a file, or a Kafka message that holds a stream of many records."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidemix.formats import arrow
from tidemix.formats.base import File
from tidemix.formats.columns import SAMPLE_ROWS, Header
from tidemix.formats.decoder import Layout
from tidemix.formats.parquet import Parquet, Rows, checksums
from tidemix.transport.files.blocks import BLOCK_BYTES
from tidemix.transport.port import Batch
from tidemix_protocol.batch import Refusal
from tidemix_protocol.errors import TidemixError

STREAM_START, FILE_START = b"\xff\xff\xff\xff", b"ARROW1"

# A message may unpack to so many times its size, plus a little for the smallest.
_MOST_GROWTH, _SPARE_BYTES = 100, 1 << 16
_SPARE_REPEATED_BYTES = 16 << 20  # a dictionary may well stand for far more than its size
_LZ4_MAGIC, _ZSTD_MAGIC = 0x184D2204, 0xFD2FB528  # with which their frames start
_TOO_DENSE = f"the message unpacks to more than the limit of {_MOST_GROWTH} times its size."


class Arrow(Parquet):
    @classmethod
    def split(cls, file: File) -> Iterator[Batch]:
        end, header = 1, None
        try:
            for whole in _record_batches(file):
                whole.validate(full=True)
                step = max(1, len(whole) * BLOCK_BYTES // max(1, whole.nbytes))
                for start in range(0, len(whole), step):
                    rows = _rows(whole[start : start + step], sampled=header is None)
                    header = header or rows.header
                    file.watch(checksums.lines(rows.arrays))
                    end += len(rows)
                    values = replace(rows, header=header)
                    yield Batch(file.source, np.arange(end - len(rows), end), end, values)
        except (pa.ArrowException, OSError) as error:
            raise TidemixError(
                f"{file.source} is a half-written or damaged Arrow file. Run again once it is "
                f"whole. ({error})"
            ) from error


def unpack(batch: Batch, layout: Layout[Any]) -> Iterator[Batch]:
    """A batch with a row for each record. A message that is no Arrow stream stays as it is."""
    if batch.refusal or batch.layout or not len(batch.positions):
        yield batch
        return
    start = 0
    tables = map(_table, batch.values)
    for kind, same in groupby(tables, lambda table: getattr(table, "schema", table)):
        alike = list(same)
        part, start = batch[start : start + len(alike)], start + len(alike)
        if kind is None:
            yield part
        elif isinstance(kind, Refusal):
            yield from (replace(part[row : row + 1], refusal=kind) for row in range(len(alike)))
        else:
            yield from _joined(part, alike, layout)


def _joined(messages: Batch, tables: list[Any], layout: Layout[Any]) -> list[Batch]:
    """Messages of one schema as one batch or, if Arrow cannot join them, each as its own."""
    counts = [len(table) for table in tables]
    if not any(counts):
        return [messages[len(tables) :]]
    try:
        [whole] = pa.concat_tables(tables).combine_chunks().to_batches()
        rows = _rows(whole)
    except (pa.ArrowException, ValueError):
        if len(tables) == 1:
            return [replace(messages, refusal=Refusal(0, "syntax", "its columns cannot be read."))]
        alone = (_joined(messages[at : at + 1], [one], layout) for at, one in enumerate(tables))
        return [batch for batches in alone for batch in batches]
    stamps = None if messages.timestamps is None else messages.timestamps.repeat(counts)
    positions = messages.positions.repeat(counts)
    return [
        replace(
            messages, positions=positions, values=rows, layout=layout, timestamps=stamps, keys=None
        )
    ]


def _table(message: bytes) -> Any:
    """Its table, a `Refusal`, or None if it is not Arrow."""
    if not message.startswith(STREAM_START):
        return None
    limit = _MOST_GROWTH * len(message) + _SPARE_BYTES
    if _unpacked_bytes(message) > limit:
        return Refusal(0, "limit", _TOO_DENSE)
    try:
        table = pa.ipc.open_stream(message).read_all()
        if len(table) * 8 > limit or not table.column_names:
            return Refusal(0, "limit", _TOO_DENSE)
        table.validate(full=True)
        arrays = (array for column in table.columns for array in column.chunks)
        if sum(map(_repeated_bytes, arrays)) > max(limit, _SPARE_REPEATED_BYTES):
            return Refusal(0, "limit", _TOO_DENSE)
        return table.unify_dictionaries()
    except (pa.ArrowException, OSError, UnicodeError):
        return Refusal(0, "syntax", "the message is a cut or damaged Arrow stream.")


def _unpacked_bytes(message: bytes) -> int:
    """Arrow has no limit to set. A compressed buffer starts with its full size, then its codec."""
    words = np.frombuffer(message, "<u8", len(message) // 8)
    starts = words[1:].astype(np.uint32)
    sizes = words[:-1][(starts == _LZ4_MAGIC) | (starts == _ZSTD_MAGIC)]
    # Plain data can hold a codec's bytes by chance, but hardly after a believable size.
    return int(sizes[sizes < 1 << 40].sum())


def _repeated_bytes(array: Any) -> int:
    """What the values of its dictionaries take, or at most, once each row has its own copy."""
    if pa.types.is_dictionary(array.type):
        try:
            return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
        except pa.ArrowNotImplementedError:  # they are no text
            return int(
                len(array) * array.dictionary.nbytes * pa.types.is_nested(array.type.value_type)
            )
    if pa.types.is_struct(array.type):
        return sum(map(_repeated_bytes, array.flatten()))
    return _repeated_bytes(array.values) if hasattr(array, "values") else 0


def _record_batches(file: File) -> Iterator[Any]:
    if file.stream.peek(8).startswith(FILE_START):
        reader = pa.ipc.open_file(file.stream)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pa.ipc.open_stream(file.stream)


def _rows(batch: Any, sampled: bool = False) -> Rows:
    names, arrays = zip(*arrow.flattened(batch), strict=True)
    sample = [arrow.in_python(array[:SAMPLE_ROWS]) for array in arrays] if sampled else []
    return Rows(Header(names, sample), list(arrays))
