"""Outside programs, which a test skips without."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def find(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def run(program, *arguments, **options):
    """Its standard output, once it has succeeded."""
    done = subprocess.run([find(program), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
