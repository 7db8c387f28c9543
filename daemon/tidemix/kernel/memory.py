"""Helping kernels to make good use of the processor's cache."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

Tree = TypeVar("Tree")

_CACHE_LINE = 64


def aligned_zeros(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """It starts on a cache line. With NumPy's own, each vector instruction may read two."""
    room = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _CACHE_LINE)


def aligned(tree: Tree) -> Tree:
    """A copy of an array, or of a tree of NamedTuples of them, in `aligned_zeros`."""
    if isinstance(tree, np.ndarray):
        copy = aligned_zeros(tree.shape, tree.dtype)
        copy[...] = tree
        return cast(Tree, copy)
    return type(tree)(*map(aligned, cast(Any, tree)))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_typing: Any, array: Any, row: Any) -> Any:
    """In a kernel: start to bring a row of an array into the cache, and go on without waiting."""

    def generate(context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> None:
        table = context.make_array(array)(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], row, types.intp)
        offset = builder.mul(index, builder.extract_value(table.strides, 0))
        address = cgutils.pointer_add(builder, table.data, offset, cgutils.voidptr_t)
        for_writing, every_level, of_data = map(cgutils.int32_t, (1, 3, 1))
        hint = [address, for_writing, every_level, of_data]
        kind = ir.FunctionType(ir.VoidType(), [part.type for part in hint])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), hint)

    return types.void(array, row), generate
