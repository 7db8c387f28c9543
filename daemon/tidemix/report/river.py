"""One generation's topics over time, in the bounded form that the page draws."""

from array import array
from typing import Any, NamedTuple

import orjson

from tidemix_protocol.messages import Evolution, Topic

# Each limit trades detail for memory and for the size of the page.
WORDS_A_FRAME = 12
EXAMPLES_A_FRAME = 3
FRAMES_A_TOPIC = 64
FRAMES = 6000
SEARCHABLE_WORDS_A_TOPIC = 2000
# Past about this many bytes of page, the oldest periods are let go.
PAGE_BYTES = 16 << 20
TIDY_PERIODS = 64
WRONG_PERIODS = 24
REMEMBERED_MESSAGES = 100_000

# Shares are cut down to these units, not rounded, so that the page's own rounding is the only one.
SHARE_UNITS = 10_000


class _Frame:
    """A topic's words and examples in one period. Most frames are dropped before they are read."""

    def __init__(self, period: int, topic: Topic) -> None:
        self.period = period
        self._content: Topic | bytes = topic

    def encoded(self) -> bytes:
        if isinstance(topic := self._content, bytes):
            return topic
        words = [(word, round(weight, 4)) for word, weight in topic.words[:WORDS_A_FRAME]]
        examples = [(each.id, each.snippet, each.url) for each in topic.examples[:EXAMPLES_A_FRAME]]
        self._content = orjson.dumps({"period": self.period, "words": words, "examples": examples})
        return self._content


class _Peak(NamedTuple):
    """Where a word weighed most in a topic: its probability times the topic's documents."""

    weight: float
    period: int


class _Death(NamedTuple):
    period: int
    since: int | None


class _Band:
    """One topic's life: its share in every period, and its words in evenly spaced ones."""

    def __init__(self, period: int, topic: Topic) -> None:
        self.origin = {"state": topic.state, "parents": topic.parents, "since": topic.since}
        self.death: _Death | None = None
        self.first = period
        self.shares = array("H")
        self.frames: list[_Frame] = []
        self.stride = 1
        self.peaks: dict[str, _Peak] = {}
        self._words: list[tuple[str, float]] = []  # that it had last

    @property
    def end(self) -> int:
        return self.first + len(self.shares)

    def add(self, period: int, topic: Topic, documents: int, most_frames: int) -> None:
        self.shares.extend([0] * (period - self.end) + [int(topic.share * SHARE_UNITS + 1e-6)])
        # The newest frame is always kept, but only until the next if it is off the stride.
        if len(self.frames) > 1 and self.frames[-1].period % self.stride:
            self.frames.pop()
        elif self.frames:
            self.frames[-1].encoded()  # which takes less memory
        self.frames.append(_Frame(period, topic))
        self.thin(most_frames)
        if not topic.share and topic.words == self._words:  # as in most thin periods
            return
        self._words = topic.words
        for word, probability in topic.words:
            weight = probability * topic.share * documents
            if word not in self.peaks or weight > self.peaks[word].weight:
                self.peaks[word] = _Peak(weight, period)
        while len(self.peaks) > SEARCHABLE_WORDS_A_TOPIC:
            del self.peaks[next(iter(self.peaks))]

    def thin(self, most_frames: int) -> None:
        while len(self.frames) > most_frames:
            self.stride *= 2
            self.frames[1:-1] = [f for f in self.frames[1:-1] if f.period % self.stride == 0]

    def forget_before(self, period: int) -> None:
        if self.first < period:
            del self.shares[: period - self.first]
            self.first = period
            self.origin = {"state": "grow", "parents": [], "since": None}
            self.frames = [frame for frame in self.frames if frame.period >= period]
            self.peaks = {word: at for word, at in self.peaks.items() if at.period >= period}

    def forget_from(self, period: int) -> None:
        del self.shares[period - self.first :]
        self.frames = [frame for frame in self.frames if frame.period < period]
        self.peaks = {word: at for word, at in self.peaks.items() if at.period < period}
        if self.death and self.death.period >= period:
            self.death = None

    def page_bytes(self) -> int:
        frames = sum(len(frame.encoded()) for frame in self.frames)
        return 150 + 4 * len(self.shares) + 22 * len(self.peaks) + frames

    def data(self) -> dict[str, Any]:
        return {
            **self.origin,
            "death": self.death and self.death._asdict(),
            "first": self.first,
            "shares": self.shares.tolist(),
            "frames": [orjson.Fragment(frame.encoded()) for frame in self.frames],
            "peaks": [(word, round(at.weight, 2), at.period) for word, at in self.peaks.items()],
        }


class River:
    """Takes evolution messages in order. Periods are numbered from the first that it took."""

    def __init__(self) -> None:
        self._periods: list[tuple[int, int, int]] = []
        self._forgotten = 0
        self._bands: dict[int, _Band] = {}
        self._most_frames = FRAMES_A_TOPIC
        self._clock = "time"
        self._seen: dict[int, None] = {}  # the hashes of recent messages, which may come again

    def add(self, evolution: Evolution) -> None:
        if self._repeats(evolution):
            return
        self._clock = evolution.clock
        if self._periods and evolution.start < self._periods[-1][0]:
            self._forget_after(evolution.start)
        period = self._forgotten + len(self._periods)
        self._periods.append((evolution.start, evolution.end, evolution.documents))
        for topic in evolution.topics:
            # One that dies in the first period of a range is kept too, for its event.
            first_seen = topic.id not in self._bands
            if first_seen:
                self._bands[topic.id] = _Band(period, topic)
            if first_seen or topic.state != "die":
                self._bands[topic.id].add(period, topic, evolution.documents, self._most_frames)
            if topic.state == "die":
                self._bands[topic.id].death = _Death(period, topic.since)
        if (period + 1) % TIDY_PERIODS == 0:
            self._tidy()

    def data(self) -> dict[str, Any]:
        return {
            "clock": self._clock,
            "forgotten": self._forgotten,
            "shareUnits": SHARE_UNITS,
            "periods": list(self._periods),
            "topics": [{"id": id_, **band.data()} for id_, band in self._bands.items()],
        }

    def _repeats(self, evolution: Evolution) -> bool:
        topics = [(each.id, each.state, each.share, *each.words[:1]) for each in evolution.topics]
        if (digest := hash((evolution.start, evolution.documents, *topics))) in self._seen:
            return True
        self._seen[digest] = None
        if len(self._seen) > REMEMBERED_MESSAGES:
            del self._seen[next(iter(self._seen))]
        return False

    def _forget_after(self, start: int) -> None:
        """The clock has come back from wrong dates, so the periods that had them are left out.

        If there are many, they may be real, and stay where they were published.
        """
        if len(self._periods) > WRONG_PERIODS and self._periods[-WRONG_PERIODS - 1][0] > start:
            return
        while self._periods and self._periods[-1][0] > start:
            self._periods.pop()
        end = self._forgotten + len(self._periods)
        self._bands = {id_: band for id_, band in self._bands.items() if band.first < end}
        for band in self._bands.values():
            band.forget_from(end)

    def _tidy(self) -> None:
        bands = self._bands.values()
        while self._most_frames > 4 and sum(len(band.frames) for band in bands) > FRAMES:
            self._most_frames = self._most_frames * 3 // 4
            for band in bands:
                band.thin(self._most_frames)
        while len(self._periods) > TIDY_PERIODS and self._page_bytes() > PAGE_BYTES:
            count = len(self._periods) // 8
            del self._periods[:count]
            self._forgotten += count
            self._bands = {id_: b for id_, b in self._bands.items() if b.end > self._forgotten}
            for band in self._bands.values():
                band.forget_before(self._forgotten)

    def _page_bytes(self) -> int:
        return 36 * len(self._periods) + sum(band.page_bytes() for band in self._bands.values())
