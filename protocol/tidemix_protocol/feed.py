"""The client that keeps a scorer's weights up to date."""

import logging
import time
from collections.abc import Iterable
from itertools import islice
from threading import Event, Thread
from typing import Any, Self

from kafka import KafkaConsumer

from tidemix_protocol.cluster import METADATA_SECONDS, Cluster, OutageError
from tidemix_protocol.errors import SettingError, TidemixError
from tidemix_protocol.log import Entry, Log
from tidemix_protocol.snapshot import Snapshot

log = logging.getLogger(__name__)

# A few are compared at the start, so that one stray old snapshot at the end is not served.
_CANDIDATES = 4
_RETRY_SECONDS = 0.5


class WeightsFeed:
    """Waits for the newest committed snapshot, then follows the weights topic on a thread.

    `snapshot` is replaced whole, and only by a later one. It outlasts outages and garbled messages.
    `client` takes KafkaConsumer's settings, such as those for TLS and SASL. The thread
    does not survive a fork: make the feed in the process that serves.
    """

    snapshot: Snapshot
    problem: str | None
    """Why the feed is not following the topic just now."""

    def __init__(
        self,
        address: str,
        *,
        prefix: str = "tidemix",
        topic: str | None = None,
        timeout: float = 30.0,
        **client: Any,
    ) -> None:
        if unknown := sorted(client.keys() - KafkaConsumer.DEFAULT_CONFIG.keys()):
            raise SettingError(f"{unknown[0]} is not a setting of KafkaConsumer.")
        self.problem = None
        self._log = Log(Cluster(address, client, patience=0.5), topic or f"{prefix}.weights")
        self._newest = (0, -1)
        self._published_at, self._topic_id = 0.0, ""
        self._refusal: TidemixError | None = None
        self._started, self._closing = Event(), Event()
        self._thread = Thread(target=self._run, name="tidemix-weights", daemon=True)
        self._thread.start()
        self._started.wait(timeout)
        if not hasattr(self, "snapshot"):
            self._closing.set()
            cause = self.problem or f"Nothing came from {self._log} at {address}."
            raise self._refusal or FeedTimeoutError(f"No snapshot within {timeout:g} s. {cause}")

    @property
    def age(self) -> float:
        """Seconds since the snapshot was published. It also grows while no scores arrive."""
        return max(0.0, time.time() - self._published_at)

    def close(self) -> None:
        """Stop following. The last snapshot stays."""
        self._closing.set()
        self._thread.join(timeout=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._follow()
            except Exception as error:  # whatever it is, the scorer must get later weights
                if isinstance(error, TidemixError) and not isinstance(error, OutageError):
                    self._refusal = error
                    self._started.set()
                if str(error) != self.problem and hasattr(self, "snapshot"):
                    log.warning("Keeping weights version %d. %s", self.snapshot.version, error)
                self.problem = str(error)
                self._closing.wait(_RETRY_SECONDS)
        self._log.cluster.close()

    def _follow(self) -> None:
        """Returns if the topic is replaced by another of the same name."""
        cluster, name = self._log.cluster, self._log.topic
        topic_id, offset = cluster.topic(name).id, self._log.end()
        self._take(islice(_snapshots(self._log.backwards(offset)), _CANDIDATES), topic_id)
        self.problem = None
        for found in self._log.follow(offset):
            if self._closing.is_set() or cluster.topic(name, METADATA_SECONDS).id != topic_id:
                return
            self._take(_snapshots(found), topic_id)

    def _take(self, candidates: Iterable[tuple[Snapshot, Entry]], topic_id: str) -> None:
        if found := max(candidates, key=lambda pair: _order(pair[0]), default=None):
            snapshot, entry = found
            published_at = (snapshot.published_at or entry.timestamp) / 1000
            # A deployment whose topics were deleted counts from generation 1 again.
            reborn = topic_id != self._topic_id and published_at > self._published_at
            if reborn or _order(snapshot) > self._newest:
                self._newest, self._topic_id = _order(snapshot), topic_id
                self._published_at, self.snapshot = published_at, snapshot
                self._started.set()


class FeedTimeoutError(TidemixError, TimeoutError):
    """No first snapshot came in time."""


def _order(snapshot: Snapshot) -> tuple[int, int]:
    return snapshot.generation, snapshot.version


def _snapshots(entries: Iterable[Entry]) -> Iterable[tuple[Snapshot, Entry]]:
    for entry in entries:
        try:
            yield Snapshot.decode(entry.value or b""), entry
        except ValueError as error:
            log.warning("Skipping offset %d, which is not a snapshot: %s", entry.offset, error)
