"""What crosses the wire to and from tidemix, and the client that a scorer serves from."""

from tidemix_protocol.batch import Refusal, ScoreBatch
from tidemix_protocol.messages import Evolution, Example, Rejected, Tags, Topic
from tidemix_protocol.records import Document, ScoreRecord
from tidemix_protocol.snapshot import Snapshot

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
]
