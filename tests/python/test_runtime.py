"""The kernel cache on disk, interrupts, forks and very large tensors."""

import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

import plait

GRADIENT = """
import plait
print(plait.compile(plait.grad(lambda x: (x * x * x).sum()))(plait.tensor([1.0, 2.0])).tolist())
"""


def run_python(source, **environment):
    done = subprocess.run(
        [sys.executable, "-c", source], env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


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


def test_a_signal_stops_a_runaway_loop():
    def interrupt(*_):
        raise KeyboardInterrupt

    forever = plait.compile(lambda x: plait.while_loop(lambda x: x > 0, lambda x: (x + 1,), (x,))[0])
    assert forever(plait.tensor(-1.0)).item() == -1
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            forever(plait.tensor(1.0))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert forever(plait.tensor(-2.0)).item() == -2


def test_a_forked_child_computes_and_compiles():
    source = """
import os, plait
plait.set_num_threads(2)
x = plait.ones(1000, 1000)
assert (x @ x)[0, 0].item() == 1000
if (child := os.fork()) == 0:
    os._exit(int(plait.compile(lambda x: (x @ x + 1).mean())(x).item() != 1001))
print(os.waitpid(child, 0)[1])
"""
    assert run_python(source) == "0"


def test_elements_past_two_to_the_31_are_reached():
    pages = np.zeros(2**31 + 100, dtype=np.uint8)  # Pages that are only read take no memory.
    pages[-3] = 7
    x = plait.from_dlpack(pages)
    assert x[plait.tensor([5, 2**31 + 97])].tolist() == [0, 7]
    assert plait.compile(lambda x: x.amax())(x).item() == 7
