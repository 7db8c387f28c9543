"""The period that suits a file, for a store whose user has named none."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from tidemix.event_time import DAY, HOUR, MINUTE
from tidemix.topics.periods.calendar import FIRST_MONDAY, MILLISECOND
from tidemix_protocol.arrays import Integers

# With fewer documents to a period, its shares are mostly noise.
FEWEST_DOCUMENTS = 30
# More periods than this are too many to draw or to read.
MOST_PERIODS = 2000

_NUMBERINGS: dict[str, Callable[[Integers], Integers]] = {
    "1h": lambda local: local // HOUR,
    "1d": lambda local: local // DAY,
    "1w": lambda local: (local - FIRST_MONDAY) // (7 * DAY),
    "1mo": lambda local: local.astype("datetime64[ms]").astype("datetime64[M]").astype(np.int64),
}


def suitable_period(documents: Mapping[int, int], zone: ZoneInfo) -> str:
    """The shortest of 1h, 1d, 1w and 1mo that the documents fill.

    `documents` counts them by time, in epoch milliseconds. A period is too short if the typical one
    has few documents, or is followed by an empty one. It is never so long that there is only one.
    """
    local, counts = _local(np.fromiter(documents, np.int64), zone), list(documents.values())
    names = list(_NUMBERINGS)
    if (local % DAY < MINUTE).all():
        names.remove("1h")  # they are dates
    chosen = names[0]
    for name in names:
        filled, period = np.unique(_NUMBERINGS[name](local), return_inverse=True)
        if len(filled) < 2:
            break
        chosen = name
        followed = np.count_nonzero(np.diff(filled) == 1)
        full = np.median(np.bincount(period, counts)) >= FEWEST_DOCUMENTS
        if full and 2 * followed >= len(filled) - 1 and len(filled) <= MOST_PERIODS:
            break
    return chosen


def _local(times: Integers, zone: ZoneInfo) -> Integers:
    """The times on the zone's clock. Only on a day when that is changed is each one looked up."""

    def offsets(times: Integers) -> Integers:
        moments = (datetime.fromtimestamp(time / 1000, zone) for time in times.tolist())
        return np.array([(one.utcoffset() or timedelta()) // MILLISECOND for one in moments], int)

    days, day = np.unique(times // DAY * DAY, return_inverse=True)
    offset, at_end = offsets(days)[day], offsets(days + DAY - 1)[day]
    changed = offset != at_end
    offset[changed] = offsets(times[changed])
    return np.asarray(times + offset)
