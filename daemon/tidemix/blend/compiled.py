"""How the blend's kernels, which span several files, are compiled."""

import zlib
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from tidemix.kernel import Function, kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# These kernels allocate nothing, so they are spared the cost of counting references to arrays.
_UNCOUNTED = {"_nrt": False}
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def entry(function: Function) -> Function:
    """A kernel that Python calls. Its cached code is named for every file that it may draw on."""
    function.__qualname__ += f"_{_SOURCES:x}"
    compiled: Any = kernel(function)
    compiled.targetoptions.update(_UNCOUNTED)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """A part of a kernel."""
    compile_ = register_jitable(error_model="numpy", fastmath={"reassoc"}, **_UNCOUNTED)
    return cast(Function, compile_(function))


def inlined(function: Function) -> Function:
    """A part with one caller. It is pasted there, which saves optimising its callees once more."""
    return cast(Function, numba.njit(inline="always")(function))


def indexes(count: int) -> list[Any]:
    """0, 1, ... as NumPy integers: numba would compile a callee anew for each plain one."""
    return list(np.arange(count))
