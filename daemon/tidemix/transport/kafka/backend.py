"""A deployment on Kafka, as the commands see it."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import cycle
from threading import Lock
from typing import Literal

from tidemix.transport.kafka import layout, packing, streams
from tidemix.transport.kafka.deployment import Deployment, interruptible
from tidemix.transport.kafka.settings import KafkaSettings
from tidemix.transport.kafka.state_topic import VISIBLE_SECONDS, Place, SharedStateTopic
from tidemix.transport.kafka.writer import Writer
from tidemix.transport.port import Job, Published, Source, Timed, Transport
from tidemix_protocol.cluster import FIXED, METADATA_SECONDS, OutageError
from tidemix_protocol.errors import TidemixError
from tidemix_protocol.log import Entry, Log

log = logging.getLogger(__name__)

# `send` moves to the next partition after this many records: an even spread against round trips.
_SEND_RUN = 1000

Sendable = Literal["control", "scores", "documents"]


class KafkaBackend:
    """Raises TidemixError at once if the cluster cannot be reached."""

    def __init__(self, address: str, settings: KafkaSettings, worker_id: str | None = None) -> None:
        for key in sorted(settings.client.keys() & FIXED.keys()):
            log.warning("kafka.client.%s has no effect: tidemix decides that itself.", key)
        self._address, self._settings, self._worker_id = address, settings, worker_id
        self._kafka, self._lock = Deployment(address, settings), Lock()
        self._states = {job: self._kafka.state_topic(job) for job in layout.STATE}
        self._kafka.cluster.ask("the cluster", lambda admin: admin.describe_topics([]))

    def open(self, job: Job) -> Transport:
        from tidemix.transport.kafka.transport import KafkaTransport  # loads numba

        roles = layout.roles(job) + ([layout.STATE["blend"]] if job == "scores" else [])
        with self._lock:
            layout.prepare(self._kafka.cluster, self._settings, roles)
        return KafkaTransport(self._address, self._settings, job, self._worker_id)

    @interruptible()
    def state(self, job: Job) -> bytes | None:
        with self._lock:
            if not self._kafka.cluster.find(self._settings.topic(layout.STATE[job])):
                return None
            self._states[job].places()
            return self._states[job].state()

    @interruptible()
    def goal(self, job: Job) -> Callable[[], bool]:
        """Note where the job's input ends now. The result tells if all that has been committed."""
        kafka = self._kafka
        with self._lock:
            sources = kafka.sources(job)
            # A commit of the scores job shows in its state a moment before it does in increments.
            ends = {s: kafka.log(s.stream, s.partition).end(job == "blend") for s in sources}

        @interruptible()
        def reached() -> bool:
            with self._lock:
                stored = self._states[job].places()
                present = kafka.sources(job, METADATA_SECONDS)
                return all(
                    present.get(source) != sources[source]  # deleted, so never to be read
                    or kafka.resume_at(source, sources[source], stored).offset >= end
                    for source, end in ends.items()
                )

        return reached

    def read(
        self, stream: Published, since: int | None = None, follow: bool = False
    ) -> Iterator[bytes]:
        topic = Deployment(self._address, self._settings).log(stream)
        with closing(topic.cluster):
            start = end = 0
            if topic.cluster.find(topic.topic):
                start, end = topic.start(), topic.settle(VISIBLE_SECONDS)[0]
            else:
                log.warning("Kafka has no %s yet. Is kafka.prefix right?", topic)
            if since is not None and stream != "rejected":
                start = streams.seek(topic, start, end, since)
            yield from _values(stream, topic.between(start, end))
            if follow:
                yield from _values(stream, _follow(topic, end))

    def latest(self, stream: Timed) -> bytes | None:
        with self._lock:
            topic = self._kafka.log(stream)
            if not topic.cluster.find(topic.topic):
                return None
            return next(_values(stream, topic.backwards(topic.settle(VISIBLE_SECONDS)[0])), None)

    def command(self, value: bytes) -> None:
        self.send("control", [[value]])

    def send(self, stream: Sendable, batches: Iterable[Iterable[bytes]]) -> None:
        """Each batch is stored before the next is asked for, so a slow source is not held back.

        One run goes at a time, so readers never see a gap in the order.
        """
        kafka, stored = Deployment(self._address, self._settings), 0
        with closing(kafka.cluster), closing(Writer(kafka.cluster)) as writer:
            layout.prepare(kafka.cluster, self._settings, [stream])
            count = kafka.cluster.topic(self._settings.topic(stream)).partitions
            logs = [kafka.log(stream, n) for n in range(1 if stream == "control" else count)]
            messages = map(packing.bare_messages, batches)
            runs = (run for batch in messages for run in packing.runs(batch, _SEND_RUN))
            for run, to in zip(runs, cycle(logs)):
                try:
                    writer.append(to, run)
                except OutageError as outage:
                    raise TidemixError(
                        f"{outage} The first {stored:,} records were stored, and perhaps the next "
                        f"{len(run):,}."
                    ) from outage
                stored += len(run)

    def reset(self, job: Job, state: bytes, since: int | None) -> None:
        kafka = self._kafka
        jobs: list[Job] = ["scores", "blend"] if job == "blend" else [job]
        with self._lock:
            if any(kafka.has_workers(one) for one in jobs):
                raise TidemixError(
                    f"A worker still has the {job} job. Stop all workers, and try again after a "
                    "few seconds."
                )
            layout.prepare(
                kafka.cluster, self._settings, [r for j in jobs for r in layout.roles(j)]
            )
            if job == "blend":
                kafka.fence("scores", range(len(kafka.sources("scores"))))
            with closing(kafka.writer(job)) as writer, writer.transaction():
                for one in jobs:
                    self._rewind(writer, one, state, since)

    def close(self) -> None:
        with self._lock:
            self._kafka.cluster.close()

    def _rewind(self, writer: Writer, job: Job, state: bytes, since: int | None) -> None:
        places = {
            self._kafka.log(source.stream, source.partition).partition: Place(
                topic_id, self._restart_at(source, since)
            )
            for source, topic_id in self._kafka.sources(job).items()
        }
        state_topic = self._kafka.state_topic(job)
        if isinstance(state_topic, SharedStateTopic):
            state_topic.clear(writer)
        state_topic.write(writer, places, state)
        writer.add_offsets({p: place.offset for p, place in places.items()}, self._kafka.group(job))

    def _restart_at(self, source: Source, since: int | None) -> int:
        topic = self._kafka.log(source.stream, source.partition)
        if source.stream in layout.INPUTS["blend"]:
            return topic.end(pending=True)
        offset = topic.start() if since is None else topic.offset_at(max(since, 0))
        return topic.end() if offset < 0 else offset


def _values(stream: Published, entries: Iterable[Entry]) -> Iterator[bytes]:
    if stream == "rejected":
        return map(streams.read_rejection, entries)
    return (entry.value for entry in entries if entry.value is not None)


def _follow(topic: Log, offset: int) -> Iterator[Entry]:
    problem = None
    while True:
        try:
            for found in topic.follow(offset):
                offset = found[-1].offset + 1 if found else offset
                yield from found
        except OutageError as outage:
            if problem != (problem := str(outage)):
                log.warning("%s Trying again.", problem)
            time.sleep(1)
