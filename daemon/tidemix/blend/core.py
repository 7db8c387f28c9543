"""A memory with its names: who has a place in it, and how a batch is run through it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tidemix.blend import roster, steps
from tidemix.blend.ledger import VALUE
from tidemix.blend.memory import (
    CLOCK,
    Arrays,
    Names,
    add,
    arrays_of,
    copy,
    difference,
    mark,
    refit,
)
from tidemix.blend.settings import BlendSettings
from tidemix_protocol import ScoreBatch, limits
from tidemix_protocol.arrays import Floats

_NO_INTEGERS = np.zeros(0, np.int64)
_NO_ROWS = steps.Rows(np.zeros((0, 0, 0)), _NO_INTEGERS, np.zeros(0), *[_NO_INTEGERS] * 4)


class Core:
    """Gives each name a place while there is room, and takes it back when the name has gone."""

    def __init__(
        self, settings: BlendSettings, names: Names, arrays: Arrays, trace: Floats
    ) -> None:
        self._settings, self._trace = settings, trace
        self.names = names
        self._fit(arrays, names)
        self.rebase()

    @property
    def clock(self) -> float:
        """The number of records learned."""
        return float(self.memory.counters[CLOCK, VALUE])

    def run(self, batch: ScoreBatch, start: int, stop: int, published: bool) -> tuple[int, int]:
        """Learn rows as `steps.run` does. STRANGER means a row whose models can have no place."""
        row, why = self._run(self._rows(batch), start, stop, published, settle=False)
        if why & steps.STRANGER and self._welcome(batch, row):
            return row, 0
        return row, why

    def settle(self, published: bool) -> bool:
        """Learn all that waits and is trusted. Returns whether the change is sudden."""
        if not self.names.models:
            return False
        return bool(self._run(_NO_ROWS, 0, 0, published, settle=True)[1] & steps.SUDDEN)

    def rebase(self) -> None:
        """Let the next `news` cover only what is learned from now on."""
        arrays = arrays_of(self.memory)
        mark(arrays)
        self._base = copy(arrays), self.names

    def news(self) -> Arrays:
        return difference(arrays_of(self.memory), arrays_of(refit(*self._base, self.names)))

    def absorb(self, news: Arrays, names: Names) -> None:
        """Add another core's `news`."""
        ours, before = self.names, self.clock
        self._admit(
            roster.newcomers(names.models, news["model_roster"], ours.models, limits.MODELS),
            roster.newcomers(
                names.segments, news["segment_roster"], ours.segments, limits.SEGMENTS
            ),
        )
        add(arrays_of(self.memory), arrays_of(refit(news, names, self.names)))
        if self.clock // steps.SWEEP_RECORDS > before // steps.SWEEP_RECORDS:
            self._sweep()

    def _run(
        self, rows: steps.Rows, start: int, stop: int, published: bool, settle: bool
    ) -> tuple[int, int]:
        row, why = steps.run(
            self.memory, self._bench, rows, start, stop, self._settings.guard, published, settle
        )
        if why & steps.SWEEP:
            self._sweep()
        return row, why

    def _fit(self, arrays: Arrays, names: Names) -> None:
        self.memory = refit(arrays, self.names, names)
        self.names = names
        self._models = {name: place for place, name in enumerate(names.models)}
        self._segments = {name: place for place, name in enumerate(names.segments)}
        shadow = [name in self._settings.shadow for name in names.models]
        self._bench = steps.new_bench(shadow, self._trace)
        self._placed: tuple[Any, ...] = (None, None)

    def _rows(self, batch: ScoreBatch) -> steps.Rows:
        if self._placed[:2] != (batch.models, batch.segment_names):
            columns = {name: column for column, name in enumerate(batch.models)}
            known = [columns.pop(name, steps.NONE) for name in self._models]
            strangers = list(columns.values()) if len(known) < limits.MODELS else []
            unknown = steps.UNKNOWN if len(self._segments) < limits.SEGMENTS else steps.NONE
            places = [self._segments.get(name, unknown) for name in batch.segment_names]
            tables = (np.array(t, np.int64) for t in (known, strangers, [*places, steps.NONE]))
            self._placed = (batch.models, batch.segment_names, *tables)
        # One layout, so that the kernel is compiled once.
        arrays = batch.scores, batch.labels, batch.weights, batch.segments
        plain: list[Any] = [a if a.flags.carray else a.copy() for a in arrays]
        return steps.Rows(*plain, *self._placed[2:])

    def _welcome(self, batch: ScoreBatch, row: int) -> bool:
        """Give places to the new names in a row. Returns whether any got one."""
        scored = np.flatnonzero(~np.isnan(batch.scores[row, :, 0]))
        models = sorted({batch.models[column] for column in scored} - self._models.keys())
        segments = {batch.segment_names[i] for i in [batch.segments[row]] if i >= 0}
        return self._admit(models, segments - self._segments.keys())

    def _admit(self, models: Iterable[str], segments: Iterable[str]) -> bool:
        old = self.names
        new = old._replace(
            models=[*old.models, *models][: limits.MODELS],
            segments=[*old.segments, *segments][: limits.SEGMENTS],
        )
        if new == old:
            return False
        self._fit(arrays_of(self.memory), new)
        memory, joined = self.memory, len(old.segments)
        memory.model_roster[len(old.models) :, roster.LAST] = self.clock
        memory.segment_roster[joined:, roster.LAST] = self.clock
        if not old.models:
            self.settle(published=False)
        memory.segments.weights[joined:] = memory.learners.mixed
        memory.served[1 + joined :] = memory.served[0]
        return True

    def _sweep(self) -> None:
        memory, old = self.memory, self.names
        new = old._replace(
            models=roster.survivors(old.models, memory.model_roster, self.clock, limits.MODELS),
            segments=roster.survivors(
                old.segments, memory.segment_roster, self.clock, limits.SEGMENTS
            ),
        )
        if new != old:
            self._fit(arrays_of(memory), new)
            self._base = arrays_of(refit(*self._base, new)), new
