"""Fetching a job's input, a whole response at a time."""

import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from tidemix.transport.kafka.unpacking import unpack
from tidemix.transport.port import Batch, Source
from tidemix_protocol import kafka_hooks
from tidemix_protocol.cluster import PATIENCE_SECONDS, Cluster, OutageError

POLL_SECONDS = 0.5
# A reader that keeps up lets records gather for this long: larger batches for a little delay.
_GATHER_SECONDS = 0.05
# How far apart one burst of documents may reach the partitions, against the delay of tags.
_SKEW_SECONDS = 0.25


class Reader:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._consumer = cluster.connect(KafkaConsumer)
        kafka_hooks.fetch_whole(self._consumer, self._unpack)
        self._sources: dict[TopicPartition, Source] = {}
        self._positions: dict[Source, int] = {}
        self._ends: dict[Source, int] = {}
        self._polled_at = 0.0
        self.rewound = False
        """Whether a log has turned out shorter than the position in it, and begun again."""

    def add(self, source: Source, position: int, end: int) -> None:
        self._sources[partition_of(source)] = source
        self._positions[source], self._ends[source] = position, end
        self._consumer.assign(list(self._sources))
        self._consumer.seek(partition_of(source), position)

    def lag(self) -> dict[Source, int]:
        return {source: max(0, self._ends[source] - at) for source, at in self._positions.items()}

    def poll(self, skip: Collection[Source]) -> list[Batch]:
        consumer = self._consumer
        if kept_up := not any(self.lag().values()):
            time.sleep(max(0.0, self._polled_at + _GATHER_SECONDS - time.monotonic()))
        for partition, source in self._sources.items():
            (consumer.pause if source in skip else consumer.resume)(partition)
        with self._cluster.explained("the input topics"):
            found = consumer.poll(POLL_SECONDS * 1000, max_records=len(self._sources) + 1)
            batches = [batch for fetched in found.values() for batch in fetched if batch]
            if kept_up and batches and batches[0].source.stream == "documents":
                self._allow_for_skew()
            if any(self.lag().values()):
                kafka_hooks.fetch_ahead(consumer)
        self._polled_at = time.monotonic()
        return batches

    def close(self) -> None:
        self._consumer.close()

    def _allow_for_skew(self) -> None:
        """A burst reaches the partitions one by one. Those that are next must not pass for idle."""
        if len(self._sources) > 1:
            time.sleep(_SKEW_SECONDS)
            try:
                ends = self._consumer.end_offsets(list(self._sources), PATIENCE_SECONDS * 1000)
            except KeyError as missing:
                raise leaderless(self._sources[missing.args[0]]) from None
            self._ends = {self._sources[partition]: end for partition, end in ends.items()}

    def _unpack(
        self, partition: TopicPartition, offset: int, fetched: Any
    ) -> tuple[Batch | None, int, int]:
        source = self._sources[partition]
        batch, epoch = unpack(source, offset, fetched)
        # The consumer moves by itself only when the log does not hold the offset that it asked for.
        position, self._positions[source] = self._positions[source], batch.end
        self._ends[source] = fetched.last_stable_offset
        self.rewound |= offset < position and offset <= fetched.log_start_offset
        moved = replace(batch, lost=max(0, offset - position)) if batch.end != position else None
        return moved, batch.end, epoch


def leaderless(source: Source) -> OutageError:
    return OutageError(f"Topic {source} has no leader: every broker that holds it is down.")


def partition_of(source: Source) -> TopicPartition:
    return TopicPartition(source.name, source.partition)
