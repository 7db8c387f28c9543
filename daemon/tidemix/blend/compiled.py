"""How the blend's kernels, which span several files, are compiled."""

import zlib
from pathlib import Path
from typing import Any, cast

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from tidemix.kernel import Function, kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def entry(function: Function) -> Function:
    """A kernel that Python calls. Its cached code is named for every file that it may draw on."""
    function.__qualname__ += f"_{_SOURCES:x}"
    return kernel(function)


def inner(function: Function) -> Function:
    """A part of a kernel. It allocates nothing, so it is spared the cost of counting references."""
    compile_ = register_jitable(error_model="numpy", fastmath={"reassoc"}, _nrt=False)
    return cast(Function, compile_(function))


def indexes(count: int) -> list[Any]:
    """0, 1, ... as NumPy integers: numba would compile a callee anew for each plain one."""
    return list(np.arange(count))
