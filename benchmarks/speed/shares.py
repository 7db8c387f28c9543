"""Where tidemix's CPU time goes, by a stopwatch around each stage.

The stages are entered once a batch, so the watch costs next to nothing. A sampling profiler would
count threads that wait for the core as working.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

STAGES = {
    "fetch": [
        "transport.files.transport:StoreTransport.poll",
        "transport.kafka.transport:KafkaTransport.poll",
    ],
    "parse JSON": ["formats.json.fast:FastReader._parse"],
    "decode": ["formats.decoder:Decoder.decode", "formats.wire.framing:Framed.parse"],
    "tokenize": ["topics.text.tokenizer:Tokenizer.cut"],
    "learn": [
        "blend.learner:Blend.advance",
        "blend.features.layer:FeatureLayer.catch_up",
        "topics.engine:TopicEngine.advance",
    ],
    "publish": ["blend.job:BlendLearner._next_snapshot", "topics.themes.tracker:Themes._close"],
    "commit": ["runtime.worker:Worker._commit"],
    "other": ["runtime.worker:Worker.run", "cli.run:run_files", "cli.run:run_daemon"],
}
HEADINGS = ("path", "µs a record", *STAGES)


class Stopwatch(threading.local):
    """Adds to `spent` the CPU seconds of each stage, less those of the stages inside it."""

    def __init__(self, spent: Counter[str]) -> None:
        self._spent, self._stage, self._since = spent, "", 0.0

    def watch_loaded_modules(self) -> None:
        for stage, places in STAGES.items():
            for place in places:
                module, path = place.split(":")
                if owner := sys.modules.get(f"tidemix.{module}"):
                    kind, _, name = path.rpartition(".")
                    owner = getattr(owner, kind) if kind else owner
                    setattr(owner, name, self._timed(stage, getattr(owner, name)))

    def _timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def timed(*arguments: Any, **options: Any) -> Any:
            outer = self._enter(stage)
            try:
                return function(*arguments, **options)
            finally:
                self._enter(outer)

        return timed

    def _enter(self, stage: str) -> str:
        left, now = self._stage, time.thread_time()
        if left:
            self._spent[left] += now - self._since
        self._stage, self._since = stage, now
        return left


def row(name: str, records: int, seconds: float, spent: Mapping[str, float]) -> tuple[str, ...]:
    # What no stage has is on the threads of the Kafka client, or of the file reader.
    spent = Counter(spent) + Counter(fetch=seconds - sum(spent.values()))
    shares = (f"{spent[stage] / seconds:.0%}" if spent[stage] else "" for stage in STAGES)
    return name, f"{1e6 * seconds / records:.3g}", *shares
