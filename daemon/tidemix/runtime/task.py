"""What the worker loop asks of a job, and the bookkeeping that all jobs share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tidemix.runtime.checkpoint import State
from tidemix.runtime.status import Tally, View
from tidemix.transport.port import Batch, Output, Rejection, Source
from tidemix_protocol import Refusal


@dataclass
class Work:
    """Everything since the last commit."""

    outputs: list[Output | Rejection] = field(default_factory=list)
    positions: dict[Source, int] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    size: int = 0
    """Of the outputs, in bytes."""
    urgent: bool = False
    """It holds something that should not wait for the next regular commit."""

    def __bool__(self) -> bool:
        return bool(self.outputs or self.positions)

    def publish(self, output: Output) -> None:
        self.outputs.append(output)
        self.size += len(output.value)
        self.tally.published[output.stream] += 1

    def reject(self, rejection: Rejection) -> None:
        self.outputs.append(rejection)
        self.size += len(rejection.value)
        self.tally.rejected[rejection.cause] += 1
        if rejection.cause not in self.tally.reasons:
            place = rejection.source.place(rejection.position)
            self.tally.reasons[rejection.cause] = f"{place}: {rejection.reason}"


class Task(ABC):
    """A job's memory between a restore and the next interruption. It does no I/O."""

    def __init__(self, stored: State) -> None:
        self.generation: int = stored.get("generation", 1)
        self.work = Work()
        self.busy = False
        """Whether it has more to do with the input that it holds, and so wants no poll."""
        self._fruitful: set[Source] = set()
        """The sources from which a record has been accepted."""

    @abstractmethod
    def process(self, batch: Batch) -> None:
        """Take in a batch."""

    @abstractmethod
    def patience(self, commit_seconds: float) -> float:
        """How long after one commit the next is due, given how long the last one took."""

    @abstractmethod
    def checkpoint(self, now: float) -> State | None:
        """Add to the work whatever must go out with this commit, and return the state."""

    def saturated(self) -> Collection[Source]:
        """The sources from which it wants no more for now."""
        return ()

    def tick(self, now: float, lag: Mapping[Source, int]) -> None:  # noqa: B027
        """Called each time round the loop, even if nothing came."""

    def finish(self) -> None:  # noqa: B027
        """Called at the end of the input files."""

    def view(self) -> View:
        return View()

    def _rejection(self, batch: Batch, refusal: Refusal) -> Rejection:
        row, cause, reason = refusal
        key = batch.keys[row] if batch.keys else None
        position = int(batch.positions[row])
        return Rejection(
            batch.source, position, cause, reason, batch.values[row], key, self.generation
        )

    def _move(self, source: Source, position: int) -> None:
        """Note that `source` is dealt with up to `position`."""
        # A file that gives only rejects stays unread, so a rerun with mended settings learns it.
        if source.partition is not None or source in self._fruitful:
            self.work.positions[source] = position
