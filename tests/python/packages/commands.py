"""What the tests of the packages share."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]
NEIGHBOURS = Path(__file__).with_name("neighbours.py")


def run(*words, cwd=None, **variables):
    """What a command prints, with `variables` added to its environment. It has to succeed."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(words, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout
