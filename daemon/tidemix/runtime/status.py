"""What a worker has done and how it fares, for the metrics and the closing summary."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tidemix.transport.port import Job, Source
from tidemix_protocol import Evolution, Snapshot


@dataclass
class Tally:
    """Counts of work. A task fills one, and it is added to the status once it is committed."""

    accepted: int = 0
    tombstones: int = 0
    lost: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    """By cause."""
    reasons: dict[str, str] = field(default_factory=dict)
    """By cause, where the first such record stood and what was wrong with it."""
    published: Counter[str] = field(default_factory=Counter)
    """By stream."""
    events: Counter[str] = field(default_factory=Counter)
    """Topic entries, by state."""

    def __add__(self, later: "Tally") -> "Tally":
        return Tally(
            self.accepted + later.accepted,
            self.tombstones + later.tombstones,
            self.lost + later.lost,
            self.rejected + later.rejected,
            later.reasons | self.reasons,
            self.published + later.published,
            self.events + later.events,
        )


@dataclass(frozen=True)
class View:
    """A learner as of its last commit."""

    snapshot: Snapshot | None = None
    evolution: Evolution | None = None
    vocabulary: int | None = None
    late_documents: int | None = None
    copies: int | None = None


@dataclass
class Status:
    """One job on this worker. Its thread replaces whole fields, so any thread may read them."""

    job: Job
    heartbeat: float
    """When the loop last came round, in epoch seconds."""
    role: Literal["starting", "standby", "restoring", "working", "interrupted"] = "starting"
    problem: str | None = None
    """Why the job is interrupted."""
    resumed: bool = False
    """Whether it started from stored state."""
    tally: Tally = field(default_factory=Tally)
    view: View = field(default_factory=View)
    lag: Mapping[Source, int] = field(default_factory=dict)
    commits: int = 0
    commit_seconds: float = 0.0
    """Over all commits."""
    restore_seconds: float = 0.0
    """Of the last restore."""
    state_bytes: int = 0
    interruptions: int = 0
