"""What is usual for each theme, and the two departures from it: death, and a surge.

A theme's *mass* is its part of the documents, and its *support* the sum of its squared fits to
them, before it learns them. Death is a one-sided CUSUM (Page, 1954). For a window of n documents,

    shortfall = max(0, shortfall + FADED · usual support · n - support)

A surge is a mass that a Poisson count at SURGE times the theme's usual rate would not reach.
"""

import numpy as np
from numpy.typing import NDArray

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
    dead, surges = _deaths(lives, start, documents), _surges(lives, documents)
    lives["age"] += 1
    lives["mass"] = lives["support"] = 0
    return dead, surges


def _deaths(lives: Lives, start: int, documents: int) -> Mask:
    """One window proves nothing: a second must confirm it."""
    share, support = lives["mass"] / documents, lives["support"] / documents
    was_fading = lives["shortfall"] > 0
    lives["faded_since"][~was_fading] = start
    faded = np.maximum(
        FADED, FADED_IF_LARGE - NOISE / np.sqrt(lives["usual_share"] * documents + 1)
    )
    bar = faded * np.maximum(lives["usual_support"], MIN_USUAL_SUPPORT)
    fading = (share <= STILL_THERE * lives["usual_share"]) | (support < FADED * MIN_USUAL_SUPPORT)
    lives["shortfall"] = fading * np.maximum(0, lives["shortfall"] + (bar - support) * documents)
    well = lives["shortfall"] == 0
    lives["usual_windows"] += well
    for usual, now in ((lives["usual_share"], share), (lives["usual_support"], support)):
        cap = np.where(lives["usual_windows"] > 3, MAX_RISE * usual + MIN_USUAL_SUPPORT, 1)
        usual[well] += (np.minimum(now, cap) - usual)[well] / lives["usual_windows"][well]
    per_document = lives["usual_support"] + MIN_USUAL_SUPPORT
    per_document /= lives["usual_share"] + MIN_USUAL_SHARE
    return np.asarray(was_fading & (lives["shortfall"] >= DEATH_CUSUM_LIMIT * per_document))


def _surges(lives: Lives, documents: int) -> Floats:
    expected = (lives["recent_mass"] + 1) * documents / (lives["recent_documents"] + 1)
    bar = SURGE * expected + SURGE_Z_SCORE * np.sqrt(SURGE * expected + 1)
    surges = np.where(lives["mass"] > bar, lives["mass"] / expected, 0)
    kept = 1 - 1 / SURGE_MEMORY
    lives["recent_documents"] = kept * lives["recent_documents"] + documents
    lives["recent_mass"] = kept * lives["recent_mass"] + lives["mass"]
    return surges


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
