"""How the peers get their records: from a file, or exactly once through confluent-kafka."""

import gc
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

from benchmarks.speed.trial import Job

Record = dict[str, Any]

COMMIT_SECONDS = 1.0
BATCH = 2000
CONSUMER = {
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "isolation.level": "read_committed",
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 50,
}


def feed(
    job: Job, folder: Path, learn: Callable[[Record], Any], save: Callable[[], bytes] = bytes
) -> None:
    """Call `learn` with each record. On Kafka, commit what `save` gives with the offsets."""
    gc.disable()
    if job.broker:
        from confluent_kafka import Consumer, Producer

        address = {"bootstrap.servers": job.broker, "log_level": 0}
        producer = Producer(address | {"transactional.id": folder.name, "message.max.bytes": 10**8})
        with closing(Consumer(address | CONSUMER | {"group.id": folder.name})) as consumer:
            _consume(job, consumer, producer, learn, save)
    else:
        with job.file.open("rb") as lines:
            for line in lines:
                learn(orjson.loads(line))


def _consume(
    job: Job, consumer: Any, producer: Any, learn: Callable[..., Any], save: Callable[[], bytes]
) -> None:
    producer.init_transactions()
    consumer.subscribe([job.file.stem])
    left = job.records
    while left:
        producer.begin_transaction()
        due = time.monotonic() + COMMIT_SECONDS
        while left and time.monotonic() < due:
            messages = consumer.consume(min(BATCH, left), COMMIT_SECONDS)
            left -= len(messages)
            for message in messages:
                try:
                    learn(orjson.loads(message.value()))
                except (ValueError, KeyError):
                    producer.produce("peers", message.value())
        producer.produce("peers", save())
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()
