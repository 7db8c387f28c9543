"""The topics of a deployment, and the settings that each must have."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from kafka.errors import AuthorizationError, TopicAlreadyExistsError
from kafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest

from tidemix.transport.kafka.settings import KafkaSettings, Role
from tidemix.transport.port import Input, Job, Published
from tidemix_protocol.cluster import Cluster, parts
from tidemix_protocol.errors import TidemixError

log = logging.getLogger(__name__)

INPUTS: dict[Job, tuple[Input, ...]] = {
    "scores": ("scores",),
    "blend": ("increments", "control"),
    "topics": ("documents",),
}
OUTPUTS: dict[Job, tuple[Published | Input, ...]] = {
    "scores": ("increments",),
    "blend": ("weights",),
    "topics": ("evolution", "tags"),
}
STATE: dict[Job, Role] = {
    "scores": "scores-state",
    "blend": "blend-state",
    "topics": "topics-state",
}

_MINUTE = 60_000
_COMPACT = {"cleanup.policy": "compact"}
# Only closed segments are compacted, so these bound the size of a state topic.
_STATE = _COMPACT | {
    "segment.ms": 10 * _MINUTE,
    "segment.bytes": 64 << 20,
    "delete.retention.ms": 10 * _MINUTE,
}
_CONFIGS: dict[Role, dict[str, object]] = {
    # All snapshots share one key: compaction spares the recent ones, and the newest for good.
    "weights": _COMPACT | {"min.compaction.lag.ms": 30 * 24 * 60 * _MINUTE},
    "evolution": {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1},
    **dict.fromkeys(STATE.values(), _STATE),
}
_MESSAGE_BYTES = 8 << 20


def roles(job: Job) -> list[Role]:
    """The topics that a job reads and writes."""
    return [*INPUTS[job], *OUTPUTS[job], "rejected", STATE[job]]


def prepare(cluster: Cluster, settings: KafkaSettings, wanted: Iterable[Role]) -> None:
    """Create the topics that are missing, and check that the others will keep their data."""
    for role in wanted:
        name = settings.topic(role)
        if not cluster.exists(name):
            create = partial(_create, cluster, settings, role)
            with suppress(TopicAlreadyExistsError):
                cluster.retry(create, f"the creation of {name}", (TopicAlreadyExistsError,))
            cluster.topic(name)
        elif role in _CONFIGS:
            with suppress(AuthorizationError):
                check = partial(_check, cluster, name, role)
                cluster.retry(check, f"topic {name}", (AuthorizationError,))


def _create(cluster: Cluster, settings: KafkaSettings, role: Role) -> None:
    metadata = cluster.metadata()
    configs = {"max.message.bytes": _MESSAGE_BYTES, **_CONFIGS.get(role, {})}
    topic = CreateTopicsRequest.CreatableTopic
    wanted = topic(
        name=settings.topic(role),
        num_partitions=settings.partitions if role in ("scores", "documents") else 1,
        replication_factor=settings.replication or min(3, len(metadata.brokers)),
        assignments=[],
        configs=[topic.CreatableTopicConfig(name=k, value=str(v)) for k, v in configs.items()],
    )
    request = CreateTopicsRequest(topics=[wanted], timeout_ms=cluster.options["request_timeout_ms"])
    parts(cluster.submit(request, metadata.controller_id).result(), "topics")


def _check(cluster: Cluster, name: str, role: Role) -> None:
    """Someone else's client may have had the topic created, with the broker's defaults."""
    key = "retention.ms" if role == "evolution" else "cleanup.policy"
    wanted = DescribeConfigsRequest.DescribeConfigsResource(
        resource_type=2, resource_name=name, configuration_keys=[key]
    )
    response = cluster.submit(DescribeConfigsRequest(resources=[wanted])).result()
    for found in parts(response, "results", "configs"):
        if found.value != str(needed := _CONFIGS[role][key]):
            problem = (
                f"Topic {name} has {key}={found.value}, so Kafka will delete messages that "
                f"tidemix means to keep. Set {key}={needed} on it."
            )
            if role in STATE.values():
                raise TidemixError(problem)
            log.warning(problem)
