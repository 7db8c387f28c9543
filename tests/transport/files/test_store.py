import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from tests.jobs import ON_FILES
from tests.transport.files.runs import lines, records, run
from tidemix.plan import CONTROL
from tidemix.transport.files.backend import StoreBackend, StoreBusyError
from tidemix.transport.port import Output, Rejection, Source
from tidemix_protocol import Rejected
from tidemix_protocol.errors import TidemixError

# Publishes each record with a state that counts them. Its third argument caps the size of files.
COPIER = """
import resource, sys
from tests.jobs import ON_FILES
from tests.jobs import store_with
from tidemix.transport.files.backend import StoreBackend
from tidemix.transport.port import Output

resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]), resource.RLIM_INFINITY))
transport = store_with(sys.argv[1], documents=[sys.argv[2]]).open(ON_FILES["topics"])
count = int(transport.restore().get("count", 0))
for batch in transport.poll():
    for value, position in zip(batch.values, batch.positions.tolist()):
        count += 1
        state = str(count).encode().ljust(1000 * count)
        transport.commit([Output("tags", value)], {"count": state}, {batch.source: position + 1})
        print(flush=True)
"""
COUNT = 200


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store?#%.db"


def copier(store, cap=1 << 40):
    source = store.with_name("input")
    source.write_bytes(lines(records(0, COUNT)))
    command = [sys.executable, "-c", COPIER, store, source, str(cap)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def assert_consistent_and_can_finish(store):
    backend = StoreBackend(store)
    published = list(backend.read("tags"))
    assert 0 < int(backend.state("topics")["count"]) == len(published) < COUNT
    assert published + run(store, store.with_name("input")) == records(0, COUNT)


def test_kill_9_in_the_midst_of_commits_loses_and_doubles_nothing(store):
    for delay in (0, 0.0005, 0.001, 0.002):
        with copier(store) as process:
            process.stdout.readline()
            time.sleep(delay)
            process.kill()
    assert_consistent_and_can_finish(store)


def test_a_disk_that_takes_no_more_is_explained_and_loses_nothing(store):
    _, errors = copier(store, cap=480_000).communicate()
    assert "what was committed is safe" in errors
    assert_consistent_and_can_finish(store)


def test_a_second_writer_is_refused_while_readers_and_commands_get_through(store):
    other = StoreBackend(store)
    with closing(StoreBackend(store).open(ON_FILES["blend"])) as transport:
        transport.restore()
        transport.commit([Output("weights", b"{}")], {"part": b"state"}, {})
        with pytest.raises(StoreBusyError, match="in use by another run"):
            other.open(ON_FILES["blend"])
        assert list(other.read("weights")) == [b"{}"]
        other.command(CONTROL, b"pin")
        [batch] = transport.poll()
        transport.commit([], {}, {batch.source: batch.end})
    with closing(other.open(ON_FILES["blend"])) as transport:
        assert (transport.restore(), transport.poll()) == ({"part": b"state"}, [])
    assert list(store.parent.iterdir()) == [store]


def test_a_reader_that_holds_a_cursor_open_never_keeps_a_run_waiting(store):
    (source := store.with_name("input")).write_bytes(lines(records(0, 5)))
    run(store, source)
    with closing(sqlite3.connect(store)) as notebook:
        cursor = notebook.execute("SELECT name FROM sqlite_master")
        assert cursor.fetchone()
        source.write_bytes(lines(records(0, 9)))
        assert run(store, source) == records(5, 9)
        assert cursor.fetchone()


def test_reading_a_missing_store_does_not_make_one(store):
    with pytest.raises(TidemixError, match="there is no store"):
        StoreBackend(store).latest("weights")
    assert not store.exists()


@pytest.mark.parametrize("kind", ["bytes", "database"])
def test_a_foreign_file_is_refused_and_left_as_it_was(store, kind):
    if kind == "bytes":
        store.write_bytes(os.urandom(5000))
    else:
        with closing(sqlite3.connect(store)) as db:
            db.execute("CREATE TABLE accounts (name)")
    before = store.read_bytes()
    with pytest.raises(TidemixError, match="not a tidemix store"):
        StoreBackend(store).open(ON_FILES["blend"])
    with pytest.raises(TidemixError, match="not a tidemix store"):
        StoreBackend(store).state("blend")
    assert (store.read_bytes(), list(store.parent.iterdir())) == (before, [store])


def test_a_store_from_a_newer_release_is_refused(store):
    run(store)
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 4")
    with pytest.raises(TidemixError, match="Upgrade tidemix"):
        run(store)


def test_rejections_come_in_one_order_whichever_job_commits_first(store):
    backend = StoreBackend(store)
    for job, stream in [("topics", "documents"), ("blend", "scores"), ("topics", "documents")]:
        with closing(backend.open(ON_FILES[job])) as transport:
            rejection = Rejection(Source(stream, stream), 1, "syntax", "no", b"", None, 1)
            transport.commit([rejection], {}, {})
    sources = [Rejected.decode(value).source for value in backend.read("rejected")]
    assert sources == ["scores", "documents", "documents"]
