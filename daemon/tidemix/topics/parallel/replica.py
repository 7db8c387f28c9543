"""A worker's part: words and mixtures for the documents of its partitions."""

import html
from itertools import chain, repeat

import numpy as np

from tidemix.learner import Accumulator, Learned, Origin
from tidemix.state.checkpoint import Checkpoint
from tidemix.state.parts import Parts
from tidemix.topics.engine import new_topics
from tidemix.topics.guesses import Guessed, pack_guesses
from tidemix.topics.lda.online_em import UNFITTED
from tidemix.topics.parallel.fits import Fits
from tidemix.topics.settings import TopicSettings
from tidemix.topics.stories.figures import are_tabular
from tidemix.topics.text.corpus import Corpus, chunks
from tidemix.topics.text.keys import Keys, keys_of
from tidemix.topics.text.spelling import snippet
from tidemix.topics.text.state import VocabularyState
from tidemix.topics.text.tokenizer import Tokenizer
from tidemix.topics.topic_set import TopicSetState
from tidemix_protocol import Document

_UNKNOWN = -1


class _Model(Parts):
    count: int | None
    vocabulary: VocabularyState
    topics: TopicSetState


class _Followed(Parts):
    """What a replica reads of `StoredTopics`. plan.py names the same parts."""

    model: _Model


class Cutter:
    """A tokenizer that outlasts each copy of the model, since its cache is most of its speed."""

    def __init__(self, settings: TopicSettings) -> None:
        self._lists = settings.stop_words, settings.keep_words
        self._tokenizer, self._keys = Tokenizer(*self._lists), keys_of([])

    def cut(self, documents: list[Document]) -> tuple[list[str], Keys, Corpus]:
        """The words that they use, the keys of those, and the documents as indexes into both."""
        if self._tokenizer.full:
            self._tokenizer = Tokenizer(*self._lists, self._tokenizer.languages)
            self._keys = keys_of([])
        parts, words = list(map(self._tokenizer.cut, chunks(documents))), self._tokenizer.words
        self._keys = np.concatenate([self._keys, keys_of(words[len(self._keys) :])])
        tokens = np.concatenate([part.words for part in parts])
        starts = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        indexes = np.zeros(len(words), np.int32)
        indexes[tokens] = 1
        used = np.flatnonzero(indexes)
        indexes[used] = np.arange(len(used))
        corpus = Corpus(indexes.take(tokens), starts)
        return list(map(words.__getitem__, used.tolist())), self._keys[used], corpus


class TopicReplica(Accumulator[list[Document], Fits]):
    def __init__(self, settings: TopicSettings, cutter: Cutter, checkpoint: Checkpoint) -> None:
        self._settings, self._cutter = settings, cutter
        self._topics, self._ids = new_topics(settings), {}
        stored = checkpoint.learner(_Followed)
        if stored and stored.model.count == settings.count:  # else the owner stops, and says why
            self._topics.restore(stored.model.topics)
            words = stored.model.vocabulary.words
            self._ids = dict(zip(words, range(len(words)), strict=True))
        self._version = self._topics.version
        self._documents: list[Document] = []

    def accumulate(self, records: list[Document], origin: Origin) -> Learned:
        self._documents += records
        return Learned()

    def take_delta(self, all_read: bool) -> Fits:
        documents, self._documents = self._documents, []
        words, keys, corpus = self._cutter.cut(documents)
        ids = np.fromiter(map(self._ids.get, words, repeat(_UNKNOWN)), np.int32, len(words))
        tokens = ids.take(corpus.words)
        known = Corpus(tokens, corpus.starts).keep(tokens != _UNKNOWN)
        mixtures = self._topics.learn_in_copy(known)
        # If most of a document's words are news to this copy, its fit is worth nothing.
        mixtures.coverage[2 * known.lengths <= corpus.lengths] = UNFITTED
        guesses, tabular = pack_guesses(mixtures, self._version), are_tabular(documents).tolist()
        return Fits(
            tokens=corpus.words.astype(np.min_scalar_type(len(words))),
            starts=corpus.starts,
            keys=keys,
            spelling="".join(words),
            word_starts=np.fromiter(chain([0], map(len, words)), np.int32).cumsum(dtype=np.int32),
            documents=list(map(self._short, documents, guesses, tabular)),
        )

    def _short(self, document: Document, guess: bytes, tabular: bool) -> Guessed:
        # The owner takes the text for markup once more.
        text = html.escape(snippet(document), quote=False) if self._settings.snippets else ""
        return Guessed(
            text, document.ts, document.id, document.url, None, document.source, guess, tabular
        )
