"""What `topics.parallel` costs in quality: four replicas and an owner, against one worker.

    python -m benchmarks.parallel_quality --articles FILE --stories FOLDER [--stale 200 2000]

The real learners run in one process. The owner's counts reach the replicas once in `--stale`
documents, and are then that many old: a live stream's documents of a few seconds.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from msgspec import json

from benchmarks import stories
from benchmarks.story_score import b_cubed
from benchmarks.topic_quality import Evaluator, split
from synthetic.topics.score import score
from synthetic.topics.stream import plant
from tidemix.learner import Origin
from tidemix.state.checkpoint import Checkpoint, Progress, to_parts
from tidemix.topics.job import TopicLearner
from tidemix.topics.parallel.replica import Cutter, TopicReplica
from tidemix.topics.settings import TopicSettings
from tidemix.transport.port import Output
from tidemix_protocol import Document

WORKERS = 4
SEEDS = range(101, 106)
PERPLEXITY_SEEDS = 12


def run(
    documents: list[Document], settings: TopicSettings, stale: int
) -> tuple[TopicLearner, list[Output]]:
    """With `stale` at 0, one worker does it all."""
    owner = TopicLearner(settings, Checkpoint({}), live=False, keep_open=False)
    outputs = [] if stale else owner.learn(documents).messages
    copies = [partial(TopicReplica, settings, Cutter(settings)) for _ in range(WORKERS)]
    handed_out = Checkpoint({})
    for first in range(0, len(documents), stale) if stale else ():
        part, deltas = documents[first : first + stale], []
        for worker, copy in enumerate(copies[: len(part)]):
            replica = copy(handed_out)
            replica.accumulate(part[worker::WORKERS], Origin(worker, WORKERS, None))
            deltas.append(replica.take_delta(all_read=False))
        handed_out = Checkpoint(to_parts(Progress(), owner.state()))
        rows = [(deltas[row % WORKERS], row // WORKERS) for row in range(len(part))]
        outputs += owner.merge(rows).messages
    return owner, outputs + owner.finish().messages


def perplexity(path: Path, count: int | None, stale: int) -> float:
    """The mean of several seeds, since which themes a model finds moves it by a tenth."""
    training, held_out, size = split(path)
    documents = [Document(tokens=list(map(str, words.tolist()))) for words in training]
    evaluate, found = Evaluator(held_out, training, size), []
    for seed in range(1 if count else PERPLEXITY_SEEDS):
        owner, _ = run(documents, TopicSettings(count=count, period=1000, seed=seed), stale)
        _, words, learned = owner.model.topic_words()
        phi = np.full((len(learned), size), learned.min())
        phi[:, list(map(int, words))] = learned
        found.append(evaluate(phi).perplexity)
    return fmean(found)


def story_f1(path: Path, stale: int) -> float:
    stream = stories.read(path, stretch=1)
    _, outputs = run(stream.documents, TopicSettings(tags=True), stale)
    tags = [json.decode(output.value) for output in outputs if output.stream == "tags"]
    story_of = {tag["id"]: tag.get("story") for tag in tags}
    return b_cubed(stream.labels, [story_of.get(document.id) for document in stream.documents])


def planted_f1(seed: int, stale: int) -> float:
    documents, truth = plant("default", seed, None)
    _, outputs = run(documents, TopicSettings(), stale)
    history = [json.decode(output.value) for output in outputs if output.stream == "evolution"]
    return score(truth, history)["macro_f1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--articles", type=Path, help="JSON Lines with `text`")
    parser.add_argument("--stories", type=Path, help="as for benchmarks.stories")
    parser.add_argument("--stale", type=int, nargs="+", default=[200, 2000])
    options = parser.parse_args()
    measures = {"planted F1": lambda stale: fmean(planted_f1(seed, stale) for seed in SEEDS)}
    if options.articles:
        measures["perplexity, themes"] = partial(perplexity, options.articles, None)
        measures["perplexity, 50 topics"] = partial(perplexity, options.articles, 50)
    if options.stories:
        paths = sorted(options.stories.glob("*.jsonl*"))
        measures["story F1"] = lambda stale: fmean(story_f1(path, stale) for path in paths)
    stories.show("", ["one worker", *(f"stale {stale}" for stale in options.stale)])
    for name, measure in measures.items():
        stories.show(name, (f"{measure(stale):.4g}" for stale in [0, *options.stale]))


if __name__ == "__main__":
    main()
