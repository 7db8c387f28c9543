"""A document's story, and its topics in the terms of the last period that was published."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tidemix.topics.matches import Matches
from tidemix.topics.topic_set import TopicSet
from tidemix_protocol import Document, Tags
from tidemix_protocol.arrays import Floats, Integers

SMALLEST_SHARE = 0.01  # smaller ones lengthen the message and tell a classifier nothing


@dataclass
class Tagger:
    generation: int
    as_of: int | None = None  # the start of the last period that was published
    words: dict[int, list[str]] = field(default_factory=dict)  # the first of each live topic

    def tag(
        self,
        documents: Sequence[Document],
        topics: TopicSet,
        matches: Matches,
        stories: Integers,
        confidence: Floats,
    ) -> list[Tags]:
        """Each document's topics come with the largest share first."""
        if not documents:
            return []
        dense = topics.dense(matches.mixtures)
        rows, columns = np.nonzero(dense >= SMALLEST_SHARE)
        shares = dense[rows, columns].astype(np.float64)
        shares = np.floor(shares / np.bincount(rows, shares)[rows] * 1e4) / 1e4  # so at most 1
        order = np.lexsort((-shares, rows))
        ids = np.array(list(topics.ids.values()), np.int64)[columns[order]].tolist()
        pairs = list(zip(ids, shares[order].tolist(), strict=True))
        starts = np.searchsorted(rows, np.arange(len(documents) + 1)).tolist()
        coverage = matches.mixtures.coverage.astype(np.float64).round(3).tolist()
        by_document = (coverage, stories.tolist(), confidence.round(3).tolist(), starts, starts[1:])
        return [
            Tags(
                generation=self.generation,
                id=document.id,
                ts=document.ts,
                topics=pairs[first:end],
                tags=self.words[ids[first]][:] if first < end else [],
                as_of=self.as_of,
                coverage=covered if first < end else 0.0,
                story=story or None,
                confidence=sure if story else None,
            )
            for document, covered, story, sure, first, end in zip(
                documents, *by_document, strict=False
            )
        ]

    def insert_untagged(
        self, tags: list[Tags], numbers: Integers, untagged: list[tuple[int, Document]]
    ) -> list[Tags]:
        """Add an empty message for each document, before the tags of the number that it has."""
        if not untagged:
            return tags
        reached, tags = np.maximum.accumulate(numbers), tags[:]
        for number, document in reversed(untagged):
            empty = Tags(
                generation=self.generation,
                id=document.id,
                ts=document.ts,
                topics=[],
                tags=[],
                as_of=self.as_of,
            )
            tags.insert(int(reached.searchsorted(number)), empty)
        return tags
