"""Reading the committed messages of one Kafka partition, forwards or from the end."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import OffsetOutOfRangeError
from kafka.protocol.consumer import FetchRequest, IsolationLevel, ListOffsetsRequest, OffsetSpec
from kafka.record import MemoryRecords

from tidemix_protocol.cluster import PATIENCE_SECONDS, Cluster, OutageError, Partition

# Fetches of this size spread the cost of a round trip, and still fit the processor's cache.
FETCH_BYTES = 1 << 20
LONG_POLL_MS = 500


class Entry(Protocol):
    """A message as Kafka holds it."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class Log:
    def __init__(self, cluster: Cluster, topic: str, number: int = 0) -> None:
        self.cluster = cluster
        self.partition = Partition(topic, number)

    def start(self) -> int:
        return self.offset_at(OffsetSpec.EARLIEST)

    def end(self, pending: bool = False) -> int:
        """Where the first open transaction begins or, with `pending`, where the log ends."""
        return self.offset_at(OffsetSpec.LATEST, pending)

    def offset_at(self, timestamp: int, pending: bool = False) -> int:
        """The first offset with this Kafka timestamp or a later one, or -1."""
        topic = ListOffsetsRequest.ListOffsetsTopic
        wanted = topic.ListOffsetsPartition(
            partition_index=self.partition.number, timestamp=int(timestamp)
        )
        request = ListOffsetsRequest(
            replica_id=-1,
            isolation_level=int(not pending),
            topics=[topic(name=self.partition.topic, partitions=[wanted])],
            max_version=6,
        )
        return int(self.cluster.call(request, self.partition, "topics", "partitions").offset)

    def fetch(self, offset: int, wait_ms: int = 0, size: int = FETCH_BYTES) -> Any:
        """The broker's answer, or None if the log has no such offset."""
        request = fetch_request({self.partition: offset}, wait_ms, size=size)
        try:
            return self.cluster.call(
                request, self.partition, "responses", "partitions", expect=(OffsetOutOfRangeError,)
            )
        except OffsetOutOfRangeError:
            return None

    def step(
        self, offset: int, wait_ms: int = LONG_POLL_MS, size: int = FETCH_BYTES
    ) -> tuple[list[Entry], int]:
        """One fetch: the messages, and the offset to go on from."""
        fetched = self.fetch(offset, wait_ms, size)
        return ([], self.start()) if fetched is None else entries(self.partition, offset, fetched)

    def between(self, start: int, end: int, size: int = FETCH_BYTES) -> Iterator[Entry]:
        """Oldest first. Waits a while for transactions that began before `end` to finish."""
        stalled_at = None
        while start < end:
            found, following = self.step(start, size=size)
            yield from (entry for entry in found if entry.offset < end)
            stalled_at = None if following > start else stalled_at or time.monotonic()
            if stalled_at and time.monotonic() - stalled_at > PATIENCE_SECONDS:
                raise OutageError(f"Waiting for an open transaction on {self.partition}.")
            start = following

    def backwards(self, end: int | None = None) -> Iterator[Entry]:
        """Newest first, at a cost that does not depend on how long the log is."""
        first, stride = self.start(), 2  # the last offset is usually a transaction's marker
        end = self.end() if end is None else end
        while end > first:
            start = max(first, end - stride)
            yield from reversed(list(self.between(start, end)))
            end, stride = start, 2 * stride

    def last(self) -> Entry | None:
        return next(self.backwards(), None)

    def at(self, offset: int) -> bytes | None:
        """The value at an offset, unless it has been deleted."""
        found, _ = self.step(offset, wait_ms=0, size=1)
        return next((entry.value for entry in found if entry.offset == offset), None)


def fetch_request(
    offsets: Mapping[Partition, int], wait_ms: int, least: int = 1, size: int = FETCH_BYTES
) -> Any:
    """Asks for `size` bytes of each partition. The broker sends at least one whole record batch."""
    topics, topic = defaultdict(list), FetchRequest.FetchTopic
    for (name, number), offset in offsets.items():
        wanted = topic.FetchPartition(
            partition=number, fetch_offset=offset, partition_max_bytes=size
        )
        topics[name].append(wanted)
    return FetchRequest(
        replica_id=-1,
        max_wait_ms=wait_ms,
        min_bytes=least,
        max_bytes=16 * size,
        isolation_level=IsolationLevel.READ_COMMITTED,
        topics=[topic(topic=name, partitions=wanted) for name, wanted in topics.items()],
        max_version=12,
    )


def entries(partition: Partition, offset: int, fetched: Any) -> tuple[list[Entry], int]:
    """The committed messages from `offset` in a broker's answer, and the offset after them."""
    records = Fetcher.PartitionRecords(
        offset,
        TopicPartition(*partition),
        MemoryRecords(fetched.records or b""),
        isolation_level=IsolationLevel.READ_COMMITTED,
        aborted_transactions=fetched.aborted_transactions,
    )
    return records.take(), records.next_fetch_offset
