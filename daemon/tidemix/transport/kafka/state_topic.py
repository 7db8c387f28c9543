"""A job's state and input positions, in a compacted topic of its own.

They are not left to the group's offsets, which expire. The blend and topics jobs end each commit
with a manifest: the positions, and where the state's chunks are. The scores job has no state, and
its workers commit side by side, so it has a manifest for each partition.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

import msgspec
from kafka import TopicPartition

from tidemix.transport.kafka.packing import message, runs
from tidemix.transport.kafka.streams import pieces
from tidemix.transport.kafka.writer import Writer
from tidemix_protocol.cluster import PATIENCE_SECONDS, OutageError
from tidemix_protocol.errors import TidemixError
from tidemix_protocol.log import Log

FORMAT = 1
# How long a reader waits for a commit that is under way.
VISIBLE_SECONDS = 0.5
_MANIFEST = b"manifest"


class Place(NamedTuple):
    """An offset, which means something only in the topic of that id."""

    topic_id: str
    offset: int


Places = Mapping[TopicPartition, Place]


class Chunk(msgspec.Struct, frozen=True):
    offset: int
    sha256: str


class Versioned(msgspec.Struct):
    format: int


class Manifest(Versioned):
    positions: list[tuple[tuple[str, int], Place]]
    """((topic, partition), place) pairs."""
    chunks: list[Chunk] | None = None


class StateTopic:
    """The state topic of a job with one owner."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._manifest: Manifest | None = None
        self._seen = Place("", 0)
        self._state: bytes | None = None
        self._state_chunks: list[Chunk] | None = None

    def places(self, settled: bool = False) -> Places | None:
        """The committed positions, if any. With `settled`, no commit that has begun is missed."""
        end, complete = self._log.settle(PATIENCE_SECONDS if settled else VISIBLE_SECONDS)
        if settled and not complete:
            raise OutageError(f"Waiting for another worker's transaction on {self._log}.")
        seen = Place(self._log.cluster.topic(self._log.topic).id, end)
        if seen != self._seen:
            self._catch_up(seen)
            self._seen = seen
        return dict(self._manifest.positions) if self._manifest else None

    def state(self) -> bytes | None:
        """The state that goes with the positions that were read last."""
        while (chunks := self._manifest.chunks if self._manifest else None) != self._state_chunks:
            found = [self._log.at(chunk.offset) or b"" for chunk in chunks or ()]
            if [sha256(piece).hexdigest() for piece in found] == [c.sha256 for c in chunks or ()]:
                self._state = None if chunks is None else b"".join(found)
                self._state_chunks = chunks
                break
            # Compaction may have taken a chunk that the owner has just replaced.
            self.places()
            if self._manifest and self._manifest.chunks == chunks:
                raise self.damage("a chunk is missing or altered")
        return self._state

    def write(self, writer: Writer, places: Places, state: bytes | None) -> None:
        """Add to the writer's transaction. Only the chunks that changed are written."""
        before = self._manifest or Manifest(FORMAT, [])
        chunks, to = before.chunks, self._log
        if state is not None:
            old, chunks = dict(enumerate(before.chunks or ())), []
            for index, piece in enumerate(pieces(state)):
                digest, kept = sha256(piece).hexdigest(), old.pop(index, None)
                if not kept or kept.sha256 != digest:
                    kept = Chunk(writer.append(to, [message(piece, b"%d" % index)]), digest)
                chunks.append(kept)
            for run in runs(message(None, b"%d" % index) for index in old):
                writer.append(to, run)
        self._manifest = Manifest(FORMAT, [*{**dict(before.positions), **places}.items()], chunks)
        writer.append(to, [message(msgspec.json.encode(self._manifest), _MANIFEST)])

    def damage(self, cause: str) -> TidemixError:
        return TidemixError(
            f"The state in {self._log} cannot be used: {cause}. Nothing was changed. "
            "To start afresh or relearn, stop all workers and run `tidemix reset`."
        )

    def _catch_up(self, seen: Place) -> None:
        last = next(self._log.backwards(seen.offset), None)
        if last is None and self._log.start():
            raise self.damage("its messages have been deleted")
        self._manifest = self._decode(last.value) if last else None

    def _decode(self, value: bytes | None) -> Manifest:
        try:
            if (version := msgspec.json.decode(value or b"", type=Versioned).format) != FORMAT:
                raise TidemixError(
                    f"The state in {self._log} has format {version}, from a newer "
                    "release of tidemix. Upgrade, or start afresh with `tidemix reset`."
                )
            return msgspec.json.decode(value or b"", type=Manifest)
        except ValueError:
            raise self.damage("its manifest is damaged") from None


class SharedStateTopic(StateTopic):
    """The state topic of the scores job."""

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._latest: dict[bytes | None, bytes | None] = {}

    def write(self, writer: Writer, places: Places, state: bytes | None) -> None:
        manifests = {_key(p): Manifest(FORMAT, [(p, place)]) for p, place in places.items()}
        for run in runs(message(msgspec.json.encode(one), key) for key, one in manifests.items()):
            writer.append(self._log, run)

    def clear(self, writer: Writer) -> None:
        """Delete every position, even a damaged one."""
        keys = {entry.key for entry in self._log.between(self._log.start(), self._log.end())}
        for run in runs(message(None, key) for key in keys):
            writer.append(self._log, run)

    def _catch_up(self, seen: Place) -> None:
        start = self._seen.offset
        if seen.topic_id != self._seen.topic_id:
            self._latest, start = {}, self._log.start()
        self._latest |= {entry.key: entry.value for entry in self._log.between(start, seen.offset)}
        manifests = [self._decode(value) for value in self._latest.values() if value is not None]
        positions = [position for manifest in manifests for position in manifest.positions]
        self._manifest = Manifest(FORMAT, positions) if positions else None


def _key(partition: TopicPartition) -> bytes:
    return f"{partition.topic}:{partition.partition}".encode()
