"""The messages about stories, made a column at a time from the records in the outbox."""

from collections.abc import Iterator, Sequence

import numpy as np

from tidemix.topics.stories.quotes import Quotes
from tidemix.topics.stories.tables import NONE, Change, Records
from tidemix.topics.stories.titles import title
from tidemix_protocol import Story
from tidemix_protocol.arrays import Floats, Integers, Singles
from tidemix_protocol.batch import NO_TIME
from tidemix_protocol.messages import TopicState

TOP_WORDS = 10
STATES: dict[int, TopicState] = {
    Change.NEW: "new",
    Change.GROW: "grow",
    Change.SPLIT: "split",
    Change.MERGE: "merge",
    Change.DIE: "die",
}


def messages(
    changes: Records,
    stories: Records,
    weights: Singles,
    times: Integers,
    quotes: Quotes,
    id_to_word: Sequence[str],
    generation: int,
) -> Iterator[Story]:
    """One for each change, which happened to that story at that time."""
    is_dated = times != NO_TIME
    ats = np.where(is_dated, times, changes["position"])
    starts = np.where(is_dated, stories["since"], stories["first_position"])
    starts = np.where(starts == NO_TIME, ats, np.minimum(starts, ats))
    for change, story, clock, words, examples, sources in zip(
        changes[["kind", "other", "surge", "turn"]].tolist(),
        stories[["id", "documents"]].tolist(),
        zip(is_dated.tolist(), ats.tolist(), starts.tolist(), strict=True),
        _top_words(stories, weights.astype(np.float64), changes["turn"], id_to_word),
        quotes.examples_of(stories),
        quotes.sources_of(stories),
        strict=True,
    ):
        (kind, other, surge, turn), (id_, documents), (dated, at, since) = change, story, clock
        # The first example of a turn is the document that made it.
        quoted = examples if turn == NONE else examples[:1]
        yield Story(
            generation=generation,
            id=id_,
            state=STATES[kind],
            at=at,
            since=since,
            clock="time" if dated else "position",
            parents=[other] if other else [],
            documents=documents,
            surge=round(surge, 1) if surge else None,
            turn=None if turn == NONE else id_to_word[turn],
            title=title([example.snippet for example in quoted if example.snippet], words),
            words=words,
            examples=examples,
            sources=sources,
        )


def _top_words(
    stories: Records, weights: Floats, turns: Integers, id_to_word: Sequence[str]
) -> Iterator[list[tuple[str, float]]]:
    """With their shares of the story's weight. The word of a turn comes first."""
    ranks = np.where((stories["words"] == turns[:, None]) & (weights > 0), -np.inf, -weights)
    order = np.argsort(ranks, axis=1, kind="stable")[:, :TOP_WORDS]
    top = np.take_along_axis(weights, order, axis=1)
    shares = (top / np.maximum(weights.sum(axis=1, keepdims=True), 1.0)).round(4).ravel().tolist()
    ids = np.take_along_axis(stories["words"], order, axis=1).ravel().tolist()
    pairs = list(zip(map(id_to_word.__getitem__, ids), shares, strict=True))
    for row, length in enumerate(np.count_nonzero(top, axis=1).tolist()):
        yield pairs[row * TOP_WORDS : row * TOP_WORDS + length]
