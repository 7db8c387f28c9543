"""What decoding any kind of record takes: choosing the parser, and keeping each fault to itself."""

import logging
import re
import traceback
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Generic, TypeVar
from zoneinfo import ZoneInfo

import numpy as np

from tidemix.formats import cells, times
from tidemix.formats.base import format_named
from tidemix.formats.columns import Column, Columns, Header, Request
from tidemix.formats.settings import Fields
from tidemix.formats.shared import Parsed, Reading, combined
from tidemix.formats.wire.framing import Parser, message_parser
from tidemix.learner import Decoded, Records
from tidemix.transport.kafka.settings import RegistrySettings
from tidemix.transport.port import Batch, Source
from tidemix.transport.raw import Lines
from tidemix_protocol import limits
from tidemix_protocol.arrays import Integers
from tidemix_protocol.batch import Refusal, quoted
from tidemix_protocol.errors import TidemixError

log = logging.getLogger(__name__)

Settings = TypeVar("Settings", bound=Fields)

_FIELDS_LISTED = 20
# A file without a header has a record's text where the names should be.
_LIKE_A_NAME = re.compile(r"(?=.{0,60}$)\S*( \S+){0,3}")


@dataclass(frozen=True)
class Layout(Generic[Settings]):
    """Where one input has what. A file's is settled when it is opened, and its batches carry it."""

    format: str
    fields: Settings
    """The settings, with the fields named as this input names them."""
    times: times.TimeRule
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The models that have a column for each class."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """For each field that the user named and the file is known to have, its name in the file."""
    constants: Mapping[str, str | None] = field(default_factory=dict)
    """Fields that all of a file's records share, from the names of its folders."""
    header: Header | None = field(default=None, compare=False)
    fitted_to: object = field(default=None, compare=False)
    """A decoder's `fitting`. One with another fits its own settings to the header."""


class Decoder(ABC, Generic[Settings, Records]):
    """Turns batches into records. A record fares as it would if it came alone."""

    def __init__(
        self, fields: Settings, zone: ZoneInfo, registry: RegistrySettings | None = None
    ) -> None:
        self.fields, self.zone, self._registry = fields, zone, registry
        self._of_messages = Layout(
            fields.format or "json", fields, times.TimeRule(zone, fields.ts_format)
        )
        self._parsers: list[tuple[Layout[Settings], Parser]] = []
        self._refitted: tuple[object, Layout[Settings]] = None, self._of_messages
        self.fitting: tuple[object, ...] = (type(self), fields)
        """All that `lay_out` depends on."""
        self._unseen = fields.chosen()
        self._mismatch: str | None = None

    def decode(self, batch: Batch) -> Decoded[Records]:
        """Raises only what no record is to blame for: TidemixError and MemoryError."""
        if not len(batch.positions):
            return Decoded([], [], mismatch=self._mismatch)
        if isinstance(batch.layout, Decoded):  # that was done when its file was sorted
            return batch.layout
        decoded, values = self._isolating_faults(batch), batch.values
        if isinstance(values, Parsed) and any(one.cause == "field" for one in decoded.refusals):
            # A shared parse tries other letter case only if the first reader's content is missing.
            decoded = self._isolating_faults(replace(batch, values=values.values))
        return decoded._replace(mismatch=self._mismatch)

    @abstractmethod
    def lay_out(self, source: Source, layout: Layout[Settings], header: Header) -> Layout[Settings]:
        """Fit the settings to a file's fields. Raises TidemixError if they cannot fit."""

    @abstractmethod
    def request(self, layout: Layout[Settings]) -> Request: ...

    @abstractmethod
    def _records(
        self, batch: Batch, layout: Layout[Settings], columns: Columns
    ) -> Decoded[Records]:
        """Check the columns, and make records of the rows that pass."""

    def _isolating_faults(self, batch: Batch) -> Decoded[Records]:
        """A batch that cannot be parsed is halved, until each record at fault is alone."""
        count = len(batch.positions)
        refusal = Refusal(0, "limit", limits.RECORD_TOO_LARGE)
        if _largest(batch.values) <= limits.RECORD_BYTES:
            layout = self.layout(batch)
            parse = self._parse(batch.values, layout)
            try:
                columns = parse()
                for name, value in layout.constants.items():
                    columns.fields[name] = Column(values=[value] * count)
                self._look_for_named_fields(layout, columns, count)
                return self._records(batch, layout, columns)
            except (TidemixError, MemoryError):
                raise
            except Exception as error:  # its message may quote the record
                log.debug("".join(traceback.format_tb(error.__traceback__)))
                reason = f"the record cannot be read as {layout.format} ({type(error).__name__})."
                refusal = Refusal(0, "syntax", reason)
        if count == 1:
            return Decoded([], [refusal])
        half = count // 2
        first, second = map(self._isolating_faults, (batch[:half], batch[half:]))
        return Decoded(
            [*first.runs, *((records, rows + half) for records, rows in second.runs)],
            [*first.refusals, *(one._replace(row=one.row + half) for one in second.refusals)],
            Counter(first.counts) + Counter(second.counts),
        )

    def _parse(self, values: Sequence[bytes], layout: Layout[Settings]) -> Callable[[], Columns]:
        if not isinstance(values, Parsed):
            return partial(self.parser(layout).parse, values)
        served = self.reading in values.readings
        return values.columns if served else self._parse(values.values, layout)

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.request(self._of_messages), self.fields.format, self.fields.schema_file)

    def parsing_for(self, others: Iterable["Decoder[Any, Any]"]) -> Callable[[Batch], Batch]:
        """What parses a batch of messages ahead of this decoder and the others, once for all."""
        request, readings = combined([one.reading for one in (self, *others)])
        parser = message_parser(request, self.fields, self._registry)

        def parsed(batch: Batch) -> Batch:
            values = batch.values
            are_messages = len(values) and not (batch.layout or batch.refusal)
            if not (are_messages and readings[1:]) or _largest(values) > limits.RECORD_BYTES:
                return batch
            try:
                columns = parser.parse(values)
            except (TidemixError, MemoryError):
                raise
            except Exception:  # The decoders meet it again, and find the record at fault.
                return batch
            return replace(batch, values=Parsed(values, readings, columns))

        return parsed

    def layout(self, batch: Batch) -> Layout[Settings]:
        given: Layout[Any] | None = batch.layout
        if given is None or given.fitted_to == self.fitting:
            return given or self._of_messages
        if self._refitted[0] is not given:
            layout = Layout(given.format, self.fields, given.times, constants=given.constants)
            fitted = self.lay_out(batch.source, layout, given.header) if given.header else layout
            self._refitted = given, fitted
        return self._refitted[1]

    def parser(self, layout: Layout[Settings]) -> Parser:
        for known, parser in self._parsers:
            if known == layout and (known is self._of_messages) == (layout is self._of_messages):
                return parser
        if layout is self._of_messages:
            parser = message_parser(self.request(layout), self.fields, self._registry)
        else:
            parser = format_named(layout.format)(self.request(layout))
        self._parsers = [*self._parsers[-8:], (layout, parser)]
        return parser

    def _look_for_named_fields(
        self, layout: Layout[Settings], columns: Columns, count: int
    ) -> None:
        """A misspelt setting must not pass for an optional field that is never there."""
        if not self._unseen or len(columns.refusals) == count:
            return
        scored = {name for piece in columns.scores for name in piece.scoring_models()}
        if scored and (scores := self.request(layout).scores):
            scored = {scores, *(f"{scores}.{name}" for name in scored)}
        self._unseen = {
            name: setting
            for name, setting in self._unseen.items()
            if name not in layout.spellings
            and name not in scored
            and cells.is_empty(columns.fields.get(name, Column()))
        }
        self._mismatch = None
        for name, setting in list(self._unseen.items())[:1]:
            row = next(row for row in range(count) if row not in columns.refusals)
            self._mismatch = no_record_has(name, setting, columns.names(row))

    def _times(self, batch: Batch, layout: Layout[Settings], columns: Columns) -> Integers:
        column = columns.fields.get(layout.fields.ts, Column())
        found = times.read(column, len(batch.positions), layout.times, columns.refusals)
        return times.or_else(found, batch.timestamps)


def _largest(values: Sequence[bytes]) -> int:
    if isinstance(values, Lines):
        return int(np.max(values.stops - values.starts))
    return max(map(len, values)) if isinstance(values, list | tuple) else 0


def not_found(wanted: Iterable[str], found: Sequence[str], setting: str) -> str:
    """The reason for a record that lacks a field which it needs."""
    missing = " or ".join(map(quoted, wanted))
    return f"there is no {missing}. Found {listed(found)}. Name yours with --set {setting}."


def no_record_has(name: str, setting: str, found: Sequence[str]) -> str:
    return f"{setting} names {quoted(name)}, which no record has. Found {listed(found)}."


def listed(names: Sequence[str]) -> str:
    shown = [quoted(name) for name in names[:_FIELDS_LISTED] if _LIKE_A_NAME.fullmatch(name)]
    more = f"{len(names) - len(shown)} more" if shown else "no names"
    return ", ".join(shown if 0 < len(shown) == len(names) else [*shown, more])
