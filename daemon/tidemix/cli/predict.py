"""`tidemix predict`: what a scorer would get for each record of a file."""

import sys
from itertools import chain
from typing import Any

from msgspec import Struct, json

from tidemix.cli.reading import decoded_batches
from tidemix.formats.scores import ScoreDecoder
from tidemix.settings import Settings
from tidemix.transport.port import Backend
from tidemix_protocol import FeatureModel, ScoreBatch, Snapshot
from tidemix_protocol.errors import TidemixError


class _Line(Struct, gc=False):
    p: Any


def predict(backend: Backend, settings: Settings, file: str) -> None:
    """A rejected record gets null, so that the lines stay in step with the records."""
    if not (message := backend.latest("weights")):
        raise TidemixError("No weights have been published yet, so there is nothing to predict by.")
    snapshot = Snapshot.decode(message)
    snapshot.with_model(find_model(backend, snapshot))
    decoder = ScoreDecoder(settings.scores, settings.zone, settings.kafka.registry, labels="unused")
    for batch, runs in decoded_batches(decoder, file):
        predictions: list[Any] = [None] * len(batch.positions)
        for records, rows in runs:
            for row, p in zip(rows.tolist(), _predictions(snapshot, records, file), strict=True):
                predictions[row] = p
        sys.stdout.buffer.write(json.Encoder().encode_lines(map(_Line, predictions)))
        sys.stdout.flush()


def find_model(backend: Backend, snapshot: Snapshot) -> FeatureModel | None:
    """The features' model that a snapshot names, if it is still kept."""
    if snapshot.feature_model is None or not (newest := backend.latest("model")):
        return None
    for message in chain([newest], backend.read("model")):
        model = FeatureModel.decode(message)
        if (model.generation, model.version) == (snapshot.generation, snapshot.feature_model):
            return model
    return None


def _predictions(snapshot: Snapshot, records: ScoreBatch, file: str) -> list[Any]:
    scores, segments = records.by_model(), records.by_segment()
    try:
        predicted = snapshot.predict_batch(scores, segments, records.features)
    except ValueError as error:
        raise TidemixError(f"{file}: {error}") from None
    return list(predicted.tolist())
