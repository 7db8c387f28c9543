"""Columns from Arrow arrays. Cells that Arrow cannot convert at once are handed on as they are."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidemix.formats import objects
from tidemix.formats.cells import number
from tidemix.formats.columns import (
    INVALID,
    Column,
    Columns,
    Entries,
    Grid,
    Kind,
    Refusals,
    Request,
)
from tidemix.formats.grids import as_grid
from tidemix_protocol.arrays import Floats

_TICKS_PER_MILLISECOND = {"s": 0.001, "ms": 1, "us": 1000, "ns": 1_000_000}


def columns_of(arrays: Mapping[str, Any], request: Request, names: tuple[str, ...]) -> Columns:
    """`arrays` has equally long columns by dotted name, as `flattened` gives them."""
    refusals = Refusals()
    found = {name: _select(arrays, name) for name in request.fields}
    fields = {n: _column(found[n], k) for n, k in request.fields.items() if found[n] is not None}
    models = {name: arrays[name] for name in request.models if name in arrays}
    scores: list[Grid | Entries] = []
    if request.scores and (array := _select(arrays, request.scores)) is not None:
        if pa.types.is_struct(array.type):
            models = dict(zip(array.type.names, array.flatten(), strict=True))
        elif pa.types.is_map(array.type) and pa.types.is_floating(array.type.item_type):
            scores.append(_map_of_scores(array))
        else:
            scores.append(_by_cell(array, Request({}, (), scores=request.scores), refusals))
    scores += [_scores(name, array, refusals) for name, array in models.items()]
    return Columns(fields, [*scores], refusals, lambda row: names)


def flattened(batch: Any) -> list[tuple[str, Any]]:
    """The columns of a record batch, with the fields of a struct as columns with dotted names."""
    pending, columns = list(zip(batch.schema.names, batch.columns, strict=True))[::-1], []
    while pending:
        name, array = pending.pop()
        if not pa.types.is_struct(array.type):
            columns.append((name, array))
        elif array.type.names == ["type", "size", "indices", "values"]:
            columns.append((name, _spark_vectors(*array.flatten()[1:])))
        else:
            names = (f"{name}.{member}" for member in array.type.names)
            pending += list(zip(names, array.flatten(), strict=True))[::-1]
    return columns


def in_python(array: Any) -> list[Any]:
    """An array's cells, with None for a time that is too fine or too far for Python."""
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("ms", array.type.tz), safe=False)
    maps = "lossy" if "map<" in str(array.type) else None  # Asked for, it slows down any type.
    try:
        cells: list[Any] = array.to_pylist(maps_as_pydicts=maps)
    except (ValueError, OverflowError):
        if len(array) == 1:
            return [None]
        cells = [in_python(array.slice(row, 1))[0] for row in range(len(array))]
    return cells


def is_list(array: Any) -> bool:
    # A map passes for a list, but flattening one aborts the process.
    return hasattr(array, "value_lengths") and not pa.types.is_map(array.type)


def _spark_vectors(size: Any, indices: Any, values: Any) -> Any:
    """Spark's VectorUDT as lists. A sparse vector has a size, and leaves out its zeros."""
    if size.null_count == len(size):
        return values
    vectors = values.to_pylist()
    for row, (length, given) in enumerate(zip(size.to_pylist(), indices.to_pylist(), strict=True)):
        if length is not None:
            vectors[row] = objects.dense_vector(length, given, vectors[row])
    return pa.array(vectors, values.type)


def _select(arrays: Mapping[str, Any], name: str) -> Any:
    """The column of that name, or the columns under it as a struct, or None."""
    if name in arrays:
        return arrays[name]
    inside = (key[len(name) + 1 :] for key in arrays if key.startswith(f"{name}."))
    keys = list(dict.fromkeys(key.partition(".")[0] for key in inside))
    members = [_select(arrays, f"{name}.{key}") for key in keys]
    return pa.StructArray.from_arrays(members, names=keys) if keys else None


def _column(array: Any, kind: Kind) -> Column:
    repeats = kind == "name" or (kind == "any" and not pa.types.is_nested(array.type))
    # A batch may come with the dictionary of a whole file, of which it uses little.
    if pa.types.is_dictionary(array.type) and (not repeats or len(array.dictionary) > len(array)):
        array = array.dictionary_decode()
    if repeats:
        with suppress(pa.ArrowException):
            if kind == "name" and pa.types.is_temporal(array.type):
                array = array.cast(pa.string())
            coded = array.dictionary_encode()
            codes = coded.indices.cast(pa.int64()).fill_null(-1).to_numpy()
            return Column(values=[*in_python(coded.dictionary), None], codes=codes)
    if kind == "time" and (stamps := _timestamps(array)) is not None:
        ticks = stamps.cast(pa.int64()).fill_null(0).to_numpy()
        milliseconds = ticks // _TICKS_PER_MILLISECOND[stamps.type.unit]
        valid = stamps.is_valid().to_numpy(zero_copy_only=False)
        clock: Any = "utc" if stamps.type.tz else "local"
        return Column(np.where(valid, milliseconds, np.nan), clock=clock)
    if kind in ("number", "time") and (numbers := _floats(array)) is not None:
        return Column(numbers)
    if kind == "number" and array.type == pa.string():  # such as true and false
        coded = array.dictionary_encode()
        distinct = np.array([*map(number, coded.dictionary.to_pylist()), np.nan])
        return Column(distinct[coded.indices.fill_null(-1).to_numpy()])
    if kind in ("text", "id") and not (is_list(array) or pa.types.is_binary(array.type)):
        with suppress(pa.ArrowException):
            array = array.cast(pa.string())
    return Column(values=in_python(array))


def _floats(array: Any) -> Floats | None:
    """None unless each cell is a number or null."""
    if pa.types.is_floating(array.type) or pa.types.is_integer(array.type):
        return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)
    with suppress(pa.ArrowException):
        array[:1].cast(pa.float64(), safe=False)  # failing on a whole column is slow
        return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return None


def _timestamps(array: Any) -> Any:
    """Arrow reads ISO 8601 at once if every cell names a zone, or none does."""
    if pa.types.is_timestamp(array.type):
        return array
    if pa.types.is_date(array.type) or array.type in (pa.string(), pa.large_string()):
        for zone in (None, "UTC"):
            with suppress(pa.ArrowException):
                array[:1].cast(pa.timestamp("us", zone))
                return array.cast(pa.timestamp("us", zone))
    return None


def _scores(model: str, array: Any, refusals: Refusals) -> Grid | Entries:
    rows, listed = np.arange(len(array)), is_list(array)
    flat = array.flatten() if listed else array
    if pa.types.is_boolean(flat.type) or (numbers := _floats(flat)) is None:
        return _by_cell(array, Request({}, (), models=(model,)), refusals)
    empty = np.isnan(numbers)
    if np.count_nonzero(empty) > (0 if listed else flat.null_count):
        given = listed or flat.is_valid().to_numpy(zero_copy_only=False)
        numbers = np.where(empty & given, INVALID, numbers)
    if not listed:
        return Grid(rows, (model,), numbers[:, None])
    sizes = pc.list_value_length(array).fill_null(-1).to_numpy().astype(np.int64)
    if sizes.min() == sizes.max() > 1:
        return Grid(rows, (model,), numbers.reshape(len(rows), 1, -1))
    if not sizes.all():
        return _by_cell(array, Request({}, (), models=(model,)), refusals)
    rows = rows[sizes > 0]
    return Entries(rows, (model,), np.zeros_like(rows), sizes[rows], numbers)


def _map_of_scores(array: Any) -> Grid | Entries:
    entries = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    names, scores = entries.flatten().flatten()
    given = scores.is_valid().to_numpy(zero_copy_only=False)
    models, numbers = names.dictionary_encode(), scores.to_numpy(zero_copy_only=False)[given]
    found = Entries(
        entries.value_parent_indices().to_numpy()[given].astype(np.int64),
        tuple(map(str, models.dictionary.to_pylist())),
        models.indices.to_numpy()[given].astype(np.int64),
        np.ones(len(numbers), np.int64),
        np.where(np.isnan(numbers), INVALID, numbers.astype(np.float64)),
    )
    return as_grid(found, len(array))


def _by_cell(array: Any, request: Request, refusals: Refusals) -> Grid | Entries:
    name = request.scores or request.models[0]
    picked = {row: {name: cell} for row, cell in enumerate(in_python(array))}
    return objects.entries_of(picked, request, refusals)
