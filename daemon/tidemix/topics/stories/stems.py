"""Words that begin alike count as one: "bombing" and "bombings", "explosion" and "explosión".

Truncation needs no list for each language. The first word to have a stem stands for all that have
it, and messages show whichever of them has lately been used most.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import inner
from tidemix.topics.bags import distinct
from tidemix.topics.stories.tables import Record, Records
from tidemix_protocol.arrays import Mask

STEM_LENGTH = 7  # letters; 5 joins too many unrelated words in English
MOST_VOTES = 4  # by which one spelling can lead, so that another can soon take over

_ACCENTS = dict.fromkeys(range(0x300, 0x370))


def stem(word: str) -> str:
    """
    >>> [stem(word) for word in ("floods", "explosión", "us", "iphone14")]
    ['flood', 'explosi', 'us', 'iphone14']
    """
    if not word.isalpha():
        return word
    if not word.isascii():
        word = unicodedata.normalize("NFC", unicodedata.normalize("NFD", word).translate(_ACCENTS))
    return (word.removesuffix("s") if len(word) > 4 else word)[:STEM_LENGTH]


class Stems:
    """Fills in the `stem` column of the word table."""

    def __init__(self, words: Records) -> None:
        self._words = words
        self._first_with: dict[str, int] = {}

    def admit(self, text: NDArray[np.int32], id_to_word: Sequence[str]) -> None:
        stems = self._words["stem"]
        if not self._first_with:  # as after a restore
            firsts = np.flatnonzero(stems == np.arange(1, len(stems) + 1)).tolist()
            self._first_with = {stem(id_to_word[word]): word for word in firsts}
        used = distinct(text)
        new = used[stems[used] == 0].tolist()
        stems[new] = [self._first_with.setdefault(stem(id_to_word[word]), word) + 1 for word in new]

    def forget(self, is_forgotten: Mask) -> None:
        words = self._words
        words[is_forgotten | (is_forgotten[words["stem"] - 1] & (words["stem"] > 0))] = 0
        misspelled = np.flatnonzero(is_forgotten[words["spelling"]] & (words["votes"] > 0))
        words["votes"][misspelled] = 0
        self._first_with = {key: w for key, w in self._first_with.items() if not is_forgotten[w]}


@inner
def stem_of(words: Records, word: int) -> int:
    return words[word].stem - 1 if words[word].stem else word


@inner
def spelling_of(words: Records, word: int) -> int:
    return words[word].spelling if words[word].votes else word


@inner
def vote_on_spelling(entry: Record, word: int) -> None:
    """The majority vote of Boyer and Moore (1991), among the words that have this stem."""
    if entry.spelling == word or entry.votes <= 1:
        entry.spelling, entry.votes = word, min(entry.votes + 1, MOST_VOTES)
    else:
        entry.votes -= 1
