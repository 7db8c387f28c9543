"""A recorded join with features and a second blend: as a store, and as Kafka topics.

Each has learned the first of two stages. In the store the second blend is pinned, and on Kafka the
last windows are still open.
"""

import json
import os
import random
import uuid

from tests.commands import settings, write_lines
from tests.join.traffic import make_traffic
from tests.stored.deployment import dump_topics
from tests.stored.fixture import load, save, tidemix, unpacked
from tests.transport.kafka.site import QUICK, Site

SETTINGS = {"join.window": "30m", "blends.sales.label": "bought", "blend.publish_records": 300}
BLENDS = {"clicks": [], "sales": ["--blend=sales"]}
INPUTS = {"impressions": 1, "clicks": 2}  # partitions
RECORDS, FIRST_STAGE, PROBES = 1500, 1000, 40


def _stages():
    """The ad tells something of the click and of the sale that neither model knows."""
    (impressions, clicks), draw = make_traffic(RECORDS), random.Random(1)
    clicked = {click["id"] for click in clicks}
    for one in impressions:
        ad = draw.randrange(4) + 2 * (one["id"] in clicked)
        one["features"] = {"ad": ad, "price": draw.uniform(0, 9), "tags": [f"é{ad % 3}"]}
        one["bought"] = draw.random() < one["scores"]["vague"] * ad / 3
    cut = impressions[FIRST_STAGE]["ts"]
    clicks += [{"id": "heartbeat", "ts": cut + 10**9}] * 2 * INPUTS["clicks"]
    return [
        {
            stream: [one for one in records if (one["ts"] >= cut) == later]
            for stream, records in (("impressions", impressions), ("clicks", clicks))
        }
        for later in (False, True)
    ]


class Joined:
    """A working copy: on a `site`, or else in a store."""

    def __init__(self, folder, work, site=None):
        self.folder, self.work, self.site = folder, work, site
        self.stages, self.store = load(folder / "stages.json"), work / "joined.db"
        self.flags = ["--store", self.store, *settings(SETTINGS)]
        work.mkdir(parents=True, exist_ok=True)
        if site:
            chosen = {f"kafka.client.{name}": value for name, value in QUICK.items()}
            chosen |= {"kafka.prefix": site.prefix, "http.port": 0, "worker.only": "blend"}
            self.flags[:2] = ["--kafka", site.address, *settings(chosen)]
            for role, partitions in INPUTS.items():
                site.create(role, partitions)

    def records(self, stream, stages=2):
        return [one for stage in self.stages[:stages] for one in stage[stream]]

    def unpack_store(self):
        self.store.write_bytes(unpacked(self.folder / "joined.db"))
        return self

    def learn_files(self, stages):
        shown = write_lines(self.work / "shown.jsonl", self.records("impressions", stages))
        clicks = write_lines(self.work / "clicks.jsonl", self.records("clicks"))
        tidemix("run", "--impressions", shown, "--clicks", clicks, *self.flags)

    def send(self, stage):
        for role, partitions in INPUTS.items():
            lines = [json.dumps(one).encode() for one in self.stages[stage - 1][role]]
            for partition in range(partitions):
                self.site.produce(role, lines[partition::partitions], partition)

    def served(self):
        """For each blend its snapshots, and what the last predicts."""
        probes = write_lines(self.work / "probes.jsonl", self.records("impressions")[-PROBES:])
        return {
            name: {
                "weights": tidemix("replay", "weights", *which, *self.flags),
                "predicted": tidemix("predict", probes, *which, *self.flags),
            }
            for name, which in BLENDS.items()
        }


def record_joined(folder, work):
    save(folder / "stages.json", _stages())
    store = Joined(folder, work)
    store.learn_files(1)
    tidemix("pin", 2, *BLENDS["sales"], *store.flags)
    save(folder / "joined.db", store.store.read_bytes())
    save(folder / "served-files.json", store.served())
    with Site(os.environ["TIDEMIX_TEST_KAFKA"], f"recorded-{uuid.uuid4().hex[:8]}") as site:
        topics = Joined(folder, work, site)
        topics.send(1)
        tidemix("run", "--until-caught-up", *topics.flags)
        dump_topics(site, folder / "topics.msgpack", INPUTS, {})
        save(folder / "served-kafka.json", topics.served())
