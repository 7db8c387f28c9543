"""What a person at the terminal sees on standard error: messages and progress bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tidemix.monitoring.logs import printable

ShowProgress = Callable[[str, int, int | None], None]
"""Takes a file's name, the bytes read, and its size if that is known."""


def say(line: str = "") -> None:
    print(printable(line), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "period"), counted(1200, "period")
    ('1 period', '1,200 periods')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bars() -> Iterator[ShowProgress]:
    """A bar for each file, shown only on a terminal and gone at the end."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    tasks: dict[str, progress.TaskID] = {}

    def show(name: str, done: int, total: int | None) -> None:
        if name not in tasks:
            tasks[name] = bars.add_task(printable(Path(name).name), total=total)
        bars.update(tasks[name], completed=done)

    with bars:
        yield show
