"""What is usual for each theme, and the two departures from it: death, and a surge.

A theme's *mass* is its part of the documents, and its *support* the sum of its squared fits to
them, before it learns them. Death is a one-sided CUSUM (Page, 1954). For a window of n documents,

    shortfall = max(0, shortfall + FADED · usual support · n - support)

A surge is a mass that a Poisson count at SURGE times the theme's usual rate would not reach.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidemix.kernel import inner, kernel
from tidemix_protocol.arrays import Floats, Mask

FADED = 0.3  # of its usual support; higher takes a lull for a death
FADED_IF_LARGE = 0.55  # a theme of n documents a window varies less, so for it that may be this,
NOISE = 0.7  # less this over √n
STILL_THERE = 0.7  # of its usual share; a surge makes its words common, so that it fits less well
MIN_USUAL_SUPPORT, MIN_USUAL_SHARE = 0.001, 0.002  # so that a theme cannot dwindle for ever
DEATH_CUSUM_LIMIT = 5.0  # the documents whose support it must fall short by; small themes take long
MAX_RISE = 1.5  # a surge counts as so many times the usual, so that its end is no death
BIRTH_SIZE = 0.25  # of a theme's size in the documents that it was made from, which flatter it

SURGE = 2.0  # times its recent share
SURGE_Z_SCORE = 3.0  # beyond that; lower marks the luck of small themes
SURGE_MEMORY = 10  # the recent share is that of about so many windows

LIFE = np.dtype(
    [
        ("story", np.int64),  # the one that seeded it, or 0
        ("provisional", np.bool_),  # it is one of the opening themes
        ("age", np.int64),  # in windows
        ("mass", np.float64),  # these two are of the window that is being filled
        ("support", np.float64),
        ("usual_windows", np.float64),  # how many windows the next two are the means of
        ("usual_share", np.float64),
        ("usual_support", np.float64),  # for each document of the stream
        ("shortfall", np.float64),
        ("faded_since", np.int64),  # the start of the window in which the shortfall began
        ("recent_documents", np.float64),  # a fading count of the stream's documents in its life
        ("recent_mass", np.float64),  # and of its part of them
    ]
)
Lives = NDArray[np.void]
"""A LIFE record for each column of the LDA tables."""


def add_periods(lives: Lives, mass: Floats, support: Floats) -> None:
    """Both are [period, theme]. They are added in turn, so that grouping changes no rounding."""
    for name, values in (("mass", mass), ("support", support)):
        lives[name] = np.concatenate([[lives[name]], values]).cumsum(0)[-1]


def end_window(lives: Lives, start: int, documents: int) -> tuple[Mask, Floats]:
    """Returns which themes are proven dead, and each one's surge: times its recent share, or 0."""
    dead, surges = np.zeros(len(lives), bool), np.zeros(len(lives))
    _end_window(lives, start, documents, dead, surges)
    return dead, surges


@kernel
def _end_window(lives: Lives, start: int, documents: int, dead: Mask, surges: Floats) -> None:
    for column in range(len(lives)):
        life = lives[column]
        dead[column], surges[column] = _is_dead(life, start, documents), _surge(life, documents)
        life.age += 1
        life.mass = life.support = 0


@inner
def _is_dead(life: Any, start: int, documents: int) -> bool:
    """One window proves nothing: a second must confirm it."""
    share, support, was_fading = life.mass / documents, life.support / documents, life.shortfall > 0
    if not was_fading:
        life.faded_since = start
    faded = max(FADED, FADED_IF_LARGE - NOISE / np.sqrt(life.usual_share * documents + 1))
    bar = faded * max(life.usual_support, MIN_USUAL_SUPPORT)
    fading = share <= STILL_THERE * life.usual_share or support < FADED * MIN_USUAL_SUPPORT
    life.shortfall = max(0.0, life.shortfall + (bar - support) * documents) if fading else 0.0
    if not life.shortfall:
        life.usual_windows += 1
        life.usual_share = _mean(life.usual_share, share, life.usual_windows)
        life.usual_support = _mean(life.usual_support, support, life.usual_windows)
    per_document = (life.usual_support + MIN_USUAL_SUPPORT) / (life.usual_share + MIN_USUAL_SHARE)
    return bool(was_fading and life.shortfall >= DEATH_CUSUM_LIMIT * per_document)


@inner
def _mean(usual: float, now: float, windows: float) -> float:
    """Of so many windows, of which the last has `now`."""
    most = MAX_RISE * usual + MIN_USUAL_SUPPORT if windows > 3 else 1.0
    return usual + (min(now, most) - usual) / windows


@inner
def _surge(life: Any, documents: int) -> float:
    expected = (life.recent_mass + 1) * documents / (life.recent_documents + 1)
    bar = SURGE * expected + SURGE_Z_SCORE * np.sqrt(SURGE * expected + 1)
    kept = 1 - 1 / SURGE_MEMORY
    life.recent_documents = kept * life.recent_documents + documents
    life.recent_mass = kept * life.recent_mass + life.mass
    return float(life.mass / expected) if life.mass > bar else 0.0


def begin_life(life: np.void, mass: float, support: float, documents: int) -> None:
    """Start a theme's record from the period in which it began.

    One that a story has seeded is held to its first size, or it would live on as whatever came
    after the story.
    """
    life["recent_mass"], life["recent_documents"] = mass, documents
    life["usual_windows"] = 1
    if life["story"]:
        life["usual_share"] = BIRTH_SIZE * mass / documents
        life["usual_support"] = BIRTH_SIZE * support / documents
