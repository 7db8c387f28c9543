"""How every per-record kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL while it runs.

    numba notices a change only in a kernel's own file, so a kernel calls no kernel from another,
    unless its cache is named for both, as in `blend/compiled.py`.

    Sums may be reordered, which lets loops use vector instructions; NaN keeps its meaning.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc"})(function)
    # With neither the install nor the home folder writable, it is compiled at each start.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)
