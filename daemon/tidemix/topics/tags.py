"""A document's topics, in the terms of the last period that was published."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemix_protocol import Document, Evolution, Tags

Mixtures = NDArray[np.floating[Any]]

TAG_WORDS = 5
SMALLEST_SHARE = 0.01  # smaller ones lengthen the message and tell a classifier nothing


@dataclass
class Tagger:
    """Knows each live topic's first words, with their probabilities."""

    as_of: int | None = None
    words: dict[int, list[tuple[str, float]]] = field(default_factory=dict)

    @classmethod
    def after(cls, period: Evolution) -> "Tagger":
        return cls(
            period.start, {t.id: t.words[:TAG_WORDS] for t in period.topics if t.state != "die"}
        )

    def tags(self, topic: int) -> list[str]:
        return [word for word, _ in self.words[topic]]

    def tag(
        self, documents: Sequence[Document], ids: Sequence[int], mixtures: Mixtures, generation: int
    ) -> list[Tags]:
        """`mixtures` has a row for each document and a column for each id. Largest shares first."""
        rows, columns = np.nonzero(mixtures >= SMALLEST_SHARE)
        shares = mixtures[rows, columns].astype(np.float64)
        shares = np.floor(shares / np.bincount(rows, shares)[rows] * 1e4) / 1e4  # so at most 1
        order = np.lexsort((-shares, rows))
        topics = np.asarray(ids, np.int64)[columns[order]].tolist()
        pairs = list(zip(topics, shares[order].tolist(), strict=True))
        starts = np.searchsorted(rows, np.arange(len(documents) + 1)).tolist()
        return [
            Tags(
                generation=generation,
                id=document.id,
                ts=document.ts,
                topics=pairs[first:end],
                tags=self.tags(topics[first]) if first < end else [],
                as_of=self.as_of,
            )
            for document, first, end in zip(documents, starts, starts[1:], strict=False)
        ]
