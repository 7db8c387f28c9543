"""The words that are known, and their ids."""

from collections.abc import Sequence

import numpy as np

from tidemix.topics import stop_words
from tidemix.topics.corpus import Corpus
from tidemix.topics.settings import TopicSettings
from tidemix.topics.spelling import fold, spaced, words_in
from tidemix_protocol import Document


class Vocabulary:
    """Gives each word an id when it is first met."""

    def __init__(self, settings: TopicSettings) -> None:
        self.spell: list[str] = []
        self._ids: dict[str, int] = {}
        self._stop = {fold(word) for word in (*stop_words.built_in(), *settings.stop_words)}

    def encode(self, documents: Sequence[Document]) -> Corpus:
        """The documents as word ids."""
        words: list[int] = []
        starts = [0]
        for document in documents:
            tokens = document.tokens
            if tokens is None:
                tokens = [w for w in words_in(spaced(document.text)) if w not in self._stop]
            words += [self._ids.setdefault(token, len(self._ids)) for token in tokens]
            starts.append(len(words))
        self.spell = list(self._ids)
        return Corpus(np.array(words, np.int32), np.array(starts, np.int64))
