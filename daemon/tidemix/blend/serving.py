"""What a snapshot says of a blend: the weights to serve, and how well each model has done."""

from itertools import compress
from typing import Any

import numpy as np

from tidemix.blend import measures, roster
from tidemix.blend.block import FIRST_MODEL, SERVED, UNIFORM
from tidemix.blend.core import Core
from tidemix.blend.guard import is_held
from tidemix_protocol import Snapshot
from tidemix_protocol.arrays import Floats
from tidemix_protocol.snapshot import Measure

Weights = dict[str, float]
Listed = list[tuple[int, str]]
"""The places and names of the models that have not retired."""


def global_weights(core: Core) -> Weights:
    return _named(core.memory.learners.mixed, _listed(core))


def serve(core: Core, pinned: Snapshot | None, **heading: Any) -> Snapshot:
    """A snapshot, whose weights the core measures as served from now on."""
    memory, listed = core.memory, _listed(core)
    memory.announced[:] = memory.learners.mixed
    weights, segments = _serve_pinned(core, pinned) if pinned else _serve_own(core, listed)
    summary = np.empty((3, FIRST_MODEL + len(core.names.models)))
    measures.summarize(memory.measures.moments[0, 0], summary)
    log_loss, entropy, calibration = (_measure(row, listed) for row in summary.tolist())
    return Snapshot(
        classes=core.names.classes,
        held=is_held(memory.guard),
        pinned_version=pinned.version if pinned else None,
        weights=weights,
        segments=segments,
        log_loss=log_loss,
        normalized_entropy=entropy,
        calibration=calibration,
        **heading,
    )


def _serve_own(core: Core, listed: Listed) -> tuple[Weights, dict[str, Weights]]:
    memory, names = core.memory, core.names
    mixed, says = memory.learners.mixed, memory.segments.says
    memory.served[:] = mixed
    weights = _named(mixed, listed)
    if not names.segments:
        return weights, {}
    in_use = roster.absences(memory.segment_roster, core.clock) <= 1.0
    segments = dict.fromkeys(compress(names.segments, in_use.tolist()), weights)
    say = says[:, None]
    memory.served[1:] = say * memory.segments.weights + (1.0 - say) * mixed
    for segment in np.flatnonzero(says).tolist():
        segments[names.segments[segment]] = _named(memory.served[1 + segment], listed)
    return weights, segments


def _serve_pinned(core: Core, pinned: Snapshot) -> tuple[Weights, dict[str, Weights]]:
    names = core.names
    tables = [pinned.weights, *(pinned.segments.get(s, pinned.weights) for s in names.segments)]
    core.memory.served[:] = [[table.get(model, 0.0) for model in names.models] for table in tables]
    return pinned.weights, pinned.segments


def _listed(core: Core) -> Listed:
    away = roster.absences(core.memory.model_roster, core.clock).tolist()
    allowed = core.memory.allowed.tolist()
    return [(m, name) for m, name in enumerate(core.names.models) if allowed[m] or away[m] <= 1.0]


def _named(values: Floats, listed: Listed) -> Weights:
    plain = values.tolist()
    return {name: plain[m] for m, name in listed}


def _measure(values: list[float], listed: Listed) -> Measure:
    """NaN, which alone differs from itself, stands for no value."""
    served, uniform, models = values[SERVED], values[UNIFORM], values[FIRST_MODEL:]
    return Measure(
        blend=served if served == served else None,
        uniform=uniform if uniform == uniform else None,
        models={name: models[m] for m, name in listed if models[m] == models[m]},
    )
