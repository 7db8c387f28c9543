"""Time tidemix beside its peers, and time what its users wait for. Prints Markdown tables."""

import argparse
import gzip
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import orjson

from benchmarks.speed import commands, daemon, races, shares
from benchmarks.speed.stage import Stage
from benchmarks.speed.trial import trial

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
        if "races" in options.parts or "shares" in options.parts:
            _race(chosen, with_peers="races" in options.parts)
        if "commands" in options.parts:
            _print(commands.HEADINGS, commands.run(stage))
        if "daemon" in options.parts:
            _print(daemon.HEADINGS, daemon.run(stage))


def _race(chosen: Iterable[races.Race], with_peers: bool) -> None:
    split = []
    if with_peers:
        _print(races.HEADINGS)
    for race in chosen:
        job = race.job()
        ours = trial("ours:run", job)
        split.append(shares.row(race.name, ours.records, ours.seconds, ours.stages))
        if with_peers:
            _print_rows(races.run(race, job, ours))
    _print(shares.HEADINGS, split)


def _files(folder: Path, *fields: str) -> list[Path]:
    """The JSON Lines files whose first record has one of the fields."""

    def wanted(file: Path) -> bool:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as lines:
            return not orjson.loads(next(lines, b"{}")).keys().isdisjoint(fields)

    return sorted(filter(wanted, [*folder.rglob("*.jsonl"), *folder.rglob("*.jsonl.gz")]))


def _print(headings: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> None:
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    _print_rows(rows)


def _print_rows(rows: Iterable[Sequence[str]]) -> None:
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
