"""Which models and segments are in use, judged by when they were seen."""

import numpy as np

from tidemix.kernel import indexes, inner
from tidemix_protocol.arrays import Floats

SEEN, LAST, LONGEST = indexes(3)
"""For each name: its records, the count of records learned at its last, and its longest silence."""

# A name has retired after this many records without it, plus so many times its longest silence.
_PATIENCE = 1000.0
_SILENCES = 8.0
# A retired name is forgotten after this many times its patience, or sooner if room is short.
_FORGET = 1000.0
# A model gets weight from this many records on, so that one-off names get none.
_PROOF = 4.0


@inner
def sight(roster: Floats, index: int, records: float, clock: float) -> None:
    roster[index, SEEN] += records
    roster[index, LONGEST] = max(roster[index, LONGEST], clock - roster[index, LAST])
    roster[index, LAST] = clock


@inner
def absence(roster: Floats, index: int, clock: float) -> float:
    """A name's silence over the patience that it has earned. Past 1, it has retired."""
    return float((clock - roster[index, LAST]) / (_PATIENCE + _SILENCES * roster[index, LONGEST]))


@inner
def _standing(roster: Floats, shadow: Floats, model: int, clock: float) -> int:
    if absence(roster, model, clock) > 1.0:
        return 0
    if shadow[model]:
        return 1
    return 3 if roster[model, SEEN] >= min(_PROOF, clock / 2) else 2


@inner
def allow(roster: Floats, shadow: Floats, clock: float, allowed: Floats) -> bool:
    """Mark the models that may have weight, and return whether that changed.

    The weights must sum to 1, so if no model is in good standing the next best will do.
    """
    best, changed = 0, False
    for m in range(len(allowed)):
        best = max(best, _standing(roster, shadow, m, clock))
    for m in range(len(allowed)):
        value = 1.0 if _standing(roster, shadow, m, clock) == best else 0.0
        changed |= value != allowed[m]
        allowed[m] = value
    return changed


def absences(roster: Floats, clock: float) -> Floats:
    """`absence` of every name."""
    away: Floats = (clock - roster[:, LAST]) / (_PATIENCE + _SILENCES * roster[:, LONGEST])
    return away


def survivors(names: list[str], roster: Floats, clock: float, limit: int) -> list[str]:
    """The names to keep. When all places are taken, the retired that were seen least make room."""
    away = absences(roster, clock)
    keep = away < _FORGET
    if keep.sum() >= limit:
        least_seen = np.argsort(roster[:, SEEN], kind="stable")[: limit // 4]
        keep[least_seen[away[least_seen] > 1.0]] = False
    return [name for name, kept in zip(names, keep, strict=True) if kept]


def newcomers(names: list[str], news: Floats, known: list[str], limit: int) -> list[str]:
    """The names that a replica has seen and we lack. If not all fit, those seen most come first."""
    records, ours = dict(zip(names, news[:, SEEN].tolist(), strict=True)), set(known)
    fresh = [name for name in names if name not in ours and (records[name] or not ours)]
    if len(known) + len(fresh) > limit:
        fresh.sort(key=records.__getitem__, reverse=True)
    return fresh


def merge(roster: Floats, clock: float, news: Floats) -> None:
    """Add a replica's roster, whose records and clock are counted from its base."""
    seen = news[:, SEEN] > 0
    silence = np.where(roster[:, SEEN] > 0, clock - roster[:, LAST], 0.0)
    roster[seen, LONGEST] = np.maximum(roster[:, LONGEST], np.maximum(news[:, LONGEST], silence))[
        seen
    ]
    roster[seen, LAST] = clock + news[seen, LAST]
    roster[:, SEEN] += news[:, SEEN]
