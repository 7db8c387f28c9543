"""Writing to Kafka, in transactions or without. Each step waits for the broker's answer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kafka import errors
from kafka.protocol.producer import (
    AddOffsetsToTxnRequest,
    AddPartitionsToTxnRequest,
    EndTxnRequest,
    InitProducerIdRequest,
    ProduceRequest,
    TxnOffsetCommitRequest,
)

from tidemix.transport.kafka import packing
from tidemix.transport.kafka.group import Share
from tidemix.transport.kafka.packing import Message
from tidemix.transport.port import Interrupted
from tidemix_protocol.cluster import Cluster, Coordinator, OutageError, Partition, parts
from tidemix_protocol.errors import TidemixError

# Only matters when a worker dies in a commit and none follows it: a successor aborts at once.
TRANSACTION_MS = 60_000

_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_FENCED = (errors.ProducerFencedError, errors.InvalidProducerEpochError)
_STALE = (errors.IllegalGenerationError, errors.UnknownMemberIdError, errors.FencedInstanceIdError)


class TooLargeError(OutageError):
    """A topic does not take a message of this size, even compressed."""


class Writer:
    """Making one fences every earlier writer of the same name, and ends its open transaction.

    Without a name, it writes outside transactions. After an error, other than `TooLargeError`, it
    must be replaced.
    """

    def __init__(self, cluster: Cluster, name: str | None = None) -> None:
        self._cluster, self._name = cluster, name
        self._coordinator = Coordinator(name or "", transactional=True)
        self._sequences: dict[Partition, int] = defaultdict(int)
        self._enlisted: set[Partition] = set()
        timeout = cluster.options.get("transaction_timeout_ms", TRANSACTION_MS)
        request = InitProducerIdRequest(
            transactional_id=name, transaction_timeout_ms=timeout, max_version=4
        )
        if name:
            answer = cluster.call(request, self._coordinator)
        else:
            answer = cluster.retry(lambda: parts(cluster.submit(request).result())[0], "producing")
        self._producer = answer.producer_id, answer.producer_epoch

    def append(self, to: Partition, run: Sequence[Message], compression: str | None = None) -> int:
        """Write one of `packing.runs`, and return its first offset."""
        try:
            return self._produce(to, run, compression)
        except _TOO_LARGE:
            pass
        if half := len(run) // 2:
            first = self.append(to, run[:half], compression)
            self.append(to, run[half:], compression)
            return first
        if not compression:
            return self.append(to, run, "gzip")
        raise TooLargeError(
            f"A message of {len(run[0]):,} bytes is too large for {to}. Raise its max.message.bytes."
        )

    def add_offsets(
        self, group: str, offsets: Mapping[Partition, int], share: Share, instance: str | None
    ) -> bool:
        """Add the group's offsets to the transaction. False: the group has moved on from `share`."""
        self._step(AddOffsetsToTxnRequest(**self._identity(), group_id=group, max_version=3))
        topic = TxnOffsetCommitRequest.TxnOffsetCommitRequestTopic
        by_topic = defaultdict(list)
        for (name, number), offset in offsets.items():
            entry = topic.TxnOffsetCommitRequestPartition
            by_topic[name].append(entry(partition_index=number, committed_offset=offset))
        request = TxnOffsetCommitRequest(
            **self._identity(),
            group_id=group,
            generation_id=share.generation,
            member_id=share.member,
            group_instance_id=instance,
            topics=[topic(name=name, partitions=entries) for name, entries in by_topic.items()],
            max_version=3,
        )
        try:
            self._step(request, Coordinator(group), "topics", "partitions", expect=_STALE)
        except _STALE:
            return False
        return True

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            yield
        except (Interrupted, TidemixError):
            # Spares readers the wait until the next writer of this name, or the timeout, ends it.
            with suppress(TidemixError):
                self._end(committed=False)
            raise
        self._end(committed=True)

    def _end(self, committed: bool) -> None:
        # Never sent twice: a copy that the network delayed could end the next transaction early.
        self._step(EndTxnRequest(**self._identity(), committed=committed, max_version=3), once=True)
        self._enlisted.clear()

    def _produce(self, to: Partition, run: Sequence[Message], compression: str | None) -> int:
        if self._name and to not in self._enlisted:
            self._enlist(to)
        # The sequence number lets the broker drop a second copy, so this may be tried again.
        sequence = self._sequences[to]
        records = packing.batch(run, self._producer, sequence, bool(self._name), compression)
        topic = ProduceRequest.TopicProduceData
        data = topic.PartitionProduceData(index=to.number, records=records)
        request = ProduceRequest(
            transactional_id=self._name,
            acks=-1,
            timeout_ms=self._cluster.options["request_timeout_ms"],
            topic_data=[topic(name=to.topic, partition_data=[data])],
            max_version=9,
        )
        answer = self._step(request, to, "responses", "partition_responses", expect=_TOO_LARGE)
        self._sequences[to] = (sequence + len(run)) % (1 << 31)
        return int(answer.base_offset)

    def _enlist(self, to: Partition) -> None:
        topic = AddPartitionsToTxnRequest.AddPartitionsToTxnTopic
        request = AddPartitionsToTxnRequest(
            **{f"v3_and_below_{name}": value for name, value in self._identity().items()},
            v3_and_below_topics=[topic(name=to.topic, partitions=[to.number])],
            max_version=3,
        )
        self._step(request, None, "results_by_topic_v3_and_below", "results_by_partition")
        self._enlisted.add(to)

    def _identity(self) -> dict[str, Any]:
        producer, epoch = self._producer
        return {"transactional_id": self._name, "producer_id": producer, "producer_epoch": epoch}

    def _step(
        self,
        request: Any,
        to: Partition | Coordinator | None = None,
        *path: str,
        expect: tuple[type[Exception], ...] = (),
        once: bool = False,
    ) -> Any:
        try:
            to = to or self._coordinator
            return self._cluster.call(request, to, *path, expect=_FENCED + expect, once=once)
        except _FENCED:
            raise OutageError(
                "Its transaction was fenced: another worker took over, or the commit timed out."
            ) from None
