"""What the themes store besides their LDA. The names of the fields are part of the format."""

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from tidemix.topics.bags import BagsState


class WindowState(Struct):
    bags: BagsState
    facts: NDArray[np.void]  # `themes.windows.FACTS`


class DetectorState(Struct):
    recent: WindowState
    bounds: list[int]  # of its windows
    pending: WindowState
    cut_from: int
    completed: int
    unsearched: int
    merged: list[tuple[int, int]] = field(default_factory=list)


class ThemesState(Struct):
    lives: NDArray[np.void]  # `themes.lives.LIFE`
    story_titles: dict[int, str]
    last_size: int
    next_id: int
    detector: DetectorState
