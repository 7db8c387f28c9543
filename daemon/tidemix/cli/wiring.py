"""Which task each job runs, on a store and on Kafka. A learner is imported only if it is used."""

from collections.abc import Callable
from functools import partial

from tidemix.intake.documents import DocumentDecoder
from tidemix.intake.scores import ScoreDecoder
from tidemix.runtime.checkpoint import State
from tidemix.runtime.task import Task
from tidemix.runtime.worker import Worker
from tidemix.settings import Settings
from tidemix.transport.port import Backend, Job

MakeTask = Callable[[State], Task]


def file_worker(job: Job, backend: Backend, settings: Settings, keep_open: bool = False) -> Worker:
    make: MakeTask
    if job == "topics":
        from tidemix.runtime.topic_task import FileTopicTask

        decoder = DocumentDecoder(settings.documents, settings.zone)
        make = partial(
            FileTopicTask, settings=settings.topics, decoder=decoder, keep_open=keep_open
        )
    else:
        from tidemix.runtime.blend_tasks import FileBlendTask

        make = partial(
            FileBlendTask,
            settings=settings.blend,
            decoder=ScoreDecoder(settings.scores, settings.zone),
        )
    return Worker(job, backend.open(job), make)


def kafka_worker(job: Job, backend: Backend, settings: Settings) -> Worker:
    make: MakeTask
    if job == "topics":
        from tidemix.runtime.topic_task import LiveTopicTask

        make = partial(
            LiveTopicTask,
            settings=settings.topics,
            decoder=DocumentDecoder(settings.documents, settings.zone),
        )
    else:
        from tidemix.runtime.blend_tasks import MergeTask, ScoresTask

        merged = partial(backend.state, "blend")
        task = partial(ScoresTask, merged=merged) if job == "scores" else partial(MergeTask)
        make = partial(
            task, settings=settings.blend, decoder=ScoreDecoder(settings.scores, settings.zone)
        )
    return Worker(job, backend.open(job), make)
