"""All the arrays of a blend: how they are made, fitted to new names, and added up."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidemix.blend import roster
from tidemix.blend.block import Block, new_block
from tidemix.blend.ftrl import Learners, new_learners
from tidemix.blend.guard import Guard, new_guard
from tidemix.blend.ledger import CARRY, VALUE, Ledger, carried, new_gauges
from tidemix.blend.measures import new_measures
from tidemix.blend.segments import Segments, new_segments
from tidemix.kernel import indexes
from tidemix_protocol.arrays import Floats, Integers

Arrays = dict[str, NDArray[Any]]
"""A memory's arrays by their paths, such as "learners.ledger.totals"."""

CLOCK, FILLED, UNSETTLED, SPENT, QUIET = indexes(5)
"""Counters: records learned, records in the block, and three that time early snapshots."""


class Names(NamedTuple):
    """What the axes of a memory stand for."""

    models: list[str]
    segments: list[str]
    classes: int


class Memory(NamedTuple):
    block: Block
    learners: Learners
    segments: Segments
    guard: Guard
    measures: Ledger
    counters: Floats
    blames: Floats
    """Gauges of the global weights' lead over those of the segments that lean on each model."""
    model_roster: Floats
    segment_roster: Floats
    allowed: Floats
    """1 for each model that may have weight."""
    announced: Floats
    """The global weights when a snapshot was last made or called for."""
    served: Floats
    """[1 + segment, model] the weights of the last snapshot, the global ones first."""


# Which axes run over models or segments. Entries that come before the named ones stay in place.
_MODEL_AXES = {
    "block.chances": [0],
    "block.positives": [0],
    "learners.ledger.moments": [2, 3],
    "learners.weights": [1],
    "learners.mixed": [0],
    "segments.ledger.moments": [3],
    "segments.leads": [1],
    "segments.weights": [1],
    "guard.ledger.moments": [3],
    "measures.moments": [3],
    "blames": [0],
    "model_roster": [0],
    "allowed": [0],
    "announced": [0],
    "served": [1],
}
_BY_SEGMENT = ("segment", "served")
_LEDGERS = ("learners.ledger", "segments.ledger", "guard.ledger", "measures")
_GAUGES = ("learners.leads", "segments.leads", "guard.alarms", "counters", "blames")
_ROSTERS = ("model_roster", "segment_roster")


def new_memory(names: Names) -> Memory:
    models, segments = len(names.models), len(names.segments)
    return Memory(
        new_block(models),
        new_learners(models),
        new_segments(segments, models),
        new_guard(models, names.classes),
        new_measures(models, names.classes),
        counters=new_gauges(5),
        blames=new_gauges(models),
        model_roster=np.zeros((models, 3)),
        segment_roster=np.zeros((segments, 3)),
        allowed=np.zeros(models),
        announced=np.zeros(models),
        served=np.zeros((1 + segments, models)),
    )


def arrays_of(memory: Memory) -> Arrays:
    def walk(group: Any, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
        for field, value in zip(group._fields, group, strict=True):
            if isinstance(value, tuple):
                yield from walk(value, f"{prefix}{field}.")
            else:
                yield prefix + field, value

    return dict(walk(memory, ""))


def refit(arrays: Arrays, old: Names, new: Names) -> Memory:
    """A memory for the `new` names, holding what `arrays` know of them."""
    memory = new_memory(new)
    targets = arrays_of(memory)
    models, segments = _shared(old.models, new.models), _shared(old.segments, new.segments)
    for path, source in arrays.items():
        target = targets[path]
        moves = dict.fromkeys(_MODEL_AXES.get(path, ()), (models, len(old.models)))
        if path.startswith(_BY_SEGMENT):
            moves[0] = segments, len(old.segments)
        places: list[Any] = [np.arange(length) for length in source.shape]
        for axis, (shared, count) in moves.items():
            if shared is not None:
                fixed = source.shape[axis] - count
                taken, places[axis] = np.hstack([np.tile(np.arange(fixed), (2, 1)), fixed + shared])
                source = source.take(taken, axis)
        if all(shared is None for shared, _ in moves.values()):
            target[tuple(map(slice, source.shape))] = source
        else:
            target[np.ix_(*places)] = source
    return memory


def _shared(old: Sequence[str], new: Sequence[str]) -> Integers | None:
    """The old and the new places of the names in both, or None if every name keeps its place."""
    if old == new[: len(old)]:
        return None
    places = {name: place for place, name in enumerate(new)}
    pairs = [(place, places[name]) for place, name in enumerate(old) if name in places]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def copy(arrays: Arrays) -> Arrays:
    return {path: array.copy() for path, array in arrays.items()}


def mark(arrays: Arrays) -> None:
    """Count what is learned from here on."""
    for ledger in _LEDGERS:
        carry = arrays[f"{ledger}.carry"]
        carry[:] = np.eye(carry.shape[1])
    for gauges in _GAUGES:
        arrays[gauges][..., CARRY] = 1.0


def difference(now: Arrays, base: Arrays) -> Arrays:
    """What was learned since `base`, in a form that `add` can put on top of any memory."""
    news = {}
    for ledger in _LEDGERS:
        carry = news[f"{ledger}.carry"] = now[f"{ledger}.carry"].copy()
        for path in (f"{ledger}.totals", f"{ledger}.moments"):
            news[path] = now[path] - carried(carry, base[path])
    for path in _GAUGES:
        news[path] = now[path].copy()
        news[path][..., VALUE] -= now[path][..., CARRY] * base[path][..., VALUE]
    for path in _ROSTERS:
        news[path] = now[path].copy()
        news[path][:, roster.SEEN] -= base[path][:, roster.SEEN]
        news[path][:, roster.LAST] -= base["counters"][CLOCK, VALUE]
    return news


def add(arrays: Arrays, news: Arrays) -> None:
    for path in _ROSTERS:
        roster.merge(arrays[path], arrays["counters"][CLOCK, VALUE], news[path])
    for ledger in _LEDGERS:
        for path in (f"{ledger}.totals", f"{ledger}.moments"):
            arrays[path][:] = carried(news[f"{ledger}.carry"], arrays[path]) + news[path]
    for path in _GAUGES:
        total = news[path][..., CARRY] * arrays[path][..., VALUE] + news[path][..., VALUE]
        arrays[path][..., VALUE] = np.maximum(total, 0.0)
