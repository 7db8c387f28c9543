"""tomotopy and Vowpal Wabbit on raw documents."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.feed import BATCH, Record, feed
from benchmarks.speed.trial import Job
from tidemix.topics.text.analyzer import Analyzer
from tidemix.topics.text.spelling import END

Models = Iterator[Callable[[], Any]]

ALPHA = ETA = 0.1
RAREST = 5  # tomotopy sees the whole file first, and so can drop words that go unscored
SWEEPS = (2, 4, 6, 8, 10, 13, 16, 20, 25, 30, 40, 50, 60, 80, 100, 130, 160, 200)
USUAL_TOPICS = 20  # for a job in which tidemix finds the number itself
VW_OPTIONS = ["--minibatch=256", "--lda_epsilon=0.1", "--power_t=0.5", "--initial_t=1"]


class Words(dict[str, list[str]]):
    """Finds the same words as tidemix, at one dictionary look-up for each piece of text."""

    analyzer = Analyzer((), ())

    def of(self, records: list[Record]) -> Iterator[Iterable[str]]:
        texts = self.analyzer.spaced([record.get("text", "") for record in records]).split(END)
        for record, text in zip(records, texts, strict=False):
            yield record.get("tokens") or chain.from_iterable(map(self.__getitem__, text.split()))

    def feed(self, job: Job, folder: Path, learn: Callable[[Iterable[str]], Any]) -> None:
        """Call `learn` with each document's words. Chinese is quicker to segment in batches."""
        batch: list[Record] = []

        def add(record: Record | None) -> None:
            batch.extend([record] if record else [])
            if len(batch) == BATCH or record is None:
                for words in self.of(batch):
                    learn(words)
                batch.clear()

        feed(job, folder, add)
        add(None)

    def __missing__(self, piece: str) -> list[str]:
        self[piece] = self.analyzer.analyse(piece).words
        return self[piece]


def tomotopy(job: Job, folder: Path) -> Models:
    from tomotopy import LDAModel

    model = LDAModel(k=job.topics, alpha=ALPHA, eta=ETA, min_df=RAREST, seed=0)
    model.optim_interval = 0
    Words().feed(job, folder, lambda words: model.add_doc(list(words)))
    for sweeps in SWEEPS:
        model.train(sweeps - model.global_step, workers=1)
        yield lambda: (
            list(model.used_vocabs),
            np.array([model.get_topic_word_dist(topic) for topic in range(model.k)]),
        )


def vw(job: Job, folder: Path) -> Models:
    """Numbers the words, so that none collide, and has the native reader learn them."""
    from vowpalwabbit import Workspace

    topics, lines = job.topics or USUAL_TOPICS, folder / "lines"
    numbers: dict[str, str] = defaultdict(map(str, count()).__next__)
    with lines.open("w") as file:

        def write(words: Iterable[str]) -> None:
            file.write(f"| {' '.join(map(numbers.__getitem__, words))}\n")

        Words().feed(job, folder, write)
    options = [f"--lda={topics}", f"--lda_alpha={ALPHA}", f"--lda_rho={ETA}", *VW_OPTIONS]
    options += [f"--lda_D={job.records}", f"--bit_precision={len(numbers).bit_length()}"]
    workspace = Workspace(arg_list=["--quiet", "-d", str(lines), *options])

    def weights(topic: int) -> list[float]:
        return [workspace.get_weight(word, topic) + ETA for word in range(len(numbers))]

    yield lambda: (list(numbers), np.array(list(map(weights, range(topics)))))
