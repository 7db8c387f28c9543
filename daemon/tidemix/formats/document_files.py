"""Files of documents, which are learned in time order whatever order they are in."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from tidemix.formats.decoder import Decoder
from tidemix.formats.reader import FileReader
from tidemix.formats.sorting import Sorter
from tidemix.transport.files.blocks import is_pipe
from tidemix.transport.port import Batch, Source
from tidemix_protocol.batch import NO_TIME
from tidemix_protocol.errors import TidemixError

# An open file holds some megabytes, so more files than this go through the sorter even if each is
# in order. Together, they then hold about `_SORTED_BYTES`.
_MOST_SIDE_BY_SIDE = 8
_SORTED_BYTES = 16 << 20
_QUARTER_HOUR = 900_000  # midnight is on one in every time zone
_MOST_TIMES = 1 << 20


class DocumentReader(FileReader):
    """Looks through its files before anything is learned, and sorts those that need it."""

    def __init__(
        self, decoder: Decoder[Any, Any], paths: Sequence[Path | str], stream: str | None = None
    ) -> None:
        super().__init__(decoder, paths, stream)
        self._files = [path for path in self.paths if not is_pipe(path)]
        self._unsorted: set[str] = set()
        self._times: Counter[int] | None = None

    def survey(
        self, progress: Callable[[str, int], None] = lambda path, done: None
    ) -> Counter[int]:
        """How many documents each quarter of an hour has, by its start.

        Raises TidemixError if the settings do not fit the files.
        """
        if self._times is not None:
            return self._times
        self._times, mismatch = Counter(), None
        for path in self._files:
            latest = NO_TIME
            for batch in self.batches(path, partial(progress, path)):
                runs, _, _, mismatch = self.decoder.decode(batch)
                dated = [one.ts for run, _ in runs for one in run if one.ts is not None]
                times = np.array([latest, *dated], np.int64)
                if (times[1:] < times[:-1]).any():
                    self._unsorted.add(path)
                latest = times[-1]
                if len(self._times) < _MOST_TIMES:
                    self._times.update((times[1:] // _QUARTER_HOUR * _QUARTER_HOUR).tolist())
        if mismatch and len(self._files) == len(self.paths):
            raise TidemixError(mismatch)
        return self._times

    def needs_sorting(self, path: str) -> bool:
        self.survey()
        return path in self._unsorted or len(self._files) > _MOST_SIDE_BY_SIDE

    def sort(
        self, source: Source, batches: Iterable[Batch], start: int, position: int
    ) -> Iterator[Batch]:
        ids = self._sorter.add((batch, self.decoder.decode(batch)) for batch in batches)
        most_bytes = min(1 << 20, _SORTED_BYTES // len(self.paths))
        return self._sorter.batches(source, ids[position - start :], position, most_bytes)

    @cached_property
    def _sorter(self) -> Sorter:
        return Sorter()
