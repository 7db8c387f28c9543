"""Runs the `tidemix` command as a user would, in a process of its own."""

import json
import subprocess
import sys

TIDEMIX = [sys.executable, "-m", "tidemix"]


def tidemix(*arguments, status=0, **options):
    """Run to the end and check the exit status. Options go to `subprocess.run`."""
    done = subprocess.run(
        [*TIDEMIX, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def start(*arguments, **options):
    """Start in the background. The caller ends the process."""
    return subprocess.Popen([*TIDEMIX, *map(str, arguments)], text=True, **options)


def replay(stream, *arguments):
    return [json.loads(line) for line in tidemix("replay", stream, *arguments).stdout.splitlines()]


def settings(values):
    """`--set` flags for a dict of settings."""
    return [part for name, value in values.items() for part in ("--set", f"{name}={value}")]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
