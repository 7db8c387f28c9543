"""What the runtime asks of any learner, and of the decoder that feeds it.

A learner does no I/O and reads no clock. tests/learners/ holds each one to three promises: where
its records are cut into batches changes nothing, a restore changes nothing, and one replica that
is merged learns what the learner would have learned by itself.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, NamedTuple, TypeVar

from tidemix.state.codec import Format1, damaged
from tidemix.state.parts import Parts
from tidemix.transport.port import Output
from tidemix_protocol.arrays import Integers
from tidemix_protocol.batch import Refusal

Records = TypeVar("Records")
Delta = TypeVar("Delta")

Counts = Counter[tuple[str, str]]
"""What happened how often, by a name and a label, such as ("topic_states", "new"). For metrics."""


class Decoded(NamedTuple, Generic[Records]):
    """What a decoder makes of a batch."""

    runs: Sequence[tuple[Records, Integers]]
    """The accepted records in order, each run with its rows in the batch."""
    refusals: Sequence[Refusal]
    counts: Mapping[tuple[str, str], int] = {}
    mismatch: str | None = None
    """Why the settings do not fit any record so far. A new job commits nothing until one fits."""


@dataclass
class Learned:
    """What a call has led to. All of it goes into the next commit."""

    messages: list[Output] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    """The rows of the records that were not learned."""
    counts: Counts = field(default_factory=Counter)
    urgent: bool = False
    """Whether the commit should not wait until it is due."""


class Reporter:
    """What any learner, or copy of one, tells of itself."""

    def view(self) -> Mapping[str, Any]:
        """Values for the metrics and the summary. Other threads read them, so none may change."""
        return {}

    def problem(self) -> str | None:
        """Why it has nothing fit to publish, though it has had records. This fails /readyz."""
        return None


class Learner(Reporter, ABC, Generic[Records]):
    records_at_once: int = 1024
    """The most that a job in time order gives it in one call, whose messages are all in memory."""

    @abstractmethod
    def learn(self, records: Records) -> Learned:
        """Learn each record in order, or refuse it. No record may make this raise."""

    @abstractmethod
    def state(self) -> Parts:
        """All that a restore needs. It is packed at once, so it may share arrays with this one.

        Raises TidemixError if what has been learned must not be stored.
        """

    def obey(self, command: bytes) -> None:
        """Carry out an operator's command, or raise ValueError with the reason why not."""
        raise ValueError("this learner takes no commands")

    def publish(self, now: int | None, offsets: Mapping[str, int]) -> Learned:
        """Publish what commands and merges have changed since the last message, if anything.

        `now` is the wall time in epoch milliseconds, which a run on files does not give.
        """
        return Learned()

    def tick(self, now: int, quiet: timedelta) -> Learned:
        """On a live stream, called before each `learn` and now and then between.

        `now` is the wall time, and `quiet` how long the input has been read to its end.
        """
        return Learned()

    def finish(self) -> Learned:
        """Called at the end of the input files."""
        return Learned()


class Origin(NamedTuple):
    """Where a replica's records are from. Partitions may be keyed, so one is no fair sample."""

    partition: int
    partitions: int
    """How many the input has."""
    now: int | None
    """The wall time, if the replica has been told it yet."""


class Accumulator(Reporter, ABC, Generic[Records, Delta]):
    """A replica's copy of a learner.

    In a job in time order, its delta has a row for each record, and `sizes()` gives the bytes of
    each in memory. The merger is then given a list of (delta, row) pairs in place of a delta.
    """

    publish_seconds: float = 1.0
    """The longest that a record should wait to show in a message."""

    @abstractmethod
    def accumulate(self, records: Records, origin: Origin) -> Learned:
        """`learn` for a replica, which publishes nothing."""

    def preview(self, records: Records) -> Learned:
        """Show a replica some of the newest records, whose labels are not known yet."""
        return Learned()

    @abstractmethod
    def take_delta(self, all_read: bool) -> Delta:
        """What has been accumulated since the last restore, `take_delta` or `merge`.

        `all_read` says that this replica has every partition, and has read each to its end.
        """


class Merging(Learner[Records], Generic[Records, Delta]):
    """A learner that takes in what its replicas have learned."""

    delta_type: type[Delta]
    publish_seconds: float = 1.0

    @abstractmethod
    def merge(self, delta: Delta) -> Learned:
        """Add a replica's delta. It may have started from an older state than this one."""

    def migrate_delta(self, old: Format1) -> Delta:
        """The delta in an increment of the first format."""
        raise damaged("this learner never wrote the first format")


class Mergeable(Accumulator[Records, Delta], Merging[Records, Delta]):
    """A learner that is its own replica, and so can put back the deltas that are not yet merged."""
