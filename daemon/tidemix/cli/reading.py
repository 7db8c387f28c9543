"""Reading a file for a command that stores nothing, so that rejects can only be told."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from tidemix.cli.terminal import counted, progress_bars, say
from tidemix.transport.files.reader import read_file
from tidemix.transport.port import Batch
from tidemix_protocol import Refusal
from tidemix_protocol.errors import TidemixError

SHOWN = 10


class Reading:
    """Iterate for the batches, `note` the refusals of each, then `conclude`."""

    def __init__(self, stream: Literal["scores", "documents"], file: str) -> None:
        self.stream, self.file = stream, file
        self.records = self.rejected = 0
        self._shown: set[str] = set()

    def __iter__(self) -> Iterator[Batch]:
        path = Path(self.file)
        size = path.stat().st_size if path.is_file() else None
        with progress_bars() as show:
            for batch in read_file(self.stream, self.file, lambda at: show(self.file, at, size)):
                self.records += len(batch.positions)
                yield batch

    def note(self, batch: Batch, refusals: Sequence[Refusal]) -> None:
        for row, _, reason in refusals:
            if len(self._shown) < SHOWN and reason not in self._shown:
                self._shown.add(reason)
                say(f"Rejected {batch.source.place(int(batch.positions[row]))}: {reason}")
        self.rejected += len(refusals)

    def conclude(self) -> None:
        if not self.records:
            raise TidemixError(f"{self.file} holds no records.")
        if self.rejected == self.records:
            raise TidemixError(f"Every record of {self.file} was rejected.")
        if self.rejected:
            say(f"Rejected {self.rejected:,} of {counted(self.records, 'record')}.")
