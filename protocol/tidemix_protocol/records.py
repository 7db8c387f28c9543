"""The records that tidemix reads: one JSON object to a Kafka message or a line."""

from msgspec import Struct


class ScoreRecord(Struct, kw_only=True, omit_defaults=True):
    """Several models' probabilities for one event, and what really happened."""

    ts: int | None = None
    label: int
    scores: dict[str, float | list[float] | None]
    weight: float = 1.0
    segment: str | None = None


class Document(Struct, omit_defaults=True, gc=False):
    """A text, or tokens that are taken as they are. `ts` is in epoch milliseconds."""

    text: str = ""
    ts: int | None = None
    id: str | None = None
    url: str | None = None
    tokens: list[str] | None = None
