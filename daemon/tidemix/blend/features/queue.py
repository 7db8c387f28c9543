"""Records with features, between the blend's loop and their being learned.

They wait here for the guard's verdict. They are also what a replica hands on: the table of weights
is large, so only the merger learns it, and several workers end with what one would have.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from tidemix.blend.features.notes import NOTE
from tidemix.blend.guard import LEARN, WAIT
from tidemix.blend.layout import Records
from tidemix_protocol.arrays import Integers, Mask
from tidemix_protocol.features import Features

# Of the records that wait for one verdict, only the newest are kept, up to about 16 MB.
_MAX_WAITING_TOKENS = 2 << 20
_TOKENS_PER_NOTE = 4
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Queue(Struct):
    features: Features
    notes: Records

    def __len__(self) -> int:
        return len(self.notes)

    def __getitem__(self, rows: slice | Integers) -> "Queue":
        return Queue(self.features[rows], self.notes[rows])


def without_features(records: int) -> Features:
    return Features(
        np.zeros(records + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.float32)
    )


def joined(pieces: Sequence[Queue]) -> Queue:
    if not pieces:
        return Queue(without_features(0), np.zeros(0, NOTE))
    if len(filled := [piece for piece in pieces if len(piece)]) == 1:
        return filled[0]
    notes = np.concatenate([piece.notes for piece in pieces])
    return Queue(Features.concatenate([piece.features for piece in pieces]), notes)


def sort_out(queue: Queue) -> tuple[Integers, Integers]:
    """The rows to learn, in the order to learn them, and the rows that go on waiting.

    Those that waited for one verdict are shuffled, since a burst may have come sorted by label.
    """
    rows, verdicts = np.arange(len(queue)), np.append(queue.notes["verdict"], WAIT)
    ends = np.flatnonzero(verdicts != WAIT)
    stretch = np.searchsorted(ends, rows)
    first, last = np.append(0, ends + 1)[stretch], np.append(ends, len(queue) - 1)[stretch]
    kept = _fits(queue.features.starts, last)
    learned = np.flatnonzero(kept & (verdicts[last] == LEARN) & (queue.notes["importance"] > 0))
    scattered = (last - rows)[learned] * _GOLDEN_RATIO % 1.0
    order = learned[np.argsort(first[learned] + scattered)]
    return order, np.flatnonzero(kept & (verdicts[last] == WAIT))


def _fits(starts: Integers, last: Integers) -> Mask:
    """Whether each row is near enough to the last of those that it waits with."""
    sizes = starts + _TOKENS_PER_NOTE * np.arange(len(starts))
    return sizes[last + 1] - sizes[:-1] <= _MAX_WAITING_TOKENS
