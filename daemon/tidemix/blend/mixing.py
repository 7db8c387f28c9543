"""Weighing candidates by their recent log likelihood, as in Herbster and Warmuth (1998),
"Tracking the best expert".

A candidate's weight is exp(head start + lead). No candidate falls more than its own fixed number of
nats behind the best, so that is the most it costs to change over to it. Workers merge leads by
adding them.
"""

import math

from tidemix.kernel import inner
from tidemix_protocol.arrays import Floats


@inner
def limit(leads: Floats, head_starts: Floats, max_deficits: Floats) -> None:
    """Count the leads from the best, and limit their deficits."""
    best = -math.inf
    for j in range(len(leads)):
        best = max(best, head_starts[j] + leads[j])
    for j in range(len(leads)):
        leads[j] = max(head_starts[j] + leads[j] - best, -max_deficits[j]) - head_starts[j]


@inner
def weigh(leads: Floats, head_starts: Floats, max_deficits: Floats, weights: Floats) -> None:
    """`limit` the leads, and find weights that sum to 1."""
    limit(leads, head_starts, max_deficits)
    total = 0.0
    for j in range(len(leads)):
        weights[j] = math.exp(head_starts[j] + leads[j])
        total += weights[j]
    for j in range(len(leads)):
        weights[j] /= total
