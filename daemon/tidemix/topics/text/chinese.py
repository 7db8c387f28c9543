"""Word segmentation for Chinese, in simplified or traditional characters, by jieba."""

import re
from collections.abc import Callable
from functools import cache
from typing import cast

import numpy as np
from numpy.typing import NDArray

from tidemix.topics.text.spelling import END

CodePoints = NDArray[np.uint32]

_HAN_RANGES = ((0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x323AF))
_CHINESE = re.compile(f"[{''.join(f'{first:c}-{last:c}' for first, last in _HAN_RANGES)}]")
# Whole documents, so few that their words stay in the processor's cache.
_PART = re.compile(f".{{1,16000}}[^{END}]*{END}?", re.DOTALL)
_PUNCTUATION = "，。、；：！？“”《》（）"
_OTHER, _HAN, _MARK = range(3)


def has_chinese(text: str) -> bool:
    return not text.isascii() and _CHINESE.search(text) is not None


def segment(text: str) -> str:
    """The text with spaces around its Chinese words, and in place of Chinese punctuation.

    >>> segment("半導體營收。Q3").split()
    ['半導體', '營收', 'Q3']
    """
    if text.isascii():
        return text
    return "".join(map(_segment, _PART.findall(text)))


def _segment(text: str) -> str:
    codes, space = _code_points(text), np.uint32(ord(" "))
    kinds = _kinds().take(codes, mode="clip")
    codes, han = np.where(kinds == _MARK, space, codes), kinds == _HAN
    if han.any():
        # jieba is given all runs of Han at once, each with one character after it to end it.
        places = np.flatnonzero(han | np.append(False, han[:-1]))
        # Its dictionary is simplified, so a simplified copy shows where to cut the original.
        words = _jieba_cut()(_text(_simplified().take(codes[places], mode="clip")))
        lengths = np.fromiter(map(len, words), np.intp, len(words))
        codes = np.insert(codes, places[lengths.cumsum() - lengths], space)
    return _text(codes)


def simplify(text: str) -> str:
    """The text in simplified characters, one for one."""
    if not has_chinese(text):
        return text
    codes = _code_points(text)
    han = _kinds().take(codes, mode="clip") == _HAN
    return _text(np.where(han, _simplified().take(codes, mode="clip"), codes))


def _code_points(text: str) -> CodePoints:
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)


def _text(codes: CodePoints) -> str:
    return str(codes.data, "utf-32-le")


@cache
def _jieba_cut() -> Callable[[str], list[str]]:
    import rjieba  # its dictionary takes time and memory, which other languages are spared

    return cast(Callable[[str], list[str]], rjieba.cut)


@cache
def _kinds() -> NDArray[np.uint8]:
    """By code point. The last entry stands for all higher ones."""
    kinds = np.full(_HAN_RANGES[-1][1] + 2, _OTHER, np.uint8)
    for first, last in _HAN_RANGES:
        kinds[first : last + 1] = _HAN
    kinds[_code_points(_PUNCTUATION)] = _MARK
    return kinds


@cache
def _simplified() -> CodePoints:
    """By code point, OpenCC's simplified form of a Han character, and a line break for others."""
    from opencc import OpenCC

    forms = np.where(_kinds() == _HAN, np.arange(len(_kinds())), ord("\n")).astype(np.uint32)
    first, last = _HAN_RANGES[0]
    # Line breaks keep OpenCC from reading neighbours as a phrase.
    converted = OpenCC("t2s").convert("\n".join(map(chr, range(first, last + 1))))
    forms[first : last + 1] = _code_points(converted)[::2]
    return forms
