"""Other online learners on the same scores, each at the best of a grid of settings.

Every function yields, for each setting, the probability that it gave each true label before
learning it. The logistic peers are not convex blends: they can also recalibrate.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numba
import numpy as np

from benchmarks.blend_streams import chances_of
from tidemix_protocol import ScoreBatch
from tidemix_protocol.arrays import Floats

Runs = Iterator[tuple[str, Floats]]

# Log odds are cut here, or one model's certain mistake would throw a logistic learner far off.
_CLIP = 1e-3


def lagrangian(batch: ScoreBatch) -> Runs:
    """Per-coordinate FTRL on a Lagrangian, whose multipliers climb by AdaGrad."""
    chances = chances_of(batch)
    for rate, ascent, l1 in product(
        (0.01, 0.03, 0.1, 0.3, 1.0), (0.003, 0.03, 0.3, 3.0), (0.0, 1.0, 100.0)
    ):
        yield f"rate {rate}, ascent {ascent}, L1 {l1}", _lagrangian(chances, rate, ascent, l1)


@numba.njit(error_model="numpy")
def _lagrangian(chances: Floats, rate: float, ascent: float, l1: float) -> Floats:
    records, models = chances.shape
    weights, sums, squares = (
        np.full(models, 1 / models),
        np.full(models, -1 / models / rate - l1),
        np.zeros(models),
    )
    floors, floor_squares = np.zeros(models), np.full(models, 1e-12)
    # At the optimum the price of the sum is 1. It starts there, and from the uniform blend.
    price, price_squares, blends = 1.0, 1e-12, np.empty(records)
    for t in range(records):
        present = chances[t] > 0
        # It is scored as a scorer would use it: no weight below 0, and a sum of 1.
        used = np.maximum(weights, 0.0) * present
        used = used if used.sum() > 0 else present * 1.0
        blends[t] = (used * chances[t]).sum() / used.sum()
        gradient = price - floors - np.where(present, np.minimum(chances[t] / blends[t], 30.0), 1.0)
        excess = weights.sum() - 1
        price_squares += excess**2
        price += ascent * excess / np.sqrt(price_squares)
        floor_squares += weights**2
        floors = np.maximum(floors - ascent * weights / np.sqrt(floor_squares), 0.0)
        sums += gradient - (np.sqrt(squares + gradient**2) - np.sqrt(squares)) / rate * weights
        squares += gradient**2
        weights = (
            -np.sign(sums) * np.maximum(np.abs(sums) - l1, 0.0) * rate / (1 + np.sqrt(squares))
        )
    return blends


def _features(batch: ScoreBatch) -> Iterator[tuple[str, Floats]]:
    """[record, feature] tables in each usual form, with 0 for no score."""
    logs = np.log(np.clip(batch.scores, _CLIP, 1.0))
    if batch.scores.shape[2] == 2:
        forms = {"log odds": logs[:, :, 1] - logs[:, :, 0], "probabilities": batch.scores[:, :, 1]}
    else:
        forms = {"log odds": logs - logs.mean(axis=2, keepdims=True), "probabilities": batch.scores}
    for name, table in forms.items():
        yield name, np.nan_to_num(table).reshape(len(batch), -1)


def river(batch: ScoreBatch) -> Runs:
    from river import linear_model, optim

    binary = batch.scores.shape[2] == 2
    for form, table in _features(batch):
        rows = [dict(enumerate(row)) for row in table.tolist()]
        for kind, rate in ((optim.SGD, 0.001), (optim.SGD, 0.01), (optim.SGD, 0.1),
                           (optim.AdaGrad, 0.03), (optim.AdaGrad, 0.3)):  # fmt: skip
            learner = linear_model.LogisticRegression if binary else linear_model.SoftmaxRegression
            model, given = learner(kind(rate)), []
            for row, label in zip(rows, batch.labels.tolist(), strict=True):
                given.append(model.predict_proba_one(row).get(label, 1 / batch.scores.shape[2]))
                model.learn_one(row, label)
            yield f"{form}, {kind.__name__} {rate}", np.array(given)


def vowpal_wabbit(batch: ScoreBatch) -> Runs:
    from vowpalwabbit import Workspace

    classes = batch.scores.shape[2]
    labels = (2 * batch.labels - 1 if classes == 2 else batch.labels + 1).tolist()
    task = ["--link=logistic"] if classes == 2 else [f"--oaa={classes}", "--probabilities"]
    grid = [f"--learning_rate={rate}" for rate in (0.03, 0.1, 0.5, 2, 8)]
    grid += [f"--sgd --power_t=0 --learning_rate={rate}" for rate in (0.001, 0.01, 0.1)]
    grid += ["--coin", "--ftrl --ftrl_alpha=0.03", "--ftrl --ftrl_alpha=0.3"]
    with TemporaryDirectory() as folder:
        data, predictions = Path(folder, "data"), Path(folder, "predictions")
        files = ["--quiet", "--loss_function=logistic", "-d", str(data), "-p", str(predictions)]
        for form, table in _features(batch):
            lines = (" ".join(f"{i}:{x:.6g}" for i, x in enumerate(row)) for row in table.tolist())
            data.write_text("".join(f"{y} | {x}\n" for y, x in zip(labels, lines, strict=True)))
            for options in grid:
                Workspace(arg_list=[*files, *task, *options.split()]).finish()
                given = np.array([word.split(":")[-1] for word in predictions.read_text().split()])
                given = given.astype(float).reshape(len(batch), -1)
                given = np.hstack([1 - given, given]) if classes == 2 else given
                yield f"{form}, {options}", given[np.arange(len(batch)), batch.labels]
