"""The log loss of `blend` and `predict` as a scorer gets them, beside Vowpal Wabbit's.

python -m benchmarks.predictions [--data FOLDER] [--peers]
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import NamedTuple

import numpy as np

from benchmarks.blend_quality import streams
from benchmarks.blend_streams import generate, relabel
from tidemix.blend.learner import Blend
from tidemix_protocol import ScoreBatch, Snapshot
from tidemix_protocol.arrays import Floats
from tidemix_protocol.batch import by_class
from tidemix_protocol.correction import FLOOR

VW_SETTINGS = (
    "--learning_rate 0.1",
    "--learning_rate 0.5",
    "--learning_rate 2",
    "--coin",
    "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1",
    "--sgd --learning_rate 0.002 --power_t 0",
)
# Or one model's certain mistake would throw Vowpal Wabbit far off.
_VW_FLOOR = 1e-4


class Served(NamedTuple):
    """Each record's loss, under the last snapshot before it."""

    blend: Floats
    predict: Floats
    last: Snapshot


def losses(probabilities: Floats, batch: ScoreBatch) -> Floats:
    return -np.log(np.maximum(probabilities[np.arange(len(batch)), batch.labels], FLOOR))


def as_given(batch: ScoreBatch) -> tuple[dict[str, Floats], list[str | None] | None]:
    """A batch's scores and segments, as a scorer has them."""
    scores = {model: batch.scores[:, m] for m, model in enumerate(batch.models)}
    return scores, batch.by_segment()


def predict(snapshot: Snapshot, batch: ScoreBatch) -> Floats:
    """[record, class] probabilities."""
    if not (batch.models or snapshot.correction):
        return np.full((len(batch), 2), 0.5)
    return by_class(snapshot.predict_batch(*as_given(batch), batch.features), bare=1)


def serve(batch: ScoreBatch, every: int, blend: Blend | None = None) -> Served:
    """Until the first snapshot, a scorer takes the plain mean, or with no scores, one half."""
    blend, start, blended, predicted = blend or Blend(), 0, [], []
    classes, equal = batch.scores.shape[2], {model: 1 / len(batch.models) for model in batch.models}
    snapshot = Snapshot(version=0, weights=equal or {"none": 1.0})
    while start < len(batch):
        stop = blend.advance(batch, start, every).stop
        records, start = batch[start:stop], stop
        blend_given = snapshot.blend_batch(*as_given(records)) if batch.models else np.nan
        blended.append(losses(np.broadcast_to(blend_given, (len(records), classes)), records))
        predicted.append(losses(predict(snapshot, records), records))
        snapshot = blend.snapshot()
    return Served(np.concatenate(blended), np.concatenate(predicted), snapshot)


def with_shift(batch: ScoreBatch, shift: object, seed: int = 0) -> ScoreBatch:
    """Labels drawn anew from the first model's log odds plus a shift, which no model knows of."""
    odds = np.log(batch.scores[:, 0, 1] / batch.scores[:, 0, 0]) + shift
    return relabel(batch, np.random.default_rng(seed).logistic(size=len(batch)) < odds)


def vowpal_wabbit(batch: ScoreBatch, every: int, setting: str) -> float:
    """It gets the models' log odds and the tokens, and predicts each run before it learns it."""
    from vowpalwabbit import Workspace

    logs, classes = np.log(np.maximum(batch.scores, _VW_FLOOR)), batch.scores.shape[2]
    odds = np.diff(logs) if classes == 2 else logs - logs.mean(axis=2, keepdims=True)
    lines = [
        "|m " + " ".join(f"{i}:{x:.5g}" for i, x in enumerate(row) if x == x)
        for row in odds.reshape(len(batch), odds[0].size).tolist()
    ]
    if batch.features:
        tokens = np.split(batch.features.slots, batch.features.starts[1:-1])
        lines = [
            f"{a} |f {' '.join(map(str, b.tolist()))}" for a, b in zip(lines, tokens, strict=True)
        ]
    labels = (2 * batch.labels - 1 if classes == 2 else batch.labels + 1).tolist()
    task = "--link logistic" if classes == 2 else f"--oaa {classes} --probabilities"
    model, given = Workspace(f"--quiet -b 20 --loss_function logistic {task} {setting}"), []
    for start in range(0, len(batch), every):
        run = range(start, min(start + every, len(batch)))
        given += [model.predict(lines[row]) for row in run]
        for row in run:
            model.learn(f"{labels[row]} {lines[row]}")
    found = np.array(given)
    return float(losses(np.stack([1 - found, found], 1) if classes == 2 else found, batch).mean())


def microseconds(snapshot: Snapshot, batch: ScoreBatch) -> float:
    scores = dict(zip(batch.models, batch.scores[-1, :, 1].tolist(), strict=True))
    features = {f"c{n}": f"{n:08x}" for n in range(39)} if batch.features else None
    call = partial(snapshot.predict, scores, None, features)
    times = repeat(call, number=1000, timer=time.process_time)
    return min(times) * 1000


def variants(folder: Path | None) -> dict[str, ScoreBatch]:
    """The streams, each with features also without its scores, and two with a shared error."""
    found = streams(folder)
    for name, batch in list(found.items()):
        if batch.features:
            found[f"{name}, no scores"] = replace(batch, models=(), scores=batch.scores[:, :0])
    name = "criteo" if "criteo" in found else next(iter(found))
    if found[name].scores.shape[2] == 2:
        doubled = found[name].scores * [1, 2]
        doubled /= doubled.sum(axis=2, keepdims=True)
        found[f"{name}, odds doubled"] = replace(found[name], scores=doubled)
    climb = with_shift(generate(60_000, seed=1, rate=0.02), np.linspace(0, 2.7, 60_000))
    return found | {"a tenfold climb": climb}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder of JSON Lines score files")
    parser.add_argument("--peers", action="store_true", help="run Vowpal Wabbit too (minutes)")
    arguments = parser.parse_args()
    for name, batch in variants(arguments.data).items():
        for every in (100, 1000):
            served = serve(batch, every)
            line = f"blend {served.blend.mean():.5f}  predict {served.predict.mean():.5f}"
            if arguments.peers:
                best = np.nanmin([vowpal_wabbit(batch, every, each) for each in VW_SETTINGS])
                line += f"  Vowpal Wabbit {best:.5f}"
            print(f"{name:<28} each {every:<5} {line}", flush=True)
        if served.last.classes == 2:
            print(f"{name:<28} one call: {microseconds(served.last, batch):.1f} µs")


if __name__ == "__main__":
    main()
