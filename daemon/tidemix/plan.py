"""From settings to pipelines: which streams each learner reads and writes.

The runtime and the transports know no learner and no stream by name. A learner and its decoder are
imported only when they are made, since both take time to load.
"""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidemix.formats.settings import Fields, KeyFields
from tidemix.gate import Gate
from tidemix.join.check import ClickCheck
from tidemix.learner import Accumulator, Learner
from tidemix.runtime.delivery import Delivery
from tidemix.runtime.pipeline import Lookup, Member, Pipeline
from tidemix.runtime.worker import Unpack, one_record_each
from tidemix.settings import Settings
from tidemix.state.checkpoint import Checkpoint
from tidemix.transport.port import Stream
from tidemix_protocol import Document, ScoreBatch
from tidemix_protocol.errors import SettingError

if TYPE_CHECKING:
    from tidemix.formats.decoder import Decoder
    from tidemix.formats.reader import FileReader

SCORES = Stream("scores", "input")
IMPRESSIONS = Stream("impressions", "input")
CLICKS = Stream("clicks", "input")
DOCUMENTS = Stream("documents", "input")
ALERTS = Stream("alerts", "history")
CONTROL = Stream("control", "commands")
FITS = Stream("fits", "increments")
BLEND_OUTPUTS = (Stream("weights", "latest"), Stream("model", "recent"))


def pipelines(settings: Settings, live: bool, keep_open: bool = False) -> dict[str, Pipeline]:
    """By name. `keep_open` leaves the last period of a file open."""
    joining = settings.join.window is not None
    scored = IMPRESSIONS if joining else SCORES
    blend = Pipeline(
        "blend",
        scored,
        BLEND_OUTPUTS,
        *_blend_member(settings, ""),
        commands=CONTROL,
        increments=Stream("increments", "increments"),
        further={name: _blend_member(settings, name) for name in settings.blends},
        lookup=Lookup(CLICKS, partial(join, settings, live)) if joining else None,
        unpack=_unpack_scores(settings, scored.name, live),
    )
    topics = Pipeline(
        "topics",
        DOCUMENTS,
        outputs=(
            Stream("evolution", "history"),
            Stream("stories", "history"),
            ALERTS,
            Stream("members", "history"),
            Stream("tags", "feed"),
        ),
        decoder=lambda: decoder(settings, DOCUMENTS.name).decode,
        restore=partial(_topics, settings, live, keep_open),
        increments=FITS if settings.topics.parallel else None,
        replicas=partial(_topic_replicas, settings),
        followed=("progress", *(f"learner.model.{p}" for p in ("count", "vocabulary", "topics"))),
        in_time_order=True,
        unpack=_unpack(settings, settings.documents),
    )
    checks = [_click_check(settings)] if joining and live else []
    return {pipeline.name: pipeline for pipeline in (blend, *checks, topics)}


def with_join(settings: Settings, on: bool) -> Settings:
    """For a command that needs the join's streams, or the others, and has no use for its window."""
    join = settings.join.model_copy(update={"window": timedelta(hours=1) if on else None})
    return settings.model_copy(update={"join": join})


def deliveries(settings: Settings) -> list[Delivery]:
    """Each runs wherever its stream is published."""
    if settings.topics.webhook is None:
        return []
    from tidemix.webhook import post

    return [Delivery("webhook", ALERTS, partial(post, settings.topics.webhook.get_secret_value()))]


def check(settings: Settings) -> None:
    """Raises SettingError if a setting names a learner or a stream that is not in the plan."""
    planned = pipelines(settings, live=True)
    if settings.worker.only not in (None, *planned):
        raise SettingError(f"Setting worker.only: the learners are {', '.join(planned)}.")
    jobs = [job for pipeline in planned.values() for job in pipeline.jobs(live=True)]
    jobs += [delivery.job for delivery in deliveries(settings)]
    streams = {FITS.name, *(stream.name for job in jobs for stream in job.streams)}
    settings.kafka.check_topics(streams)


def files(settings: Settings, **paths: Sequence[Path | str]) -> dict[str, "FileReader"]:
    """A reader for the files of each input stream, by its name."""
    from tidemix.formats.document_files import DocumentReader
    from tidemix.formats.reader import FileReader

    given = {name for name, each in paths.items() if each}
    if settings.join.window is None and given & {IMPRESSIONS.name, CLICKS.name}:
        raise SettingError("Impressions and clicks need a window, such as --set join.window=30m.")
    if settings.join.window is not None and SCORES.name in given:
        raise SettingError("With join.window, give --impressions and --clicks, and no --scores.")
    readers = {s: DocumentReader if s == DOCUMENTS.name else FileReader for s in given}
    return {s: readers[s](decoder(settings, s), paths[s], s) for s in paths if s in given}


def decoder(settings: Settings, stream: str) -> "Decoder[Any, Any]":
    from tidemix.formats.documents import DocumentDecoder

    if stream == DOCUMENTS.name:
        return DocumentDecoder(settings.documents, settings.zone, settings.kafka.registry)
    if stream == CLICKS.name:
        return _key_decoder(settings, settings.clicks)
    return score_decoder(settings)


def further_decoders(settings: Settings, stream: str) -> list["Decoder[Any, Any]"]:
    """Those that read a stream's records beside `decoder`."""
    if stream not in (SCORES.name, IMPRESSIONS.name):
        return []
    keys = [_key_decoder(settings, settings.scores)] if stream == IMPRESSIONS.name else []
    return [*(score_decoder(settings, name) for name in settings.blends), *keys]


def score_decoder(settings: Settings, blend: str | None = None) -> "Decoder[Any, ScoreBatch]":
    from tidemix.formats.scores import Labels, ScoreDecoder

    labels: Labels = "optional" if settings.blends else "required"
    taken = {settings.scores.label}
    for other in (settings.of_blend(name).scores for name in settings.blends):
        taken |= {other.label, other.weight, *other.segment}
    if settings.join.window is not None:
        taken.add(settings.join.key)
        labels = labels if blend and "label" in settings.blends[blend] else "joined"
    fields = settings.of_blend(blend).scores
    return ScoreDecoder(fields, settings.zone, settings.kafka.registry, labels, taken)


def join(settings: Settings, live: bool, resumed: bool) -> Gate:
    from tidemix.join.join import Join

    clicks, impressions = (_key_decoder(settings, f) for f in (settings.clicks, settings.scores))
    return Join(_window(settings), CLICKS.name, clicks.decode, impressions.decode, live, resumed)


def _window(settings: Settings) -> int:
    return (settings.join.window or timedelta()) // timedelta(milliseconds=1)


def _key_decoder(settings: Settings, fields: Fields) -> "Decoder[Any, Any]":
    from tidemix.formats.keys import KeyDecoder

    shared = fields.model_dump(include=set(Fields.model_fields), exclude_unset=True)
    keyed = KeyFields(key=settings.join.key, **shared)
    return KeyDecoder(keyed, settings.zone, settings.kafka.registry)


def _click_check(settings: Settings) -> Pipeline:
    return Pipeline(
        CLICKS.name,
        CLICKS,
        outputs=(),
        decoder=lambda: decoder(settings, CLICKS.name).decode,
        restore=lambda _: ClickCheck(_window(settings)),
        unpack=_unpack(settings, settings.clicks),
    )


def _unpack(settings: Settings, *inputs: Fields) -> Unpack:
    if all(fields.format != "arrow" for fields in inputs):
        return one_record_each
    from tidemix.formats.decoder import Layout
    from tidemix.formats.times import TimeRule
    from tidemix.formats.wire.ipc import unpack

    return partial(unpack, layout=Layout("arrow", inputs[0], TimeRule(settings.zone)))


def _unpack_scores(settings: Settings, stream: str, live: bool) -> Unpack:
    """Messages that the join or several blends read are parsed once for all of them."""
    unpack = _unpack(settings, settings.scores, settings.clicks)
    if not (live and (settings.blends or settings.join.window)):
        return unpack
    parse = cache(lambda: decoder(settings, stream).parsing_for(further_decoders(settings, stream)))
    return lambda batch: (
        parse()(part) if part.source.stream == stream else part for part in unpack(batch)
    )


def _blend_member(settings: Settings, name: str) -> Member:
    own = settings.of_blend(name)
    return Member(lambda: score_decoder(settings, name).decode, partial(_blend, own))


def _blend(settings: Settings, checkpoint: Checkpoint) -> Learner[ScoreBatch]:
    from tidemix.blend.job import BlendLearner

    return BlendLearner(settings.blend, checkpoint)


def _topics(
    settings: Settings, live: bool, keep_open: bool, checkpoint: Checkpoint
) -> Learner[list[Document]]:
    from tidemix.topics.job import TopicLearner

    learner = TopicLearner(settings.topics, checkpoint, live, keep_open)
    learner.model.set_wall_time(round(time.time() * 1000), live)
    return learner


def _topic_replicas(settings: Settings) -> Callable[[Checkpoint], Accumulator[Any, Any]]:
    from tidemix.topics.parallel.replica import Cutter, TopicReplica

    return partial(TopicReplica, settings.topics, Cutter(settings.topics))
