"""How every per-record kernel is compiled.

Sums may be reordered, which lets loops use vector instructions. NaN keeps its meaning.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

MATH = {"error_model": "numpy", "fastmath": {"reassoc"}}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL while it runs."""
    # numba notices a change only in a kernel's own file, but it may draw on its whole folder.
    function.__qualname__ += _fingerprint(Path(function.__code__.co_filename).parent)
    compiled = numba.njit(nogil=True, **MATH)(function)
    # With neither the install nor the home folder writable, it is compiled at each start.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


@cache
def _fingerprint(folder: Path) -> str:
    return f"_{zlib.crc32(b''.join(map(Path.read_bytes, sorted(folder.glob('*.py'))))):x}"
