"""The messages about topics, rejected records and pins. Times are epoch milliseconds."""

from typing import Literal

from msgspec import Struct

from tidemix_protocol.snapshot import Snapshot
from tidemix_protocol.wire import Message

TopicState = Literal["new", "grow", "split", "merge", "die"]


class Example(Struct, omit_defaults=True):
    """A document that shows what a topic is about."""

    id: str | None
    snippet: str | None = None
    url: str | None = None


class Topic(Struct, kw_only=True, omit_defaults=True):
    """One topic in one period. An event has `since`, the time when it probably began."""

    id: int
    state: TopicState
    parents: list[int]
    since: int | None = None
    share: float
    words: list[tuple[str, float]]
    examples: list[Example]


class Evolution(Message, kw_only=True):
    """Every topic's state in the period from `start` up to `end`."""

    start: int
    end: int
    clock: Literal["time", "position"] = "time"
    documents: int
    topics: list[Topic]


class Tags(Message, kw_only=True):
    """A document's mixture of the topics of the period that starts at `as_of`."""

    id: str | None
    ts: int | None
    topics: list[tuple[int, float]]
    tags: list[str]
    as_of: int | None


class Rejected(Message, kw_only=True):
    """A record that was not learned: where it stood, and why."""

    source: str
    position: int
    cause: str | None = None
    reason: str
    value: str


class Command(Message, kw_only=True):
    """On the control stream: serve the weights of `pin`, or with none, the learned ones again."""

    pin: Snapshot | None
