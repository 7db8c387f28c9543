"""The workers of one process, each on its own thread so that none holds up another."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress

from tidemix.runtime.worker import Worker
from tidemix.transport.port import Interrupted, Job

WATCH_SECONDS = 0.2

Goal = Callable[[], bool]


def run_together(workers: Mapping[Job, Worker], done: Callable[[], bool]) -> None:
    """Run until every worker ends, one fails, or `done()`. The rest then commit and stop."""
    with ThreadPoolExecutor(len(workers), thread_name_prefix="worker") as threads:
        running = [threads.submit(worker.run) for worker in workers.values()]
        try:
            while not done():
                ended, pending = wait(running, WATCH_SECONDS, FIRST_EXCEPTION)
                if not pending or any(future.exception() for future in ended):
                    break
        finally:
            for worker in workers.values():
                worker.stopping.set()
    for future in running:
        future.result()


def catching_up(workers: Mapping[Job, Worker], goal: Callable[[Job], Goal]) -> Iterator[bool]:
    """Each step checks whether some of the input that was there at first is not yet committed."""
    # The blend job's input is complete only once the scores job has caught up.
    for stage in (("scores", "topics"), ("blend",)):
        goals: dict[Job, Goal] = {}
        waiting = [job for job in workers if job in stage]
        while waiting:
            for job in waiting.copy():
                workers[job].hurrying.set()
                with suppress(Interrupted):
                    if job not in goals:
                        goals[job] = goal(job)
                    if goals[job]():
                        waiting.remove(job)
            if waiting:
                yield True
    yield False
