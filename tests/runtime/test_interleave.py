import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tidemix.runtime.interleave import Interleaver
from tidemix.transport.port import Source
from tidemix_protocol.batch import NO_TIME

YEAR_2099 = 4_070_908_800_000


def drain(partitions, seed=0, restart_odds=0.0):
    """Feed lists of times in random cuts, and return (partition, offset) in the order released."""
    rng = random.Random(seed)
    sources = [Source("documents", "topic", index) for index in range(len(partitions))]
    read, committed = dict.fromkeys(sources, 0), dict.fromkeys(sources, 0)
    interleaver, released = Interleaver(), []
    while any(committed[source] < len(partitions[source.partition]) for source in sources):
        source = rng.choice(sources)
        start = read[source]
        times = partitions[source.partition][start : start + rng.randint(1, 40)]
        read[source] = end = start + len(times)
        items = [(source.partition, offset) for offset in range(start, end)]
        interleaver.add(source, items, np.array(times, np.int64), np.arange(start, end), end)
        items, moved = interleaver.release(
            {each: len(partitions[each.partition]) - read[each] for each in sources},
            most=rng.randint(1, 60),
        )
        released += items
        committed |= moved
        if rng.random() < restart_odds:
            interleaver, read = Interleaver(), dict(committed)
    return released


TIMES = st.lists(st.integers(0, 50) | st.sampled_from([NO_TIME, YEAR_2099]), max_size=80)


@given(st.lists(st.lists(st.integers(0, 50), max_size=80).map(sorted), min_size=1, max_size=4))
def test_sorted_partitions_come_out_in_time_order(partitions):
    expected = sorted(
        (time, index, offset)
        for index, times in enumerate(partitions)
        for offset, time in enumerate(times)
    )
    assert drain(partitions) == [(index, offset) for _, index, offset in expected]


@given(st.lists(TIMES, min_size=1, max_size=4), st.integers(1, 1000))
def test_neither_cuts_nor_restarts_change_the_order(partitions, seed):
    once = drain(partitions)
    assert len(set(once)) == sum(map(len, partitions))
    assert drain(partitions, seed, restart_odds=0.2) == once


def test_documents_from_2099_do_not_hold_back_their_partition():
    even, odd = list(range(0, 400, 2)), list(range(1, 400, 2))
    even[10:13] = [YEAR_2099] * 3
    times = [(even, odd)[index][offset] for index, offset in drain([even, odd])]
    real = [time for time in times if time != YEAR_2099]
    assert real == sorted(real)


def test_an_idle_partition_holds_nothing_back_but_an_unread_one_does():
    busy, other = Source("documents", "topic", 0), Source("documents", "topic", 1)
    interleaver = Interleaver()
    interleaver.add(busy, ["a", "b"], np.array([5, 6]), np.array([0, 1]), 2)
    assert interleaver.release({busy: 0, other: 1}, 9) == ([], {})
    assert interleaver.release({busy: 0, other: 0}, 1) == (["a"], {busy: 1})
    assert interleaver.release({busy: 0, other: 0}, 9) == (["b"], {busy: 2})
