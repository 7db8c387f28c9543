"""The features' learned table, and its stored form."""

from functools import cached_property

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from tidemix.blend.features import proximal
from tidemix.blend.features.proximal import CHANGED, RATES, SLOT, STORED
from tidemix.blend.features.queue import Queue
from tidemix.blend.layout import Records
from tidemix.state.parts import Parts
from tidemix_protocol.arrays import Floats, Integers
from tidemix_protocol.features import SLOTS

MAX_WEIGHTS = 1 << 18
"""A model has the largest so many, which keeps its message under 3 MB."""

# A smaller weight is not worth its place in the message.
_MIN_WEIGHT = 1e-4
# The table is stored whole again once this part of it has changed.
_CHANGED_SHARE = 0.25


class Slots(Struct):
    numbers: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(0, np.uint32))
    sums: Records = field(default_factory=lambda: np.zeros(0, SLOT))


class TableState(Parts):
    """The slots in use, in two parts, so that most commits write only the small one."""

    whole: Slots = field(default_factory=Slots)
    changed: Slots = field(default_factory=Slots)
    leads: Floats = field(default_factory=lambda: np.zeros(len(RATES) + 1))


class FeatureTable:
    """It is laid out in memory when first needed, which on a replica is never."""

    def __init__(self, stored: TableState) -> None:
        self._stored = stored

    @property
    def slots_in_use(self) -> int:
        return int(np.count_nonzero(self._table.marks))

    def learn(self, queue: Queue, order: Integers) -> None:
        features = queue.features
        records = proximal.Training(features.starts, features.slots, features.values, queue.notes)
        work = proximal.new_workspace(np.diff(features.starts).max(initial=0))
        proximal.learn(self._table, records, order, work)

    def weights(self) -> tuple[bytes, bytes]:
        """The slots and the weights of a `FeatureModel`."""
        slots = np.flatnonzero(self._table.weighted)
        weights = np.empty(len(slots), np.float32)
        proximal.mixed_weights(self._table, slots, proximal.new_workspace(0), weights)
        kept = np.flatnonzero(np.abs(weights) >= _MIN_WEIGHT)
        if len(kept) > MAX_WEIGHTS:
            kept = np.sort(kept[np.argpartition(-np.abs(weights[kept]), MAX_WEIGHTS)[:MAX_WEIGHTS]])
        return slots[kept].astype("<u4").tobytes(), weights[kept].astype("<f4").tobytes()

    def state(self) -> TableState:
        if "_table" in vars(self):
            marks, whole = self._table.marks, self._stored.whole
            changed = self._slots(np.flatnonzero(marks == CHANGED))
            if len(changed.numbers) > _CHANGED_SHARE * len(whole.numbers):
                marks[changed.numbers] = STORED
                whole, changed = self._slots(np.flatnonzero(marks == STORED)), Slots()
            self._stored = TableState(whole, changed, self._table.leads.copy())
        return self._stored

    def _slots(self, numbers: Integers) -> Slots:
        return Slots(numbers.astype(np.uint32), self._table.slots.take(numbers))

    @cached_property
    def _table(self) -> proximal.Table:
        slots, marks = np.zeros(SLOTS, SLOT), np.zeros(SLOTS, np.uint8)
        weighted = np.zeros(SLOTS, np.bool_)
        for part, mark in ((self._stored.whole, STORED), (self._stored.changed, CHANGED)):
            slots[part.numbers], marks[part.numbers] = part.sums, mark
            weighted[part.numbers] = proximal.has_weight(part.sums)
        return proximal.Table(slots, marks, weighted, self._stored.leads.copy())
