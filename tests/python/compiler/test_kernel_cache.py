"""The kernel cache on disk."""

import stat

import pytest
from reliability.support import run_python

GRADIENT = """
import plait
print(plait.compile(plait.grad(lambda x: (x * x * x).sum()))(plait.tensor([1.0, 2.0])).tolist())
"""


def compute_with_cache(folder):
    assert run_python(GRADIENT, PLAIT_CACHE_DIR=str(folder)) == "[3.0, 12.0]"


def entries(folder):
    """A kernel that is compiled again gets a new file."""
    return {path: path.stat().st_ino for path in folder.glob("kernels/llvmcache-*")}


def test_a_second_process_compiles_nothing(tmp_path):
    compute_with_cache(tmp_path)
    first = entries(tmp_path)
    compute_with_cache(tmp_path)
    assert first
    assert entries(tmp_path) == first
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in [tmp_path / "kernels", *first])


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:200] + b"\xcc" * (len(data) - 200)],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_cache_costs_a_recompile(tmp_path, damage):
    compute_with_cache(tmp_path)
    intact = {path: path.read_bytes() for path in entries(tmp_path)}
    for path, data in intact.items():
        path.write_bytes(damage(data))
    compute_with_cache(tmp_path)
    assert {path: path.read_bytes() for path in intact} == intact


def test_a_cache_that_cannot_be_made_is_done_without(tmp_path):
    (tmp_path / "file").write_text("mine")
    compute_with_cache(tmp_path / "file")
    assert (tmp_path / "file").read_text() == "mine"


def test_a_cache_that_others_can_write_is_not_used(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels").chmod(0o777)
    compute_with_cache(tmp_path)
    assert not entries(tmp_path)


def test_the_default_cache_is_in_the_xdg_folder(tmp_path):
    run_python(GRADIENT, PLAIT_CACHE_DIR="", XDG_CACHE_HOME=str(tmp_path))
    assert entries(tmp_path / "plait")
