"""Time tidemix beside its peers, and time what its users wait for. Prints Markdown tables."""

import argparse
import gzip
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import orjson

from benchmarks.speed import races, shares
from benchmarks.speed.stage import Stage

PARTS = ("races", "shares", "commands", "daemon")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--paths", default="", metavar="REGEX", help="only the paths that match")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every input's size")
    parser.add_argument("--data", type=Path, metavar="DIR", help="race on its JSON Lines files")
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as folder, Stage(Path(folder), options.scale) as stage:
        if options.data:
            scores, documents = (
                _files(options.data, "scores"),
                _files(options.data, "text", "tokens"),
            )
            if not scores and not documents:
                parser.error(f"{options.data} has no .jsonl or .jsonl.gz of scores or documents")
            paths = races.real(stage, scores, documents)
        else:
            paths = races.generated(stage)
        chosen = [race for race in paths if re.search(options.paths, race.name, re.IGNORECASE)]
        jobs = {}
        if {"races", "shares"} & set(options.parts):
            jobs = {race.name: race.job() for race in chosen}
        if "races" in options.parts:
            _print(races.HEADINGS, (row for r in chosen for row in races.run(r, jobs[r.name])))
        if "shares" in options.parts:
            _print(shares.HEADINGS, map(shares.shares, jobs, jobs.values()))


def _files(folder: Path, *fields: str) -> list[Path]:
    """The JSON Lines files whose first record has one of the fields."""

    def wanted(file: Path) -> bool:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as lines:
            return not orjson.loads(next(lines, b"{}")).keys().isdisjoint(fields)

    return sorted(filter(wanted, [*folder.rglob("*.jsonl"), *folder.rglob("*.jsonl.gz")]))


def _print(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
