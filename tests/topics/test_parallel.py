"""Replicas and their owner, with the real roles and relay, and a list for the topic between."""

import json
import random
from datetime import timedelta

import numpy as np
import pytest

from benchmarks.parallel_quality import run
from scripts.faults.inputs import Records
from tests.jobs import NOW, batch, commit, make_task
from tidemix.runtime import interleave, ordered
from tidemix.settings import Settings
from tidemix.topics import engine
from tidemix.topics.guesses import Guessed, Version, pack_guesses, usable_guesses
from tidemix.topics.lda.online_em import UNFITTED, Mixtures
from tidemix.topics.settings import TopicSettings
from tidemix.transport.kafka.cluster import TopicOffset
from tidemix.transport.kafka.relay import Relay, headed
from tidemix.transport.port import RELAY_SECONDS, Interrupted, Rejection, Source
from tidemix_protocol import Document

HOUR = 3_600_000
SOURCES = [Source("documents", "documents", partition) for partition in range(3)]
FITS = Source("fits", "fits", 0)
ON, OFF = (Settings(topics={"parallel": on, "tags": True}) for on in (True, False))


def partitions(count=1500):
    """Six hours in uneven partitions, with a bad record now and then."""
    draw, found = random.Random(0), {source: [] for source in SOURCES}
    for number in range(count):
        text = " ".join(f"w{number % 5}x{draw.randrange(30)}" for _ in range(12))
        record = {"id": str(number), "ts": 490_000 * HOUR + number * HOUR // 250, "text": text}
        [source] = draw.choices(SOURCES, [6, 3, 1])
        found[source] += [json.dumps(record).encode()] + [b"bad"] * (number % 100 == 0)
    return found


class Deployment:
    def __init__(self, records):
        self.records, self.increments, self.published = records, [], []
        self.state, self.committed = {}, dict.fromkeys([*SOURCES, FITS], TopicOffset("id", 0))
        self.start_owner()
        self.replicas = {}
        for source in SOURCES:
            self.start_replica(source)

    def start_owner(self):
        self.owner = make_task("topics", True, self.state, ON)
        self.read_to = self.committed[FITS].offset
        self.relay = Relay(FITS, self.read_to)
        self.relay.add({source: self.committed[source] for source in SOURCES})

    def start_replica(self, source):
        self.replicas[source] = make_task("documents", True, self.state, ON), self.committed[source]

    def step_replica(self, source, count):
        task, at = self.replicas[source]
        task.follow(self.state)
        values = self.records[source][at.offset : at.offset + count]
        if values and source not in task.saturated(SOURCES):
            task.process(one := batch("documents", values, at.offset, source.partition))
            [increment] = commit(task)[1]
            self.increments.append(headed(increment.value, {source: at}, {source: one.end}))
            self.replicas[source] = task, at._replace(offset=one.end)

    def step_owner(self):
        self.relay.receive(batch("fits", self.increments[self.read_to :], self.read_to))
        self.read_to = len(self.increments)
        if self.relay.between_rounds:
            self.relay.begin_round({source: len(self.records[source]) for source in SOURCES})
        for one in self.relay.give():
            self.owner.process(one)
        self.owner.tick(NOW, timedelta(), self.relay.lag())

    def commit(self):
        positions = self.owner.work.positions
        self.state, outputs = commit(self.owner)
        self.published += outputs
        self.committed |= {source: TopicOffset("id", at) for source, at in positions.items()}
        self.committed[FITS] = TopicOffset("id", self.relay.position(self.committed))

    @property
    def done(self):
        return all(self.committed[s].offset == len(self.records[s]) for s in SOURCES)


def essentials(outputs):
    """The documents in the order of their learning, the periods' sizes, and the rejections."""
    messages = [(o.stream, json.loads(o.value)) for o in outputs if not isinstance(o, Rejection)]
    return (
        [message["id"] for stream, message in messages if stream == "tags"],
        [message["documents"] for stream, message in messages if stream == "evolution"],
        sorted(output for output in outputs if isinstance(output, Rejection)),
    )


def by_one_worker(records):
    task = make_task("topics", True, {}, OFF)
    for source, values in records.items():
        task.process(batch("documents", values, 0, source.partition))
    for _ in range(3):
        task.tick(NOW, timedelta(), dict.fromkeys(SOURCES, 0))
    return essentials(commit(task)[1])


@pytest.mark.parametrize("seed", range(3))
def test_each_record_counts_once_and_in_order_whoever_restarts(seed):
    draw, deployment = random.Random(seed), Deployment(records := partitions())
    while not deployment.done:
        deployment.step_replica(draw.choice(SOURCES), draw.randrange(1, 200))
        deployment.step_owner()
        if (chance := draw.random()) < 0.3:
            deployment.commit()
        elif chance < 0.4:
            deployment.start_owner()
        elif chance < 0.5:
            deployment.start_replica(draw.choice(SOURCES))
    expected = by_one_worker(records)
    assert (expected[1], len(expected[2])) == ([250] * 5, 15)
    assert essentials(deployment.published) == expected


def test_a_partition_whose_replica_is_dead_holds_the_others_back_within_a_window(monkeypatch):
    monkeypatch.setattr(interleave, "WAITING_BYTES", 20_000)
    monkeypatch.setattr(ordered, "WINDOW_BYTES", 40_000)
    deployment = Deployment(records := partitions(600))
    for _ in range(20):
        deployment.step_replica(SOURCES[0], 20)
        deployment.step_owner()
    assert not deployment.owner.work
    assert len(deployment.increments) < 8
    for _ in range(100):
        for source in SOURCES:
            deployment.step_replica(source, 20)
        deployment.step_owner()
        if deployment.owner.work:
            deployment.commit()
    assert essentials(deployment.published) == by_one_worker(records)


def test_a_lost_increment_is_never_skipped_and_its_replica_starts_over():
    deployment = Deployment(partitions())
    for _ in range(2):
        deployment.step_replica(SOURCES[0], 50)
    deployment.increments[0] = b""
    deployment.step_owner()
    assert deployment.relay.lag()[SOURCES[0]] == len(deployment.records[SOURCES[0]])
    task, _ = deployment.replicas[SOURCES[0]]
    task.tick(NOW, timedelta(), {})
    with pytest.raises(Interrupted, match="has not taken up"):
        task.tick(NOW + 1001 * RELAY_SECONDS, timedelta(), {})


def test_a_round_gives_nothing_of_a_later_burst_until_its_own_records_have_all_come():
    first, second, _ = SOURCES
    relay, start = Relay(FITS, 0), dict.fromkeys([first, second], TopicOffset("id", 0))
    relay.add(start)
    relay.begin_round({first: 10, second: 10})
    of_another_topic = headed(b"", {second: TopicOffset("old", 0)}, {second: 10})
    relay.receive(batch("fits", [headed(b"", start, {first: 500}), of_another_topic]))
    assert [one.spans for one in relay.give()] == [{first: range(10)}]
    assert not relay.between_rounds
    relay.receive(batch("fits", [headed(b"", start, {second: 10})], 2))
    assert [one.spans for one in relay.give()] == [{second: range(10)}]
    assert relay.has_more
    relay.begin_round({first: 500, second: 400})
    assert [one.spans for one in relay.give()] == [{first: range(10, 500)}]


def test_a_fit_is_made_again_if_the_topics_have_changed_or_the_model_was_young():
    fitted = Mixtures.blank(1)
    fitted.coverage[:] = 0.5
    copies = [Version(7, 9000), Version(8, 9000), Version(7, 100)]
    documents = [Guessed(guess=pack_guesses(fitted, version)[0]) for version in copies]
    guesses = usable_guesses([Document(), *documents], Version(7, 10_000))
    assert guesses.coverage.tolist() == [UNFITTED, 0.5, UNFITTED, UNFITTED]


def test_the_merged_counts_are_those_of_one_worker_though_most_fits_are_the_replicas(monkeypatch):
    given = []

    def noting(*arguments):
        if guesses := usable_guesses(*arguments):
            given.extend(guesses.coverage != UNFITTED)
        return guesses

    monkeypatch.setattr(engine, "usable_guesses", noting)
    draw = random.Random(1)
    themes = [draw.randrange(4) for _ in range(3000)]
    documents = [Document(tokens=[f"{t}x{draw.randrange(40)}" for _ in range(15)]) for t in themes]
    settings = TopicSettings(count=4, period=500)
    alone, merged = (run(documents, settings, stale)[0].model.topic_words() for stale in (0, 150))
    assert np.mean(given) > 0.5
    assert merged[1] == alone[1]
    assert np.abs(merged[2] - alone[2]).sum(axis=1).max() < 0.02


@pytest.mark.parametrize("snippets", [True, False])
def test_examples_are_quoted_as_one_worker_quotes_them(snippets):
    texts = [f"<p>Oil &amp;amp; gas: a &lt; b, <Acme Corp> w{n} " + "rise " * n for n in range(60)]
    settings = TopicSettings(count=1, snippets=snippets)
    documents = [Document(text, id=str(n)) for n, text in enumerate(texts)]
    alone, merged = (run(documents, settings, stale)[0].view()["evolution"] for stale in (0, 20))
    assert merged.topics[0].examples == alone.topics[0].examples != []


@pytest.mark.parametrize("snippets", [True, False])
def test_stories_are_those_of_one_worker_whatever_is_left_of_the_text(snippets):
    records = Records(random.Random(0))
    documents = [Document(**records.make("documents", number)) for number in range(600)]
    for document in documents[300:]:
        document.text, document.tokens = " ".join(document.tokens) + " 2.86" * 9, None
    settings = TopicSettings(snippets=snippets)
    alone, merged = (
        [one.value for one in run(documents, settings, stale)[1] if one.stream == "stories"]
        for stale in (0, 100)
    )
    assert merged == alone != []
