"""The `tidemix` command: how it starts, and how it reports a failure."""

import atexit
import gc
import os
import sys
from typing import Annotated

from typer import Exit, Option, Typer

from tidemix.cli.commands import learn, operate, read
from tidemix.cli.options import (
    with_a_flag_for_each_file,
)
from tidemix_protocol.errors import SettingError, TidemixError

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show local variables, and so secrets
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)

for commands in (learn, read, operate):
    app.add_typer(commands.app)


def main() -> None:
    # Each learner is one thread. BLAS would start a pool of its own that only burns CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A batch makes thousands of short-lived objects and no cycles, so looking for any is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Looking for them among numba's objects at exit takes 0.1 s.
    # Once it has freed a block this large, glibc reuses the memory of one batch for the next,
    # where it would hand it back and take a page fault for every 4 KiB.
    bytes(16 << 20)
    try:
        app(with_a_flag_for_each_file(sys.argv[1:]), prog_name="tidemix")
    except (TidemixError, OSError) as error:
        from tidemix.monitoring.logs import printable

        print(f"tidemix: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SettingError) else 1)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tidemix {version('tidemix')}")
        raise Exit


@app.callback()
def tidemix(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Online learning from Kafka or files: blend weights for ad scorers, and topic histories.

    Start with `tidemix demo`.
    """
