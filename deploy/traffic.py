"""Plays the demo's scores and news into Kafka as if they were happening now, again and again."""

import heapq
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec
from kafka import KafkaProducer

from tidemix.demo.news import HOUR_MS, HOURS, make_news
from tidemix.demo.scores import make_scores
from tidemix_protocol import Document


def records() -> Iterator[Any]:
    """Both kinds, in order of time from 0. Each round of the story has a seed of its own."""
    for seed in count(1):
        start = (seed - 1) * HOURS * HOUR_MS
        streams = make_scores(seed, start), make_news(seed, start)
        yield from heapq.merge(*streams, key=attrgetter("ts"))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("kafka", metavar="HOST:PORT")
    parser.add_argument("--prefix", default="tidemix", help="the workers' kafka.prefix")
    parser.add_argument("--speed", type=float, default=60, help="60 plays an hour in a minute")
    options = parser.parse_args()

    producer = KafkaProducer(bootstrap_servers=options.kafka, linger_ms=100)
    began = time.time()
    for record in records():
        due = began + record.ts / 1000 / options.speed
        time.sleep(max(0, due - time.time()))
        record.ts = round(due * 1000)
        stream = "documents" if isinstance(record, Document) else "scores"
        producer.send(f"{options.prefix}.{stream}", msgspec.json.encode(record))


if __name__ == "__main__":
    main()
