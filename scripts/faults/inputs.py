"""The records of a fault run. Each one's key tells the audit what must become of it."""

import json
import random
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

PARTITIONS = {"scores": 4, "documents": 4, "clicks": 2}
BAD = b"bad"
"""The key of a record that must be rejected. A good document has its id."""
SOLD = b"sold"
"""The key of a good score that the named blend learns too. The others have none."""

START = 1_767_225_600_000
DAY = 86_400_000
YEAR_1971, YEAR_2171 = 365 * DAY, 201 * 365 * DAY
WITNESS = (
    0.999  # what the shadow model "witness" gives the true label, so its loss shows a wrong one
)
LIFTS = {"good": 0.2, "poor": -0.2}  # what the feature "ad" adds to the chance of a click
STORY_DOCUMENTS = 200  # of the whole stream, during which one story runs
THEME_WORDS = 20  # with many more, each document would be a draft of a story, and commits large

UNREADABLE = [
    b"not a record",
    b'{"x":' + b"[" * 995,
    b'{"x":' + b'{"x":' * 50_000,
    b'{"label": 1, "text": "cut off in the mid',
    b"\xff\xfe\x00\x01",
    b"[1, 2, 3]",
    b'{"unrelated": true}',
]
UNUSABLE = {
    "scores": [
        {"label": 7, "scores": {"sharp": 0.5}},
        {"label": "perhaps", "scores": {"sharp": 0.5}},
        {"label": 1, "scores": {"sharp": -1, "blunt": "high"}},
        {"label": 1, "scores": {"sharp": 0.5}, "weight": -3},
        {"label": 1, "scores": {"sharp": 0.5}, "ts": "the day before"},
    ],
    "documents": [{"tokens": 7}, {"text": "oil", "ts": "the day before"}],
}


class Records:
    def __init__(self, draw: random.Random) -> None:
        self._draw = draw

    def make(self, role: str, number: int) -> dict:
        if role == "scores":
            return self._score() | {"ts": time.time_ns() // 10**6}
        return self._document(number) | {"ts": START + 18_000 * number}

    def _score(self) -> dict:
        """The best model has the right ranking, but twice the true odds."""
        chance = self._draw.uniform(0.01, 0.9)
        scores = {"sharp": 2 * chance / (1 + chance), "blunt": 0.55 + chance / 4}
        ad = self._draw.choice([*LIFTS, *[None] * 8])
        label = int(self._draw.random() < chance + LIFTS.get(ad, 0.0))
        scores |= {
            "noise": self._draw.uniform(0.4, 1),
            "witness": WITNESS if label else 1 - WITNESS,
        }
        record = {
            "label": label,
            "scores": scores,
            "segment": self._draw.choice(["feed", "search"]),
        }
        record |= {"bought": label} if self._draw.random() < 0.5 else {}
        return record | {"features": {"ad": ad}} if ad else record

    def _document(self, number: int) -> dict:
        """It has one of eight themes, and one in five is about the story that is running."""
        theme = self._draw.randrange(8)
        tokens = [f"word{theme}x{self._draw.randrange(THEME_WORDS)}" for _ in range(20)]
        if self._draw.random() < 0.2:
            story = number // STORY_DOCUMENTS
            tokens = [f"story{story}x{word}" for word in self._draw.sample(range(14), 10)]
        return {"id": str(number), "tokens": tokens}


def _key_of(score: dict) -> bytes | None:
    return SOLD if "bought" in score else None


class Inputs:
    """Labelled scores, and documents."""

    topics: Mapping[str, str] = {}
    """The topic of each role that is not named after it."""

    def __init__(
        self, address: str, prefix: str, roles: Sequence[str], draw: random.Random
    ) -> None:
        self.prefix, self.draw, self.sent = prefix, draw, Counter[str]()
        self.roles, self._records, replicas = roles, Records(draw), len(address.split(","))
        options = {"bootstrap.servers": address, "log_level": 0}
        admin = AdminClient(options)
        config = {"min.insync.replicas": min(2, replicas)}
        topics = [
            NewTopic(self._topic(role), PARTITIONS[role], replicas, config=config)
            for role in self._written()
        ]
        for future in admin.create_topics(topics, request_timeout=120).values():
            future.result()
        self.undelivered: list[str] = []
        self._producer = Producer(
            options
            | {"enable.idempotence": True, "reconnect.backoff.max.ms": 1000, "linger.ms": 100}
            | {"queue.buffering.max.messages": 0, "message.timeout.ms": 0}
            | {"queue.buffering.max.kbytes": 4 << 20}
            # These count bytes before compression, and a broker counts them after.
            | {"compression.type": "zstd", "batch.size": 64 << 20, "message.max.bytes": 128 << 20}
            | {"delivery.report.only.error": True},
            on_delivery=lambda error, _: self.undelivered.append(str(error)),
        )

    def read_by_jobs(self) -> list[tuple[str, str, int]]:
        """Each partition that a job must keep reading, after that job's name."""
        jobs = {role: self.topics.get(role, role) for role in self._written()}
        jobs |= {"documents": "topics"} if "documents" in jobs else {}
        found = [(jobs[r], self._topic(r), n) for r in jobs for n in range(PARTITIONS[r])]
        return found + [("blend", self._topic("increments"), 0)] * ("scores" in jobs)

    def send(self, counts: Mapping[str, int]) -> None:
        """So many ordinary records of each role, one in 500 of them bad."""
        for role in self.roles:
            for _ in range(counts[role]):
                if self.sent[role] % 500 == 0:
                    self._produce(role, UNREADABLE[0], BAD)
                self._send_good(role)

    def prod(self, role: str, count: int = 10) -> None:
        """Some ordinary records for one partition."""
        partition = self.draw.randrange(PARTITIONS[role])
        for _ in range(count):
            self._send_good(role, partition)

    def poison(self, role: str) -> None:
        """Records that must be rejected, a tombstone, and odd ones that must be accepted."""
        for value in [*UNREADABLE, *map(json.dumps, UNUSABLE[role])]:
            self._produce(role, value, BAD)
        self._produce(role, None, None)
        partition = self.draw.randrange(PARTITIONS[role])
        for date in [YEAR_1971, self._record(role)["ts"] + 60 * DAY, *[YEAR_2171] * 25]:
            self._send_misdated(role, partition, date)
        if role == "scores":
            for score in (-1, 1.7, "NaN", float("nan"), None):
                self._send_beside_sharp("blunt", score)
            for _ in range(150):  # more than the blend has room for
                name = f"once-{self.sent[role]}"
                self._send_beside_sharp(name, 0.5, segment=name)

    def _send_beside_sharp(self, model: str, score: object, **fields: object) -> None:
        """The best model keeps its score for the label, so that the planted bias holds."""
        record = self._record("scores")
        scores = {"sharp": record["scores"]["sharp"], model: score}
        self._send_record("scores", record | fields | {"scores": scores})

    def flood(self, role: str) -> None:
        """A few kilobytes on the broker that inflate to 256 MB, and two records past the limit."""
        partition, padding = self.draw.randrange(PARTITIONS[role]), "x" * 1_000_000
        for _ in range(256):
            self._send_good(role, partition, padding=padding)
        for megabytes in (5, 40):
            value = json.dumps(self._record(role) | {"padding": padding * megabytes})
            self._produce(role, value, BAD, partition)

    def flush(self) -> None:
        if self._producer.flush(300) or self.undelivered:
            raise RuntimeError(f"Kafka has not taken all the input: {self.undelivered[:3]}")

    def _written(self) -> Sequence[str]:
        return self.roles

    def _send_misdated(self, role: str, partition: int, date: int) -> None:
        self._send_good(role, partition, ts=date)

    def _send_good(self, role: str, partition: int | None = None, **fields: object) -> None:
        self._send_record(role, self._record(role) | fields, partition)

    def _send_record(self, role: str, record: dict, partition: int | None = None) -> None:
        self._produce(role, json.dumps(record), record.get("id", _key_of(record)), partition)
        self.sent[role] += 1

    def _produce(self, role: str, value, key, partition: int | None = None) -> None:
        partition = self.draw.randrange(PARTITIONS[role]) if partition is None else partition
        self._producer.produce(self._topic(role), value, key, partition)
        self._producer.poll(0)  # which frees the records that have been delivered

    def _topic(self, role: str) -> str:
        return f"{self.prefix}.{self.topics.get(role, role)}"

    def _record(self, role: str) -> dict:
        return self._records.make(role, self.sent[role])


class JoinInputs(Inputs):
    """The scores go as impressions, and their labels as clicks."""

    topics = {"scores": "impressions"}  # noqa: RUF012

    def poison(self, role: str) -> None:
        super().poison(role)
        for value in UNREADABLE:
            self._produce("clicks", value, BAD)

    def flush(self) -> None:
        """Clicks on every partition, dated past every window, release the last impressions."""
        heartbeat = json.dumps({"id": "none", "ts": self._record("scores")["ts"] + 4 * 60_000})
        for partition in [*range(PARTITIONS["clicks"])] * 10:
            self._produce("clicks", heartbeat, None, partition)
        super().flush()

    def _written(self) -> Sequence[str]:
        return [*self.roles, "clicks"]

    def _send_misdated(self, role: str, partition: int, date: int) -> None:
        """An impression from the future is rejected. An old one is only if its clicks are gone."""
        if role != "scores":
            super()._send_misdated(role, partition, date)
        elif date > YEAR_1971:
            self._produce(role, json.dumps(self._record(role) | {"id": "x", "ts": date}), BAD)

    def _send_record(self, role: str, record: dict, partition: int | None = None) -> None:
        if role != "scores":
            super()._send_record(role, record, partition)
            return
        record = record | {"id": str(self.sent[role])}
        if record.pop("label"):
            click = json.dumps({"id": record["id"], "ts": record["ts"]})
            for _ in range(self.draw.choice([1, 1, 1, 2])):
                self._produce("clicks", click, None)
        self._produce(role, json.dumps(record), _key_of(record), partition)
        self.sent[role] += 1
