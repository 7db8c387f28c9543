"""The stored form of one value: Structs, plain values and arrays, with a version and a checksum.

The layout is the magic bytes, the format version, an XXH3 hash of the rest, and then MessagePack
in which an array is an extension value holding its type, shape and bytes.
"""

import struct
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import xxhash
from msgspec import msgpack

from tidemix_protocol.errors import TidemixError

FORMAT_VERSION = 2

_MAGIC = b"tidemix\0"
_HEADER = struct.Struct("<8sIQ")
_ARRAY = 1
# What msgspec, NumPy and a migration raise on a value of another layout.
_MISFITS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    SyntaxError,
    RecursionError,
)

Value = TypeVar("Value")
Format1 = dict[str, Any]
"""What the first format held: one untyped dictionary."""


def pack(value: object) -> bytes:
    body = msgpack.encode(value, enc_hook=_pack_numpy)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, xxhash.xxh3_64_intdigest(body)) + body


def unpack(
    data: bytes, kind: type[Value], migrate: Callable[[Format1], Value] | None = None
) -> Value:
    """Read a value of type `kind`. One in the first format goes through `migrate`.

    Raises TidemixError if it is damaged, or from a newer release.
    """
    magic, version, checksum = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    body = memoryview(data)[_HEADER.size :]
    if magic == _MAGIC and version > FORMAT_VERSION:
        raise TidemixError(
            f"The stored state has format {version}, from a newer release, and this one reads up "
            f"to {FORMAT_VERSION}. Upgrade tidemix."
        )
    if magic != _MAGIC or version < 1 or checksum != xxhash.xxh3_64_intdigest(body):
        raise damaged("its checksum does not match")
    try:
        if version > 1:
            return msgpack.decode(body, type=kind, ext_hook=_unpack_array)
        if migrate:
            return migrate(msgpack.decode(body, ext_hook=_unpack_array))
    except _MISFITS as error:
        raise damaged("it does not have the layout of its format") from error
    raise damaged("its format does not match")


def damaged(cause: str) -> TidemixError:
    return TidemixError(
        f"The stored state is damaged: {cause}. Restore a backup, or relearn from the input with "
        "`tidemix reset`."
    )


def _pack_numpy(value: np.ndarray | np.generic) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    kind = np.lib.format.dtype_to_descr(value.dtype)
    content = value.ravel().view(np.uint8).data
    return msgpack.Ext(_ARRAY, msgpack.encode((kind, value.shape, content)))


def _unpack_array(_code: int, data: memoryview) -> np.ndarray:
    kind, shape, content = msgpack.decode(data, type=tuple[Any, list[int], bytearray])
    return np.frombuffer(content, np.lib.format.descr_to_dtype(kind)).reshape(shape)
