"""From a document to pieces of text, and from one piece to its words."""

import re
import string
from collections.abc import Iterable
from typing import NamedTuple

import regex

from tidemix.topics.text import stop_words
from tidemix.topics.text.chinese import has_chinese, segment, simplify
from tidemix.topics.text.language import ENGLISH
from tidemix.topics.text.markup import plain_text
from tidemix.topics.text.spelling import END, LONGEST_WORD, fold, words_in
from tidemix_protocol import limits

# English stop words that are names in capitals. Others, such as "NOT", are only stressed.
ALWAYS_NAMES = ("WHO", "US")
ACRONYM_LENGTH = 3  # a longer stop word in capitals is stressed too
SHORT_WORD = 4  # stop words of up to so many plain letters are common by chance, and as names
EVERY_LANGUAGE = (1 << len(stop_words.LANGUAGES)) - 1

_LETTERS = regex.compile(r"[\p{L}\p{M}]++")
_CUT_OFF = re.sub("[/%+#$]", "", string.punctuation)  # what TokenCache trims from a piece


class Analysis(NamedTuple):
    """What one piece of text holds. All numbers are masks, with a bit for each language."""

    words: list[str]
    stop_word_in: list[int]  # for each word, the languages in which it is dropped
    strong: int = 0  # as in language.EVIDENCE
    weak: int = 0
    doubtful: int = 0
    acronym: bool = False  # its stop words are names, unless it stands in a line of capitals


class Analyzer:
    """Applies the built-in stop words, and the user's own words to drop and to keep."""

    def __init__(self, own_stop_words: Iterable[str], keep_words: Iterable[str]) -> None:
        kept = {part.rstrip(_CUT_OFF) for word in keep_words for part in fold(word).split()} - {""}
        self.own_stop_words = {fold(word) for word in own_stop_words} - kept
        self.keeps_numbers = not all(any(map(str.isalpha, word)) for word in kept)
        own = [words_in(segment(word)) for word in self.own_stop_words]
        self._unwanted = self.own_stop_words.union(*own)
        self._always_dropped = stop_words.always_dropped()
        self._languages = stop_words.languages_by_word()
        self._special = self._always_dropped.union(self._unwanted, self._languages, kept)
        self._kept = _any_of(kept, r"(?<![\w@/.])", r"(?![\w@/+#]|[.,]\w)")
        self._kept_chinese = _any_of(filter(has_chinese, kept))

    def spaced(self, texts: list[str]) -> str:
        """The plain texts, each followed by END, with spaces between Chinese words."""
        texts = [plain_text(text) if "<" in text or "&" in text else text for text in texts]
        texts = [text.replace(END, " ") if END in text else text for text in texts]
        if rows := [row for row, text in enumerate(texts) if not text.isascii()]:
            segmented = self._segment(END.join([texts[row] for row in rows]))
            for row, text in zip(rows, segmented.split(END), strict=True):
                texts[row] = text
        return END.join([*texts, ""])

    def _segment(self, text: str) -> str:
        parts = self._kept_chinese.split(text) if self._kept_chinese else [text]
        # Every other part is a word to keep.
        return " ".join(part if n % 2 else segment(part) for n, part in enumerate(parts))

    def plain_words(self, pieces: list[str]) -> list[str]:
        """For each piece, its word if it is just one that no list names, or "" to `analyse` it."""
        folded = simplified = _fold_all(pieces)
        if has_chinese(joined := END.join(folded)):
            simplified = simplify(joined).split(END)
        special = self._special
        return [
            word
            if word.isalpha()
            and 1 < len(word) <= LONGEST_WORD
            and not (word in special or simple in special)
            else ""
            for word, simple in zip(folded, simplified, strict=True)
        ]

    def analyse(self, piece: str) -> Analysis:
        folded = fold(piece)
        if self._kept is None and not has_chinese(folded):
            found = words_in(folded)
            if self._special.isdisjoint(found):
                return Analysis(found, [0] * len(found))
        words: list[str] = []
        stop_word_in: list[int] = []
        strong = weak = doubtful = 0
        acronym = False
        for n, part in enumerate(self._kept.split(folded) if self._kept else [folded]):
            for word in [part] if n % 2 else words_in(part):
                languages = self._languages.get(word, 0)
                written = _as_written(word, piece) if languages else word
                capitals = written.isupper() and len(word) <= ACRONYM_LENGTH
                if n % 2 or (written in ALWAYS_NAMES and word not in self._unwanted):
                    languages = 0
                elif word in self._unwanted:
                    continue
                elif written == "IT":
                    languages, acronym = EVERY_LANGUAGE, True
                elif word in self._always_dropped:
                    strong |= languages & 1 << ENGLISH
                    doubtful |= languages
                    continue
                elif _is_traditional_stop_word(word):
                    continue
                elif word in stop_words.homographs():
                    doubtful |= languages
                elif len(word) > SHORT_WORD or not word.isascii():
                    strong |= languages
                elif written.istitle():
                    doubtful |= languages
                else:
                    weak |= languages
                words.append(word)
                stop_word_in.append(languages)
                acronym |= capitals
        return Analysis(words, stop_word_in, strong, weak, doubtful, acronym)


def _fold_all(pieces: list[str]) -> list[str]:
    others = iter(fold(END.join([piece for piece in pieces if not piece.isascii()])).split(END))
    return [piece.lower() if piece.isascii() else next(others) for piece in pieces]


def _is_traditional_stop_word(word: str) -> bool:
    return simplify(word) in stop_words.always_dropped()


def _as_written(word: str, piece: str) -> str:
    """The word in the case that it has in the piece."""
    if len(piece) == len(word):
        return piece
    if len(piece) > limits.NAME_LENGTH:  # a search for each of its words would take quadratic time
        return word
    return next((run for run in _LETTERS.findall(piece) if fold(run) == word), word)


def _any_of(words: Iterable[str], before: str = "", after: str = "") -> re.Pattern[str] | None:
    longest_first = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(f"{before}({longest_first}){after}") if longest_first else None
