"""The message with the features' weights, which is too large to be part of a snapshot."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from tidemix_protocol.arrays import Floats, Singles
from tidemix_protocol.features import SLOTS, Features
from tidemix_protocol.wire import Message


class FeatureModel(Message, kw_only=True, dict=True):
    """The slots whose weight is not 0. The snapshots that use it give its version."""

    version: Annotated[int, Meta(ge=0)]
    slots: Annotated[bytes, Meta(description="Little-endian unsigned integers of 4 bytes.")]
    weights: Annotated[bytes, Meta(description="Little-endian floats of 4 bytes, one to a slot.")]

    def __post_init__(self) -> None:
        slots, weights = np.frombuffer(self.slots, "<u4"), np.frombuffer(self.weights, "<f4")
        if len(slots) != len(weights) or (slots >= SLOTS).any() or not np.isfinite(weights).all():
            raise ValueError(f"the model needs one finite weight to each slot, all below {SLOTS}")

    @cached_property
    def table(self) -> Singles:
        """The weight of every slot."""
        table = np.zeros(SLOTS, np.float32)
        table[np.frombuffer(self.slots, "<u4")] = np.frombuffer(self.weights, "<f4")
        return table

    def drop_table(self) -> None:
        """Free the table's 4 MB until it is next needed."""
        self.__dict__.pop("table", None)

    def shifts(self, features: Features) -> Floats:
        """What each record's features add to its log odds."""
        terms: Floats = np.multiply(
            self.table.take(features.slots), features.values, dtype=np.float64
        )
        if len(features) == 1:
            return np.array([terms.sum()])
        shifts, filled = np.zeros(len(features)), features.starts[1:] > features.starts[:-1]
        shifts[filled] = np.add.reduceat(terms, features.starts[:-1][filled])
        return shifts
