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
from tidemix_protocol import limits
from tidemix_protocol.batch import Cause, quoted

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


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
        records: list[Any] = []
        errors = {}
        remaining = map(self._decode, values)
        while len(records) < len(values):
            try:
                records.extend(remaining)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                errors[len(records)] = str(error)
                records.append(self._blank)
        return records, errors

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


def within_limits(values: Sequence[bytes], refusals: Refusals, json: bool) -> Sequence[bytes]:
    """Refuse the values that are too large or too deep, and blank them so that none is parsed."""
    if max(map(len, values), default=0) <= (2 * limits.NESTING if json else limits.RECORD_BYTES):
        return values
    values = list(values)
    for row, value in enumerate(values):
        if len(value) > limits.RECORD_BYTES:
            reason = f"the record is larger than the limit of {limits.RECORD_BYTES >> 20} MiB."
        elif json and value.count(b"{") + value.count(b"[") > limits.NESTING < _depth(value):
            reason = f"the record is nested deeper than the limit of {limits.NESTING} levels."
        else:
            continue
        refusals.add(row, "limit", reason)
        values[row] = b""
    return values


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


def _depth(value: bytes) -> int:
    marks = np.frombuffer(_STRING.sub(b"", value), np.uint8) | 0x20  # folds [ ] onto { }
    steps = (marks == ord("{")).view(np.int8) - (marks == ord("}")).view(np.int8)
    return int(steps.cumsum(dtype=np.int32).max(initial=0))
