"""What counts as a word, in any script."""

import re
import unicodedata

import regex

from tidemix.topics.text.markup import plain_text
from tidemix_protocol import Document, limits

END = "\0"  # follows each document where several are one text
SNIPPET_LENGTH = 160
LONGEST_WORD = 40  # longer runs of letters are keys, hashes or noise

_ADDRESS = re.compile(
    r"(?<![a-z0-9])(?:[a-z]++://|www\.|mailto:|data:[a-z]++/)\S*"  # a URL
    r"|(?<![\w.+-])(?:[\w.+-]++@[\w-]++\.[\w.-]+|@\w+)"  # an e-mail address or a handle
    r"|(?<![\w.-])(?:[a-z0-9-]++\.){1,8}"  # a host, with a path or a well-known ending
    r"(?:[a-z]{2,6}/\S*|(?:com|org|net|edu|gov)\b(?:\.[a-z]{2}\b)?)"
)
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]|(?<=i)\u0307", regex.V1)
# No language piles up so many marks, and normalizing them takes quadratic time.
_PILED_MARKS = regex.compile(r"[\p{M}\p{Default_Ignorable_Code_Point}\uff9e\uff9f]{30,}")
# A match is a word if it fills the group. The other branches use up what is not one.
_WORD = regex.compile(
    r"""
      \p{L}++(?<=n)['’]t\b                              # a negated verb: don't
    | (?| (\p{L}{1,3}-[0-9]{1,3}+[a-rt-z]?+)s?          # a model: f-35, gpt-4, su-57
        | (?<![\p{Sc}\p{N}]|\p{N}[.,:/-])               # a number that can be a name: 737,
          (?!(?:19|20)\d\d|\d++(?<=[05]0))              # but not a year, a round number,
          ([1-9][0-9]{2,3}+)(?![.,:/]\p{N}|%|\p{Sc})    # a price or a part of a longer one
        | (\p{L}(?:\.\p{L}){1,8}+|\p{L}{1,2}&\p{L})     # u.s, at&t
        | \p{N}++(?:st|nd|rd|th|am|pm|s|k|m|bn)?        # any other number
        | ([\p{L}\p{N}][\p{L}\p{M}\p{N}]*+)
      ) (?![\p{L}\p{M}\p{N}])
    """,
    regex.VERBOSE,
)


def snippet(document: Document) -> str:
    """The first words of a document, to show as an example."""
    text = document.text or " ".join((document.tokens or ())[:SNIPPET_LENGTH])
    if "<" in text or "&" in text:
        text = plain_text(text)
    # Most texts fill a snippet from little more than its length.
    start = text[: SNIPPET_LENGTH + 50].strip()
    if "  " in start or not start.isprintable():
        start = " ".join(start.split())
    if len(start) <= SNIPPET_LENGTH < len(text) - 50:
        start = " ".join(text.lstrip()[: 8 * SNIPPET_LENGTH].split())
    return start if len(start) <= SNIPPET_LENGTH else start[: SNIPPET_LENGTH - 1].rstrip() + "…"


def fold(text: str) -> str:
    """One spelling for all cases and Unicode forms.

    >>> fold("ＣＡＦÉ Straße")
    'café strasse'
    """
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", _PILED_MARKS.sub("", text)).casefold()
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", folded)).replace("\u2010", "-")


def words_in(text: str) -> list[str]:
    """The words of folded text, without addresses, @handles, quantities and single letters.

    >>> words_in("u.s. h1n1 cases on the 737 don't pass 1,000: https://t.co/x")
    ['u.s', 'h1n1', 'cases', 'on', 'the', '737', 'pass']
    """
    if text.isalpha():
        return [text] if 1 < len(text) <= LONGEST_WORD else []
    if "." in text or ":" in text or "@" in text:
        text = _ADDRESS.sub(" ", text)
    words = [word for word in _WORD.findall(text) if 1 < len(word) <= LONGEST_WORD]
    return words[: limits.DOCUMENT_WORDS]
