"""Score records as arrays, which is how they travel from the decoder to the learner."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

NO_TIME = np.iinfo(np.int64).min

Cause = Literal["syntax", "field", "label", "score", "weight", "time", "classes", "limit"]


class Refusal(NamedTuple):
    """Why one row of a batch is not learned. `cause` labels a metric; `reason` is for people."""

    row: int
    cause: Cause
    reason: str


@dataclass(frozen=True, slots=True)
class ScoreBatch:
    """Valid records with the same number of classes, in stream order.

    The order of `models` and `segment_names` means nothing, and either may hold names that no
    record of the batch uses.
    """

    models: tuple[str, ...]
    scores: NDArray[np.float64]
    """[record, model, class] probabilities; NaN where the model did not score the record."""
    labels: NDArray[np.int64]
    weights: NDArray[np.float64]
    times: NDArray[np.int64]
    """Epoch milliseconds, or NO_TIME."""
    segment_names: tuple[str, ...]
    segments: NDArray[np.int64]
    """An index into `segment_names`, or -1."""

    def __len__(self) -> int:
        return len(self.labels)
