"""What each tuned constant of the topic rules is worth, shown by taking it out.

python -m benchmarks.topic_constants --data DIR [NAME ...] [--seeds 101 102]

A constant is taken out by giving it the value at which its rule does nothing. DIR is as for
`benchmarks.topic_events`. Prints a Markdown table.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import mean
from types import ModuleType
from unittest.mock import patch

from benchmarks.plant import KINDS, plant
from benchmarks.planted.score import score
from benchmarks.topic_events import came_out, history_of, news

ENDLESS = 10**9
WITHOUT = {
    "BACKGROUND": 1e-9,
    "ODDS": 1.0,
    "MEMORY": ENDLESS,
    "LEADERS": 200,
    "BIRTH": 0.0,
    "THIN": 0,
    "POOL": 0,
    "SETTLED": 0,
    "DRAFTS": 0,
    "ROOMY": ENDLESS,
    "ONE_SUBJECT": ENDLESS,
    "SMALLEST": 1,
    "RAREST": 1,
    "DISCOUNT": 0.0,
    "SWELL": 1.0,
    "UNSEEN": 0.0,
    "NOTABLE": 0.0,
    "TOLL": 0.0,
    "JOIN": 0.0,
    "SHARE": 0.0,
    "SEEDS": 100,
    "ROUNDS": 1,
    "STRONG": 0.0,
    "PACE": ENDLESS,
    "RECENT": ENDLESS,
    "SAME": ENDLESS,
    "FRESH": 0.0,
    "THEME_SHARE": 0.0,
    "OWNED": 0.0,
    "SURE": 0.0,
    "ENOUGH": 0,
    "EDGE": 0.0,
    "FLOOR": 0.0,
    "DOUBT": 0.0,
    "CAP": ENDLESS,
}
HEADINGS = ("without", "made-up text", "newsgroups", "known events", "`new` a period", "live")


@contextmanager
def without(name: str | None) -> Iterator[list[ModuleType]]:
    modules = [m for path, m in sys.modules.items() if path.startswith("tidemix.topics.")]
    holders = [module for module in modules if name and hasattr(module, name)]
    if name and not holders:
        raise LookupError(f"the topic rules have no constant {name}")
    with ExitStack() as patches:
        for module in holders:
            patches.enter_context(patch.object(module, name, WITHOUT[name]))
        yield holders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(WITHOUT))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(101, 113)))
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    found = {name: defaultdict(list) for name in [None, *options.names]}
    groups = options.data / "newsgroups.jsonl.gz"
    streams = [(kind, options.seeds[0], None) for kind in KINDS]
    for kind, seed, corpus in streams + [("default", seed, groups) for seed in options.seeds]:
        documents, truth = plant(kind, seed, corpus)
        for name, results in found.items():
            with without(name):
                results["real" if corpus else "made up"].append(score(truth, history_of(documents)))
    for _, documents, period, events in news(options.data):
        for name, results in found.items():
            with without(name):
                history = history_of(documents, period)
            states = [[topic["state"] for topic in each["topics"]] for each in history]
            results["known"] += [came_out(event, history) for event in events]
            results["new"].append(mean(each.count("new") for each in states))
            results["live"].append(mean(len(each) - each.count("die") for each in states))
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for name, results in found.items():
        cells = [
            f"`{name}`" if name else "nothing",
            *map(_planted, map(results.get, ("made up", "real"))),
        ]
        cells += [
            str(sum(results["known"])),
            f"{mean(results['new']):.2f}",
            f"{mean(results['live']):.0f}",
        ]
        print(f"| {' | '.join(cells)} |")


def _planted(scores: list[dict]) -> str:
    """Macro F1, and false events for each 100 topic-periods."""
    f1 = mean(each["macro_f1"] for each in scores if each["macro_f1"] is not None)
    return f"{f1:.2f} / {mean(each['false_events_per_100'] for each in scores):.2f}"


if __name__ == "__main__":
    main()
