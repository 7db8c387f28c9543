"""The topic learner as notebooks use it: texts in, messages out."""

from collections.abc import Iterable, Iterator

from tidemix.topics.engine import Outcomes, TopicEngine
from tidemix.topics.gibbslda import Export, File, Matrix
from tidemix.topics.listing import Report
from tidemix.topics.text.corpus import chunks
from tidemix_protocol import Document, Evolution, Story, Tags
from tidemix_protocol.errors import TidemixError

Documents = Iterable[Document | str]
Messages = list[Evolution | Tags | Story]


class TopicModel(TopicEngine):
    """Learns document by document: neither batch cuts nor a restore change what it says.

    >>> from tidemix.topics.settings import TopicSettings
    >>> model = TopicModel(TopicSettings(period=2, count=1))
    >>> [period] = model.learn(["Oil prices rise", "OPEC cuts oil output", "Wheat falls"])
    >>> period.documents, period.topics[0].words[0][0]
    (2, 'oil')
    >>> [(period.start, period.end) for period in model.close()]
    [(2, 3)]
    """

    def learn(self, documents: Documents, stories: bool = False) -> Messages:
        """Returns the periods that have closed and, with `topics.tags`, the documents' tags.

        With `stories`, it also returns what has happened to the stories.
        """
        messages = _messages(self.advance(_listed(documents)))
        return messages if stories else [m for m in messages if not isinstance(m, Story)]

    def close(self) -> Messages:
        """End the input: learn what is held back, and close the last period."""
        return _messages(self.finish())

    def infer(self, documents: Documents) -> list[Tags]:
        """Tag the documents, and learn nothing."""
        tags: list[Tags] = []
        for chunk in chunks(_listed(documents)):
            tokens = self._vocabulary.tokenize(chunk, learn=False)
            corpus = self._vocabulary.known(tokens)
            stories = self._stories.infer(corpus, tokens.lengths - corpus.lengths)
            tags += self._tagger.tag(chunk, self._topics, self._topics.infer(corpus), *stories)
        return tags

    def topic_words(self) -> tuple[list[int], list[str], Matrix]:
        """The live topics' ids, the words, and a row of word probabilities for each topic."""
        ids, phi = list(self._topics.ids.values()), self._topics.phi()
        if not len(ids):
            raise TidemixError("There are no live topics yet. Learn more, and let a period close.")
        words = self._vocabulary.id_to_word[: phi.shape[1]]
        phi = phi[:, [id_ for id_, word in enumerate(words) if word]]
        return ids, list(filter(None, words)), phi / phi.sum(axis=1, keepdims=True)

    def export(self, batches: Iterable[Documents] | None = None) -> Iterator[File]:
        """The GibbsLDA++ files as names and lines. A name that comes again continues its file."""
        export = Export(self.settings, *self.topic_words(), self._vocabulary.id_to_word)
        count = 0
        for batch in batches or ():
            for chunk in chunks(_listed(batch)):
                corpus = self._vocabulary.look_up(chunk)
                yield from export.documents(corpus, self._topics.theta(corpus))
                count += corpus.size
        yield from export.model(self.documents if batches is None else count)


def _messages(outcomes: Outcomes) -> Messages:
    return [each.message() if isinstance(each, Report) else each for each in outcomes]


def _listed(documents: Documents) -> list[Document]:
    if isinstance(documents, str):
        raise TypeError("Pass a list of texts: one string would be taken letter by letter.")
    return [Document(each) if isinstance(each, str) else each for each in documents]
