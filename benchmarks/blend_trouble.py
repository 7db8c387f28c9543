"""What the blend does when a binary score stream is long, breaks, loses labels or is shared out.

python -m benchmarks.blend_trouble [FILE] [--only TRIAL]...

A gap is the log loss of some weights above that of the best fixed blend, in nats a record.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import blend_streams as streams
from benchmarks.blend_streams import chances_of, distance, log_loss, publish, relabel, resample
from tidemix.blend.backtest import backtest
from tidemix.blend.hindsight import best_weights
from tidemix.blend.learner import Blend
from tidemix_protocol import ScoreBatch

Generator = np.random.Generator
Lines = Iterator[str]
SEEDS = 15


def least_loss(batch: ScoreBatch) -> float:
    return log_loss(batch, best_weights(chances_of(batch), batch.weights))


def learned(batch: ScoreBatch) -> Blend:
    blend = Blend()
    blend.learn(batch)
    return blend


def long_stream(batch: ScoreBatch, rng: Generator) -> Lines:
    gap = log_loss(batch, learned(batch).weights) - least_loss(batch)
    yield f"the file: gap at the end {gap:.1e}"
    long = resample(batch, 3_000_000, rng)
    early = sum(each.sudden for each in publish(Blend(), long))
    yield f"3,000,000 records: regret {backtest([long]).online.regret:.1f}, {early} early snapshots"


def broken_model(batch: ScoreBatch, rng: Generator) -> Lines:
    best = min(batch.models, key=lambda model: log_loss(batch, {model: 1.0}))
    old = Blend()
    for _ in range(10):
        old.learn(resample(batch, 500_000, rng))
    faults = {
        "shuffled": streams.shuffled(batch, best, rng),
        "inverted": streams.inverted(batch, best),
    }
    for fault, broken in faults.items():
        least = least_loss(broken)
        for state in (None, old.state()):
            closed, healed = [], []
            for _ in range(SEEDS):
                blend = Blend.restore(state) if state else learned(resample(batch, 30_000, rng))
                before, good = blend.snapshot().weights, blend.records
                goal = least + 0.1 * (log_loss(broken, before) - least)
                after = publish(blend, resample(broken, 5000, rng))
                rows = (e.row for e in after if log_loss(broken, e.snapshot.weights) < goal)
                closed.append(next(rows, np.inf))
                after = publish(blend, resample(batch, 50_000, rng))
                rows = (e.row for e in after if e.snapshot.weights[best] > before[best] / 2)
                healed.append(next(rows, np.inf))
            yield (
                f"{best} {fault} after {good:,}: a snapshot closes 90% of the gap in "
                f"{np.median(closed):.0f} records (median; most {max(closed):.0f}); "
                f"healed, it has half its weight back in {np.median(healed):.0f}"
            )


def wrong_labels(batch: ScoreBatch, rng: Generator) -> Lines:
    half, outage = len(batch) // 2, resample(batch, 50_000, rng)
    untroubled = learned(batch).weights
    for fault, labels in {"all 0": 0, "all 1": 1, "inverted": 1 - outage.labels}.items():
        blend = Blend()
        before = publish(blend, batch[:half])[-1].snapshot.weights
        during, after = publish(blend, relabel(outage, labels)), publish(blend, batch[half:])
        moves = [max(distance(before, e.snapshot.weights) for e in run) for run in (during, after)]
        held = next((e.row for e in during if e.snapshot.held), None)
        freed = next((e.row for e in after if not e.snapshot.held), None)
        yield (
            f"{fault}: held after {held} records, moved {moves[0]:.3f}; let go after {freed}, "
            f"then moved up to {moves[1]:.3f}, and ended "
            f"{distance(blend.weights, untroubled):.3f} from a run with no outage"
        )
    blend = Blend()
    before = publish(blend, batch[:half])[-1].snapshot.weights
    move = max(distance(before, e.snapshot.weights) for e in publish(blend, batch[half:]))
    yield f"no outage: moved up to {move:.3f} over the same records"
    for kept in (0.5, 0.1):
        blend, fewer = (
            learned(batch),
            relabel(batch, batch.labels * (rng.random(len(batch)) < kept)),
        )
        held = [e.row for e in publish(blend, fewer) if e.snapshot.held]
        gap = log_loss(fewer, blend.weights) - least_loss(fewer)
        yield f"{kept:.0%} of the clicks for good: held until {max(held, default=0)}, gap {gap:.1e}"


def missing_scores(batch: ScoreBatch, rng: Generator) -> Lines:
    gaps = []
    for _ in range(SEEDS):
        thin = streams.thinned(batch, 0.3, rng)
        gaps.append(log_loss(thin, learned(thin).weights) - least_loss(thin))
    yield f"30% missing: gap at the end {np.median(gaps):.1e} (median; most {max(gaps):.1e})"
    for records in (len(batch), 1_000_000):
        regret = backtest([streams.thinned(resample(batch, records, rng), 0.3, rng)]).online.regret
        yield f"30% missing, {records:,} records: regret {regret / records:.1e} a record"


def importance(batch: ScoreBatch, rng: Generator) -> Lines:
    least, long = least_loss(batch), resample(batch, 600_000, rng)
    sample = batch[(batch.labels == 1) | (rng.random(len(batch)) < 0.1)]
    cases = {
        "1 negative in 10, weight 10": replace(sample, weights=np.where(sample.labels, 1.0, 10.0)),
        "Pareto weights, index 1.1": replace(long, weights=1 + rng.pareto(1.1, len(long))),
    }
    for case, weighted in cases.items():
        gap = log_loss(batch, learned(weighted).weights) - least
        yield f"{case}: gap on the plain file {gap:.1e}"


def segments(batch: ScoreBatch, rng: Generator) -> Lines:
    long = resample(batch, 1_000_000, rng)
    places = rng.integers(100, size=len(long))
    alike = replace(long, segments=places, segment_names=tuple(map(str, range(100))))
    orders = rng.permuted(np.tile(np.arange(len(batch.models)), (100, 1)), axis=1)
    unlike = replace(alike, scores=np.take_along_axis(long.scores, orders[places][..., None], 1))
    least = least_loss(long)
    for case, stream in {
        "alike": alike,
        "with the models in another order in each": unlike,
    }.items():
        losses = (
            backtest([s]).online.log_loss for s in (stream, replace(long, scores=stream.scores))
        )
        used, ignored = ((loss - least) * len(long) for loss in losses)
        yield f"100 segments, {case}: regret {used:.0f}, or {ignored:.0f} with global weights alone"


def workers(batch: ScoreBatch, rng: Generator) -> Lines:
    for stream, every in ((batch, 300), (batch, 20_000), (resample(batch, 600_000, rng), 30_000)):
        merged = Blend()
        streams.merge(merged, streams.deal(stream), every)
        above = log_loss(stream, merged.weights) - log_loss(stream, learned(stream).weights)
        yield f"3 workers, {len(stream):,} records, increments of {every:,}: {above:.1e} above one"


def late_clicks(batch: ScoreBatch, rng: Generator) -> Lines:
    """Each trouble starts after one good pass, and the last records are not waited for."""
    least, long = least_loss(batch), resample(batch, 300_000, rng)
    times, clicks = np.arange(len(long)), long.labels == 1

    def arriving(delays: object) -> ScoreBatch:
        arrivals = times + clicks * delays
        return long[np.argsort(arrivals, kind="stable")[: np.sum(arrivals < len(long))]]

    twice = np.repeat(times, 1 + clicks)
    cases = {
        "on time": long,
        "all 20,000 records late": arriving(20_000),
        "late by 20,000 on average": arriving(rng.exponential(20_000, len(long))),
        "in bursts every 5,000": arriving(5000 - times % 5000),
        "a fifth never joined": relabel(long, clicks & (rng.random(len(long)) > 0.2)),
        "sent as 0, then again as 1": relabel(long[twice], np.diff(twice, prepend=-1) == 0),
    }
    for case, stream in cases.items():
        run = publish(learned(batch), stream)
        spans = np.diff([0, *(e.row for e in run)])
        gaps = [log_loss(batch, e.snapshot.weights) - least for e in run]
        held = np.average([e.snapshot.held for e in run], weights=spans)
        yield (
            f"clicks {case}: mean gap {np.average(gaps, weights=spans):.1e}, "
            f"at the end {gaps[-1]:.1e}, held {held:.0%} of the time"
        )


TRIALS = {
    trial.__name__: trial
    for trial in (
        long_stream,
        broken_model,
        wrong_labels,
        missing_scores,
        importance,
        segments,
        workers,
        late_clicks,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, nargs="?", help="JSON Lines; generated if not given")
    parser.add_argument("--only", action="append", choices=TRIALS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    batch = streams.read(arguments.file) if arguments.file else streams.generate(60_000)
    for name in arguments.only or TRIALS:
        print(name)
        for line in TRIALS[name](batch, np.random.default_rng(arguments.seed)):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
