"""Score records as arrays, which is how they travel from the decoder to the learner."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tidemix_protocol import limits
from tidemix_protocol.arrays import Floats, Integers, Mask
from tidemix_protocol.features import Features, FeatureValues
from tidemix_protocol.scores import probabilities

NO_TIME = np.iinfo(np.int64).min

Cause = Literal[
    "syntax", "field", "label", "score", "weight", "time", "classes", "limit", "refused"
]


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
    features: Features | None = None
    """A record that has some needs no score, so there may be no models at all."""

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
            None if self.features is None else self.features[rows],
        )

    def by_model(self) -> dict[str, Floats]:
        """The scores as a scorer passes them: of two classes, only the second."""
        given = self.scores[:, :, 1] if self.scores.shape[2] == 2 else self.scores
        return dict(zip(self.models, given.swapaxes(0, 1), strict=True))

    def by_segment(self) -> list[str | None] | None:
        """The segments as a scorer passes them."""
        names = np.array([*self.segment_names, None], object)
        return names[self.segments].tolist() if self.segment_names else None

    @staticmethod
    def from_arrays(
        labels: ArrayLike,
        scores: Mapping[str, ArrayLike],
        weights: ArrayLike | None = None,
        segments: Iterable[str | int | None] | None = None,
        features: Iterable[FeatureValues | None] | None = None,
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
        hashed = None if features is None else Features.from_records(features)
        shapes |= {(len(hashed),)} if hashed else set()
        if len(shapes) > 1 or len({model.shape for model in models}) > 1 or not (models or hashed):
            raise ValueError(
                "give one or more models, with the same classes, in equally many rows."
            )
        times = np.full(len(truth), NO_TIME)
        model_names = tuple(map(str, scores))
        stacked = np.stack(models, axis=1) if models else np.zeros((len(truth), 0))
        batch, refusals, left_out = screen(
            model_names, stacked, truth, weighing, times, names, codes, hashed
        )
        if left_out is not None:
            row, model = np.argwhere(left_out)[0]
            raise ValueError(f"row {row}: {_why_left_out(model_names[model], stacked[row, model])}")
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
    """A user's name for something, short and printable enough for a reason."""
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
    features: Features | None = None,
) -> tuple[ScoreBatch, list[Refusal], Mask | None]:
    """Check records, whatever form they came in. The batch still holds the rows that are refused.

    `scores` is [record, model, class], or [record, model] for class 1 of two. A score that is no
    probability is left out; if there are any, the last result marks them, by [record, model].
    Of two classes, the label -1 is class 0.
    """
    classes = 2 if scores.ndim == 2 else scores.shape[2]
    with np.errstate(all="ignore"):
        if scores.ndim == 2 and scores.size and scores.min() >= 0 and scores.max() <= 1:
            mended, absent, left_out = by_class(scores), np.zeros(scores.shape, bool), None
        else:
            mended = by_class(probabilities(scores, classes_last=scores.ndim == 3))
            absent, left_out = np.isnan(mended[:, :, 0]), None
            if absent.any():
                missing = np.isnan(scores)
                wrong = absent & ~(missing.all(axis=2) if scores.ndim == 3 else missing)
                left_out = wrong if wrong.any() else None
        labels = np.where(labels == -1, 0, labels) if classes == 2 else labels
        values = np.zeros(len(labels), np.int64) if features is None else np.diff(features.starts)
        first: dict[int, Refusal] = {}
        for refusal in (
            *_score_faults(models, scores, classes, absent, values),
            *_record_faults(labels, classes, weights, segment_names, segments),
        ):
            first.setdefault(refusal.row, refusal)
        indexes = labels.astype(np.int64)
    batch = ScoreBatch(models, mended, indexes, weights, times, segment_names, segments, features)
    return batch, sorted(first.values()), left_out


def _why_left_out(model: str, score: Floats) -> str:
    name, numbers = f"model {quoted(model)}", np.ravel(score)
    if not np.isfinite(numbers).all():
        return f"{name} gave something other than a probability."
    if len(outside := numbers[np.isnan(probabilities(numbers))]):
        return (
            f"{name} scored {outside[-1]:.12g}, but scores are probabilities from 0 to 1. "
            "If it emits logits, apply a sigmoid first, or set scores.link=logit."
        )
    return f"the class probabilities of {name} sum to {numbers.sum():.6g}, not to 1."


def _score_faults(
    models: tuple[str, ...], scores: Floats, classes: int, absent: Mask, feature_values: Integers
) -> Iterator[Refusal]:
    if not 2 <= classes <= limits.CLASSES:
        reason = f"there are {classes} classes, but there must be from 2 to {limits.CLASSES}."
        yield from (Refusal(row, "classes", reason) for row in range(len(scores)))
        return
    unfit = [not 0 < len(name) <= limits.NAME_LENGTH for name in models]
    for row in np.flatnonzero((~absent & unfit).any(axis=1)).tolist() if any(unfit) else ():
        reason = f"the name of a model must have from 1 to {limits.NAME_LENGTH} characters."
        yield Refusal(row, "limit", reason)
    for row in np.flatnonzero(feature_values > limits.FEATURES).tolist():
        reason = f"the record has more tokens of features than the limit of {limits.FEATURES:,}."
        yield Refusal(row, "limit", reason)
    if 0 < len(models) <= limits.MODELS and not absent.any():
        return
    counts = len(models) - np.einsum("rm->r", absent, dtype=np.int64)
    for row in np.flatnonzero((counts == 0) & (feature_values == 0)).tolist():
        given = np.nonzero(~np.isnan(scores[row]))[0]
        reason = "no model scored the record."
        if len(given):
            model = min(given.tolist(), key=models.__getitem__)
            reason = _why_left_out(models[model], scores[row, model])
        yield Refusal(row, "score", reason)
    for row in np.flatnonzero(counts > limits.MODELS).tolist():
        reason = f"{counts[row]} models scored the record, and the limit is {limits.MODELS}."
        yield Refusal(row, "limit", reason)


def _record_faults(
    labels: Floats, classes: int, weights: Floats, names: tuple[str, ...], segments: Integers
) -> Iterator[Refusal]:
    fits = (labels >= 0) & (labels < classes) & (labels == np.floor(labels))
    for row in np.flatnonzero(~fits).tolist():
        label = _spelled(labels[row])
        reason = f"with {classes} classes it is a whole number from 0 to {classes - 1}."
        yield Refusal(row, "label", f"the label is {label}, but {reason}")
    for row in np.flatnonzero(~(weights >= 0) | np.isinf(weights)).tolist():
        reason = f"the weight is {_spelled(weights[row])}, but it must be finite, and 0 or more."
        yield Refusal(row, "weight", reason)
    too_long = [index for index, name in enumerate(names) if len(name) > limits.NAME_LENGTH]
    for row in np.flatnonzero(np.isin(segments, too_long)).tolist() if too_long else ():
        reason = f"the segment's name is longer than the limit of {limits.NAME_LENGTH} characters."
        yield Refusal(row, "limit", reason)


def _spelled(number: float) -> str:
    return "missing" if np.isnan(number) else "no number" if np.isinf(number) else f"{number:.12g}"
