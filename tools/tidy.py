"""Run clang-tidy on all C++ code, given a configured build folder."""

import subprocess
import sys

sys.exit(subprocess.run(["run-clang-tidy-19", "-quiet", "-p", sys.argv[1], "/(src|tests|bench|bindings)/"]).returncode)
