"""kafka-python's network layer, mended: it reads in large pieces, says why it cannot connect, and
closes the sockets that fail. Importing this changes three of the library's names for the process.
"""

import ssl
import time
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.inet import KafkaNetSocket
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol import parser

from tidemix.transport.kafka.fast.hooks import require

require(KafkaConnectionManager, "_connect _build_transport get_connection bootstrap_async")
require(KafkaNetSocket, "sock_connect")
require(KafkaSSLTransport, "handshake")
require(parser, "KafkaBytes")
require(parser.KafkaBytes(0), "_idx")
require(KafkaTCPTransport(None, None), "_sock")

_stock_connect, _stock_handshake = KafkaNetSocket.sock_connect, KafkaSSLTransport.handshake


class Client(KafkaNetClient):  # type: ignore[misc]
    """For the `kafka_client` setting. When it cannot connect, it raises the cause."""

    def __init__(self, **config: Any) -> None:
        net = NetworkSelector(**config)
        super().__init__(net, manager := _Manager(net, **config))
        # The setting of this name never arrives here, and a reader would create the topics.
        manager.cluster.config["allow_auto_create_topics"] = False
        deadline = time.monotonic() + config["bootstrap_timeout_ms"] / 1000
        bootstrap = manager.bootstrap_async(config["bootstrap_timeout_ms"])
        # Left alone, it goes on trying a refused password and then reports only a timeout.
        while not bootstrap.is_done and manager.may_succeed() and time.monotonic() < deadline:
            net.poll(timeout_ms=50, future=bootstrap)
        if not bootstrap.succeeded():
            failure = manager.failure or errors.KafkaTimeoutError("no answer")
            self.close()
            raise failure


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, net: Any, **config: Any) -> None:
        self.failure: Exception | None = None
        self._failed: set[Any] = set()
        self._bootstrap_ms = config["bootstrap_timeout_ms"]
        super().__init__(net, **config)

    def may_succeed(self) -> bool:
        if self.failure and isinstance(self.failure.__context__, ssl.SSLCertVerificationError):
            return False
        return self.failure is None or isinstance(self.failure, errors.RetriableError)

    def get_connection(self, node_id: Any, timeout_ms: float | None = None, **options: Any) -> Any:
        """Left alone, it gives the whole time to one address, which may be that of a dead host."""
        addresses = {broker.node_id for broker in self.cluster.bootstrap_brokers()}
        if node_id in addresses and len(addresses) > 1 and timeout_ms:
            if node_id in self._failed and addresses - self._failed:
                raise errors.NodeNotReadyError(node_id)
            timeout_ms = min(timeout_ms, self._bootstrap_ms / 3)
        return super().get_connection(node_id, timeout_ms, **options)

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        await super()._connect(node, conn, **options)
        self.failure = conn.init_future.exception
        (self._failed.add if self.failure else self._failed.discard)(node.node_id)

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock = _LargeReads(transport._sock)
        return transport


async def _connect(factory: Any, net: Any, socket: Any, *arguments: Any, **options: Any) -> Any:
    """Left alone, a socket that fails to connect stays open until a full garbage collection."""
    try:
        return await _stock_connect(factory, net, socket, *arguments, **options)
    except BaseException:
        socket.close()
        raise


async def _handshake(transport: Any) -> None:
    """So does one whose TLS handshake fails."""
    try:
        await _stock_handshake(transport)
    except BaseException:
        transport.close()
        raise


class _LargeReads:
    """A socket that mends how kafka-python reads.

    It takes 4 KiB at a time, and each read waits its turn for the GIL. And it drops the bytes that
    come just before a hang-up, which is how a broker says that a password is wrong.
    """

    def __init__(self, socket: Any) -> None:
        self._socket = socket
        self._just_read = False

    def recv(self, _size: int) -> Any:
        just_read, self._just_read = self._just_read, False
        data = self._socket.recv(1 << 20)
        if just_read and not data:
            raise BlockingIOError
        self._just_read = True
        return data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)


class _Frame(parser.KafkaBytes):  # type: ignore[misc]
    """A response on its way in, with three copies fewer."""

    def write(self, data: bytes) -> None:
        memoryview(self)[self._idx : self._idx + len(data)] = data
        self.seek(self._idx + len(data))

    def read(self, nbytes: int | None = None) -> Any:
        rest = memoryview(self)[self._idx :]
        if nbytes is None:
            return rest
        self._idx += min(nbytes, len(rest))
        return bytes(rest[:nbytes])


KafkaNetSocket.sock_connect, KafkaSSLTransport.handshake = _connect, _handshake
parser.KafkaBytes = _Frame
