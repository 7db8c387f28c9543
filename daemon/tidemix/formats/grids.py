"""Scores, in whatever pieces a format found them, as one dense grid for each number of classes."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidemix.formats.columns import INVALID, Entries, Grid, Refusals
from tidemix_protocol import limits
from tidemix_protocol.arrays import Floats, Integers
from tidemix_protocol.scores import probabilities

# A grid that is large and mostly empty is halved, which trades longer runs for less memory.
SMALL_GRID, SPARSEST_GRID = 1 << 16, 16


def grids_of(pieces: Sequence[Grid | Entries], count: int, refusals: Refusals) -> list[Grid]:
    """Each of the `count` rows is in one grid, unless it is refused."""
    pieces = [piece for piece in pieces if len(piece.rows)]
    grids = [piece for piece in pieces if isinstance(piece, Grid) and len(piece.rows) == count]
    if len(grids) == len(pieces) and len({grid.scores.shape[2:] for grid in grids}) == 1:
        models = tuple(model for grid in grids for model in grid.models)
        arrays = [grid.scores for grid in grids]
        if len(set(models)) == len(models) and arrays[0].shape[2:] <= (limits.CLASSES,):
            return [Grid(grids[0].rows, models, np.hstack(arrays) if arrays[1:] else arrays[0])]
    entries = joined(pieces)
    if (entries.sizes == 1).all() and isinstance(whole := as_grid(entries, count), Grid):
        return [whole]
    entries = _with_two_classes_for_one(entries)
    classes = _vote_on_classes(entries, count, refusals)
    starts = entries.sizes.cumsum() - entries.sizes
    order = np.lexsort((entries.rows, classes[entries.rows]))
    bounds = classes[entries.rows[order]].searchsorted
    return [
        grid
        for size in np.unique(classes[classes > 0]).tolist()
        for grid in _pivot(
            entries,
            starts,
            order[bounds(size) : bounds(size + 1)],
            np.flatnonzero(classes == size),
            size,
        )
    ]


def as_grid(entries: Entries, count: int) -> Grid | Entries:
    """Entries of one number each as a grid, which is quicker to check, unless they are sparse."""
    if not 0 < count * len(entries.models) <= SPARSEST_GRID * len(entries.numbers):
        return entries
    scores = np.full((count, len(entries.models)), np.nan)
    scores[entries.rows, entries.indexes] = entries.numbers
    return Grid(np.arange(count), entries.models, scores)


def joined(pieces: Sequence[Grid | Entries]) -> Entries:
    none = np.empty(0, np.int64)
    parts = [Entries(none, (), none, none, np.empty(0))]
    models: dict[str, int] = {}
    for piece in pieces:
        part = _sparse(piece) if isinstance(piece, Grid) else piece
        indexes = np.array([models.setdefault(m, len(models)) for m in part.models], np.int64)
        parts.append(part._replace(indexes=indexes[part.indexes]))
    return Entries(
        np.concatenate([part.rows for part in parts]),
        tuple(models),
        np.concatenate([part.indexes for part in parts]),
        np.concatenate([part.sizes for part in parts]),
        np.concatenate([part.numbers for part in parts]),
    )


def _sparse(grid: Grid) -> Entries:
    scores = grid.scores if grid.scores.ndim == 3 else grid.scores[:, :, None]
    scored = ~np.isnan(scores).all(axis=2)
    rows, indexes = np.nonzero(scored)
    sizes = np.full(len(rows), scores.shape[2])
    return Entries(grid.rows[rows], grid.models, indexes, sizes, scores[scored].ravel())


def _with_two_classes_for_one(entries: Entries) -> Entries:
    """A lone probability is that of class 1 of two. A lone number that is none stays alone."""
    lone = np.flatnonzero(entries.sizes == 1)
    positions = entries.sizes.cumsum()[lone] - 1
    valid = ~np.isnan(probabilities(entries.numbers[positions]))
    positions, sizes = positions[valid], entries.sizes.copy()
    sizes[lone[valid]] = 2
    numbers = np.insert(entries.numbers, positions, 1 - entries.numbers[positions])
    return entries._replace(sizes=sizes, numbers=numbers)


def _vote_on_classes(entries: Entries, count: int, refusals: Refusals) -> Integers:
    """Each row's number of classes, as most of its models give it, or 0 if it is refused."""
    rows, sizes = entries.rows, entries.sizes
    votes = np.bincount(rows[sizes > 1], minlength=count)
    classes = np.where(votes, 0, 2)
    pairs, support = np.unique(sizes[sizes > 1] * count + rows[sizes > 1], return_counts=True)
    winners = pairs[2 * support > votes[pairs % count]]
    classes[winners % count] = winners // count
    for row in np.flatnonzero(classes == 0).tolist():
        refusals.add(row, "classes", "the models disagree on the number of classes.")
    for row in np.flatnonzero(classes > limits.CLASSES).tolist():
        reason = f"a model gives more classes than the limit of {limits.CLASSES}."
        refusals.add(row, "limit", reason)
        classes[row] = 0
    return classes


def _pivot(
    entries: Entries, starts: Integers, chosen: Integers, rows: Integers, classes: int
) -> Iterator[Grid]:
    """The grid of the `chosen` entries, which are those of `rows`, in order.

    `starts` has where each entry's numbers begin.
    """
    used, columns = np.unique(entries.indexes[chosen], return_inverse=True)
    cells = len(rows) * len(used)
    if len(rows) > 1 and cells * classes > SMALL_GRID and cells > SPARSEST_GRID * len(chosen):
        half = len(rows) // 2
        cut = entries.rows[chosen].searchsorted(rows[half])
        yield from _pivot(entries, starts, chosen[:cut], rows[:half], classes)
        yield from _pivot(entries, starts, chosen[cut:], rows[half:], classes)
        return
    scores: Floats = np.full((len(rows), len(used), classes), np.nan)
    indexes, firsts = rows.searchsorted(entries.rows[chosen]), starts[chosen]
    fits = entries.sizes[chosen] == classes
    scores[indexes[fits], columns[fits]] = entries.numbers[firsts[fits, None] + np.arange(classes)]
    # The others are no probabilities. A lone number stays, so that a reason can quote it.
    misfits = chosen[~fits]
    lone = np.where(entries.sizes[misfits] == 1, entries.numbers[starts[misfits]], INVALID)
    scores[indexes[~fits], columns[~fits]] = lone[:, None]
    yield Grid(rows, tuple(entries.models[index] for index in used.tolist()), scores)


def from_logits(pieces: Sequence[Grid | Entries]) -> Entries:
    """The sigmoid of a lone number, and the softmax of a number for each class."""
    entries = joined(pieces)
    sizes, logits = entries.sizes, entries.numbers
    if not len(logits):
        return entries
    starts = sizes.cumsum() - sizes
    with np.errstate(all="ignore"):
        odds = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), sizes))
        softmax = odds / np.repeat(np.add.reduceat(odds, starts), sizes)
        numbers = np.where(np.repeat(sizes == 1, sizes), 1 / (1 + np.exp(-logits)), softmax)
    valid = np.isfinite(logits) & ~np.isnan(numbers)
    return entries._replace(numbers=np.where(valid, numbers, INVALID))
