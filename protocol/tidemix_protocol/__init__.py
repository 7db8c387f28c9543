"""What crosses the wire to and from tidemix, and the client that a scorer serves from."""

from typing import TYPE_CHECKING, Any

from tidemix_protocol.batch import Refusal, ScoreBatch
from tidemix_protocol.messages import Evolution, Example, Rejected, Tags, Topic
from tidemix_protocol.records import Document, ScoreRecord
from tidemix_protocol.snapshot import Snapshot

if TYPE_CHECKING:
    from tidemix_protocol.feed import WeightsFeed

__all__ = [
    "Document",
    "Evolution",
    "Example",
    "Refusal",
    "Rejected",
    "ScoreBatch",
    "ScoreRecord",
    "Snapshot",
    "Tags",
    "Topic",
    "WeightsFeed",
]


def __getattr__(name: str) -> Any:
    """Load the Kafka client only for those who use it."""
    if name != "WeightsFeed":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tidemix_protocol.feed import WeightsFeed

    return WeightsFeed
