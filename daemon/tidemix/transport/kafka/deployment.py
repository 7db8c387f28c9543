"""One connection's view of a deployment: its topics and groups, by role."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from kafka import KafkaAdminClient
from kafka.errors import GroupIdNotFoundError

from tidemix.transport.kafka.layout import INPUTS, STATE
from tidemix.transport.kafka.settings import KafkaSettings, Role
from tidemix.transport.kafka.state_topic import Place, Places, SharedStateTopic, StateTopic
from tidemix.transport.kafka.writer import Writer
from tidemix.transport.port import Interrupted, Job, Source
from tidemix_protocol.cluster import Cluster, OutageError
from tidemix_protocol.log import Log


class Deployment:
    def __init__(self, address: str, settings: KafkaSettings) -> None:
        self.settings = settings
        self.cluster = Cluster(address, settings.client)

    def log(self, role: Role, number: int | None = None) -> Log:
        return Log(self.cluster, self.settings.topic(role), number or 0)

    def state_topic(self, job: Job) -> StateTopic:
        return (SharedStateTopic if job == "scores" else StateTopic)(self.log(STATE[job]))

    def group(self, job: Job) -> str:
        return f"{self.settings.prefix}.{job}"

    def has_workers(self, job: Job) -> bool:
        def describe(admin: KafkaAdminClient) -> bool:
            with suppress(GroupIdNotFoundError):
                return bool(admin.describe_groups([group])[group]["members"])
            return False

        group = self.group(job)
        return self.cluster.ask(f"group {group}", describe)

    def writer(self, job: Job, partition: int = 0) -> Writer:
        """Its transactional id goes with the work, so that whoever takes over can fence it."""
        return Writer(self.cluster, f"{self.group(job)}-{partition}")

    def fence(self, job: Job, partitions: Iterable[int]) -> None:
        """End the transactions that earlier holders of these partitions have left open."""
        for partition in partitions:
            self.writer(job, partition).close()

    def sources(self, job: Job, max_age: float = 0.0) -> dict[Source, str]:
        """Every partition of the job's input, with the id of its topic."""
        found: dict[Source, str] = {}
        for stream in INPUTS[job]:
            name = self.settings.topic(stream)
            topic = self.cluster.topic(name, max_age)
            found |= {Source(stream, name, number): topic.id for number in range(topic.partitions)}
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
