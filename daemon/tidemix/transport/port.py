"""The port between the worker loop and the outside world.

A `Backend` is a whole deployment: a Kafka cluster, or a store with its input files. A `Transport`
is one job's connection to it, used by one thread.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from tidemix_protocol.arrays import Integers
from tidemix_protocol.batch import Cause
from tidemix_protocol.errors import TidemixError

Input = Literal["scores", "documents", "increments", "control"]
Timed = Literal["weights", "evolution", "tags"]
Published = Literal[Timed, "rejected"]

Job = Literal["scores", "blend", "topics"]
"""
scores: reads score partitions, which spread over the workers, and writes increments. Kafka only.
blend:  one owner. Reads control, and increments on Kafka or scores on files. Writes weights.
topics: one owner. Reads every source of documents. Writes evolution and tags.
"""

Form = Literal["json", "text", "tokens", "table"]
"""
json:   an object to a message or a line.
text:   plain-text scores, or a document to a line.
tokens: a GibbsLDA++ corpus, after its count line.
table:  rows of CSV, TSV or Parquet.
"""


class Source(NamedTuple):
    """An ordered run of input: a partition of a topic, or a file, which has no partition."""

    stream: Input
    name: str
    partition: int | None = None

    def __str__(self) -> str:
        return self.name if self.partition is None else f"{self.name} partition {self.partition}"

    def place(self, position: int) -> str:
        """Where a record stands, in words."""
        if self.partition is not None:
            return f"{self} offset {position}"
        return f"{self} {'row' if self.name.lower().endswith('.parquet') else 'line'} {position}"


Positions = Mapping[Source, int]
"""For each source, the position of the first record that has not been dealt with."""


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive raw records of one source. It may hold none, and only move the position."""

    source: Source
    positions: Integers
    """Each record's Kafka offset, or its line or row number, counted from 1."""
    end: int
    """The position after the batch, past any markers and blank lines."""
    values: Sequence[bytes]
    """Each record's bytes. A table makes them on demand, for the rows that are rejected."""
    form: Form = "json"
    timestamps: Integers | None = None
    keys: Sequence[bytes | None] | None = None
    tombstones: int = 0
    """Messages without a value, which are left out."""
    lost: int = 0
    """Offsets just before the batch that retention deleted before they were read."""


class Output(NamedTuple):
    """An encoded message, with the event time by which `Backend.read` finds it."""

    stream: Literal["weights", "evolution", "tags", "increments"]
    value: bytes
    ts: int | None = None
    key: bytes | None = None


class Rejection(NamedTuple):
    """A record on its way to the rejected stream."""

    source: Source
    position: int
    cause: Cause
    reason: str
    value: bytes
    key: bytes | None
    generation: int


class Interrupted(TidemixError):  # noqa: N818
    """The work since the last commit is void: a rebalance, a fence or an outage.

    The caller drops what it holds in memory and starts over from `Transport.acquire`.
    """


class Rebalanced(Interrupted):
    """The routine kind, which needs nobody's attention."""

    def __init__(self) -> None:
        super().__init__("The group has shared out the work anew, as workers came or went.")


class Transport(Protocol):
    """Any method may raise `Interrupted`, or another `TidemixError` if trying again cannot help."""

    def acquire(self) -> bool:
        """Wait a moment for this worker to be given the job, or a part of it. False: stand by."""

    def restore(self) -> bytes | None:
        """Rewind to the committed positions, and return the state that was committed with them.

        The scores job has no state of its own, and gets the blend job's.
        """

    def poll(self, skip: Collection[Source] = ()) -> list[Batch]:
        """Return what has arrived from the sources not in `skip`. Wait a moment if nothing has."""

    def lag(self) -> Mapping[Source, int]:
        """For each of this worker's sources, about how much is yet to be polled.

        It is 0 only if the source is known to be read to its present end. Costs no round trip.
        """

    def exhausted(self) -> bool:
        """Whether all input has been polled and no more can come. Never true on Kafka."""

    def commit(
        self, outputs: Sequence[Output | Rejection], state: bytes | None, positions: Positions
    ) -> None:
        """Store all three, or none. `positions` may trail what has been polled.

        A state of None leaves the stored one as it is. Increments may be of any size.
        """

    def close(self) -> None: ...


class Backend(Protocol):
    """Safe to share between threads."""

    def open(self, job: Job) -> Transport:
        """Connect a worker to a job, creating whatever is missing."""

    def state(self, job: Job) -> bytes | None:
        """The newest committed state, without taking the job. Cheap when called again."""

    def read(
        self, stream: Published, since: int | None = None, follow: bool = False
    ) -> Iterator[bytes]:
        """Committed messages as JSON, oldest first.

        With `since`, an event time, it skips ahead without reading, but never past a message of
        that time or later.
        """

    def latest(self, stream: Timed) -> bytes | None:
        """The newest committed message."""

    def command(self, value: bytes) -> None:
        """Append a message to the control input, and return once it is stored."""

    def reset(self, job: Job, state: bytes, since: int | None) -> None:
        """Replace the state of the blend or topics job. Refuses while a worker has the job.

        Its input is read again from `since`, or from the start.
        """

    def close(self) -> None: ...
