"""Feed three workers through crashes, freezes and broker restarts, then audit what they published.

python -m scripts.faults [--seed 1] [--faults 100] [--no-transactions]
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from itertools import cycle, islice, product
from multiprocessing.process import BaseProcess
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from scripts.broker import Broker
from scripts.faults_audit import BAD, audit, committed
from scripts.faults_worker import PRELOAD, STEPS, work

JOBS = ("scores", "blend", "topics")
PARTITIONS = {"scores": 8, "documents": 3}
SESSION_SECONDS, TRANSACTION_SECONDS = 4, 2
SETTINGS = {
    "http.port": 0,
    "blend.publish_seconds": 1,
    "topics.tags": "true",
    "kafka.client.session_timeout_ms": SESSION_SECONDS * 1000,
    "kafka.client.heartbeat_interval_ms": 300,
    "kafka.client.transaction_timeout_ms": TRANSACTION_SECONDS * 1000,
}

Fault = tuple[str, ...]
"""The name of a method of `Run`, and its arguments."""


def plan(count: int, draw: random.Random) -> list[Fault]:
    """Every step of every job's commit meets each kind of fault, before any comes twice."""
    faults: list[Fault] = [*product(["kill_at", "freeze_at"], JOBS, STEPS)]
    faults += product(["time_out"], JOBS, ["offsets", "commit"])
    faults += [("kill",), ("freeze",), ("leave",), ("join",)] * 3
    faults += [("restart_broker", "SIGKILL"), ("restart_broker", "SIGTERM")]
    draw.shuffle(faults)
    return list(islice(cycle(faults), count))


class Input:
    """Made-up records, one in 500 of them bad."""

    def __init__(self, address: str, prefix: str, draw: random.Random) -> None:
        self.prefix, self.draw, self.sent = prefix, draw, Counter[str]()
        options = {"bootstrap.servers": address, "log_level": 0}
        admin = AdminClient(options)
        topics = [NewTopic(f"{prefix}.{role}", count, 1) for role, count in PARTITIONS.items()]
        for future in admin.create_topics(topics).values():
            future.result()
        options |= {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        self.producer = Producer(options | {"reconnect.backoff.max.ms": 500})

    def send(self, scores: int, documents: int) -> None:
        for role, count in (("scores", scores), ("documents", documents)):
            make = self._score if role == "scores" else self._document
            for number in range(self.sent[role], self.sent[role] + count):
                topic, partition = f"{self.prefix}.{role}", self.draw.randrange(PARTITIONS[role])
                self.producer.produce(topic, json.dumps(make(number)), partition=partition)
                if number % 500 == 0:
                    self.producer.produce(topic, BAD, partition=partition)
            self.sent[role] += count

    def _score(self, _number: int) -> dict:
        chance = self.draw.random()
        scores = {"sharp": chance, "blunt": 0.25 + chance / 2, "noise": self.draw.random()}
        return {"label": int(self.draw.random() < chance), "scores": scores}

    def _document(self, number: int) -> dict:
        theme = self.draw.randrange(8)
        tokens = [f"word{theme}x{self.draw.randrange(40)}" for _ in range(20)]
        return {"id": str(number), "ts": 1_767_225_600_000 + 18_000 * number, "tokens": tokens}


class Run:
    def __init__(
        self, broker: Broker, prefix: str, folder: Path, seed: int, transactions: bool = True
    ) -> None:
        self.broker, self.prefix, self.folder = broker, prefix, folder
        self.transactions = transactions
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload(PRELOAD)
        (folder / "workers.log").touch()
        self.draw = random.Random(seed)
        self.input = Input(broker.address, prefix, random.Random(seed))
        self.workers: list[BaseProcess] = []

    def suffer(self, faults: Iterable[Fault], scores: int, documents: int, workers: int = 3):
        """Send these many records with each fault. Returns the audit."""
        for _ in range(workers):
            self.start()
        self.wait(lambda: self.started() >= workers)
        self.wait(lambda: list(committed(self.broker.address, f"{self.prefix}.weights")) != [])
        for name, *arguments in faults:
            print(time.strftime("%X"), name, *arguments, file=sys.stderr)
            self.input.send(scores, documents)
            self.pause(2 * self.draw.random())
            getattr(self, name)(*arguments)
        assert not self.input.producer.flush(120)
        self.finish()
        return audit(self.broker.address, self.prefix)

    def kill(self) -> None:
        (victim := self.draw.choice(self.workers)).kill()
        self.replace(victim)

    def kill_at(self, job: str, step: str) -> None:
        self.replace(self.trap(job, step, signal.SIGKILL))

    def freeze(self) -> None:
        os.kill((victim := self.draw.choice(self.workers)).pid, signal.SIGSTOP)
        self.thaw(victim, SESSION_SECONDS + 3)

    def freeze_at(self, job: str, step: str) -> None:
        self.thaw(self.trap(job, step, signal.SIGSTOP), SESSION_SECONDS + 3)

    def time_out(self, job: str, step: str) -> None:
        """Long enough for the broker to abort the transaction, but not to end the session."""
        self.thaw(self.trap(job, step, signal.SIGSTOP), TRANSACTION_SECONDS + 1)

    def leave(self) -> None:
        self.stop(self.draw.choice(self.workers))
        self.pause(2)
        self.join_up()

    def join(self) -> None:
        self.join_up()
        self.pause(2)
        self.stop(self.workers[0])

    def restart_broker(self, how: str) -> None:
        self.broker.stop(signal.Signals[how])
        self.pause(6 * self.draw.random())
        self.broker.start()

    def trap(self, job: str, step: str, how: signal.Signals) -> BaseProcess:
        (self.folder / "draft").write_text(how.name)
        (self.folder / "draft").rename(self.folder / f"trap-{job}-{step}")
        self.wait(lambda: any(self.folder.glob("sprung-*")), expect_death=True)
        (sprung,) = self.folder.glob("sprung-*")
        victim = next(one for one in self.workers if sprung.name == f"sprung-{one.pid}")
        self.pause(0.2, expect_death=True)
        sprung.unlink()
        return victim

    def thaw(self, victim: BaseProcess, seconds: float) -> None:
        self.pause(seconds)
        os.kill(victim.pid, signal.SIGCONT)

    def replace(self, victim: BaseProcess) -> None:
        victim.join()
        self.workers.remove(victim)
        self.join_up()

    def join_up(self) -> None:
        before = self.started()
        self.start()
        self.wait(lambda: self.started() > before)

    def started(self) -> int:
        return (self.folder / "workers.log").read_text().count("Listening on")

    def start(self, *flags: str) -> BaseProcess:
        settings = SETTINGS | {"kafka.prefix": self.prefix}
        arguments = ["run", "--kafka", self.broker.address]
        arguments += [*(f"--set={name}={value}" for name, value in settings.items()), *flags]
        worker = self.processes.Process(
            target=work, args=(self.folder, self.transactions, arguments)
        )
        worker.start()
        self.workers.append(worker)
        return worker

    def stop(self, worker: BaseProcess) -> None:
        worker.terminate()
        self.expect_success(worker)

    def expect_success(self, worker: BaseProcess) -> None:
        worker.join(300)
        if worker.exitcode != 0:
            raise self.failure(f"A worker exited with {worker.exitcode}")
        self.workers.remove(worker)

    def finish(self) -> None:
        """Catch up, and then let the quiet close the last period."""
        for worker in self.workers.copy():
            self.stop(worker)
        self.expect_success(self.start("--until-caught-up"))
        closer = self.start("--set=topics.idle_close=1s", "--set=worker.only=topics")
        deadline = time.monotonic() + 60
        while self.counted() < self.input.sent["documents"] and time.monotonic() < deadline:
            time.sleep(0.5)
        self.stop(closer)

    def counted(self) -> int:
        periods = committed(self.broker.address, f"{self.prefix}.evolution")
        return sum(json.loads(message.value())["documents"] for message in periods)

    def pause(self, seconds: float, expect_death: bool = False) -> None:
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > end, expect_death)

    def wait(self, done: Callable[[], bool], expect_death: bool = False) -> None:
        """Records trickle in meanwhile, so that every job always has something to commit."""
        deadline = time.monotonic() + 180
        allowed = {None, -signal.SIGKILL} if expect_death else {None}
        while not done():
            if time.monotonic() > deadline:
                raise self.failure("The workers are stuck")
            if any(worker.exitcode not in allowed for worker in self.workers):
                raise self.failure("A worker died by itself")
            self.input.send(scores=40, documents=2)
            time.sleep(0.1)

    def failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{what}:\n{(self.folder / 'workers.log').read_text()[-4000:]}")

    def close(self) -> None:
        for worker in self.workers:
            worker.kill()
            worker.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    number = partial(parser.add_argument, type=int)
    number("--seed", default=1)
    number("--faults", default=100)
    number("--scores", default=1_000_000, help="at least this many")
    number("--documents", default=50_000, help="at least this many")
    parser.add_argument("--no-transactions", action="store_true", help="the audit must then fail")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the logs in a new folder")
    options = parser.parse_args()
    faults = plan(options.faults, random.Random(options.seed))
    each = [-(-total // len(faults)) for total in (options.scores, options.documents)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        with Broker(folder / "kafka") as broker:
            run = Run(broker, "faults", folder, options.seed, not options.no_transactions)
            with closing(run):
                counts, problems = run.suffer(faults, *each)
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))
    print(f"{len(faults)} faults: {dict(Counter(fault[0] for fault in faults))}")
    print("\n".join(problems) or "Nothing was lost, and nothing doubled.")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
