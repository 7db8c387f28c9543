"""Score records as arrays, which is how they travel from the decoder to the learner."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tidemix_protocol import limits
from tidemix_protocol.arrays import Floats, Integers

NO_TIME = np.iinfo(np.int64).min

# Each class may be off by half of the second decimal place, up to a total that is clearly wrong.
ROUNDING_PER_CLASS, ROUNDING_AT_MOST = 0.0051, 0.1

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
    scores: Floats
    """[record, model, class] probabilities; NaN where the model did not score the record."""
    labels: Integers
    weights: Floats
    times: Integers
    """Epoch milliseconds, or NO_TIME."""
    segment_names: tuple[str, ...]
    segments: Integers
    """An index into `segment_names`, or -1."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "ScoreBatch":
        return ScoreBatch(
            self.models,
            self.scores[rows],
            self.labels[rows],
            self.weights[rows],
            self.times[rows],
            self.segment_names,
            self.segments[rows],
        )

    @staticmethod
    def from_arrays(
        labels: ArrayLike,
        scores: Mapping[str, ArrayLike],
        weights: ArrayLike | None = None,
        segments: Iterable[str | int | None] | None = None,
    ) -> "ScoreBatch":
        """Build a batch from each model's [record] or [record, class] scores; NaN is no score.

        >>> ScoreBatch.from_arrays([1, 0], {"fm": [0.75, 0.5], "dnn": [0.5, 0.25]}).scores[0]
        array([[0.25, 0.75],
               [0.5 , 0.5 ]])
        >>> ScoreBatch.from_arrays([1, 7], {"fm": [0.75, 0.5]})
        Traceback (most recent call last):
        ValueError: row 1: the label is 7, but with 2 classes it is a whole number from 0 to 1.
        """
        truth = np.array(labels, np.float64)
        weighing = np.ones(truth.size) if weights is None else np.array(weights, np.float64)
        names, codes = number_segments([None] * truth.size if segments is None else list(segments))
        models = [by_class(np.array(model, np.float64), bare=1) for model in scores.values()]
        shapes = {truth.shape, weighing.shape, codes.shape, *(m.shape[:-1] for m in models)}
        if len(shapes) > 1 or len({model.shape for model in models}) != 1:
            raise ValueError(
                "give one or more models, with the same classes, in equally many rows."
            )
        times = np.full(len(truth), NO_TIME)
        batch, refusals = screen(
            tuple(map(str, scores)), np.stack(models, axis=1), truth, weighing, times, names, codes
        )
        if refusals:
            raise ValueError(f"row {refusals[0].row}: {refusals[0].reason}")
        return batch


def by_class(scores: Floats, bare: int = 2) -> Floats:
    """Give probabilities of class 1, which have `bare` dimensions, an axis of two classes."""
    if scores.ndim != bare:
        return scores
    both = np.empty((*scores.shape, 2))
    np.subtract(1.0, scores, out=both[..., 0])
    both[..., 1] = scores
    return both


def number_segments(segments: Sequence[Any]) -> tuple[tuple[str, ...], Integers]:
    """The distinct segments' names, and each record's index into them."""
    if segments.count(None) == len(segments):
        return (), np.full(len(segments), -1)
    names: dict[str, int] = {}
    codes = {
        segment: -1 if segment in (None, "") else names.setdefault(str(segment), len(names))
        for segment in dict.fromkeys(segments)
    }
    return tuple(names), np.fromiter(map(codes.__getitem__, segments), np.int64, len(segments))


def quoted(value: object) -> str:
    """A user's value, short and printable enough for a reason."""
    text = str(value)
    text = text if len(text) <= 60 else text[:60] + "..."
    return '"' + (text if text.isprintable() else repr(text)[1:-1]) + '"'


def screen(
    models: tuple[str, ...],
    scores: Floats,
    labels: Floats,
    weights: Floats,
    times: Integers,
    segment_names: tuple[str, ...],
    segments: Integers,
) -> tuple[ScoreBatch, list[Refusal]]:
    """Check records, whatever form they came in. The batch still holds the rows that are refused.

    `scores` is [record, model, class], or [record, model] for class 1 of two. Class probabilities
    that miss a sum of 1 by rounding are rescaled, so that rounding up wins a model nothing.
    """
    classes = 2 if scores.ndim == 2 else scores.shape[2]
    with np.errstate(all="ignore"):
        totals = None if scores.ndim == 2 else _class_sums(scores)
        first: dict[int, Refusal] = {}
        for refusal in (
            *_score_faults(models, scores, totals),
            *_record_faults(labels, classes, weights, segment_names, segments),
        ):
            first.setdefault(refusal.row, refusal)
        scores = by_class(scores) if totals is None else scores / totals[:, :, None]
        indexes = labels.astype(np.int64)
    batch = ScoreBatch(models, scores, indexes, weights, times, segment_names, segments)
    return batch, sorted(first.values())


def _class_sums(scores: Floats) -> Floats:
    # A class at a time: the order of additions is then the same in a batch of any shape.
    totals = np.zeros(scores.shape[:2])
    for index in range(scores.shape[2]):
        totals += scores[:, :, index]
    return totals


def _score_faults(
    models: tuple[str, ...], scores: Floats, totals: Floats | None
) -> Iterator[Refusal]:
    def culprits(wrong: NDArray[np.bool_]) -> Iterator[tuple[int, int, str]]:
        """Each row with a wrong cell, and of the models at fault the first by name."""
        found: dict[int, int] = {}
        for cell in np.flatnonzero(wrong).tolist():
            row, model = divmod(cell // (wrong.size // len(wrong) // len(models)), len(models))
            found[row] = min(found.get(row, model), model, key=models.__getitem__)
        return ((row, model, f"model {quoted(models[model])}") for row, model in found.items())

    classes = 2 if totals is None else scores.shape[2]
    if not 2 <= classes <= limits.CLASSES:
        reason = f"there are {classes} classes, but there must be from 2 to {limits.CLASSES}."
        yield from (Refusal(row, "classes", reason) for row in range(len(scores)))
        return
    for row, model, name in culprits((scores < 0) | (scores > 1)):
        value = [p for p in np.ravel(scores[row, model]) if p < 0 or p > 1][-1]
        reason = f"{name} scored {value:.12g}, but scores are probabilities from 0 to 1."
        yield Refusal(row, "score", reason + " If it emits logits, apply a sigmoid first.")
    absent = np.isnan(scores if totals is None else totals)
    if totals is not None:
        wrong = np.abs(totals - 1) > min(ROUNDING_PER_CLASS * classes, ROUNDING_AT_MOST)
        if np.count_nonzero(np.isnan(scores)) != np.count_nonzero(absent) * classes:
            wrong |= absent & ~np.isnan(scores).all(axis=2)
        for row, model, name in culprits(wrong):
            reason = f"the class probabilities of {name} sum to {totals[row, model]:.6g}, not to 1."
            yield Refusal(row, "score", reason)
    unfit = [not 0 < len(name) <= limits.NAME_LENGTH for name in models]
    if any(unfit):
        for row, _, name in culprits(~absent & unfit):
            reason = f"the name of {name} must have from 1 to {limits.NAME_LENGTH} characters."
            yield Refusal(row, "limit", reason)
    if not 0 < len(models) <= limits.MODELS or absent.any():
        counts = len(models) - np.einsum("rm->r", absent, dtype=np.int64)
        for row in np.flatnonzero(counts == 0).tolist():
            yield Refusal(row, "score", "no model scored the record.")
        for row in np.flatnonzero(counts > limits.MODELS).tolist():
            reason = f"{counts[row]} models scored the record, and the limit is {limits.MODELS}."
            yield Refusal(row, "limit", reason)


def _record_faults(
    labels: Floats, classes: int, weights: Floats, names: tuple[str, ...], segments: Integers
) -> Iterator[Refusal]:
    fits = (labels >= 0) & (labels < classes) & (labels == np.floor(labels))
    for row in np.flatnonzero(~fits).tolist():
        label = "missing" if np.isnan(labels[row]) else f"{labels[row]:.12g}"
        reason = f"with {classes} classes it is a whole number from 0 to {classes - 1}."
        yield Refusal(row, "label", f"the label is {label}, but {reason}")
    for row in np.flatnonzero(~(weights >= 0) | np.isinf(weights)).tolist():
        reason = f"the weight is {weights[row]:.12g}, but it must be a finite number, 0 or more."
        yield Refusal(row, "weight", reason)
    too_long = [index for index, name in enumerate(names) if len(name) > limits.NAME_LENGTH]
    for row in np.flatnonzero(np.isin(segments, too_long)).tolist() if too_long else ():
        reason = f"the segment's name is longer than the limit of {limits.NAME_LENGTH} characters."
        yield Refusal(row, "limit", reason)
