"""One job's connection to Kafka. docs/guarantees.md explains the order of its steps."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tidemix.transport.kafka import layout, streams
from tidemix.transport.kafka.deployment import Deployment, interruptible
from tidemix.transport.kafka.group import METADATA_SECONDS, Member, Share
from tidemix.transport.kafka.ledger import Place, Places
from tidemix.transport.kafka.reader import POLL_SECONDS, Reader, partition_of
from tidemix.transport.kafka.settings import KafkaSettings, Role
from tidemix.transport.kafka.writer import Writer
from tidemix.transport.port import Batch, Interrupted, Job, Output, Positions, Rejection, Source
from tidemix_protocol.cluster import PATIENCE_SECONDS, Cluster

# A deleted topic is left to whoever deleted it for this long, and then created again.
RECREATE_SECONDS = 20.0


class KafkaTransport:
    def __init__(
        self, address: str, settings: KafkaSettings, job: Job, worker_id: str | None
    ) -> None:
        self._job = job
        self._kafka = kafka = Deployment(address, settings)
        # A broker answers a connection in order, so fetches, which wait for records, have their own.
        self._fetching = Cluster(address, settings.client)
        self._ledger = kafka.ledger(job)
        self._reader = Reader(self._fetching)
        self._writer: Writer | None = None
        self._share = Share()
        self._stored: Places | None = None
        self._places: dict[Source, Place] = {}
        self._reached: dict[Role, int] = {}
        self._failing_since: float | None = None
        topic = settings.topic(layout.INPUTS[job][0])
        cluster = Cluster(address, settings.client)
        self._member = Member(cluster, kafka.group(job), topic, job != "scores", worker_id)

    @interruptible()
    def acquire(self) -> bool:
        kafka, now = self._kafka, time.monotonic()
        self._failing_since = self._failing_since or now
        if now - self._failing_since > RECREATE_SECONDS:
            layout.prepare(kafka.cluster, kafka.settings, layout.roles(self._job))
        kafka.sources(self._job, METADATA_SECONDS)
        self._share = self._member.share()
        if not self._share.partitions:
            self._failing_since = None
            self._share = self._member.share(unlike=self._share, timeout=2 * POLL_SECONDS)
        return bool(self._share.partitions)

    @interruptible()
    def restore(self) -> bytes | None:
        kafka, job = self._kafka, self._job
        self._writer = self._fence()
        newest = {role: kafka.log(role).last() for role in layout.OUTPUTS[job]}
        self._ledger = kafka.ledger(job)
        self._stored = self._ledger.places(settled=True)
        if self._stored is None and any(newest.values()):
            raise self._ledger.damage("it is empty, though the job has published before")
        for role, entry in newest.items():
            reached = entry and streams.reached_by(entry)
            self._reached[role] = streams.NOT_REACHED if reached is None else reached
        self._fetching.close()
        self._reader, self._places = Reader(self._fetching), {}
        self._follow_sources(max_age=0.0)
        self._failing_since = None
        if job != "scores":
            return self._ledger.state()
        merged = kafka.ledger("blend")
        merged.places()
        return merged.state()

    @interruptible()
    def poll(self, skip: Collection[Source] = ()) -> list[Batch]:
        self._check(self._member.share())
        batches = self._reader.poll(skip)
        # Costs nothing, unless a fetch has failed: then the topic may be a new one of the same name.
        self._follow_sources(METADATA_SECONDS)
        return batches

    def lag(self) -> Mapping[Source, int]:
        return self._reader.lag()

    def exhausted(self) -> bool:
        return False

    @interruptible()
    def commit(
        self, outputs: Sequence[Output | Rejection], state: bytes | None, positions: Positions
    ) -> None:
        share = self._check(self._member.share())
        # Taken away until the commit is done, so that a failed transaction is never continued.
        writer, self._writer = self._writer, None
        if writer is None:
            raise Interrupted("Its last commit failed.")
        for source, offset in positions.items():
            self._places[source] = self._places[source]._replace(offset=offset)
        places = {partition_of(source): place for source, place in self._places.items()}
        with writer.transaction():
            self._write(writer, outputs)
            self._ledger.write(writer, places, state)
            self._add_offsets(writer, places, share)
        self._writer = writer

    def close(self) -> None:
        self._member.close()
        self._fetching.close()
        self._kafka.cluster.close()

    def _fence(self) -> Writer:
        """End what the last holders of this share began, and return the writer that follows them."""
        kafka = self._kafka
        numbers = self._share.partitions if self._job == "scores" else (0,)
        writers = [Writer(kafka.cluster, kafka.writer_name(self._job, n)) for n in numbers]
        return writers[0]

    def _check(self, share: Share) -> Share:
        if share.term != self._share.term:
            raise Interrupted("The group has shared out the work anew, as workers came or went.")
        return share

    def _add_offsets(self, writer: Writer, places: Places, share: Share) -> None:
        """The group takes offsets only from a member of its present generation: the last fence."""
        member = self._member
        offsets = {partition: place.offset for partition, place in places.items()}
        while not writer.add_offsets(member.group.name, offsets, share, member.instance):
            refused, share = share, self._check(member.share(share, PATIENCE_SECONDS))
            if share == refused:
                raise Interrupted("The group is sharing out the work anew.")

    def _follow_sources(self, max_age: float) -> None:
        for source, topic_id in self._kafka.sources(self._job, max_age).items():
            if source in self._places:
                if self._places[source].topic_id != topic_id:
                    raise Interrupted(f"Topic {source.name} was deleted and created again.")
            elif self._job != "scores" or source.partition in self._share.partitions:
                self._places[source] = self._kafka.resume_at(source, topic_id, self._stored)
                self._reader.add(source, self._places[source].offset)

    def _write(self, writer: Writer, outputs: Sequence[Output | Rejection]) -> None:
        kafka = self._kafka
        published: dict[Role, list[Output]] = defaultdict(list)
        rejections = []
        for output in outputs:
            if isinstance(output, Rejection):
                rejections.append(output)
            elif output.stream == "increments":
                streams.write_increment(writer, kafka.log("increments").partition, output.value)
            else:
                published[output.stream].append(output)
        compression = kafka.settings.client.get("compression_type")
        for role, group in published.items():
            to, reached = kafka.log(role).partition, self._reached[role]
            self._reached[role] = streams.write_published(writer, to, group, reached, compression)
        streams.write_rejections(writer, kafka.log("rejected").partition, rejections)
