"""kafka-python's clients with safe settings, and their failures put into words."""

import errno
import ssl
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from kafka import IsolationLevel, KafkaAdminClient, KafkaConsumer, TopicPartition, errors

from tidemix.transport.kafka.fast import hooks
from tidemix.transport.kafka.fast.network import Client
from tidemix_protocol import oauth
from tidemix_protocol.errors import SettingError, TidemixError

Result = TypeVar("Result")

# How long a request is tried again: rides out a change of leader, yet reports an outage soon.
RETRY_SECONDS = 5.0
# How soon a new partition, a deleted topic or a lost broker is noticed while idle.
METADATA_SECONDS = 2.0
# How long the news of a new topic may take to reach every broker.
_SPREAD_SECONDS = 1.0

_DEFAULTS = {
    "client_id": "tidemix",
    "request_timeout_ms": 10_000,
    "bootstrap_timeout_ms": 4000,
    "reconnect_backoff_max_ms": 1000,
    "metrics_enabled": False,
    # A larger response saves round trips, but no longer fits the processor's cache.
    "fetch_max_bytes": 4 << 20,
    # Above the 100 MiB that a broker takes in one request, so that any batch can be fetched.
    "receive_message_max_bytes": 128 << 20,
    # The least that brokers allow by default: a dead worker's job moves on after this long.
    "session_timeout_ms": 6000,
    "heartbeat_interval_ms": 1000,
}
FIXED = {
    "bootstrap_servers": None,
    "kafka_client": Client,
    "auto_offset_reset": "earliest",
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "enable_idempotence": True,
    "acks": -1,
    "linger_ms": 0,
    "allow_auto_create_topics": False,
    "group_id": None,
    "group_instance_id": None,
    "transactional_id": None,
    **{
        f"{part}_{way}": None for part in ("key", "value") for way in ("serializer", "deserializer")
    },
}
"""Settings on which the guarantees rest. They win over the user's."""

_OUT_OF_RESOURCES = errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS
_NOT_RETRIED = (
    errors.IncompatibleBrokerVersion,
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.PolicyViolationError,
)


class OutageError(TidemixError):
    """Kafka cannot do this now, though it may later."""


class Topic(NamedTuple):
    id: str | None
    """Differs from that of an earlier topic of the same name. Some brokers have none."""
    partitions: int
    replicas: int
    leaderless: list[int]
    seen_at: float


class TopicOffset(NamedTuple):
    """An offset, which means something only in the topic of that id."""

    topic_id: str | None
    offset: int

    def is_in(self, topic_id: str | None) -> bool:
        """Without both ids, nothing shows that the topic has been deleted and created again."""
        return None in (self.topic_id, topic_id) or self.topic_id == topic_id


class Cluster:
    """Makes clients, and keeps an admin client and a consumer. For one thread at a time.

    Failures are `OutageError`, or `TidemixError` when only a change of settings or rights can help.
    """

    def __init__(self, address: str, options: Mapping[str, Any]) -> None:
        self.address = address
        self.options = {**_DEFAULTS, **options, **FIXED, "bootstrap_servers": address}
        self._topics: dict[str, Topic] = {}

    def connect(self, kind: Any, **own: Any) -> Any:
        """A new client of this kind, with those of the settings that it takes."""
        options = {key: value for key, value in self.options.items() if key in kind.DEFAULT_CONFIG}
        with self.explained("the cluster"):
            try:
                client = kind(**options | own)
            except OSError as error:
                if error.errno in _OUT_OF_RESOURCES:
                    raise OutageError(f"Cannot connect to Kafka: {error.strerror}.") from None
                raise SettingError(
                    f"Cannot use ssl_cafile, ssl_certfile or ssl_keyfile: {error}"
                ) from None
            # kafka-python checks few of its settings, and trips over the others.
            except (errors.KafkaConfigurationError, ValueError, TypeError, AttributeError) as error:
                raise SettingError(
                    f"Check the Kafka address {self.address!r} and the client settings: {error}"
                ) from None
        hooks.check(client)
        return client

    @cached_property
    def admin(self) -> KafkaAdminClient:
        return self.connect(KafkaAdminClient)

    @cached_property
    def consumer(self) -> KafkaConsumer:
        """For reading at any offset. A fetch that waited for records would hold up the next."""
        return self.connect(KafkaConsumer, fetch_max_wait_ms=10, fetch_min_bytes=1)

    def ask(self, subject: str, request: Callable[[KafkaAdminClient], Result]) -> Result:
        """The admin client does not try again by itself."""
        deadline = time.monotonic() + RETRY_SECONDS
        with self.explained(subject):
            while True:
                try:
                    return request(self.admin)
                except (errors.RetriableError, errors.UnknownBrokerIdError) as error:
                    if time.monotonic() > deadline:
                        raise
                    if not error.retriable:
                        self._drop("admin")  # it does not learn of a broker that has come back
                time.sleep(0.1)

    def find(self, name: str) -> Topic | None:
        def describe(admin: KafkaAdminClient) -> Topic | None:
            (found,) = admin.describe_topics([name])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise errors.for_code(found["error_code"])()
            partitions = found["partitions"]
            leaderless = [each["partition_index"] for each in partitions if each["leader_id"] < 0]
            topic_id = str(found["topic_id"]) if found.get("topic_id") else None
            replicas = max((len(each["replica_nodes"]) for each in partitions), default=0)
            return Topic(topic_id, len(partitions), replicas, leaderless, time.monotonic())

        return self.ask(f"topic {name}", describe)

    def topic(self, name: str, max_age: float = 0.0) -> Topic:
        if name not in self._topics or time.monotonic() - self._topics[name].seen_at >= max_age:
            self._topics.pop(name, None)
            deadline = time.monotonic() + _SPREAD_SECONDS
            while (found := self.find(name)) is None:
                if time.monotonic() > deadline:
                    raise OutageError(f"Kafka at {self.address} has no topic {name}.")
                time.sleep(0.1)
            self._topics[name] = found
        return self._topics[name]

    def offsets(
        self, partitions: Collection[TopicPartition], timestamp: int, pending: bool = False
    ) -> dict[TopicPartition, int]:
        """In each, the first offset with this Kafka timestamp or a later one, or -1.

        `OffsetSpec.LATEST` gives where the first open transaction begins or, with `pending`, where
        the log ends.
        """
        level = IsolationLevel.READ_UNCOMMITTED if pending else IsolationLevel.READ_COMMITTED
        subject = "topic " + " or ".join(sorted({partition.topic for partition in partitions}))
        wanted = dict.fromkeys(partitions, timestamp)
        found = self.ask(subject, lambda admin: admin.list_partition_offsets(wanted, level))
        return {partition: int(found[partition].offset) for partition in partitions}

    def close(self) -> None:
        """The next use connects afresh."""
        self._topics.clear()
        self._drop("admin")
        self._drop("consumer")

    @contextmanager
    def explained(self, subject: str) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            raise self._explain(error, subject) from error

    def _drop(self, name: str) -> None:
        if client := self.__dict__.pop(name, None):
            client.close()

    def _explain(self, error: Exception, subject: str) -> TidemixError:
        kafka = f"Kafka at {self.address}"
        if isinstance(error, errors.SaslAuthenticationFailedError):
            if oauth.uses_tokens(self.options):  # the next token may do
                self.close()
                return OutageError(f"{kafka} refused the token. {oauth.TOKEN_ADVICE}")
            return TidemixError(
                f"{kafka} refused the credentials. Check sasl_plain_username and "
                "sasl_plain_password."
            )
        if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
            return TidemixError(
                f"{kafka} does not offer this kind of SASL. Check security_protocol and "
                "sasl_mechanism."
            )
        if isinstance(distrust := error.__context__, ssl.SSLCertVerificationError):
            return TidemixError(
                f"{kafka} is not trusted: {distrust.verify_message}. Check ssl_cafile."
            )
        if isinstance(error, errors.AuthorizationError):
            return TidemixError(f"{kafka} denies this user a right on {subject} ({error}).")
        if isinstance(error, errors.FencedInstanceIdError):
            return TidemixError("Another worker has the same worker.id. Give each its own.")
        if isinstance(error, _NOT_RETRIED):
            return TidemixError(f"{kafka} refuses the settings for {subject} ({error}).")
        if isinstance(error, errors.UnknownTopicOrPartitionError):
            return OutageError(f"{kafka} has no {subject}.")
        if not isinstance(error, errors.RetriableError | errors.KafkaProtocolError):
            return OutageError(f"{kafka} failed a request about {subject} ({error}).")
        self.close()
        if problem := oauth.sign_in_problem(self.options):
            return OutageError(f"Cannot sign in to {kafka}. {problem}")
        cause = "no connection" if isinstance(error, errors.NodeNotReadyError) else error
        return OutageError(
            f"Cannot reach {kafka} for {subject} ({cause}). Check that it is running, its address "
            "and security_protocol."
        )
