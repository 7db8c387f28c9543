"""The blend's arrays, and the index from the names of models and segments to their rows."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from tidemix.blend import gathering, layout, liveness, patch, traffic, update
from tidemix.blend.layout import Arrays, Names
from tidemix.blend.minibatch import NO_SEGMENT
from tidemix.blend.settings import BlendSettings
from tidemix.blend.state import State
from tidemix.blend.stored import Changes
from tidemix.blend.workspace import new_workspace
from tidemix.kernel.memory import aligned
from tidemix.kernel.reference import by_reference
from tidemix_protocol import ScoreBatch, limits
from tidemix_protocol.arrays import Floats

# So many segments get a row at first sight. Each costs a copy of the state, so more wait.
_ADMITTED_AT_ONCE = 256


class NamedState:
    """Gives rows to names, and takes them back from those that have gone or are small.

    `arrays` and `state` are two views of the same memory, and are replaced when the names change.
    `applicants` has the recent traffic of the segments that have no row.
    """

    _base: tuple[Arrays, Names]
    _located: tuple[Any, ...]
    """The names of the last batch, and the tables that `locate` made for them."""

    def __init__(
        self, settings: BlendSettings, names: Names, arrays: Arrays, applicants: dict[str, float]
    ) -> None:
        self._settings, self.names, self.arrays = settings, names, arrays
        self._benched: Collection[str] = ()
        self.applicants = Counter(applicants)
        self._reindex(names)
        self.start_delta()

    @property
    def clock(self) -> float:
        return float(self.state.clock["records"])

    def bench(self, models: Collection[str]) -> None:
        """From the next step on, these models get no weight, like those in shadow."""
        self._benched, shadow = models, self._settings.shadow
        self.workspace.shadow[:] = [name in models or name in shadow for name in self.names.models]

    def locate(self, batch: ScoreBatch, online: Floats) -> gathering.Rows:
        """A batch as the kernel takes it."""
        if self._located[:2] != (batch.models, batch.segment_names):
            columns = {name: column for column, name in enumerate(batch.models)}
            known = [columns.pop(name, gathering.ABSENT) for name in self._models]
            new = list(columns.values()) if len(known) < limits.MODELS else []
            unknown = gathering.NEW_SEGMENT if self._free_segment_rows() else NO_SEGMENT
            segments = [self._segments.get(name, unknown) for name in batch.segment_names]
            tables = (np.array(table, np.int64) for table in (known, new, [*segments, NO_SEGMENT]))
            self._located = (batch.models, batch.segment_names, *tables)
        # One memory layout, so that the kernel is compiled once.
        arrays = batch.scores, batch.labels, batch.weights, batch.times, batch.segments
        plain = [array if array.flags.carray else array.copy() for array in arrays]
        return gathering.Rows._make([*plain, *self._located[2:], online])

    def count_applicants(self, batch: ScoreBatch, rows: gathering.Rows, learned: slice) -> None:
        if batch.segment_names and not self._free_segment_rows():
            codes = batch.segments[learned]
            codes = codes[(rows.segment_rows[codes] == NO_SEGMENT) & (codes >= 0)]
            self.applicants.update(map(batch.segment_names.__getitem__, codes.tolist()))

    def register(self, batch: ScoreBatch, row: int) -> None:
        """Give rows to the new names of a record."""
        scored = set(compress(batch.models, (~np.isnan(batch.scores[row, :, 0])).tolist()))
        # Beside a known model a new one can wait for the next sweep. Alone, it must have a row.
        if scored.isdisjoint(self._models):
            self._make_room(len(scored))
        segments = {batch.segment_names[i] for i in [batch.segments[row]] if i >= 0}
        segments = segments - self._segments.keys() if self._free_segment_rows() else set()
        self.admit(sorted(scored - self._models.keys()), segments)

    def sweep(self) -> None:
        """Forget the models that have gone, and give the segments' rows to the largest."""
        state, old = self.state, self.names
        models = liveness.survivors(old.models, state.models_seen, state.allowed, self.clock)
        staying, joining = traffic.elect(
            old.segments, state, self.applicants, self._settings.max_segments
        )
        self._retain(models, staying)
        self.admit((), joining)
        traffic.start(self.state, len(staying), list(joining.values()))

    def start_delta(self) -> None:
        layout.start_delta(State, self.arrays)
        self._base = {name: array.copy() for name, array in self.arrays.items()}, self.names
        self._base_applicants = self.applicants.copy()

    def changes(self) -> Changes:
        """What was learned since `start_delta`."""
        delta = layout.delta(State, self.arrays, layout.reindex(State, *self._base, self.names))
        patches = patch.differences(delta, layout.allocate(State, self.names))
        return Changes(self.names, patches, dict(self.applicants - self._base_applicants))

    def merge(self, changes: Changes) -> None:
        names, before = changes.names, self.clock
        delta = patch.patched(layout.allocate(State, names), changes.patches)
        self.applicants.update(changes.applicants)
        models = liveness.newcomers(names.models, delta["models_seen"], self._models)
        self._make_room(sum(liveness.is_past_probation(n) for n in models.values()))
        self.admit(models if self._models else names.models, ())
        segments = liveness.newcomers(names.segments, delta["segments_seen"], self._segments)
        if segments:
            self._take_on(segments)
        layout.merge(State, self.arrays, layout.reindex(State, delta, names, self.names))
        if self.clock // update.SWEEP_RECORDS > before // update.SWEEP_RECORDS:
            self.sweep()

    def _take_on(self, segments: dict[str, float]) -> None:
        """Give rows to a replica's segments as far as there is room, or they outweigh ours."""
        ours, limit = self.names.segments, self._settings.max_segments
        candidates = {name: self.applicants.pop(name, 0) + n for name, n in segments.items()}
        staying, joining = traffic.largest(ours, traffic.current(self.state), candidates, limit)
        self.applicants.update({name: n for name, n in candidates.items() if name not in joining})
        self._retain(self.names.models, staying)
        self.admit((), joining)

    def _free_segment_rows(self) -> bool:
        return len(self._segments) < min(_ADMITTED_AT_ONCE, self._settings.max_segments)

    def _make_room(self, wanted: int) -> None:
        if (short := len(self._models) + wanted - limits.MODELS) > 0:
            models, seen = self.names.models, self.state.models_seen
            leaving = max(short, limits.MODELS // 4)
            staying = liveness.without_least(models, seen, self.clock, leaving)
            self._retain(staying, self.names.segments)

    def _retain(self, models: list[str], segments: list[str]) -> None:
        new = Names(models, segments, self.names.classes)
        if new != self.names:
            self._reindex(new)
            self._base = layout.reindex(State, *self._base, new), new

    def admit(self, models: Iterable[str], segments: Iterable[str]) -> None:
        old = self.names
        new = replace(
            old,
            models=[*old.models, *models][: limits.MODELS],
            segments=[*old.segments, *segments],
        )
        if new == old:
            return
        self._reindex(new)
        state, joined = self.state, len(old.segments)
        state.models_seen["last_seen"][len(old.models) :] = self.clock
        state.segments_seen["last_seen"][joined:] = self.clock
        if new.models and not state.allowed.any():
            state.allowed[:] = 1.0
            state.learners.weights[:] = state.learners.mixed[:] = 1.0 / len(new.models)
        state.segments.weights[joined:] = state.learners.mixed
        state.served[1 + joined :] = state.served[0]

    def _reindex(self, names: Names) -> None:
        self.arrays = layout.reindex(State, self.arrays, self.names, names)
        self.state, self.names = layout.assemble(State, self.arrays), names
        self.workspace = aligned(new_workspace(len(names.models), names.classes))
        self.references = by_reference(self.state), by_reference(self.workspace)
        self.bench(self._benched)
        self._models = {name: row for row, name in enumerate(names.models)}
        self._segments = {name: row for row, name in enumerate(names.segments)}
        self._located = (None, None)
