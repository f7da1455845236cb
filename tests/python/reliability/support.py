import inspect
import os
import re
import subprocess
import sys


def run_python(source, **environment):
    """What `source` prints in a process of its own."""
    done = subprocess.run(
        [sys.executable, "-c", source], env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def at(function, fragment):
    """A pattern for the end of an error that points to the line of `function` which holds `fragment`."""
    lines, first = inspect.getsourcelines(function)
    offset = next(i for i, line in enumerate(lines) if fragment in line)
    return rf"(?s:.*)at {re.escape(inspect.getsourcefile(function))}:{first + offset}$"
