"""One connection's view of a deployment: its topics, groups and ledgers, by role."""

from collections.abc import Iterator
from contextlib import contextmanager

from tidemix.transport.kafka.layout import INPUTS, STATE
from tidemix.transport.kafka.ledger import Ledger, Place, Places, SharedLedger
from tidemix.transport.kafka.settings import KafkaSettings, Role
from tidemix.transport.port import Interrupted, Job, Source
from tidemix_protocol.cluster import PATIENCE_SECONDS, Cluster, OutageError
from tidemix_protocol.log import Log


class Deployment:
    def __init__(
        self, address: str, settings: KafkaSettings, patience: float = PATIENCE_SECONDS
    ) -> None:
        self.settings = settings
        self.cluster = Cluster(address, settings.client, patience)

    def log(self, role: Role, number: int | None = None) -> Log:
        return Log(self.cluster, self.settings.topic(role), number or 0)

    def ledger(self, job: Job) -> Ledger:
        return (SharedLedger if job == "scores" else Ledger)(self.log(STATE[job]))

    def group(self, job: Job) -> str:
        return f"{self.settings.prefix}.{job}"

    def writer_name(self, job: Job, partition: int = 0) -> str:
        """A transactional id. It goes with the work, so that whoever takes over can fence it."""
        return f"{self.group(job)}-{partition}"

    def sources(self, job: Job, max_age: float = 0.0) -> dict[Source, str]:
        """Every partition of the job's input, with the id of its topic."""
        found = {}
        for stream in INPUTS[job]:
            name = self.settings.topic(stream)
            topic = self.cluster.topic(name, max_age)
            found |= {Source(stream, name, number): topic.id for number in sorted(topic.leaders)}
        return found

    def resume_at(self, source: Source, topic_id: str, stored: Places | None) -> Place:
        """The stored place, or the start of a partition that is new or has been made anew."""
        log = self.log(source.stream, source.partition)
        place = (stored or {}).get(log.partition)
        return place if place and place.topic_id == topic_id else Place(topic_id, log.start())


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except OutageError as outage:
        raise Interrupted(str(outage)) from outage
