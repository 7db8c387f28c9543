"""The live topics with their words, and a period's message, which lists them all.

A thin period has documents of few topics, and leaves the words of all as they were. So each word
list is spelled and encoded once, and a message costs little more than its own entries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import Raw, json
from msgspec.structs import replace

from tidemix.topics.entries import Entries, plain_entry
from tidemix.topics.lda.model import Lda
from tidemix.topics.lda.top_words import TopWords
from tidemix.topics.periods.counter import Period
from tidemix_protocol import Evolution, Topic

TOP_WORDS = 20
TITLE_WORDS = 4
TAG_WORDS = 5


@dataclass(slots=True)
class Listed:
    """A topic's most used words and their shares of its text, as of the last ranking."""

    id: int
    words: list[str]
    shares: list[float]
    story_title: str | None = None  # of the running story that it was seeded by
    _encoded_words: Raw | None = None
    _encoded_plain: Raw | None = None

    def completed(self, entry: Topic | None, words: Any = None) -> Topic:
        """A period's entry for this topic, or else the plain one, with the title and the words."""
        title = self.story_title or ", ".join(self.words[:TITLE_WORDS])
        return replace(entry or plain_entry(self.id), title=title, words=words or self._pairs())

    def encoded(self, entry: Topic | None) -> Topic | Raw:
        """`completed`, with what other periods share already in JSON."""
        if not entry and self._encoded_plain:
            return self._encoded_plain
        self._encoded_words = self._encoded_words or Raw(json.encode(self._pairs()))
        completed = self.completed(entry, self._encoded_words)
        if entry:
            return completed
        self._encoded_plain = Raw(json.encode(completed))
        return self._encoded_plain

    def _pairs(self) -> list[tuple[str, float]]:
        return list(zip(self.words, self.shares, strict=True))


class Listing(NamedTuple):
    topics: dict[int, Listed]  # by column, oldest first
    tag_words: dict[int, list[str]]  # by id


class Lister:
    """Makes each listing from the one before, in which the topics that have not changed stay."""

    def __init__(self) -> None:
        self._listing = Listing({}, {})
        self._top: TopWords | None = None
        self._totals = np.empty(0)
        self._titles: Mapping[int, str] | None = None

    def __call__(
        self, lda: Lda, ids: Mapping[int, int], titles: Mapping[int, str], id_to_word: Sequence[str]
    ) -> Listing:
        """Both mappings go by column. `ids` changes only with `lda.top`, and `titles` never."""
        if lda.top is not self._top:
            known = self._listing.topics | listed(lda, ids, self._changed(lda, ids), id_to_word)
            topics = {column: known[column] for column in ids}
            tag_words = {topic.id: topic.words[:TAG_WORDS] for topic in topics.values()}
            self._listing, self._titles = Listing(topics, tag_words), None
            self._top, self._totals = lda.top, lda.ranked_totals.copy()
        if titles is not self._titles:
            self._titles, topics = titles, dict(self._listing.topics)
            for column, topic in topics.items():
                if topic.story_title != (title := titles.get(column)):
                    topics[column] = Listed(topic.id, topic.words, topic.shares, title)
            self._listing = self._listing._replace(topics=topics)
        return self._listing

    def _changed(self, lda: Lda, ids: Mapping[int, int]) -> list[int]:
        if not self._top or len(self._totals) != lda.topics:
            return list(ids)
        same = (self._totals == lda.ranked_totals) & (self._top.words == lda.top.words).all(1)
        kept = {topic.id for column, topic in self._listing.topics.items() if same[column]}
        return [column for column, id_ in ids.items() if id_ not in kept]


def listed(
    lda: Lda, ids: Mapping[int, int], columns: list[int], id_to_word: Sequence[str]
) -> dict[int, Listed]:
    """The topics in these columns, as of the last ranking."""
    words, counts = (table[columns, :TOP_WORDS] for table in lda.top)
    shares = (counts / np.maximum(lda.ranked_totals[columns], 1e-30)[:, None]).round(6)
    lengths = np.count_nonzero(shares > 0, axis=1)
    rows = zip(columns, words.tolist(), shares.tolist(), lengths.tolist(), strict=True)
    return {
        column: Listed(ids[column], [id_to_word[word] for word in row[:length]], part[:length])
        for column, row, part, length in rows
    }


class Report(NamedTuple):
    """A period that has closed."""

    generation: int
    period: Period
    live: dict[int, Listed]
    entries: Entries
    dead: list[Topic]

    def message(self) -> Evolution:
        """It shares nothing with other periods' messages."""
        entry = self.entries.get
        return self._with([topic.completed(entry(column)) for column, topic in self.live.items()])

    def encode(self) -> bytes:
        entry = self.entries.get
        live = [topic.encoded(entry(column)) for column, topic in self.live.items()]
        return self._with(live).encode()

    def _with(self, live: list[Any]) -> Evolution:
        start, end, clock, documents = self.period
        return Evolution(
            generation=self.generation,
            start=start,
            end=end,
            clock=clock,
            documents=documents,
            topics=live + self.dead,
        )
