"""A recorded Kafka deployment, and how it is put back on a broker.

It has learned the first stage of the fixture "held". Its merger has stopped early, so the change of
the best model and the dead click feed are in increments that are not merged yet.
"""

import os
import uuid
from contextlib import suppress
from itertools import count, groupby, zip_longest
from unittest.mock import patch

from msgspec import msgpack

from tests.commands import settings
from tests.stored.fixture import Fixture, save, unpacked
from tests.transport.kafka.site import QUICK, Site, until
from tidemix_protocol.errors import TidemixError

INPUTS = {"scores": 2, "documents": 1}  # partitions
# (partition, lines) for each time that scores were sent.
SENDS = [(0, slice(1000)), (1, slice(1000, 2000)), (0, slice(2000, 3000)), (1, slice(3000, None))]


class Deployment(Fixture):
    """The inputs of "held", with a site's topics in place of its store."""

    def __init__(self, folder, work, site):
        super().__init__(folder.with_name("held"), work)
        self.outputs, self.dump, self.site = folder, folder / "topics.msgpack", site
        chosen = {f"kafka.client.{name}": value for name, value in QUICK.items()}
        chosen |= {"kafka.prefix": site.prefix, "http.port": 0}
        self.flags[:2] = ["--kafka", site.address, *settings(chosen)]
        for role, partitions in INPUTS.items():
            site.create(role, partitions)

    def send_scores(self, sends):
        for partition, lines in sends:
            self.site.produce("scores", self.stage("blend", 1).splitlines()[lines], partition)

    def send_documents(self, stage):
        self.site.produce("documents", self.stage("topics", stage).splitlines())

    def catch_up(self, *flags):
        self.tidemix("run", "--until-caught-up", *flags)

    def leave_command(self, *command):
        """For the next worker, without waiting for one."""
        with patch("tidemix.cli.control.OBEY_SECONDS", 0), suppress(TidemixError):
            self.tidemix(*command)

    def unpack(self):
        self.send_scores(SENDS)
        self.send_documents(1)
        restore_topics(self.site, self.dump)
        return self


def restore_topics(site, file):
    """Put each message at its recorded offset, since manifests and increments point to them."""
    dump = msgpack.decode(unpacked(file))
    for role, topic in dump["topics"].items():
        site.create(role, **topic["config"])
    names = {*map(site.topic, dump["ids"])}
    until(lambda: names <= site.admin.list_topics(timeout=60).topics.keys())
    renamed = {old: str(site.topic_id(role)) for role, old in dump["ids"].items()}
    renamed[dump["prefix"]] = site.prefix
    producer = site.producer(transactional=True)
    # The gaps between recorded offsets are commit markers, so the same commits restore them.
    for commit in zip_longest(*(_commits(t["messages"]) for t in dump["topics"].values())):
        producer.begin_transaction()
        for role, messages in zip(dump["topics"], commit, strict=True):
            for _, key, value, headers in messages or ():
                if role.endswith("-state") and value and value.startswith(b'{"format"'):
                    key, value = _rename(key, renamed), _rename(value, renamed)
                producer.produce(site.topic(role), value, key, 0, headers=[*map(tuple, headers)])
        producer.commit_transaction()


def _commits(messages):
    places = count()
    return [list(run) for _, run in groupby(messages, lambda message: message[0] - next(places))]


def _rename(text, renamed):
    for old, new in renamed.items():
        text = text.replace(old.encode(), new.encode())
    return text


def record_topics(folder, work):
    with Site(os.environ["TIDEMIX_TEST_KAFKA"], f"recorded-{uuid.uuid4().hex[:8]}") as site:
        deployment = Deployment(folder, work, site)
        deployment.send_scores(SENDS[:2])
        deployment.send_documents(1)
        deployment.catch_up()
        deployment.leave_command("pin", deployment.tidemix("replay", "weights")[-1]["version"])
        deployment.catch_up()
        before_the_stop = {role: site.messages(role) for role in ("weights", "blend-state")}
        deployment.send_scores(SENDS[2:3])
        deployment.catch_up()
        deployment.send_scores(SENDS[3:])
        with patch("tidemix.transport.kafka.streams.BATCH_BYTES", 1024):  # so it goes in pieces
            deployment.catch_up()

        dump_topics(site, deployment.dump, INPUTS, before_the_stop)
        save(folder / "restored-topics.json", dict(deployment.restored("topics")))
        deployment.leave_command("unpin")
        deployment.catch_up()
        save(folder / "merged.json", deployment.tidemix("replay", "weights")[-1])


def dump_topics(site, file, inputs, earlier):
    """All but the `inputs`. `earlier` has the messages of the topics that are to be set back."""
    names = site.admin.list_topics(timeout=60).topics
    roles = [name.partition(".")[2] for name in names if name.startswith(f"{site.prefix}.")]
    topics = {role: _dumped(site, role, earlier) for role in roles if role not in inputs}
    ids = {role: str(site.topic_id(role)) for role in roles}
    save(file, msgpack.encode({"prefix": site.prefix, "ids": ids, "topics": topics}))


def _dumped(site, role, earlier):
    messages = earlier.get(role) or site.messages(role)
    rows = [(one.offset(), one.key(), one.value(), one.headers() or []) for one in messages]
    gapless = [row[0] - number for number, run in enumerate(_commits(rows)) for row in run]
    assert gapless == [*range(len(rows))], f"a transaction on {role} was aborted: record again"
    config = site.config(role)
    kept = {name: config[name] for name in ("cleanup.policy", "retention.ms", "max.message.bytes")}
    return {"config": kept, "messages": rows}
