"""What a snapshot says of a blend: the weights to serve, and how well each model has done."""

from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from tidemix.blend import liveness, measures, segment_guard
from tidemix.blend.correction import served as served_correction
from tidemix.blend.guard import is_held
from tidemix.blend.minibatch import FIRST_MODEL, PREDICTED, SERVED, UNIFORM
from tidemix.blend.names import NamedState
from tidemix_protocol import Snapshot
from tidemix_protocol.arrays import Floats
from tidemix_protocol.correction import Correction
from tidemix_protocol.snapshot import Measure

Weights = dict[str, float]
Listed = list[tuple[int, str]]
"""The rows and names of the models that have not retired."""


def global_weights(learned: NamedState) -> Weights:
    return _by_name(learned.state.learners.mixed, _listed(learned))


def without(pinned: Snapshot, excluded: list[str]) -> Snapshot:
    """A pinned snapshot in which the other models share the weight of the excluded ones."""

    def rest(weights: Weights) -> Weights:
        kept = {name: 0.0 if name in excluded else weight for name, weight in weights.items()}
        if not any(kept.values()):
            kept = {name: float(name not in excluded) for name in weights}
        total = sum(kept.values())
        return {name: weight / total for name, weight in kept.items()} if total else weights

    if not excluded:
        return pinned
    correction = pinned.correction
    if correction:
        models = {name: value for name, value in correction.models.items() if name not in excluded}
        correction = replace(correction, models=models)
    segments = {name: rest(weights) for name, weights in pinned.segments.items()}
    return replace(pinned, weights=rest(pinned.weights), segments=segments, correction=correction)


def serve(learned: NamedState, pinned: Snapshot | None, **heading: Any) -> Snapshot:
    """A snapshot, whose weights are noted in the state and measured as served from now on."""
    state, listed = learned.state, _listed(learned)
    state.early.announced[:] = state.learners.mixed
    weights, segments = _serve_pinned(learned, pinned) if pinned else _serve_own(learned, listed)
    sums = state.measures.sums[measures.RECENT]
    quality = np.empty(len(sums), measures.QUALITY)
    measures.summarize(sums, state.measures.label_weight[measures.RECENT], quality)
    held = segment_guard.held(state.segment_guard) if learned.names.segments else ()
    return Snapshot(
        classes=learned.names.classes,
        held=is_held(state.guard),
        held_segments=list(compress(learned.names.segments, held)),
        pinned_version=pinned.version if pinned else None,
        weights=weights,
        segments=segments,
        correction=_serve_correction(learned, pinned, segments),
        log_loss=_measure(quality["log_loss"], listed),
        normalized_entropy=_measure(quality["normalized_entropy"], listed),
        calibration=_measure(quality["calibration"], listed),
        **heading,
    )


def _serve_own(learned: NamedState, listed: Listed) -> tuple[Weights, dict[str, Weights]]:
    state, names, mixed = learned.state, learned.names, learned.state.learners.mixed
    state.served[:] = mixed
    weights = _by_name(mixed, listed)
    if not names.segments:
        return weights, {}
    in_use = liveness.absence(state.segments_seen, learned.clock) <= 1.0
    segments = dict.fromkeys(compress(names.segments, in_use.tolist()), weights)
    own_share = state.segments.mixing_weights[:, None]
    state.served[1:] = own_share * state.segments.weights + (1.0 - own_share) * mixed
    own, rows = np.flatnonzero(own_share), [row for row, _ in listed]
    for segment, row in zip(own.tolist(), state.served[1 + own][:, rows].tolist(), strict=True):
        segments[names.segments[segment]] = dict(zip(weights, row, strict=True))
    return weights, segments


def _serve_pinned(learned: NamedState, pinned: Snapshot) -> tuple[Weights, dict[str, Weights]]:
    models, segments = learned.names.models, learned.names.segments
    tables = [pinned.weights, *(pinned.segments.get(name, pinned.weights) for name in segments)]
    learned.state.served[:] = [[table.get(model, 0.0) for model in models] for table in tables]
    return pinned.weights, pinned.segments


def _serve_correction(
    learned: NamedState, pinned: Snapshot | None, segments: dict[str, Weights]
) -> Correction | None:
    (learners, offsets, served), names = learned.state.correction, learned.names
    if pinned:
        served_correction.pin(served, pinned.correction, names)
        return pinned.correction
    return served_correction.publish(served, learners, offsets.values, names, segments)


def _listed(learned: NamedState) -> Listed:
    if all(allowed := learned.state.allowed.tolist()):
        return list(enumerate(learned.names.models))
    away = liveness.absence(learned.state.models_seen, learned.clock).tolist()
    return [(m, name) for m, name in enumerate(learned.names.models) if allowed[m] or away[m] <= 1]


def _by_name(values: Floats, listed: Listed) -> Weights:
    plain = values.tolist()
    return {name: plain[m] for m, name in listed}


def _measure(by_predictor: Floats, listed: Listed) -> Measure:
    """NaN, which alone differs from itself, stands for no value."""
    values = by_predictor.tolist()
    served, uniform, models = values[SERVED], values[UNIFORM], values[FIRST_MODEL:]
    return Measure(
        predicted=values[PREDICTED] if values[PREDICTED] == values[PREDICTED] else None,
        blend=served if served == served else None,
        uniform=uniform if uniform == uniform else None,
        models={name: models[m] for m, name in listed if models[m] == models[m]},
    )
