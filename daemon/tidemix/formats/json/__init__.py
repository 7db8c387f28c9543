"""JSON: one object to a message or a line.

Records of the usual shape are read by fast.py. Any other is parsed to a dict, and its fields are
found as in any format that gives dicts. Which way a record goes changes only the speed.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from tidemix.formats import objects
from tidemix.formats.base import File, Format
from tidemix.formats.columns import SAMPLE_ROWS, Columns, Header, Refusals, Request
from tidemix.formats.json import arrays
from tidemix.formats.json.fast import FastReader
from tidemix.transport.port import Batch
from tidemix.transport.raw import Lines
from tidemix_protocol import limits

# Changing the expected models costs about as much as reading this many records the slow way.
_MISFITS_BEFORE_A_CHANGE = 64
_MISFITS_SAMPLED = 256
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_FOLD = 0x20  # the bit by which square brackets differ from braces
_ARROW = "it looks like Arrow. Read that with --set scores.format=arrow, or documents.format=arrow."


class Json(Format):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._fast = FastReader(request, ())
        self._misfits, self._unexpected = 0, Counter[str]()

    def parse(self, values: Sequence[bytes]) -> Columns:
        lines, refusals = Lines.of(values), Refusals()
        bracketed = _with_many_brackets(lines)
        if not self._fast.models and len(lines) > _MISFITS_SAMPLED:
            self._expect_other_models(lines, list(range(_MISFITS_BEFORE_A_CHANGE)))
        fields, scores, misfits = self._fast.read(lines, bracketed)
        if self._expect_other_models(lines, misfits):
            fields, scores, misfits = self._fast.read(lines, bracketed)
        picked = {row: self._pick(lines[row], row, refusals) for row in misfits}
        for name, column in fields.items():
            if given := {row: one[name] for row, one in picked.items() if one[name] is not None}:
                cells = column.values or [None] * len(lines)
                for row, cell in given.items():
                    cells[row] = cell
                fields[name] = column._replace(values=cells)
                if column.packed:  # or the cell would be there twice
                    column.packed.stops[list(given)] = column.packed.starts[list(given)]
        if picked:
            scores.append(objects.entries_of(picked, self.request, refusals))
        return Columns(fields, scores, refusals, lambda row: [*_leaves(lines[row])])

    @classmethod
    def split(cls, file: File) -> Iterator[Batch]:
        head, rest = file.start
        if (first := arrays.first_record(file, head)) is not None:
            file.blocks = file.in_blocks(arrays.as_lines(file, chain([head[first:]], rest)))
        return super().split(file)

    @staticmethod
    def looks_cut(line: bytes, previous: bytes) -> bool:
        bare = _STRING.sub(b"", line)
        return line.lstrip().startswith(b"{") and bare.count(b"{") > bare.count(b"}")

    @staticmethod
    def header(values: Sequence[bytes]) -> Header:
        records = [_leaves(value) for value in values[:SAMPLE_ROWS]]
        names = tuple(dict.fromkeys(name for record in records for name in record))
        names = names[: limits.COLUMNS]
        return Header(names, [[r.get(name) for r in records] for name in names], complete=False)

    def _pick(self, value: bytes, row: int, refusals: Refusals) -> dict[str, Any]:
        try:
            picked = objects.pick(_load(value), self.request)
            if not value.isascii() or b"\\u" in value:
                msgspec.json.encode(picked)
            return picked
        except RecursionError:
            reason = f"the record is nested deeper than the limit of {limits.NESTING}."
            refusals.add(row, "limit", reason)
        except json.JSONDecodeError as error:
            reason = (
                f"not valid JSON at character {error.pos + 1}: {error.msg.removesuffix(' at')}."
            )
            refusals.add(row, "syntax", _ARROW if value.startswith(b"\xff" * 4) else reason)
        except UnicodeError:
            refusals.add(row, "syntax", "a field is not valid Unicode. Write the record as UTF-8.")
        except (TypeError, ValueError):
            refusals.add(row, "syntax", "a record must be one JSON object, in braces.")
        return objects.pick({}, self.request)

    def _expect_other_models(self, lines: Lines, misfits: list[int]) -> bool:
        """Add the names that came up in more than a stray record, and drop the oldest."""
        if not (self.request.scores and misfits):
            return False
        for row in misfits[:: 1 + len(misfits) // _MISFITS_SAMPLED]:
            with suppress(TypeError, ValueError, RecursionError):
                scores = objects.pick(_load(lines[row]), self.request)[self.request.scores]
                self._unexpected.update([*scores][: limits.MODELS] if type(scores) is dict else ())
        self._misfits += len(misfits)
        if self._misfits < _MISFITS_BEFORE_A_CHANGE:
            return False
        common = [
            name
            for name, uses in self._unexpected.items()
            if uses > 1 and name.isprintable() and not set(name) & set('"\\')
        ]
        self._misfits, self._unexpected = 0, Counter()
        if set(common) <= set(self._fast.models):
            return False
        kept = self._fast.models if 2 * len(misfits) < len(lines) else ()
        models = tuple(dict.fromkeys([*kept, *common]))[-limits.MODELS :]
        self._fast = FastReader(self.request, models)
        return True


def _load(value: bytes) -> dict[str, Any]:
    if len(value) > limits.NESTING and _depth(value) > limits.NESTING:
        raise RecursionError
    try:
        record = msgspec.json.decode(value)
    except ValueError:
        # Python's parser also takes the bare NaN that it writes, and bad bytes in an unused field.
        record = json.loads(value.decode(errors="surrogateescape"))
    if not isinstance(record, dict):
        raise TypeError
    return record


def _leaves(value: bytes) -> dict[str, Any]:
    try:
        return dict(objects.leaves(_load(value)))
    except (TypeError, ValueError, RecursionError):
        return {}


def _with_many_brackets(lines: Lines) -> list[int]:
    """The rows that could be valid JSON and nested past the limit."""
    if (lines.stops - lines.starts).max() <= 2 * limits.NESTING:
        return []
    first, last = lines.starts[0], lines.stops[-1]
    data = np.frombuffer(lines.block, np.uint8)[first:last]
    opens = first + np.flatnonzero(data | _FOLD == ord("{"))
    counts = opens.searchsorted(lines.stops) - opens.searchsorted(lines.starts)
    return np.flatnonzero(counts > limits.NESTING).tolist()


def _depth(value: bytes) -> int:
    """Or 0 if there are too few brackets for it to matter."""
    if value.count(b"[") + value.count(b"{") <= limits.NESTING:
        return 0
    marks = np.frombuffer(_STRING.sub(b"", value), np.uint8) | _FOLD
    steps = (marks == ord("{")).view(np.int8) - (marks == ord("}")).view(np.int8)
    return int(steps.cumsum(dtype=np.int32).max(initial=0))
