"""A file of any form as batches of raw records."""

import io
import logging
from collections.abc import Callable, Iterator
from itertools import chain, compress

import numpy as np

from tidemix.transport.files.blocks import display_name, opened, read_blocks
from tidemix.transport.files.forms import looks_cut, tell_form
from tidemix.transport.port import Batch, Form, Input, Source
from tidemix_protocol import limits

log = logging.getLogger(__name__)


def read_file(
    stream: Input,
    path: str,
    progress: Callable[[int], None] = lambda done: None,
    watch: Callable[[bytes], bytes] = lambda block: block,
) -> Iterator[Batch]:
    """Read a file, or for "-" standard input. `progress` is told how many bytes have been read.

    Each block of lines passes through `watch` before it is parsed.
    """
    source = Source(stream, display_name(path))
    with opened(path) as file:
        blocks = read_blocks(file, source.name, progress)
        head = b""
        for block in blocks:
            head += block
            if not block.isspace():
                break
        else:
            return
        form = tell_form(stream, source.name, head)
        cut = head.rfind(b"\n") + 1
        blocks = chain(filter(None, (head[:cut], head[cut:])), blocks)
        blocks = map(watch, _without_cut_line(source, form, blocks))
        batches = _lines(source, form, blocks)
        yield from _without_count(batches) if form == "tokens" else batches


def _without_cut_line(source: Source, form: Form, blocks: Iterator[bytes]) -> Iterator[bytes]:
    earlier = b""
    for block in blocks:
        if not block.endswith(b"\n") and not block.isspace() and len(block) <= limits.RECORD_BYTES:
            previous = earlier.rstrip().rpartition(b"\n")[2]
            if looks_cut(source.stream, form, block, previous):
                log.warning(
                    "%s ends in the middle of a record, which is left unread. "
                    "Run again once it is whole.",
                    source.name,
                )
                return
        yield block
        earlier = block


def _lines(source: Source, form: Form, blocks: Iterator[bytes]) -> Iterator[Batch]:
    end = 1
    for block in blocks:
        # Three times as fast as bytes.split, which looks at one byte at a time.
        values = list(map(bytes.rstrip, io.BytesIO(block).readlines()))
        positions = np.arange(end, end + len(values))
        end += len(values)
        if not all(values):
            positions = np.fromiter(compress(positions, values), np.int64)
            values = list(filter(None, values))
        yield Batch(source, positions, end, values, form)


def _without_count(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Leave out the first line of a GibbsLDA++ corpus, which says how many documents follow."""
    first = next(batches)
    stated, found = first.values[0].strip().decode(), 0
    for batch in chain([tail(first, int(first.positions[0]) + 1)], batches):
        found += len(batch.values)
        yield batch
    if stated != str(found):
        log.warning("%s says that it has %.20s documents, but has %d.", first.source, stated, found)


def tail(batch: Batch, position: int) -> Batch:
    """The records of a batch from `position` on."""
    start = int(batch.positions.searchsorted(position))
    if not start:
        return batch
    return Batch(batch.source, batch.positions[start:], batch.end, batch.values[start:], batch.form)
