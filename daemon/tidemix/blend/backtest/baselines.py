"""The usual offline ways of combining models, each trained again and again on the past only.

The history is cut into ten folds. Each fold but the first is scored by a model that is trained on
the records whose labels had arrived when the fold began.
"""

import warnings
from collections.abc import Callable
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from tidemix.blend.backtest.history import History, Outcomes, outcomes
from tidemix_protocol.arrays import Floats, Integers
from tidemix_protocol.errors import TidemixError

try:
    from sklearn.base import clone
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits
except ImportError:
    raise TidemixError(
        "--baselines needs scikit-learn. Install tidemix with the extra `baselines`, or run "
        "`pip install scikit-learn`."
    ) from None

Fit = Callable[[History, slice, slice], Floats]
"""Trains on the first rows, and returns [record, class] probabilities for the second."""

_FOLDS = 10
_LEAST_TRAINING, _MOST_TRAINING = 50, 200_000  # records; the newest are taken
_VALIDATION_SHARE = 0.2  # the newest part of the past, on which a setting is chosen
_SELECTIONS = 100
_PENALTIES = (1000.0, 10.0, 0.1)  # of the logistic stack's squared coefficients
_CLIPS = (1e-2, 1e-4)  # how near to 0 a score may be, so that an exact 0 is no outlier
_MOST_TREES = 500
_BINS = 255  # the most that the trees take
_MOST_SEGMENTS = 64


def walk_forward(fit: Fit, history: History) -> Outcomes:
    records = len(history.labels)
    probabilities = np.full(history.scores.shape[::2], np.nan)
    cuts = sorted({records * fold // _FOLDS for fold in range(1, _FOLDS + 1)})
    # On a few columns, more threads mostly wait for each other.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for start, stop in pairwise(cuts):
            known = int(history.labelled[start])
            past = slice(max(0, known - _MOST_TRAINING), known)
            training = history.labels[_split(past)[0]]
            if known >= _LEAST_TRAINING and training.min() < training.max():
                probabilities[start:stop] = fit(history, past, slice(start, stop))
    return outcomes(probabilities, history.labels)


def ensemble_selection(history: History, past: slice, fold: slice) -> Floats:
    """Add, again and again, the model that most improves the plain mean; keep the best mean.

    Caruana, Niculescu-Mizil, Crew and Ksikes (2004), "Ensemble selection from libraries of models".
    """
    chances = outcomes(history.scores[past], history.labels[past]).label.T
    scored = ~np.isnan(chances).all(axis=0)
    chances, weights = chances[:, scored], history.weights[past][scored]
    present, fallback = ~np.isnan(chances), np.nanmean(chances, axis=0)
    chances = np.nan_to_num(chances)
    # A trace of the uniform blend serves a record that none of the chosen models has scored.
    total, mass = 1e-9 * fallback, np.full(len(fallback), 1e-9)
    picks, best, least = np.zeros(len(chances)), np.ones(len(chances)), np.inf
    for _ in range(_SELECTIONS):
        losses = -np.log((total + chances) / (mass + present)) @ weights
        model = int(losses.argmin())
        total, mass = total + chances[model], mass + present[model]
        picks[model] += 1
        if losses[model] < least:
            best, least = picks.copy(), losses[model]
    return history.blend(best, fold)


def logistic_stack(history: History, past: slice, fold: slice) -> Floats:
    """Stacking (Wolpert, 1992): logistic regression on the models' log-odds, and the segment."""
    segments = _segments(history, past, slice(past.start, fold.stop))
    training, validation = _split(past)
    trials = []
    for clip in _CLIPS:
        table = np.hstack([_log_odds(history, slice(past.start, fold.stop), clip), segments])
        few = table.shape[1] * history.scores.shape[2] <= 500
        # Each penalty starts from the answer to the one before.
        model = LogisticRegression(
            solver="newton-cholesky" if few else "lbfgs", max_iter=300, warm_start=True
        )
        for penalty in _PENALTIES:
            model.set_params(C=1 / penalty)
            model.fit(_cut(table, past, training), *_targets(history, training))
            found = _probabilities(history, model, _cut(table, past, validation))
            trials.append((_loss(history, validation, found), clone(model), table))
    _, model, table = min(trials, key=itemgetter(0))
    model.fit(_cut(table, past, past), *_targets(history, past))
    return _probabilities(history, model, _cut(table, past, fold))


def boosted_trees(history: History, past: slice, fold: slice) -> Floats:
    """Gradient boosting (Friedman, 2001) on the scores, their mean and the segment."""
    (training, validation), rows = _split(past), slice(past.start, fold.stop)
    mean = history.blend(np.ones(len(history.models)), rows)
    scores = np.hstack([history.scores[rows][:, _models_seen(history, training)], mean[:, None]])
    scores = scores[:, :, _telling_classes(history)].reshape(len(mean), -1)
    binned = [_bins(column, _cut(column, past, past)) for column in scores.T]
    table = np.column_stack([*binned, _segments(history, past, rows)])

    def fitted(trees: int, rows: slice, **validation: Any) -> Any:
        model = HistGradientBoostingClassifier(
            max_iter=trees,
            max_leaf_nodes=8,
            min_samples_leaf=50,
            l2_regularization=1.0,
            early_stopping=bool(validation),
            random_state=0,
        )
        return model.fit(_cut(table, past, rows), *_targets(history, rows), **validation)

    seen = np.isin(history.labels[validation], history.labels[training])
    trees = _MOST_TREES // 10
    if seen.any():
        trial = fitted(
            _MOST_TREES,
            training,
            X_val=_cut(table, past, validation)[seen],
            y_val=history.labels[validation][seen],
            sample_weight_val=history.weights[validation][seen],
        )
        trees = max(1, int(np.argmax(trial.validation_score_)))
    return _probabilities(history, fitted(trees, past), _cut(table, past, fold))


BASELINES: dict[str, Fit] = {
    "ensemble selection": ensemble_selection,
    "logistic stack": logistic_stack,
    "boosted trees": boosted_trees,
}


def _split(past: slice) -> tuple[slice, slice]:
    cut = past.stop - round(_VALIDATION_SHARE * (past.stop - past.start))
    return slice(past.start, cut), slice(cut, past.stop)


def _cut(table: Floats, past: slice, rows: slice) -> Floats:
    """Some rows of the history, from a table that begins with the past."""
    return table[rows.start - past.start : rows.stop - past.start]


def _targets(history: History, rows: slice) -> tuple[Integers, Floats]:
    """Labels, and weights with a mean of 1, so that a penalty means the same at any scale."""
    return history.labels[rows], history.weights[rows] / history.weights[rows].mean()


def _bins(column: Floats, known: Floats) -> Floats:
    """Each value's quantile among the known ones. With weights, scikit-learn's own take minutes."""
    ranked = np.sort(known[~np.isnan(known)])
    edges = ranked[np.arange(1, _BINS) * len(ranked) // _BINS] if len(ranked) else ranked
    return np.where(np.isnan(column), np.nan, edges.searchsorted(column))


def _loss(history: History, rows: slice, probabilities: Floats) -> float:
    return -float(
        history.weights[rows] @ np.log(outcomes(probabilities, history.labels[rows]).label)
    )


def _models_seen(history: History, rows: slice) -> Integers:
    return np.flatnonzero(~np.isnan(history.scores[rows, :, 0]).all(axis=0))


def _telling_classes(history: History) -> slice:
    """Of two classes, the one's probability tells the other's."""
    return slice(1 if history.scores.shape[2] == 2 else 0, None)


def _log_odds(history: History, rows: slice, clip: float) -> Floats:
    """Against the geometric mean of the classes. An absent model gets the mean of the others."""
    logs = np.log(np.maximum(history.scores[rows], clip))
    logs = (logs - logs.mean(axis=2, keepdims=True))[:, :, _telling_classes(history)]
    absent = np.isnan(logs)
    mean = np.nansum(logs, axis=1) / np.maximum((~absent).sum(axis=1), 1)
    filled: Floats = np.where(absent, mean[:, None], logs)
    return filled.reshape(len(logs), -1)


def _segments(history: History, past: slice, rows: slice) -> Floats:
    """A column of 0 and 1 for each of the segments that were commonest in the past."""
    numbers, counts = np.unique(history.segments[past], return_counts=True)
    commonest = numbers[np.argsort(-counts, kind="stable")[1:_MOST_SEGMENTS]]
    return np.asarray(history.segments[rows, None] == commonest, np.float64)


def _probabilities(history: History, model: Any, table: Floats) -> Floats:
    """A class that the past did not have gets probability 0."""
    probabilities = np.zeros((len(table), history.scores.shape[2]))
    probabilities[:, model.classes_] = model.predict_proba(table)
    return probabilities
