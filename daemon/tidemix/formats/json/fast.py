"""The fast path for JSON: msgspec parses each record into a Struct of just the requested fields.

Parsing into fields named for the models is twice as fast as parsing into a dict, so a reader is
made for the models that are expected. A record with another model, or of another shape, is a
misfit and is left to the caller. Nothing but json/__init__.py uses this file.
"""

from contextlib import suppress
from itertools import repeat
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from tidemix.formats.columns import Column, Entries, Grid, Kind, Request
from tidemix.formats.json.flatten import COLUMN, NOT_PACKED, Cells, Flattener
from tidemix.formats.packed import encode
from tidemix.transport.raw import Lines
from tidemix_protocol import limits
from tidemix_protocol.arrays import Floats

# A batch is parsed in parts whose objects fit the CPU's cache. Smaller parts cost more calls.
PART_BYTES = 1 << 17

_SCORE = float | Annotated[list[float], msgspec.Meta(min_length=1, max_length=limits.CLASSES)]
_TYPES: dict[Kind, Any] = {
    "number": float | bool,
    "time": float | str,
    "name": str | int,
    "id": str | int,
    "text": str,
    "words": list[str],
    "any": Any,
}


class FastReader:
    def __init__(self, request: Request, models: tuple[str, ...]) -> None:
        """`models` are the names that are expected in the field `request.scores`."""
        self.models, self._request = request.models or models, request
        # A field's path is a tuple of keys, since a model's name may have a dot in it.
        self._paths = {name: tuple(name.split(".")) for name in (*request.fields, *request.content)}
        scores = tuple(request.scores.split(".")) if request.scores else ()
        score_paths = [(*scores, m) if scores else tuple(m.split(".")) for m in self.models]
        self._types = {self._paths[name]: _TYPES[kind] for name, kind in request.fields.items()}
        self._types |= dict.fromkeys(score_paths, _SCORE)
        self._scores_path = scores
        self._attributes: dict[tuple[str, ...], list[str]] = {}
        self._indexes: dict[tuple[str, ...], int] = {}
        self._layout: list[tuple[int, int, int, bool, bool]] = []
        self._packed = [path for path, kind in self._types.items() if kind is Any]
        record = self._struct((), [])
        self._score_indexes = [self._indexes[path] for path in score_paths]
        self._field_indexes = {name: self._indexes[self._paths[name]] for name in request.fields}
        self._columns = np.array(self._layout, COLUMN)
        # Not strict, so that a number may be written in quotes.
        self._decoder, self._blank = msgspec.json.Decoder(record, strict=False), record()

    def read(
        self, lines: Lines, skipped: list[int]
    ) -> tuple[dict[str, Column], list[Grid | Entries], list[int]]:
        """The fields, the scores, and the rows to read another way, `skipped` among them."""
        count, request, misfits = len(lines), self._request, set(skipped)
        values: dict[str, list[Any]] = {}
        flat = Flattener(self._columns, count) if request.scores or request.models else None
        step = 1 + PART_BYTES * count // int(1 + lines.stops[-1] - lines.starts[0])
        text = np.frombuffer(lines.block, np.uint8)
        # No JSON value has a closing brace right before an opening one, so none can span two lines.
        braced = (text[lines.starts] == ord("{")) & (text[lines.stops - 1] == ord("}"))
        for start in range(0, count, step):
            part = slice(start, start + step)
            records = self._parse(lines[part], bool(braced[part].all()), start, misfits)
            for row in (row for row in skipped if start <= row < part.stop):
                records[row - start] = self._blank
            for name in self._flatten(flat, records, start) if flat else request.fields:
                column = values.get(name) or values.setdefault(name, [None] * count)
                column[part] = self._values(records, self._paths[name])
            del records  # so that the next part's objects reuse its memory
        fields = {name: Column(values=values.get(name)) for name in request.fields}
        misfits.update(self._without_content(count, values, flat.cells if flat else None))
        if not flat:
            return fields, [], sorted(misfits)
        for name, index in self._field_indexes.items():
            if request.fields[name] in ("number", "time"):
                fields[name] = fields[name]._replace(numbers=flat.cells.numbers[index])
            elif request.fields[name] == "any" and flat.cells.sizes[index].any():
                fields[name] = Column(packed=flat.packed(index))
        return fields, self._scores(flat.cells, np.concatenate(flat.listed)), sorted(misfits)

    def _flatten(self, flat: Flattener, records: list[Any], start: int) -> list[str]:
        """Returns the fields that have cells which must stay Python's."""
        try:
            sized = flat.add(records, start)
        except OverflowError:  # With no content, they are all misfits.
            sized = flat.add([self._blank] * len(records), start)
        kinds = self._request.fields
        return [n for n, index in self._field_indexes.items() if sized[index] and kinds[n] != "any"]

    def _parse(self, lines: Lines, at_once: bool, start: int, misfits: set[int]) -> list[Any]:
        if at_once:
            with suppress(ValueError, RecursionError):
                text = memoryview(lines.block)[lines.starts[0] : lines.stops[-1]]
                whole = self._decoder.decode_lines(text)
                if len(whole) == len(lines):
                    return whole
        remaining, records = map(self._decoder.decode, lines.padded()), list[Any]()
        while True:
            try:
                records.extend(remaining)
                return records
            except (ValueError, RecursionError):
                misfits.add(start + len(records))
                records.append(self._blank)

    def _values(self, records: list[Any], path: tuple[str, ...]) -> list[Any]:
        first, *deeper = self._attributes[path]
        column = list(map(attrgetter(first), records))
        for attribute in deeper:
            column = list(map(getattr, column, repeat(attribute), repeat(None)))
        return column

    def _without_content(
        self, count: int, values: dict[str, list[Any]], cells: Cells | None
    ) -> list[int]:
        rows = np.arange(count if self._request.content else 0)
        for name in self._request.content:
            if cells is not None:
                index = self._indexes[self._paths[name]]
                rows = rows[cells.sizes[index, rows] == 0]
                rows = rows[np.isnan(cells.numbers[index, rows])]
            elif len(rows):
                column = values[name]
                if None not in column:
                    return []
                rows = rows[[column[row] is None for row in rows.tolist()]]
        return rows.tolist()

    def _scores(self, cells: Cells, listed: Floats) -> list[Grid | Entries]:
        """The columns are in the order of the Struct's fields, and so are the listed numbers."""
        order = np.argsort(self._score_indexes).tolist()
        models = tuple(self.models[index] for index in order)
        columns: Any = sorted(self._score_indexes)
        if columns and columns[-1] - columns[0] == len(columns) - 1:
            columns = slice(columns[0], columns[-1] + 1)
        rows = np.arange(cells.sizes.shape[1])
        lone = Grid(rows, models, cells.numbers[columns].T)
        if not len(listed):
            return [lone]
        sizes = cells.sizes[columns].T
        if sizes.min() == sizes.max() > 1:
            return [Grid(rows, models, listed.reshape(*sizes.shape, -1))]
        rows, indexes = np.nonzero(sizes)
        lengths = sizes[rows, indexes].astype(np.int64)
        return [lone, Entries(rows, models, indexes, lengths, listed)]

    def _struct(self, parent: tuple[str, ...], attributes: list[str]) -> type[msgspec.Struct]:
        """The type of the object at `parent`. Its fields become the next columns of `flatten`."""
        depth, members = len(parent), []
        paths = [p for p in (*self._types, self._scores_path) if p[:depth] == parent != p]
        for number, path in enumerate(dict.fromkeys(path[: depth + 1] for path in paths)):
            index = self._indexes[path] = len(self._layout)
            self._attributes[path] = [*attributes, f"field{number}"]
            self._layout.append((0, 0, 0, False, False))
            kind = self._types.get(path) or self._struct(path, self._attributes[path])
            packed = self._packed.index(path) if kind is Any else NOT_PACKED
            sorts = path not in self._types, kind is _SCORE
            self._layout[index] = len(encode(path[-1])), len(self._layout), packed, *sorts
            default = msgspec.field(default=None, name=path[-1])
            members.append((f"field{number}", kind if kind is Any else kind | None, default))
        closed = bool(parent) and parent == self._scores_path
        return msgspec.defstruct("Object", members, gc=False, forbid_unknown_fields=closed)
