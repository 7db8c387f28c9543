"""A file or a pipe as blocks of whole lines."""

import codecs
import gzip
import io
import logging
import select
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tidemix_protocol import limits
from tidemix_protocol.errors import TidemixError

log = logging.getLogger(__name__)

# Larger blocks spread the cost of a batch over more records; smaller ones stay in the CPU's cache.
BLOCK_BYTES = 2 << 20


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def is_pipe(path: str) -> bool:
    """Whether it can be read only once, and may make its reader wait."""
    return path == "-" or (Path(path).exists() and not Path(path).is_file())


@contextmanager
def opened(path: str) -> Iterator[io.BufferedReader]:
    """Open a file, or for "-" standard input, and explain whatever goes wrong in reading it."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            yield file
    except (OSError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise TidemixError(f"cannot read {display_name(path)}: {cause}.") from error


def read_blocks(
    file: io.BufferedReader, name: str, progress: Callable[[int], None]
) -> Iterator[bytes]:
    """Each block ends in a line feed, but for a last one that holds only a line without one.

    Compression, a byte-order mark and the kind of line end leave no trace. A line that is past the
    limit is cut to just past it, so it is refused without having been held in memory.
    """
    rest, after_return, first = b"", False, True
    try:
        for chunk in _chunks(file, progress):
            if after_return:
                chunk = chunk.removeprefix(b"\n")
            after_return = chunk.endswith(b"\r")
            if b"\r" in chunk:
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if first:
                chunk, first = chunk.removeprefix(codecs.BOM_UTF8), False
            start, stop = chunk.find(b"\n"), chunk.rfind(b"\n") + 1
            rest = (rest + (chunk[:start] if stop else chunk))[: limits.RECORD_BYTES + 1]
            if stop:
                yield rest + memoryview(chunk)[start:stop]
                rest = chunk[stop:]
    except EOFError:
        log.warning("%s ends in the middle of its gzip data. Run again once it is whole.", name)
        return
    if rest:
        yield rest


def _chunks(file: io.BufferedReader, progress: Callable[[int], None]) -> Iterator[bytes]:
    """About a block at a time, or from a slow pipe whatever has come."""
    content = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    pieces: list[bytes] = []
    size = total = 0
    try:
        while piece := content.read1(BLOCK_BYTES - size):
            pieces.append(piece)
            size += len(piece)
            total += len(piece)
            if size == BLOCK_BYTES or not (file.seekable() or select.select([file], [], [], 0)[0]):
                progress(file.tell() if file.seekable() else total)
                yield b"".join(pieces)
                pieces, size = [], 0
    except EOFError:
        yield b"".join(pieces)
        raise
    progress(file.tell() if file.seekable() else total)
    yield b"".join(pieces)
