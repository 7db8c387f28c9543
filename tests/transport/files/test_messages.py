import json
import sqlite3
from contextlib import closing

import pytest
import zstandard

from tests.jobs import ON_FILES
from tidemix.transport.files.backend import StoreBackend
from tidemix.transport.port import Job, Output, Stream
from tidemix_protocol.errors import TidemixError


def message(number):
    return json.dumps({"number": number, "words": ["much", "the", "same"] * 500}).encode()


@pytest.fixture
def store(tmp_path):
    """Message n of each stream is dated n, in commits of several sizes."""
    with closing(StoreBackend(tmp_path / "store.db").open(ON_FILES["topics"])) as transport:
        for numbers in (range(1), range(1, 300), range(300, 301), range(301, 400)):
            streams = ("evolution", "stories")
            transport.commit([Output(s, message(n), n) for n in numbers for s in streams], {}, {})
    return tmp_path / "store.db"


def test_messages_that_are_much_alike_take_little_room_and_come_back_whole(store):
    backend, sent = StoreBackend(store), [message(number) for number in range(400)]
    assert list(backend.read("evolution")) == list(backend.tail("stories")()) == sent
    assert backend.latest("evolution") == sent[-1]
    assert store.stat().st_size < sum(map(len, sent)) / 10


@pytest.mark.parametrize("since", [0, 1, 150, 299, 300, 301, 399, 400])
def test_reading_from_a_time_begins_at_that_message(store, since):
    assert list(StoreBackend(store).read("stories", since)) == [*map(message, range(since, 400))]


def test_a_job_that_reads_a_stream_goes_on_from_the_very_message_that_it_stopped_at(store):
    job, seen = Job("reader", (Stream("stories", "history"),), ()), []
    for _ in range(3):
        with closing(StoreBackend(store).open(job)) as transport:
            transport.restore()
            [batch] = transport.poll()
            seen += batch.values[:7]
            transport.commit([], {}, {batch.source: int(batch.positions[7])})
    assert seen == [*map(message, range(21))]


def test_a_bundle_has_the_layout_of_the_third_format(store):
    frame = zstandard.compress(b"\x92\x92\x05\xc4\x02{}\x92\xc0\xc4\x02[]")
    with closing(sqlite3.connect(store)) as db, db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)
        db.execute("INSERT INTO messages VALUES (9002, 'tags', 5, ?)", [frame])
    assert list(StoreBackend(store).read("tags")) == [b"{}", b"[]"]
    assert list(StoreBackend(store).read("tags", since=5)) == [b"{}"]


def test_damaged_messages_are_explained(store):
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("UPDATE messages SET value = substr(value, 1, 40) WHERE typeof(value) = 'blob'")
    with pytest.raises(TidemixError, match="are damaged"):
        list(StoreBackend(store).read("evolution"))
