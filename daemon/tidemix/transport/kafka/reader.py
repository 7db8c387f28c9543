"""Fetching a job's input, one request ahead of the learner."""

import logging
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import numpy as np
from kafka.errors import KafkaError

from tidemix.transport.kafka.streams import whole_batch
from tidemix.transport.port import Batch, Source
from tidemix_protocol.cluster import Cluster, Partition, parts
from tidemix_protocol.log import FETCH_BYTES, LONG_POLL_MS, Log, fetch_request

log = logging.getLogger(__name__)

# While records flow, the broker gathers them for this long: larger batches for a little delay.
GATHER_MS = 50
POLL_SECONDS = 0.25


class Reader:
    """Keeps one fetch in flight to each broker, and at most one answer waiting for each source."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._positions: dict[Source, int] = {}
        self._ends: dict[Source, int] = {}
        self._fetches: dict[int, tuple[Future[Any], list[Source]]] = {}
        self._waiting: dict[Source, Any] = {}
        self._flowing = True

    def add(self, source: Source, position: int) -> None:
        self._positions[source] = position
        self._ends[source] = self._log(source).end()

    def lag(self) -> dict[Source, int]:
        return {source: max(0, self._ends[source] - at) for source, at in self._positions.items()}

    def poll(self, skip: Collection[Source]) -> list[Batch]:
        self._cluster.retry(self._request, "fetching")
        if all(source in skip for source in self._waiting):
            # With nothing in flight, the future that never ends stands for the pause.
            futures = [future for future, _ in self._fetches.values()] or [Future()]
            wait(futures, POLL_SECONDS, FIRST_COMPLETED)
        self._receive()
        ready = [source for source in self._waiting if source not in skip]
        batches = [self._take(source, self._waiting.pop(source)) for source in ready]
        if batches:
            self._cluster.retry(self._request, "fetching")
        return batches

    def _request(self) -> None:
        asked = {source for _, sources in self._fetches.values() for source in sources}
        by_leader = defaultdict(list)
        for source in self._positions:
            if source not in asked and source not in self._waiting:
                by_leader[self._cluster.node(partition_of(source))].append(source)
        # A source that is not asked for now must not wait long for its turn.
        if self._flowing or self._waiting:
            wait_ms, least = GATHER_MS, FETCH_BYTES // 8
        else:
            wait_ms, least = LONG_POLL_MS, 1
        for leader in by_leader.keys() - self._fetches.keys():
            offsets = {partition_of(s): self._positions[s] for s in by_leader[leader]}
            future = self._cluster.submit(fetch_request(offsets, wait_ms, least), leader)
            self._fetches[leader] = future, by_leader[leader]

    def _receive(self) -> None:
        for leader in [leader for leader, (future, _) in self._fetches.items() if future.done()]:
            future, sources = self._fetches.pop(leader)
            try:
                answers = _answers(future.result(), sources)
            except KafkaError:
                # Asking for each by itself finds its leader, or says what is wrong with it.
                answers = {s: self._log(s).fetch(self._positions[s]) for s in sources}
            for source, fetched in answers.items():
                self._ends[source] = (
                    fetched.last_stable_offset if fetched else self._log(source).end()
                )
                if fetched is None or fetched.records:
                    self._waiting[source] = fetched
            self._flowing = bool(self._waiting)

    def _take(self, source: Source, fetched: Any) -> Batch:
        position = self._positions.pop(source)  # and to the back of the queue, for fairness
        if fetched is None:
            batch = self._skip_gap(source, position)
        elif source.stream in ("scores", "documents"):
            from tidemix.transport.kafka.unpacking import unpack

            batch = unpack(source, position, fetched)
        else:
            batch = whole_batch(self._log(source), source, position, fetched)
        self._positions[source] = batch.end
        return batch

    def _skip_gap(self, source: Source, position: int) -> Batch:
        """The log has no such offset: retention has passed it, or a broker has lost the tail."""
        self._cluster.topic(source.name, max_age=0.0)
        partition = self._log(source)
        start, end = partition.start(), partition.end(pending=True)
        if position > end:
            log.warning("%s was cut back from offset %d to %d.", source, position, end)
        resumed = min(max(position, start), end)
        return Batch(source, np.empty(0, np.int64), resumed, [], lost=max(0, start - position))

    def _log(self, source: Source) -> Log:
        return Log(self._cluster, *partition_of(source))


def partition_of(source: Source) -> Partition:
    return Partition(source.name, source.partition or 0)


def _answers(response: Any, sources: list[Source]) -> dict[Source, Any]:
    by_partition = {partition_of(source): source for source in sources}
    return {
        by_partition[Partition(topic.topic, fetched.partition_index)]: fetched
        for topic in parts(response, "responses")
        for fetched in parts(topic, "partitions")
    }
