"""The words that the model knows: any word may join, and the rarest leave to make room."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tidemix.topics.bags import distinct
from tidemix.topics.settings import TopicSettings
from tidemix.topics.text.corpus import Corpus, Tokens
from tidemix.topics.text.keys import KeyedCorpus
from tidemix.topics.text.language import Languages
from tidemix.topics.text.state import VocabularyState
from tidemix.topics.text.tokenizer import Tokenizer
from tidemix_protocol import Document
from tidemix_protocol.arrays import Integers
from tidemix_protocol.errors import SettingError

EVICTED = 0.25  # of a full vocabulary; more means fewer evictions, and more rare words lost
UNKNOWN = -1


class Vocabulary:
    """Ids go to words in the order of their first use. A free id has an empty word."""

    def __init__(self, settings: TopicSettings) -> None:
        self._settings = settings
        self.id_to_word: list[str] = []
        self._ids: dict[str, int] = {}
        self._free: list[int] = []
        self._tokenizer = Tokenizer(settings.stop_words, settings.keep_words)
        self._id_of_token = np.empty(0, np.int32)

    def __len__(self) -> int:
        return len(self._ids)

    @property
    def full(self) -> bool:
        return len(self._ids) >= self._settings.vocabulary

    def tokenize(self, documents: Sequence[Document], learn: bool = True) -> Tokens:
        """The documents' words. Pass each document that is learned once, in order."""
        return self._with_ids(self._roomy_tokenizer().cut(documents, learn))

    def number(self, rows: Sequence[tuple[KeyedCorpus, int]]) -> Tokens:
        """`tokenize` for documents that another tokenizer has cut."""
        return self._with_ids(self._roomy_tokenizer().renumber(rows))

    def _roomy_tokenizer(self) -> Tokenizer:
        if self._tokenizer.full:
            settings, languages = self._settings, self._tokenizer.languages
            self._tokenizer = Tokenizer(settings.stop_words, settings.keep_words, languages)
            self._id_of_token = np.empty(0, np.int32)
        return self._tokenizer

    def _with_ids(self, tokens: Tokens) -> Tokens:
        if new := self._tokenizer.words[len(self._id_of_token) :]:
            ids = np.fromiter(map(self._ids.get, new, repeat(UNKNOWN)), np.int32, len(new))
            self._id_of_token = np.concatenate([self._id_of_token, ids])
        return tokens

    def admit(self, tokens: Tokens) -> Iterator[Corpus]:
        """The documents as ids, in parts. When one leaves the vocabulary `full`, call `evict`.

        A part ends with the document that fills it, whatever the batch, and that document goes
        without the words that found no room.
        """
        while tokens.size:
            part = tokens.part(0, self._admit(tokens))
            yield self.known(part)
            tokens = tokens.part(part.size, tokens.size)

    def look_up(self, documents: Sequence[Document]) -> Corpus:
        """The documents as ids, without the words that are not known."""
        return self.known(self.tokenize(documents, learn=False))

    def evict(self, weights: NDArray[np.floating[Any]]) -> Integers:
        """Free the ids that weigh least, and return them. Those beyond `weights` weigh 0."""
        weights = np.pad(weights, (0, len(self.id_to_word)))[: len(self.id_to_word)]
        rarest = np.argsort(weights, kind="stable")[: int(EVICTED * len(self.id_to_word))]
        evicted = np.sort(rarest)
        self._free = evicted[::-1].tolist()
        for free in self._free:
            del self._ids[self.id_to_word[free]]
            self.id_to_word[free] = ""
        self._id_of_token[np.isin(self._id_of_token, evicted)] = UNKNOWN
        return evicted

    def _admit(self, tokens: Tokens) -> int:
        """Give ids to new words while there is room. Returns the number of documents reached."""
        used, room = distinct(tokens.words), self._settings.vocabulary - len(self._ids)
        unknown = used[self._id_of_token.take(used) == UNKNOWN]
        if not len(unknown):
            return tokens.size
        new = unknown[:room].tolist()
        words = list(map(self._tokenizer.words.__getitem__, new))
        reused = [self._free.pop() for _ in new[: len(self._free)]]
        ids = [*reused, *range(len(self.id_to_word), len(self.id_to_word) + len(new) - len(reused))]
        for id_, word in zip(reused, words, strict=False):
            self.id_to_word[id_] = word
        self.id_to_word += words[len(reused) :]
        self._ids.update(zip(words, ids, strict=True))
        self._id_of_token[new] = ids
        if not self.full:
            return tokens.size
        return int(np.searchsorted(tokens.starts, np.argmax(tokens.words == new[-1]), "right"))

    def known(self, tokens: Tokens) -> Corpus:
        """The tokens as ids, without the words that are not known."""
        ids = self._id_of_token.take(tokens.words)
        corpus, known = Corpus(ids, tokens.starts), ids != UNKNOWN
        return corpus if known.all() else corpus.keep(known)

    def state(self) -> VocabularyState:
        return VocabularyState(list(self.id_to_word), self._tokenizer.languages.recent_by_code())

    @classmethod
    def restore(cls, state: VocabularyState, settings: TopicSettings) -> Self:
        if len(state.words) > settings.vocabulary:
            raise SettingError(
                f"topics.vocabulary is {settings.vocabulary}, but the stored model has grown to "
                f"{len(state.words)} words. Raise it, or start afresh with "
                "`tidemix reset topics` or a new store."
            )
        vocabulary = cls(settings)
        vocabulary._tokenizer.languages = Languages.of(state.languages)
        vocabulary.id_to_word = id_to_word = list(state.words)
        vocabulary._ids = {word: id_ for id_, word in enumerate(id_to_word) if word}
        vocabulary._free = [id_ for id_, word in enumerate(id_to_word) if not word][::-1]
        return vocabulary
