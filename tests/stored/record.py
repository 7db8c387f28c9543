"""Record the fixtures of a new stored format, or what a change on purpose leads to.

python -m tests.stored.record continued blend|topics    # an algorithm has changed
python -m tests.stored.record layout                    # the state has a new field
python -m tests.stored.record format-N                  # needs a broker at TIDEMIX_TEST_KAFKA
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.stored import inputs
from tests.stored.deployment import record_topics
from tests.stored.fixture import HERE, INPUT, Fixture, save
from tests.stored.joined import record_joined
from tests.stored.layout import RECORDED, layout
from tests.stored.merging import after_merging

CASES = {
    "held": ({"topics.tags": "true"}, inputs.clicks_with_a_dead_feed, inputs.news),
    "plain": (
        {"blend.shadow": "trial", "topics.tags": "true", "topics.count": 4, "topics.period": 200},
        inputs.three_classes,
        inputs.undated_news,
    ),
    "young": ({"topics.tags": "true"}, inputs.first_scores, inputs.first_news),
}


def record_store(folder, work):
    settings, *makers = CASES[folder.name]
    save(folder / "settings.json", settings)
    save(folder / "probes.jsonl", inputs.probes())
    for stream, make in zip(INPUT.values(), makers, strict=True):
        for number, lines in enumerate(make(), 1):
            save(folder / f"{stream}-{number}.jsonl", lines)
    fixture = Fixture(folder, work)
    for job in INPUT:
        fixture.learn(job, 1, "--keep-open")
        if folder.name == "plain":  # so that it is in its second generation
            fixture.tidemix("reset", job)
            fixture.learn(job, 1, "--keep-open")
    if folder.name == "held":
        fixture.tidemix("pin", 2)
    save(folder / "store.db", fixture.store.read_bytes())
    rejected = {"rejected": fixture.tidemix("replay", "rejected")}
    save(
        folder / "published.json",
        fixture.published("blend") | fixture.published("topics") | rejected,
    )
    for job in INPUT:
        save(folder / f"restored-{job}.json", dict(fixture.unpack().restored(job)))
        record_continuation(fixture, job)


def record_continuation(fixture, job):
    save(fixture.folder / f"continued-{job}.json", dict(fixture.unpack().continued(job)))


def record_continuations(job, work):
    for store in HERE.glob("format-*/*/store.db.xz"):
        record_continuation(Fixture(store.parent, work), job)
    if job == "blend":
        for folder in HERE.glob("format-*/kafka"):
            record_merging(folder)


def record_merging(folder):
    save(folder / "continued-blend.json", after_merging(folder))


def record_layout(work):
    """It only adds lines, since a format keeps what it has had."""
    before = RECORDED.read_text().splitlines() if RECORDED.exists() else []
    RECORDED.write_text("".join(f"{line}\n" for line in sorted({*before, *layout(work)})))


def record_format(folder, work):
    folder.mkdir()  # a format is never recorded twice
    for case in CASES:
        record_store(folder / case, work / case)
    record_topics(folder / "kafka", work / "kafka")
    record_merging(folder / "kafka")
    record_joined(folder / "joined", work / "joined")
    record_layout(work / "layout")


def main(what, job=None):
    with TemporaryDirectory() as work:
        if what == "continued":
            record_continuations(job, Path(work))
        elif what == "layout":
            record_layout(Path(work))
        else:
            record_format(HERE / what, Path(work))


if __name__ == "__main__":
    main(*sys.argv[1:])
