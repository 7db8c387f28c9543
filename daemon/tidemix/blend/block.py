"""The few records between two steps, laid out so that loops over them use vector instructions.

They loop to an array's length and not to `BLOCK`: LLVM unrolls a loop of known length instead.
"""

import math
from typing import NamedTuple

import numpy as np

from tidemix.kernel import indexes, inner
from tidemix_protocol.arrays import Floats, Integers

# The most records to a step. The product of their chances must not underflow.
BLOCK = 32

FLOOR = 1e-6
"""The least probability that a true label is taken to have had, so that every loss is finite."""

SERVED, UNIFORM, FIRST_MODEL = indexes(3)

# A lower cap on a model's gain from one record is calmer at first, and more biased in the end.
_GAIN_CAP = 30.0
# Where the models present have less weight than this, a record is not magnified any further.
_LEAST_MASS = 0.01


class Block(NamedTuple):
    """The rows of the tables are the served blend, the uniform blend and then each model."""

    chances: Floats
    """[row, record] probability of the true label; 0 where there is no score."""
    positives: Floats
    """[row, record] probability of any class but 0."""
    weights: Floats
    """Importance; 0 in the places that no record has filled."""
    labels: Integers
    segments: Integers


def new_block(models: int) -> Block:
    tables = np.zeros((FIRST_MODEL + models, BLOCK)), np.zeros((FIRST_MODEL + models, BLOCK))
    return Block(*tables, np.zeros(BLOCK), np.zeros(BLOCK, np.int64), np.full(BLOCK, -1))


@inner
def blend_block(chances: Floats, weights: Floats, blended: Floats, mass: Floats) -> None:
    """Fill in each record's blend, and the weight of the models that scored it."""
    for i in range(len(blended)):
        blended[i], mass[i] = 0.0, 0.0
    for m in range(len(weights)):
        weight, row = weights[m], chances[FIRST_MODEL + m]
        if weight > 0.0:
            for i in range(len(mass)):
                blended[i] += weight * row[i]
                mass[i] += weight if row[i] > 0.0 else 0.0
    for i in range(len(mass)):
        blended[i] = blended[i] / mass[i] if mass[i] > 0.0 else chances[UNIFORM, i]


@inner
def log_likelihood(chances: Floats, weights: Floats, common: float) -> float:
    """Σ weight · ln chance. Records that have the `common` weight share one logarithm."""
    product, rest = 1.0, 0
    for i in range(len(weights)):
        shares = weights[i] == common
        product *= chances[i] if shares & (chances[i] > 0.0) else 1.0
        rest += not shares
    total = common * math.log(product)
    if rest:
        for i in range(len(weights)):
            if weights[i] != common and weights[i] > 0.0 and chances[i] > 0.0:
                total += weights[i] * math.log(chances[i])
    return total


@inner
def find_gains(
    chances: Floats, allowed: Floats, blended: Floats, mass: Floats, gains: Floats, bends: Floats
) -> None:
    """Fill in the quadratic that stands for each record's loss: -g·x + ½ bend (g·x)².

    g is the loss's negative gradient, (p / blend - 1) / mass. The bend is eased where a model gains
    much, because the logarithm flattens that way and a full Newton step would fall short.
    """
    for i in range(len(mass)):
        bends[i] = 0.0
    for m in range(len(gains)):
        row, gain, counts = chances[FIRST_MODEL + m], gains[m], allowed[m]
        for i in range(len(mass)):
            value = min(row[i] / blended[i] - 1.0, _GAIN_CAP) if row[i] > 0.0 else 0.0
            gain[i] = value / max(mass[i], _LEAST_MASS)
            bends[i] = max(bends[i], counts * value)
    for i in range(len(mass)):
        bends[i] = 1.0 / (1.0 + min(bends[i], 3.0) * (2.0 / 3.0))
