"""How the blend's kernels, which span several files, are compiled."""

from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from tidemix.kernel import MATH, Function, kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# These kernels allocate nothing, so they are spared the cost of counting references to arrays.
_UNCOUNTED = {"_nrt": False}


def entry(function: Function) -> Function:
    """A kernel that Python calls."""
    compiled: Any = kernel(function)
    compiled.targetoptions.update(_UNCOUNTED)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """A part of a kernel."""
    compile_ = register_jitable(**MATH, **_UNCOUNTED)
    return cast(Function, compile_(function))


def inlined(function: Function) -> Function:
    """A part with one caller. It is pasted there, which saves optimising its callees once more."""
    return cast(Function, numba.njit(inline="always")(function))


def indexes(count: int) -> list[Any]:
    """0, 1, ... as NumPy integers: numba would compile a callee anew for each plain one."""
    return list(np.arange(count))
