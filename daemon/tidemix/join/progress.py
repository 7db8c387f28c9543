"""How far in event time a partition has come, judged so that no stray date moves it."""

import numpy as np

from tidemix_protocol.arrays import Integers
from tidemix_protocol.batch import NO_TIME

_RECENT = 1000
# While more is coming, so many clicks in a row must have passed a time.
_WITNESSES = 5


class Progress:
    """The times of a partition's latest records."""

    def __init__(self) -> None:
        self._times: Integers = np.empty(0, np.int64)

    def __bool__(self) -> bool:
        return bool(len(self._times))

    def add(self, times: Integers) -> None:
        self._times = np.concatenate([self._times, times[-_RECENT:]])[-_RECENT:]

    def typical(self) -> int:
        return _quantile(self._times, 0.5)

    def has_leapt(self, window: int) -> bool:
        """Whether the last record alone is over a window ahead."""
        return bool(self and self._times[-1] - self._times[-_WITNESSES:].min() > window)

    def watermark(self, settled: bool, window: int) -> int:
        """A time before which no more records are expected. `settled`: none is on its way.

        It trails the newest time by twice the usual step back, and at most by `window`.
        """
        if not self:
            return int(NO_TIME)
        newest = self._times[-1] if settled else self._times[-_WITNESSES:].min()
        steps_back = np.append(self._times[:-1] - self._times[1:], 0)
        return int(newest - min(2 * max(_quantile(steps_back, 0.99), 0), window))


def _quantile(values: Integers, share: float) -> int:
    """NumPy's own takes ten times as long, and this is asked for at every poll."""
    return int(np.sort(values)[int(share * (len(values) - 1))])
