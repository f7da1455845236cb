"""The build that is being tested."""

from pathlib import Path

from plait import _core

BUILD = Path(_core.__file__).parents[2]
