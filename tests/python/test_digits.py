"""The demo in Python. That in C++ is run from an installed package, in packages/test_library.py."""

import re
import sys

from matplotlib.image import imread
from packages.commands import ROOT, run


def test_python_demo_learns_without_pytorch(tmp_path):
    without_torch = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    without_torch += "; assert 'torch' not in sys.modules"
    output = run(
        sys.executable, "-c", without_torch, ROOT / "examples/digits.py", "--picture", tmp_path / "hardest.png"
    )
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) >= 95
    assert imread(tmp_path / "hardest.png").std() > 0
