"""Where periods begin and end on the calendar. Times are epoch milliseconds."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from tidemix.durations import MONTH
from tidemix.event_time import DAY, HOUR, MINUTE
from tidemix.topics.settings import TopicSettings

MILLISECOND = timedelta(milliseconds=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FIRST_MONDAY = 4 * DAY
REACH = 90 * DAY  # the longest gap that is believed without later documents to confirm it
DATED = range(-700_000 * DAY, 2_900_000 * DAY)  # times that `datetime` can hold


class Calendar:
    """Periods follow the local clock, so a day is 23 or 25 hours long when that is changed.

    >>> paris = Calendar(timedelta(days=1), TopicSettings(timezone="Europe/Paris"))
    >>> start, end = paris.period_of(1_774_785_600_000)
    >>> (end - start) / HOUR
    23.0
    """

    def __init__(self, period: timedelta, settings: TopicSettings) -> None:
        self.length = period // MILLISECOND
        self.lateness = min(self.length // 10, MINUTE)
        if settings.lateness is not None:
            self.lateness = settings.lateness // MILLISECOND
        self.reach = max(REACH, 3 * self.length) + self.lateness
        self._zone = ZoneInfo(settings.timezone)
        fixed = self._zone.utcoffset(None)  # as in UTC, whose clock is never changed
        self._fixed_offset = None if fixed is None else fixed // MILLISECOND
        self._months = 0 if period % MONTH else period // MONTH
        self._origin = 0 if self.length % (7 * DAY) else FIRST_MONDAY
        self._last = (0, 0)

    def period_of(self, time: int) -> tuple[int, int]:
        """The start and end of the period that holds `time`."""
        if not self._last[0] <= time < self._last[1]:
            self._last = self._month_edges(time) if self._months else self._edges(time)
        return self._last

    def _edges(self, time: int) -> tuple[int, int]:
        if (offset := self._fixed_offset) is None:
            offset = self._offset(_date(time).astimezone(self._zone))
        local = time + offset - (time + offset - self._origin) % self.length
        # The hour that comes twice in autumn has periods of its own.
        if self._fixed_offset is not None or self.length <= HOUR:
            return local - offset, local - offset + self.length
        edges = [self._instant(local + step * self.length) for step in range(-1, 3)]
        start = max((edge for edge in edges if edge <= time), default=time)
        return start, min((edge for edge in edges if edge > time), default=time + self.length)

    def _month_edges(self, time: int) -> tuple[int, int]:
        """Months count from a January, so `3mo` gives quarters and `12mo` years."""
        local = _date(time).astimezone(self._zone)
        first = (12 * local.year + local.month - 1) // self._months * self._months
        start, end = (
            (datetime(month // 12, month % 12 + 1, 1, tzinfo=self._zone) - EPOCH) // MILLISECOND
            for month in (first, first + self._months)
        )
        return (start, end) if start <= time < end else (time, time + self.length)

    def _instant(self, local: int) -> int:
        return local - self._offset(_date(local).replace(tzinfo=self._zone))

    @staticmethod
    def _offset(moment: datetime) -> int:
        return (moment.utcoffset() or timedelta()) // MILLISECOND

    def format(self, time: int) -> str:
        return _date(time).astimezone(self._zone).isoformat(" ", "seconds")


def _date(time: int) -> datetime:
    return EPOCH + min(max(time, DATED.start), DATED.stop) * MILLISECOND
