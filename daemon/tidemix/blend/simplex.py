"""The exact minimum of a quadratic over the simplex, which is the step that FTRL takes."""

import math
from typing import NamedTuple

import numpy as np

from tidemix.kernel import inner
from tidemix_protocol.arrays import Floats, Integers

# Swapping every misplaced model at once is quick but can cycle; one at a time settles it.
_BOLD_ROUNDS = 4


class Problem(NamedTuple):
    """½ xᵀ curvature x - pullᵀ x, and room to solve it in."""

    curvature: Floats
    pull: Floats
    factor: Floats
    sides: Floats
    free: Integers


def new_problem(models: int) -> Problem:
    return Problem(
        np.zeros((models, models)),
        np.zeros(models),
        np.zeros((models, models)),
        np.zeros((2, models)),
        np.zeros(models, np.int64),
    )


@inner
def minimize(problem: Problem, allowed: Floats, weights: Floats) -> None:
    """Move `weights` to the minimum among the allowed models, by block principal pivoting.

    It starts from the models that have weight now, so one round usually ends it.
    """
    solution, free, models = problem.sides[0], problem.free, len(weights)
    mass = 0.0
    for m in range(models):
        weights[m] *= allowed[m]
        mass += weights[m]
    for attempt in range(_BOLD_ROUNDS + 4 * models):
        count = 0
        for m in range(models):
            if weights[m] > 0.0 or (mass == 0.0 and allowed[m] > 0.0):
                free[count], weights[m] = m, 1.0
                count += 1
        mass, slope = 1.0, _solve_free(problem, count)
        if not _swap(problem, count, slope, allowed, weights, attempt < _BOLD_ROUNDS):
            break
    mass = 0.0
    for m in range(models):
        weights[m] = 0.0
    for i in range(count):
        mass += max(solution[i], 0.0)
    for i in range(count):
        weights[free[i]] = max(solution[i], 0.0) / mass


@inner
def _swap(
    problem: Problem, count: int, slope: float, allowed: Floats, is_free: Floats, bold: bool
) -> bool:
    """Fix free models that came out negative, and free those that would lower the minimum."""
    curvature, pull, _, sides, free = problem
    swapped, place = False, 0
    for m in range(len(is_free)):
        misplaced = False
        if is_free[m]:
            misplaced = sides[0, place] <= 0.0
            place += 1
        elif allowed[m]:
            gradient = -pull[m]
            for i in range(count):
                gradient += curvature[m, free[i]] * sides[0, i]
            misplaced = gradient < slope - 1e-12 * curvature[m, m]
        if misplaced and (bold or not swapped):
            is_free[m], swapped = 1.0 - is_free[m], True
    return swapped


@inner
def _solve_free(problem: Problem, count: int) -> float:
    """Put in `sides[0]` the minimum over the free models that sums to 1, and return its slope.

    With curvature = L Lᵀ that is L⁻ᵀ (L⁻¹ pull + slope · L⁻¹ 1). L's diagonal is kept inverted.
    """
    curvature, pull, factor, sides, free = problem
    cross, ones = 0.0, 0.0
    for i in range(count):
        for j in range(i):
            rest = curvature[free[i], free[j]]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest * factor[j, j]
        diagonal = curvature[free[i], free[i]]
        rest, toward, unit = diagonal, pull[free[i]], 1.0
        for k in range(i):
            rest -= factor[i, k] * factor[i, k]
            toward -= factor[i, k] * sides[0, k]
            unit -= factor[i, k] * sides[1, k]
        factor[i, i] = 1.0 / math.sqrt(max(rest, 1e-13 * diagonal))
        sides[0, i], sides[1, i] = toward * factor[i, i], unit * factor[i, i]
        cross += sides[0, i] * sides[1, i]
        ones += sides[1, i] * sides[1, i]
    slope = (1.0 - cross) / ones
    for i in range(count):
        sides[0, i] += slope * sides[1, i]
    for i in range(count - 1, -1, -1):
        sides[0, i] *= factor[i, i]
        for k in range(i):
            sides[0, k] -= factor[i, k] * sides[0, i]
    return float(slope)
