"""JSON objects, parsed into typed fields that have a user's own names.

Each message is parsed alone, so none can change what becomes of its neighbours.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import orjson

from tidemix.intake.columns import Refusals
from tidemix.transport.files.raw import JSON_STRING, Lines
from tidemix_protocol import limits
from tidemix_protocol.batch import Cause, quoted

_FOLD = 0x20  # the bit by which square brackets differ from braces


class Field(NamedTuple):
    """What a field holds, the cause to give if it holds something else, and its value if absent."""

    type: Any
    cause: Cause = "field"
    default: Any = None


class Objects:
    """A parser for the given fields, whose names may be dotted. Other fields are skipped."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._fields = fields
        self._attributes: dict[str, list[str]] = {}
        kind = self._struct("", [])
        self._decode = msgspec.json.Decoder(kind).decode
        self._blank = kind()

    def parse(self, values: Sequence[bytes]) -> tuple[list[Any], dict[int, str]]:
        """A record for each value, which is blank if it does not parse, and the errors by row."""
        return collect(map(self._decode, values), len(values), ValueError, self._blank)

    def column(self, records: list[Any], name: str) -> list[Any]:
        first, *deeper = self._attributes[name]
        column = list(map(attrgetter(first), records))
        for attribute in deeper:
            column = list(
                map(getattr, column, repeat(attribute), repeat(self._fields[name].default))
            )
        return column

    def explain(self, value: bytes, error: str) -> tuple[Cause, str]:
        """Put one of the errors of `parse` into a user's terms."""
        try:
            record = orjson.loads(value)
        except orjson.JSONDecodeError as fault:
            found = value.decode(errors="replace")[fault.pos :]
            if odd := re.match(r"-?(NaN|Infinity)", found):
                return "syntax", f"{odd[0]} is not a number that JSON allows."
            return "syntax", f"not valid JSON at character {fault.pos + 1}: {fault.msg}."
        if not isinstance(record, dict):
            return "syntax", "a record must be one JSON object, in braces."
        problem, _, place = error.replace("`", "").partition(" - at $.")
        if f"length <= {limits.CLASSES}" in problem:
            return "limit", f"a model gives more classes than the limit of {limits.CLASSES}."
        name = place.partition("[")[0]
        field = self._fields.get(name, Field(None))
        leaves = dict(_leaves(record))
        if name in leaves:
            return field.cause, f"field {quoted(name)} holds {quoted(leaves[name])}: {problem}."
        for leaf, held in leaves.items():
            if leaf.startswith(f"{name}.") and isinstance(held, str | bool):
                return field.cause, f"field {quoted(leaf)} holds {quoted(held)}: {problem}."
        return field.cause, f"field {quoted(name)} does not fit: {problem}."

    def _struct(self, prefix: str, attributes: list[str]) -> type[msgspec.Struct]:
        inside = [name.removeprefix(prefix) for name in self._fields if name.startswith(prefix)]
        keys = dict.fromkeys(name.partition(".")[0] for name in inside)
        members = []
        for index, key in enumerate(keys):
            path = [*attributes, f"field{index}"]
            field = self._fields.get(prefix + key) or Field(self._struct(f"{prefix}{key}.", path))
            self._attributes[prefix + key] = path
            absent = msgspec.field(default=field.default, name=key)
            members.append((path[-1], field.type | None, absent))
        return msgspec.defstruct("Object", members, gc=False)


def collect(
    remaining: Iterator[Any], count: int, failure: type[Exception], blank: Any
) -> tuple[list[Any], dict[int, str]]:
    """The `count` results of a `map`, with `blank` for each that fails, and the errors by row."""
    results: list[Any] = []
    errors = {}
    while len(results) < count:
        try:
            results.extend(remaining)
        except failure as error:
            errors[len(results)] = str(error)
            results.append(blank)
    return results, errors


def within_limits(values: Sequence[bytes], refusals: Refusals, json: bool) -> Sequence[bytes]:
    """Refuse the values that are too large or too deep, and blank them so that none is parsed."""
    longest = max(map(len, values))
    reasons = {}
    if longest > limits.RECORD_BYTES:
        large = (row for row, value in enumerate(values) if len(value) > limits.RECORD_BYTES)
        reasons = dict.fromkeys(large, limits.RECORD_TOO_LARGE)
    if json and longest > 2 * limits.NESTING:
        lines = Lines.of(values)
        opens = np.flatnonzero(np.frombuffer(lines.block, np.uint8) | _FOLD == ord("{"))
        counts = np.diff(opens.searchsorted(lines.stops), prepend=0)
        for row in np.flatnonzero(counts > limits.NESTING).tolist():
            if (
                row not in reasons
                and len(values[row]) > 2 * limits.NESTING
                and _is_deep(values[row])
            ):
                reasons[row] = f"the record is nested deeper than the limit of {limits.NESTING}."
    for row, reason in reasons.items():
        refusals.add(row, "limit", reason)
    return [b"" if row in reasons else v for row, v in enumerate(values)] if reasons else values


def field_names(value: bytes) -> list[str]:
    """The dotted names in a record, for telling a user what there is to choose from."""
    try:
        return [name for name, _ in _leaves(orjson.loads(value))]
    except orjson.JSONDecodeError:
        return []


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, held in record.items():
        if held and isinstance(held, dict) and len(prefix) < limits.NAME_LENGTH:
            yield from _leaves(held, f"{prefix}{key}.")
        else:
            yield prefix + key, held


def _is_deep(value: bytes) -> bool:
    marks = np.frombuffer(JSON_STRING.sub(b"", value), np.uint8) | _FOLD
    steps = (marks == ord("{")).view(np.int8) - (marks == ord("}")).view(np.int8)
    return bool(steps.cumsum(dtype=np.int32).max(initial=0) > limits.NESTING)
