"""Requests to a Kafka cluster, each of which ends in bounded time and says why it failed.

kafka-python supplies the connections, TLS, SASL and the wire format. Its consumer and producer are
not used: they make several objects for each record, and the producer can report a failed
transaction as committed. This is the only file that touches the library's private names.
"""

import ssl
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, TypeVar

from kafka import errors
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import FindCoordinatorRequest, MetadataRequest

from tidemix_protocol.errors import SettingError, TidemixError

Result = TypeVar("Result")

# How long a request is tried again: rides out a change of leader, yet reports an outage soon.
PATIENCE_SECONDS = 5.0

CONNECTION_OPTIONS = frozenset(KafkaConnectionManager.DEFAULT_CONFIG) | {"bootstrap_timeout_ms"}
_DEFAULTS = {
    "client_id": "tidemix",
    "request_timeout_ms": 10_000,
    "bootstrap_timeout_ms": 4000,
    "reconnect_backoff_max_ms": 1000,
    "receive_message_max_bytes": 128 << 20,
}
_HOPELESS = (
    errors.IncompatibleBrokerVersion,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.PolicyViolationError,
)


class OutageError(TidemixError):
    """Kafka cannot do this now, though it may later."""


class Partition(NamedTuple):
    topic: str
    number: int = 0

    def __str__(self) -> str:
        return f"topic {self.topic}"


class Coordinator(NamedTuple):
    """The broker in charge of a group or a transactional id."""

    name: str
    transactional: bool = False

    def __str__(self) -> str:
        return f"{'transactional id' if self.transactional else 'group'} {self.name}"


class Topic(NamedTuple):
    id: str
    """Differs from that of an earlier topic of the same name."""
    leaders: dict[int, int]
    seen_at: float


class Cluster:
    """Connects on first use, and afresh after an outage. For one thread at a time.

    Failures are `OutageError`, or `TidemixError` when only a change of settings or rights can help.
    """

    def __init__(
        self, address: str, options: Mapping[str, Any], patience: float = PATIENCE_SECONDS
    ) -> None:
        self.address = address
        self.options = {**_DEFAULTS, **options, "bootstrap_servers": address}
        self._patience = patience
        self._connections: _Connections | None = None
        self._topics: dict[str, Topic] = {}
        self._coordinators: dict[Coordinator, int] = {}

    def call(
        self,
        request: Any,
        to: Partition | Coordinator,
        *path: str,
        expect: tuple[type[Exception], ...] = (),
        once: bool = False,
    ) -> Any:
        """The answer, or its first part down `path`. Errors in `expect` are raised as they are."""

        def attempt() -> Any:
            answers = parts(self.submit(request, self.node(to)).result(), *path)
            if not answers:
                raise errors.ThrottlingQuotaExceededError()
            return answers[0]

        return self.retry(attempt, str(to), expect, once)

    def retry(
        self,
        attempt: Callable[[], Result],
        subject: str,
        expect: tuple[type[Exception], ...] = (),
        once: bool = False,
    ) -> Result:
        deadline, pause = time.monotonic() + self._patience, 0.005
        while True:
            try:
                return attempt()
            except expect:
                raise
            except errors.KafkaError as error:
                self._topics.clear()
                self._coordinators.clear()
                if once or not error.retriable or time.monotonic() > deadline:
                    raise self._explain(error, subject) from error
            time.sleep(pause := min(2 * pause, 0.25))

    def submit(self, request: Any, node: int | None = None) -> Future[Any]:
        """Send to a broker, or to any. The future fails with a KafkaError, or a timeout's."""
        if self._connections is None:
            self._connections = _connect(self.address, self.options)
        return self._connections.submit(request, node)

    def metadata(self, *topics: str) -> Any:
        """What one broker knows of the cluster and these topics. Raises KafkaError."""
        names = [MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics]
        request = MetadataRequest(topics=names, allow_auto_topic_creation=False)
        return self.submit(request).result()

    def topic(self, name: str, max_age: float = float("inf")) -> Topic:
        if name not in self._topics or time.monotonic() - self._topics[name].seen_at >= max_age:
            self.retry(lambda: self._look_up(name), f"topic {name}")
        return self._topics[name]

    def exists(self, name: str) -> bool:
        missing = errors.UnknownTopicOrPartitionError
        try:
            self.retry(lambda: self._look_up(name), f"topic {name}", expect=(missing,))
        except missing:
            return False
        return True

    def node(self, to: Partition | Coordinator) -> int:
        """The broker to ask. Raises KafkaError."""
        if isinstance(to, Coordinator):
            if to not in self._coordinators:
                kind = int(to.transactional)
                request = FindCoordinatorRequest(key=to.name, key_type=kind, max_version=3)
                self._coordinators[to] = parts(self.submit(request).result())[0].node_id
            return self._coordinators[to]
        if to.topic not in self._topics:
            self._look_up(to.topic)
        leader = self._topics[to.topic].leaders.get(to.number, -1)
        if leader < 0:
            raise errors.LeaderNotAvailableError()
        return leader

    def close(self) -> None:
        if self._connections:
            self._connections.shut()
        self._connections = None

    def _look_up(self, name: str) -> None:
        (topic,) = parts(self.metadata(name), "topics")
        leaders = {partition.partition_index: partition.leader_id for partition in topic.partitions}
        self._topics[name] = Topic(str(topic.topic_id), leaders, time.monotonic())

    def _explain(self, error: Exception, subject: str) -> TidemixError:
        kafka = f"Kafka at {self.address}"
        if isinstance(error, errors.AuthorizationError):
            return TidemixError(f"{kafka} denies this user a right on {subject} ({error}).")
        if isinstance(error, _HOPELESS):
            return TidemixError(f"{kafka} refuses the settings for {subject} ({error}).")
        if isinstance(error, errors.UnknownTopicOrPartitionError):
            return OutageError(f"{kafka} has no {subject}.")
        if isinstance(error, errors.BrokerResponseError) and not isinstance(
            error, errors.RequestTimedOutError
        ):
            return OutageError(f"{kafka} failed a request about {subject} ({error}).")
        self.close()
        if isinstance(error, errors.NodeNotReadyError):
            error = errors.KafkaConnectionError("no connection to the broker")
        return OutageError(
            f"Cannot reach {kafka} ({error}). Check the address, security_protocol, and that the "
            "broker is running."
        )


def parts(response: Any, *path: str) -> list[Any]:
    """The parts of a response down a path of list fields. Raises the first error on the way."""
    if code := getattr(response, "error_code", 0) or getattr(response, "partition_error_code", 0):
        detail = getattr(response, "error_message", None)
        raise errors.for_code(code)(*filter(None, [detail]))
    if not path:
        return [response]
    return [leaf for part in getattr(response, path[0]) for leaf in parts(part, *path[1:])]


def _connect(address: str, options: Mapping[str, Any]) -> "_Connections":
    try:
        connections = _Connections(options)
    except (ValueError, OSError) as error:
        raise SettingError(f"Cannot use the Kafka address {address!r}: {error}.") from None
    booting: Future[Any] = Future()
    timeout = options["bootstrap_timeout_ms"]
    connections.bootstrap_async(timeout).add_both(booting.set_result)
    # kafka-python goes on trying a refused password, and then reports only a timeout.
    deadline = time.monotonic() + timeout / 1000
    while not (booting.done() or _refusal(connections.failure) or time.monotonic() > deadline):
        wait([booting], 0.05)
    if connections.bootstrapped:
        return connections
    failure = connections.failure
    connections.shut()
    if refusal := _refusal(failure):
        raise TidemixError(f"Cannot sign in to Kafka at {address}: {refusal}")
    raise failure if isinstance(failure, errors.RetriableError) else errors.KafkaTimeoutError()


def _refusal(failure: BaseException | None) -> str | None:
    """What to do about a failure to connect that trying again will not mend."""
    if isinstance(failure, errors.SaslAuthenticationFailedError):
        return "it refused the credentials. Check sasl_plain_username and sasl_plain_password."
    if isinstance(failure, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return "it does not offer this kind of SASL. Check security_protocol and sasl_mechanism."
    if failure and isinstance(failure.__context__, ssl.SSLCertVerificationError):
        return f"{failure.__context__.verify_message}. Check ssl_cafile and the host name."
    if failure and not isinstance(failure, errors.KafkaError):
        return f"{failure!r}. Check the ssl_ and sasl_ settings."
    return None


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """kafka-python's connections, on a thread of their own."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.failure: BaseException | None = None
        super().__init__(NetworkSelector(**options), **options)
        self._net.start()

    def submit(self, request: Any, node: int | None) -> Future[Any]:
        future: Future[Any] = Future()
        # The coordinator holds a request to join until the rest of the group has come.
        wait_ms = self.config["request_timeout_ms"] + getattr(request, "rebalance_timeout_ms", 0)

        async def exchange() -> None:
            try:
                future.set_result(await self.send(request, node, wait_ms))
            except errors.UnknownBrokerIdError:
                self.cluster.request_update()
                future.set_exception(errors.NodeNotReadyError(node))
            except Exception as error:
                lost = not isinstance(error, errors.KafkaError)
                future.set_exception(errors.KafkaConnectionError(error) if lost else error)

        self._net.call_soon_threadsafe(exchange)
        return future

    def shut(self) -> None:
        self._net.stop()
        self.close()
        self._net.close()

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        await super()._connect(node, conn, **options)
        self.failure = conn.init_future.exception

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock = _GulpingSocket(transport._sock)
        return transport


class _GulpingSocket:
    """kafka-python reads 4 KiB at a time, and each read waits its turn for the GIL."""

    def __init__(self, socket: Any) -> None:
        self._socket = socket

    def recv(self, _size: int) -> Any:
        return self._socket.recv(1 << 20)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)
