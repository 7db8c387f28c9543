"""Where tidemix's time goes on a path, from py-spy's samples of the `run` command."""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.speed.ours import arguments
from benchmarks.speed.trial import Job

START_UP = re.compile(r"importlib|numba/|^[^;]*;[^;]*;main \((?!.*run_together)")
# A sample belongs to the first part that its stack matches.
PARTS = {
    "committing": r"_commit \(.*runtime/worker",
    "decoding": r"tidemix/intake/",
    "learning": r"tidemix/(blend|topics)/",
    "fetching": r"tidemix/transport/|/kafka/|tidemix_protocol/log",
    "other": r"",
}
HEADINGS = ("path", *PARTS, "the functions with most")
LISTED = 4


def shares(name: str, job: Job) -> tuple[str, ...]:
    parts: Counter[str] = Counter()
    functions: Counter[str] = Counter()
    for stack, count in _samples(job):
        if not START_UP.search(stack):
            parts[next(part for part in PARTS if re.search(PARTS[part], stack))] += count
            frames = re.findall(r"(\w+) \([^;]*/(?:tidemix\w*|kafka)/(?:[^;]*/)?(\w+)\.py", stack)
            if frames:
                functions["`{1}.{0}`".format(*frames[-1])] += count
    total = parts.total()
    most = (f"{function} {count / total:.0%}" for function, count in functions.most_common(LISTED))
    return name, *(f"{parts[part] / total:.0%}" for part in PARTS), ", ".join(most)


def _samples(job: Job) -> list[tuple[str, int]]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "samples")
        spy = [Path(sys.executable).with_name("py-spy"), "record", "--rate=500", "--nonblocking"]
        spy += ["--format=raw", "--full-filenames", f"--output={output}", "--"]
        command = [sys.executable, "-m", "tidemix", *arguments(job, Path(scratch))]
        # py-spy's exit status tells nothing: it often fails to reap the program that it ran.
        subprocess.run([*spy, *command], capture_output=True)
        rows = (line.rpartition(" ") for line in output.read_text().splitlines())
        return [(stack, int(count)) for stack, _, count in rows]
