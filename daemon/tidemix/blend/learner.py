"""The blend as the runtime and notebooks use it."""

from typing import Any, NamedTuple, Self

import numpy as np

from tidemix.blend import serving, steps
from tidemix.blend.core import Core
from tidemix.blend.memory import Names, arrays_of, copy, mark
from tidemix.blend.settings import BlendSettings
from tidemix_protocol import Refusal, ScoreBatch, Snapshot, limits
from tidemix_protocol.arrays import Floats, Integers
from tidemix_protocol.batch import NO_TIME

# Until this many records are learned, a longer run with another number of classes starts afresh.
_CLASSES_SETTLED = 1000
# One record dated this far ahead would make its snapshot the latest in every later search by time.
_LEAP_MS = 90 * 86_400_000


class Step(NamedTuple):
    """How far `Blend.advance` came."""

    stop: int
    """The first row that it has not dealt with."""
    refusals: list[Refusal]
    sudden: bool
    """Whether to publish now."""


class Blend:
    """Learns the weights that minimise the log loss of a convex blend of models.

    Where batches are cut, and the order of the names in them, change nothing.

    >>> blend = Blend()
    >>> scores = {"sharp": [0.9, 0.1] * 50, "wrong": [0.3, 0.7] * 50}
    >>> blend.learn(ScoreBatch.from_arrays([1, 0] * 50, scores))
    []
    >>> blend.weights
    {'sharp': 1.0, 'wrong': 0.0}

    `trace` is a ring that gets the probability that the blend gave each true label before
    learning it. Records of no importance are left out, and the last few come with `settle`.
    """

    def __init__(self, settings: BlendSettings | None = None, trace: Floats | None = None) -> None:
        self.settings = settings or BlendSettings()
        self.records = 0
        self._trace = np.zeros(0) if trace is None else trace
        self._core = self._new_core(classes=2)
        self._version = 0
        self._time = self._newest = int(NO_TIME)
        self._misfits = 0
        self._pinned: Snapshot | None = None
        # What the next increment tells besides statistics.
        self._base_records, self._sudden, self._outvoted = 0, False, 0

    @property
    def weights(self) -> dict[str, float]:
        """The global weights as learned, pinned or not. Retired models are left out."""
        return serving.global_weights(self._core)

    @property
    def classes(self) -> int:
        return self._core.names.classes

    @property
    def learned(self) -> int:
        """How many records have been through `trace`."""
        return int(self._core.clock)

    def learn(self, batch: ScoreBatch) -> list[Refusal]:
        """Learn a whole batch, and return the rows that were refused."""
        start, refusals = 0, []
        while start < len(batch):
            start, refused, _ = self.advance(batch, start, None)
            refusals += refused
        return refusals

    def advance(self, batch: ScoreBatch, start: int, limit: int | None) -> Step:
        """Learn from row `start` until `limit` records are accepted, or a change is sudden."""
        refusals = self._fit_classes(batch, start)
        row, room, why = start + len(refusals), len(batch) if limit is None else limit, 0
        while row < len(batch) and room and not why & steps.SUDDEN:
            first, stop = row, min(len(batch), row + room)
            row, why = self._core.run(batch, first, stop, published=self._version > 0)
            if row > first:
                room -= row - first
                self.records += row - first
                self._misfits = 0
                self._note_time(batch.times[first:row])
            if why & steps.STRANGER:
                reason = f"its models are all new, and {limits.MODELS} others are in use."
                refusals.append(Refusal(row, "limit", reason))
                row += 1
        self._sudden |= bool(why & steps.SUDDEN)
        return Step(row, refusals, bool(why & steps.SUDDEN))

    def settle(self) -> None:
        """Learn the last few records now, which otherwise wait for a block to fill."""
        self._sudden |= self._core.settle(published=self._version > 0)

    def snapshot(
        self,
        generation: int = 1,
        offsets: dict[str, int] | None = None,
        published_at: int | None = None,
    ) -> Snapshot:
        """The next version, whose weights count as served from now on."""
        self._version += 1
        return serving.serve(
            self._core,
            self._pinned,
            generation=generation,
            version=self._version,
            ts=None if self._time == NO_TIME else self._time,
            published_at=published_at,
            records=self.records,
            offsets=offsets or {},
        )

    def pin(self, snapshot: Snapshot) -> None:
        """Put these weights in every snapshot until `unpin`. Learning goes on underneath."""
        self._pinned = snapshot

    def unpin(self) -> None:
        self._pinned = None

    def state(self) -> dict[str, Any]:
        arrays = copy(arrays_of(self._core.memory))
        mark(arrays)
        return {
            **self._heading(self.records),
            "arrays": arrays,
            "version": self._version,
            "pinned": self._pinned.encode().decode() if self._pinned else None,
            "shadow": sorted(self.settings.shadow),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], settings: BlendSettings | None = None) -> Self:
        blend = cls(settings)
        blend._core = Core(blend.settings, Names(**state["names"]), state["arrays"], blend._trace)
        blend.records = blend._base_records = state["records"]
        blend._version, blend._time = state["version"], state["time"]
        blend._newest = state.get("newest", blend._time)
        blend._misfits = state["misfits"]
        blend._pinned = Snapshot.decode(state["pinned"]) if state["pinned"] else None
        if not blend.settings.guard:
            blend._core.memory.guard.alarms[:] = 0.0
        if state["shadow"] != sorted(blend.settings.shadow):
            blend.settle()
        return blend

    def increment(self) -> dict[str, Any]:
        """What was learned since the last `restore`, `increment` or `absorb`."""
        self.settle()
        increment = {
            **self._heading(self.records - self._base_records),
            "arrays": self._core.news(),
            "sudden": self._sudden,
            "outvoted": self._outvoted,
        }
        self._rebase()
        return increment

    def absorb(self, increment: dict[str, Any]) -> bool:
        """Add what a replica has learned. Returns whether to publish at once."""
        names = Names(**increment["names"])
        votes = increment["records"] + increment["outvoted"]
        if names.classes != self.classes and self._yields_to(votes):
            self._core = self._new_core(names.classes)
        if names.classes == self.classes:
            self._core.absorb(increment["arrays"], names)
        self.records += increment["records"]
        if increment["records"] and increment["time"] != NO_TIME:
            self._time = increment["time"]
            self._newest = increment.get("newest", self._time)
        self._misfits = increment["misfits"]
        self._sudden = increment["sudden"]
        self.settle()
        sudden = bool(self._sudden)
        self._rebase()
        return sudden

    def _new_core(self, classes: int) -> Core:
        return Core(self.settings, Names([], [], classes), {}, self._trace)

    def _heading(self, records: int) -> dict[str, Any]:
        names = self._core.names._asdict()
        times = {"time": self._time, "newest": self._newest}
        return {"names": names, "records": records, **times, "misfits": self._misfits}

    def _rebase(self) -> None:
        self._core.rebase()
        self._base_records, self._sudden, self._outvoted = self.records, False, 0

    def _note_time(self, times: Integers) -> None:
        """Keep the time of the last record that has one, unless no other confirms its leap."""
        last = times[-2:].tolist()
        last = times[times != NO_TIME][-2:].tolist() if NO_TIME in last else last
        for time in last:
            leaps = self._newest != NO_TIME and time - self._newest > _LEAP_MS
            self._time, self._newest = self._newest if leaps else time, time

    def _yields_to(self, records: int) -> bool:
        """Whether so many records with another number of classes outweigh all that was learned."""
        return self._core.clock < min(records, _CLASSES_SETTLED)

    def _fit_classes(self, batch: ScoreBatch, start: int) -> list[Refusal]:
        """Refuse rows with another number of classes, until they outnumber ours."""
        classes, ours = batch.scores.shape[2], self.classes
        refusals: list[Refusal] = []
        if classes == ours:
            return refusals
        reason = (
            f"it has {classes} classes, but the blend has learned {ours}."
            " If the stream has changed for good, start afresh with `tidemix reset blend`."
        )
        for row in range(start, len(batch)):
            self._misfits += 1
            if self._yields_to(self._misfits):
                self._core, self._outvoted = self._new_core(classes), self._misfits
                break
            refusals.append(Refusal(row, "classes", reason))
        return refusals
