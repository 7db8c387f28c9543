"""How an array of the blend's state is declared, and all that follows from the declaration.

State is a tree of NamedTuples, which kernels can take. Each leaf is annotated with an `Array`:

    weights: Annotated[Floats, Array("segments.weights", (SEGMENT, MODEL), LOCAL)]

From that come its allocation, its stored name, its move to new rows when models or segments come
and go, and its part in the increments that workers exchange.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar, get_type_hints

import numpy as np
from msgspec import Struct
from numpy.typing import DTypeLike, NDArray

from tidemix.kernel.memory import aligned_zeros
from tidemix_protocol.arrays import Floats

Arrays = dict[str, NDArray[Any]]
"""By their stored names."""

Records = NDArray[np.void]
"""An array of NumPy records. A kernel reads their fields as attributes."""

Record = Any
"""One NumPy record, which a kernel changes in place. It is declared with no axes."""

Tree = TypeVar("Tree")


class Names(Struct, frozen=True):
    """What the axes of the arrays stand for."""

    models: list[str]
    segments: list[str]
    classes: int


class Axis(NamedTuple):
    """One entry for each model, segment or class, after `leading` entries that always exist."""

    over: Literal["models", "segments", "classes"] | None
    leading: int | Callable[[int], int] = 0
    """A number, or a function of the number of classes."""

    def first(self, names: Names) -> int:
        return self.leading(names.classes) if callable(self.leading) else self.leading

    def length(self, names: Names) -> int:
        if self.over == "classes":
            return self.first(names) + names.classes
        return self.first(names) + (len(getattr(names, self.over)) if self.over else 0)


MODEL, SEGMENT, CLASS = Axis("models"), Axis("segments"), Axis("classes")


class MergeRule:
    """How what a replica has learned since its `base` is put on top of another state.

    By default the replica's array less its base is added, which suits plain sums.
    """

    def start(self, array: NDArray[Any]) -> None:
        """Prepare an array to be the base of the next delta."""

    def delta(self, name: str, now: Arrays, base: Arrays) -> NDArray[Any]:
        delta = now[name].copy()
        numbers(delta)[...] -= numbers(base[name])
        return delta

    def merged(self, name: str, ours: Arrays, delta: Arrays) -> NDArray[Any]:
        merged = ours[name].copy()
        numbers(merged)[...] += numbers(delta[name])
        return merged


class _Latest(MergeRule):
    def delta(self, name: str, now: Arrays, base: Arrays) -> NDArray[Any]:
        return np.where(now[name] != base[name], now[name], np.zeros_like(now[name]))

    def merged(self, name: str, ours: Arrays, delta: Arrays) -> NDArray[Any]:
        return np.where(delta[name] != np.zeros_like(delta[name]), delta[name], ours[name])


ADDED = MergeRule()

LATEST = _Latest()
"""Each entry that the replica has changed replaces ours, unless it has been changed to 0."""

LOCAL = None
"""Not merged: it is worked out again from the rest, or matters only where it is."""


class Array(NamedTuple):
    name: str
    """Part of the stored format, unlike the name of the attribute."""
    axes: tuple[int | Axis, ...]
    merge: MergeRule | None
    dtype: DTypeLike = np.float64


def record(*fields: str, each: DTypeLike = np.float64) -> np.dtype[np.void]:
    """A NumPy record type whose fields all have one type."""
    return np.dtype([(field, each) for field in fields])


def numbers(array: NDArray[Any]) -> Floats:
    """A view of an array in which the fields of its records, if it has any, are a last axis."""
    return array[..., None].view(np.float64) if array.dtype.names else array


def is_finite(arrays: Arrays) -> bool:
    return all(np.isfinite(numbers(array)).all() for array in arrays.values())


@cache
def declared(tree: type) -> list[Array]:
    return [
        array
        for field in _fields(tree)
        for array in ([field] if isinstance(field, Array) else declared(field))
    ]


def assemble(tree: type[Tree], arrays: Arrays) -> Tree:
    """The tree whose leaves are views of `arrays`."""
    return tree(
        *(
            arrays[field.name][()] if isinstance(field, Array) else assemble(field, arrays)
            for field in _fields(tree)  # type: ignore[arg-type]
        )
    )


@cache
def _fields(tree: type) -> list[Any]:
    """For each field its `Array`, or its type if it is a branch."""
    hints = get_type_hints(tree, include_extras=True).values()
    return [getattr(hint, "__metadata__", [hint])[0] for hint in hints]


def allocate(tree: type, names: Names) -> Arrays:
    """Arrays that have learned nothing. They are also the delta that changes nothing."""
    arrays = {}
    for name, axes, _, dtype in declared(tree):
        shape = [axis if isinstance(axis, int) else axis.length(names) for axis in axes]
        arrays[name] = aligned_zeros(shape, dtype)
    start_delta(tree, arrays)
    return arrays


def reindex(tree: type, arrays: Arrays, old: Names, new: Names) -> Arrays:
    """New arrays for the `new` names, holding what `arrays` know of those names."""
    targets = allocate(tree, new)
    moves = {"models": _moves(old.models, new.models)}
    moves["segments"] = _moves(old.segments, new.segments)
    for name, axes, _, _ in declared(tree):
        if name not in arrays:
            continue
        source = arrays[name]
        rows: list[Any] = [slice(length) for length in source.shape]
        for number, axis in enumerate(axes):
            if isinstance(axis, Axis) and (move := moves.get(axis.over or "")) is not None:
                leading = np.tile(np.arange(axis.first(new)), (2, 1))
                old_rows, rows[number] = np.hstack([leading, axis.first(new) + move])
                source = source.take(old_rows, number)
        if sum(not isinstance(row, slice) for row in rows) > 1:
            rows = list(np.ix_(*(np.r_[row] for row in rows)))
        targets[name][tuple(rows)] = source
    return targets


def _moves(old: Sequence[str], new: Sequence[str]) -> NDArray[np.int64] | None:
    """The old and the new rows of the names in both, or None if every name keeps its row."""
    if old == new[: len(old)]:
        return None
    rows = {name: row for row, name in enumerate(new)}
    pairs = [(row, rows[name]) for row, name in enumerate(old) if name in rows]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def start_delta(tree: type, arrays: Arrays) -> None:
    for name, rule in _rules(tree):
        rule.start(arrays[name])


def delta(tree: type, now: Arrays, base: Arrays) -> Arrays:
    """What was learned since `base`, in a form that `merge` can put on top of any state."""
    return {name: rule.delta(name, now, base) for name, rule in _rules(tree)}


def merge(tree: type, ours: Arrays, delta: Arrays) -> None:
    # One rule may read another's array, so none is changed until all are worked out.
    merged = {name: rule.merged(name, ours, delta) for name, rule in _rules(tree)}
    for name, array in merged.items():
        ours[name][...] = array


def _rules(tree: type) -> Iterator[tuple[str, MergeRule]]:
    return ((array.name, array.merge) for array in declared(tree) if array.merge)
