"""What every published message has in common."""

from functools import cache
from typing import Any, Literal, Self

import msgspec


class Message(msgspec.Struct, kw_only=True):
    """A published JSON object. Readers ignore fields that they do not know."""

    schema: Literal[1] = 1
    generation: int = 1

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, data: bytes | str) -> Self:
        """Parse and check a message. Raises ValueError, with the cause, if it is not one."""
        message: Self = _decoder(cls).decode(data)
        return message


@cache
def _decoder(kind: type[Message]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)
