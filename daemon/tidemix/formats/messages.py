"""Records of any format as JSON messages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from tidemix.formats.decoder import Decoder
from tidemix.formats.features import feature_columns
from tidemix.formats.scores import SEGMENT_SEPARATOR
from tidemix.formats.settings import DocumentFields, Fields, ScoreFields
from tidemix.formats.times import SECONDS_BELOW
from tidemix.transport.port import Batch
from tidemix_protocol.batch import NO_TIME, Refusal, ScoreBatch
from tidemix_protocol.records import Document


def as_messages(
    batch: Batch, decoders: Sequence[Decoder[Any, Any]]
) -> tuple[list[bytes], list[Refusal]]:
    """Messages with what each decoder reads, under its settings' names, and the rows left out."""
    records: dict[int, dict[str, Any]] = {}
    refusals: dict[int, Refusal] = {}
    for decoder in decoders:
        decoded = decoder.decode(batch)
        refusals |= {refusal.row: refusal for refusal in decoded.refusals}
        for run, rows in decoded.runs:
            for row, flat in zip(rows.tolist(), _flat(run, decoder.fields), strict=True):
                records.setdefault(row, {}).update(flat)
        if any(getattr(run, "features", None) is not None for run, _ in decoded.runs):
            for row, name, value in _features(batch, decoder):
                records.get(row, {})[name] = value
    sent = sorted(records.keys() - refusals.keys())
    return [orjson.dumps(_nested(records[row]), str) for row in sent], sorted(refusals.values())


def _flat(run: Any, fields: Fields) -> Iterable[dict[str, Any]]:
    if isinstance(fields, ScoreFields):
        return _score_records(run, fields)
    if isinstance(fields, DocumentFields):
        return (_document_record(document, fields) for document in run)
    [key], (keys, times) = fields.names_of("key"), run
    return (
        {key: one, fields.ts: _time(ts, fields)}
        for one, ts in zip(keys, times.tolist(), strict=True)
    )


def _features(batch: Batch, decoder: Decoder[ScoreFields, Any]) -> Iterator[tuple[int, str, Any]]:
    """Each row's fields of features, as they stand. The decoder keeps only their hashes."""
    layout = decoder.layout(batch)
    columns = decoder.parser(layout).parse(batch.values)
    for name, column in feature_columns(decoder.fields, layout, columns):
        for row, value in enumerate(column.by_row() or ()):
            yield row, name, value


def _score_records(run: ScoreBatch, fields: ScoreFields) -> Iterator[dict[str, Any]]:
    scores, scored = run.scores, run.scores[:, :, 0] >= 0
    if fields.link == "logit":
        scores = np.log(scores.clip(min=np.finfo(float).tiny))
        scores = scores - scores[:, :, :1]
    scores = scores[:, :, 1] if scores.shape[2] == 2 else scores
    columns = (run.times, run.labels, scores, scored, run.weights, run.segments)
    for ts, label, cells, present, weight, segment in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        flat = {
            fields.ts: _time(None if ts == NO_TIME else ts, fields),
            fields.label: label,
            fields.weight: None if weight == 1 and fields.weight == "weight" else weight,
        }
        if segment >= 0:
            parts = run.segment_names[segment].split(SEGMENT_SEPARATOR, len(fields.segment) - 1)
            flat = dict(zip(fields.segment, parts, strict=False)) | flat
        models = {name: cells[index] for index, name in enumerate(run.models) if present[index]}
        if fields.score_fields:
            flat |= {fields.names.get(name, name): score for name, score in models.items()}
        else:
            keys = {name: key[len(fields.scores) + 1 :] for name, key in fields.names.items()}
            flat[fields.scores] = {keys.get(name, name): score for name, score in models.items()}
        yield flat


def _document_record(document: Document, fields: DocumentFields) -> dict[str, Any]:
    return {
        fields.url: document.url,
        fields.id: document.id,
        fields.ts: _time(document.ts, fields),
        **dict.fromkeys(fields.text, ""),
        fields.text[0]: document.text,
        fields.tokens: document.tokens,
        **dict.fromkeys(fields.names_of("source"), document.source),
    }


def _time(ts: int | None, fields: Fields) -> int | str | None:
    """In ISO 8601 where milliseconds could be taken for seconds, or fail to fit `ts_format`."""
    if ts is not None and (fields.ts_format or abs(ts) < SECONDS_BELOW):
        return f"{np.datetime64(ts, 'ms')}Z"
    return ts


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, value in flat.items():
        if value is not None:
            *parents, key = name.split(".")
            inner = record
            for parent in parents:
                inner = inner.setdefault(parent, {})
            inner[key] = value
    return record
