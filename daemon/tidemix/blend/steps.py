"""The loop over records: gather a block, measure it, ask the guard, learn, and solve."""

import math
from typing import NamedTuple

import numpy as np

from tidemix.blend import ftrl, guard, measures, roster, segments
from tidemix.blend.block import BLOCK, FIRST_MODEL, FLOOR, SERVED, UNIFORM, Block
from tidemix.blend.ledger import LEARNED, ONLY, PENDING, VALUE, clear, push, put
from tidemix.blend.memory import CLOCK, FILLED, QUIET, SPENT, UNSETTLED, Memory
from tidemix.blend.simplex import Problem, new_problem
from tidemix.kernel import inlined, inner, kernel
from tidemix_protocol.arrays import Floats, Integers

SUDDEN, STRANGER, SWEEP = 1, 2, 4
"""Why `run` came back early: a snapshot is called for, a row needs a name, or names are due."""

NONE, UNKNOWN = -1, -2
"""A model that a batch lacks or a segment without a place; a segment that is to be given one."""

SWEEP_RECORDS = 16384

# While a faster learner leads by this many nats, blocks are this short: slower, but more alert.
_CALM_LEAD = 5.0
_SHORT_BLOCK = 12
# For this many records after a break, each move of the weights by this much (L1) is sudden.
_UNSETTLED_RECORDS = 600.0
_SUDDEN_MOVE = 0.15
# A stream that drifts all the time gets a few early snapshots, then one in so many records.
_SUDDEN_BURST = 4
_SUDDEN_RECORDS = 2000.0
# The n-th of them is followed by n² times this many quiet records, so that the last finds the end.
_SUDDEN_SPACING = 24.0
# Importance weights are read within this range, so that their squares stay finite. Less is none.
LEAST_WEIGHT, _MOST_WEIGHT = 1e-30, 1e30


class Rows(NamedTuple):
    """A batch, and where its names are in the memory."""

    scores: Floats
    labels: Integers
    weights: Floats
    segments: Integers
    columns: Integers
    """For each model, its column of `scores`."""
    strangers: Integers
    """The columns of the models that are to be given a place."""
    places: Integers
    """For each of the batch's segments its place, and NONE at the end."""


class Bench(NamedTuple):
    """What the loop needs besides the memory. None of it is state."""

    shadow: Floats
    problem: Problem
    scratch: ftrl.Scratch
    trace: Floats
    """Unless empty, a ring that gets `scratch.live` of every record."""


def new_bench(shadow: list[bool], trace: Floats) -> Bench:
    models = len(shadow)
    flags = np.array(shadow, np.float64)
    return Bench(flags, new_problem(models), ftrl.new_scratch(models), trace)


@kernel
def run(
    memory: Memory,
    bench: Bench,
    rows: Rows,
    start: int,
    stop: int,
    guarded: bool,
    published: bool,
    settle: bool,
) -> tuple[int, int]:
    """Learn from `start` on. Returns the row that it stopped before, and why if that is early.

    With `settle`, it then learns the unfinished block and brings all weights up to date.
    """
    counters, row, why = memory.counters, start, 0
    while why == 0:
        clock, size = counters[CLOCK, VALUE], int(counters[FILLED, VALUE])
        # The first records teach the most, as do those around a break, so their blocks are short.
        calm = counters[UNSETTLED, VALUE] == 0.0 and ftrl.top_lead(memory.learners) < _CALM_LEAD
        full = min(BLOCK if calm else _SHORT_BLOCK, 1 + int(clock) // 7)
        while row < stop and size < full:
            if _is_strange(rows, row):
                why = STRANGER
                break
            if rows.weights[row] > LEAST_WEIGHT:
                segment = rows.places[rows.segments[row]]
                served = memory.served[1 + segment] if published else memory.learners.mixed
                _gather(rows, row, segment, served, memory.block, size)
                size += 1
            row += 1
        counters[FILLED, VALUE] = size
        if size < full and not settle:
            break
        if size:
            _observe(memory, bench, size, guarded)
        if _step(memory, bench, size, guarded, settle):
            why |= SUDDEN
        if (clock + size) // SWEEP_RECORDS > clock // SWEEP_RECORDS:
            why |= SWEEP
        if settle:
            break
    return row, why


@inner
def _is_strange(rows: Rows, row: int) -> bool:
    """Whether a row has a name that is to be given a place, or no model that has one."""
    if rows.places[rows.segments[row]] == UNKNOWN:
        return True
    for i in range(len(rows.strangers)):
        if not math.isnan(rows.scores[row, rows.strangers[i], 0]):
            return True
    for m in range(len(rows.columns)):
        if rows.columns[m] != NONE and not math.isnan(rows.scores[row, rows.columns[m], 0]):
            return False
    return True


@inner
def _gather(rows: Rows, row: int, segment: int, served: Floats, block: Block, i: int) -> None:
    """Copy a row into the block, with the blend that a scorer would have made of it."""
    chances, positives = block.chances, block.positives
    scores, label = rows.scores[row], rows.labels[row]
    count, mean, mean_positive, mass, blend, blend_positive = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for m in range(len(served)):
        column, chance, positive = rows.columns[m], 0.0, 0.0
        if column != NONE and not math.isnan(scores[column, 0]):
            chance, positive = max(scores[column, label], FLOOR), 1.0 - scores[column, 0]
            count += 1.0
            mean += chance
            mean_positive += positive
            mass += served[m]
            blend += served[m] * chance
            blend_positive += served[m] * positive
        chances[FIRST_MODEL + m, i], positives[FIRST_MODEL + m, i] = chance, positive
    chances[UNIFORM, i], positives[UNIFORM, i] = mean / count, mean_positive / count
    if mass == 0.0:
        mass, blend, blend_positive = count, mean, mean_positive
    chances[SERVED, i], positives[SERVED, i] = blend / mass, blend_positive / mass
    block.weights[i] = min(rows.weights[row], _MOST_WEIGHT)
    block.labels[i], block.segments[i] = label, segment


@inlined
def _observe(memory: Memory, bench: Bench, size: int, guarded: bool) -> None:
    """Add the block to the measures, the rosters and every pending row."""
    block, learners, live = memory.block, memory.learners, bench.scratch.live
    before = memory.counters[CLOCK, VALUE]
    clock = memory.counters[CLOCK, VALUE] = before + size
    memory.counters[FILLED, VALUE] = 0.0
    segmented = False
    for i in range(len(block.weights)):
        if i >= size:
            block.weights[i], block.segments[i] = 0.0, NONE
            for row in range(len(block.chances)):
                block.chances[row, i] = 0.0
        elif block.segments[i] != NONE:
            segmented = True
            roster.sight(memory.segment_roster, block.segments[i], 1.0, clock)
    for m in range(len(memory.allowed)):
        scored = 0.0
        for i in range(len(block.weights)):
            scored += block.chances[FIRST_MODEL + m, i] > 0.0
        if scored:
            roster.sight(memory.model_roster, m, scored, clock)
    common = measures.temper_weights(memory.measures, block.weights, size, clock)
    measures.observe(memory.measures, block, size, common)
    if guarded:
        guard.observe(memory.guard, block, size, bench.scratch.scaled)
    ftrl.observe(learners, block, common, memory.allowed, bench.scratch)
    if segmented:
        worth = ftrl.unit(learners.ledger.totals[ONLY, LEARNED])
        segments.observe(memory.segments, block, memory.allowed, bench.scratch)
        for m in range(len(memory.blames)):
            push(memory.blames, m, bench.scratch.centre[m] / worth, math.inf)
    for i in range(size if len(bench.trace) else 0):
        bench.trace[(int(before) + i) % len(bench.trace)] = live[i]


@inlined
def _step(memory: Memory, bench: Bench, size: int, guarded: bool, settle: bool) -> bool:
    """Learn what is pending if the guard trusts it. Returns whether to publish at once."""
    learners, parts, allowed = memory.learners, memory.segments, memory.allowed
    counters, was_held = memory.counters, guard.is_held(memory.guard)
    verdict = guard.judge(memory.guard) if guarded else guard.TRUST
    flipped, trusted = was_held != guard.is_held(memory.guard), verdict == guard.TRUST
    broke = trusted and ftrl.learn_pending(learners, counters[UNSETTLED, VALUE] == 0.0)
    if broke:
        put(counters, UNSETTLED, _UNSETTLED_RECORDS)
    if verdict == guard.HOLD:
        clear(learners.ledger, ONLY, PENDING)
        for m in range(len(allowed)):
            put(memory.blames, m, 0.0)
    upset = trusted and segments.drop_blamed(parts, memory.blames)
    changed = roster.allow(memory.model_roster, bench.shadow, counters[CLOCK, VALUE], allowed)
    everything = settle or changed or upset
    if trusted or everything:
        ftrl.solve(learners, allowed, bench.problem, everything or broke)
    visit_all = everything or flipped
    for i in range(len(parts.says) if visit_all else size):
        segment = i if visit_all else memory.block.segments[i]
        if segment == NONE:
            continue
        due = trusted and (settle or segments.is_due(parts, segment))
        if due:
            upset |= segments.learn_pending(parts, segment, allowed)
        elif verdict == guard.HOLD:
            clear(parts.ledger, segment, PENDING)
        if due or everything:
            segments.solve(parts, segment, learners, allowed, bench.problem)
    return _has_moved(memory, size, upset) or flipped


@inner
def _has_moved(memory: Memory, size: int, upset: bool) -> bool:
    """Whether a break has upset a segment, or moved the global weights far from those served."""
    counters, mixed, announced = memory.counters, memory.learners.mixed, memory.announced
    push(counters, SPENT, -size / _SUDDEN_RECORDS, math.inf)
    push(counters, UNSETTLED, -1.0 * size, math.inf)
    push(counters, QUIET, -1.0 * size, math.inf)
    spent = counters[SPENT, VALUE] + 1.0
    if not (upset or counters[UNSETTLED, VALUE]) or spent > _SUDDEN_BURST:
        return False
    distance = 0.0
    for m in range(len(mixed)):
        distance += abs(mixed[m] - announced[m])
    if not upset and (distance < _SUDDEN_MOVE or counters[QUIET, VALUE] > 0.0):
        return False
    put(counters, SPENT, spent)
    put(counters, QUIET, _SUDDEN_SPACING * spent * spent)
    for m in range(len(mixed)):
        announced[m] = mixed[m]
    return True
