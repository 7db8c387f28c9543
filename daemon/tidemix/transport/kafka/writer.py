"""KafkaProducer, held to a discipline that keeps clear of its faults."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from threading import Thread

from kafka import ConsumerGroupMetadata, KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from tidemix.transport.kafka import layout, packing
from tidemix.transport.kafka.packing import Message
from tidemix.transport.port import Rebalanced
from tidemix_protocol import kafka_hooks
from tidemix_protocol.cluster import Cluster, OutageError
from tidemix_protocol.errors import TidemixError
from tidemix_protocol.log import Log

# A stable id is also fenced by its own return to the group, so only `Member` reports a rival.
_FENCED = errors.ProducerFencedError, errors.InvalidProducerEpochError, errors.FencedInstanceIdError
_BATCH_OVERHEAD = 1024
_ABORT_SECONDS = 1.0


class Writer:
    """Making one fences every earlier writer of the same name, and ends its open transaction.

    Without a name, it writes outside transactions. After any error it must be closed: the producer
    would carry the offsets of a failed transaction into the next.
    """

    def __init__(self, cluster: Cluster, name: str | None = None) -> None:
        self._cluster, self._name = cluster, name
        options = cluster.options
        delivery_ms = options.get("delivery_timeout_ms", 6 * options["request_timeout_ms"])
        # A failed transaction is simply done again; a failed `send` is the user's trouble.
        self._timeout = (options["request_timeout_ms"] if name else delivery_ms) / 1000
        self._producer = cluster.connect(
            KafkaProducer,
            transactional_id=name,
            compression_type=options.get("compression_type", "lz4" if name else None),
            retry_backoff_ms=options.get("retry_backoff_ms", 10),  # it waits this long at each step
            max_block_ms=options.get("max_block_ms", options["request_timeout_ms"]),
            delivery_timeout_ms=delivery_ms,
        )
        if name:
            try:
                self._watched(self._producer.init_transactions)
            except TidemixError:
                self.close()
                raise

    def append(self, to: Log, run: Sequence[Message]) -> int:
        """Write one of `packing.runs`, and return its first offset.

        It waits for the answer, because the producer reports a commit as done even when a send in
        it has failed.
        """
        with self._explained(str(to)):
            records = packing.records(run)
            future = kafka_hooks.send_whole(self._producer, to.partition, records, len(run))
            try:
                return int(future.get(self._timeout).offset)
            except errors.KafkaTimeoutError:
                raise OutageError(
                    f"Kafka at {self._cluster.address} has not taken a write to {to} in "
                    f"{self._timeout:g} s. Check that it is running, with enough replicas in sync."
                ) from None
            except errors.MessageSizeTooLargeError:
                raise OutageError(
                    f"{len(records):,} bytes are too many for {to}. Raise its max.message.bytes."
                ) from None

    def fits(self, to: Log, message: Message) -> bool:
        limit = layout.config(self._cluster, to.topic, "max.message.bytes")
        return len(message) + _BATCH_OVERHEAD <= int(limit or 0)

    def add_offsets(
        self, offsets: Mapping[TopicPartition, int], member: ConsumerGroupMetadata | str
    ) -> None:
        """The group refuses a member of a past generation. Its bare name is not checked."""
        entries = {partition: OffsetAndMetadata(at, "", -1) for partition, at in offsets.items()}
        self._watched(lambda: self._producer.send_offsets_to_transaction(entries, member))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._watched(self._producer.begin_transaction)
        try:
            yield
        except TidemixError:
            # Spares readers the wait until the next writer of this name, or the timeout, ends it.
            with suppress(TidemixError):
                self._watched(self._producer.abort_transaction, _ABORT_SECONDS)
            raise
        self._watched(self._producer.commit_transaction)

    def close(self) -> None:
        kafka_hooks.discard(self._producer)

    def _watched(self, step: Callable[[], object], timeout: float | None = None) -> None:
        """The producer's transactional calls have no timeout, so they wait on another thread."""
        done: Future[object] = Future()

        def run() -> None:
            try:
                done.set_result(step())
            except Exception as error:
                done.set_exception(error)

        Thread(target=run, name="transaction", daemon=True).start()
        with self._explained(f"transactional id {self._name}"):
            try:
                done.result(timeout or self._timeout)
            except TimeoutError:
                raise errors.KafkaTimeoutError("no answer") from None

    @contextmanager
    def _explained(self, subject: str) -> Iterator[None]:
        with self._cluster.explained(subject):
            try:
                yield
            except errors.CommitFailedError:
                raise Rebalanced from None
            except _FENCED:
                raise OutageError(
                    "The transaction was fenced: another worker took over, or it timed out."
                ) from None
