"""How every per-record kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL while it runs.

    numba notices a change only in a kernel's own file, so a kernel calls no kernel from another,
    unless its cache is named for both, as in `blend/compiled.py`.

    Sums may be reordered, which lets loops use vector instructions; NaN keeps its meaning.
    """
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
    return cast(Function, compile_(function))
