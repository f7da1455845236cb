"""Threads, forks and interrupts."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import plait
import plait.torch

from .support import run_python

THREADS = 8


def on_many_threads(task):
    start = threading.Barrier(THREADS)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # So that they change places in the middle of a trace.
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda thread: (start.wait(), task(thread)), range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def test_many_threads_call_one_compiled_function(lib, func):
    weights = lib.tensor([1.0, 2.0])
    slopes = func.compile(func.vmap(func.grad(lambda x: (weights * x * x).sum())))

    def call(thread):
        for turn in range(50):
            rows, value = 1 + (thread + turn) % 3, float(thread + turn)
            assert slopes(lib.full((rows, 2), value)).tolist() == [[2 * value, 4 * value]] * rows

    on_many_threads(call)


def test_many_threads_trace_different_functions(lib, func):
    shared = lib.tensor([1.0, 2.0])

    def trace(thread):
        def power(x):
            product = x
            for _ in range(thread):
                product = product * x * shared[0]
            return product.sum()

        for transform in [func.grad] * 10 + [lambda f: func.compile(func.grad(f))]:
            assert transform(power)(shared).tolist() == [thread + 1, (thread + 1) * 2**thread]
            assert (shared + thread).tolist() == [thread + 1, thread + 2]

    on_many_threads(trace)


def test_a_traced_tensor_is_refused_on_another_thread(lib, func):
    def in_a_worker(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x * x).result().sum()

    with pytest.raises(plait.TraceError, match="another thread"):
        func.grad(in_a_worker)(lib.tensor([3.0]))


@pytest.fixture
def interrupt_soon():
    def interrupt(*_):
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    yield lambda seconds=0.1: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("how", ["eager", "compile", "vmap", "debug_nans"])
def test_a_signal_stops_a_runaway_loop(lib, func, how, interrupt_soon):
    loop = lambda x: func.while_loop(lambda x: x > 0, lambda x: (x + 1,), (x,))[0]
    wrap = {"eager": lambda f: f, "compile": func.compile, "vmap": func.vmap, "debug_nans": func.debug_nans()}[how]
    forever = wrap(loop)
    assert forever(lib.tensor([-1.0])).item() == -1
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        forever(lib.tensor([1.0]))
    assert forever(lib.tensor([-2.0])).item() == -2


@pytest.mark.parametrize(
    "endless",
    [
        lambda x: (x[:, None] * x).sin().sum(),
        lambda x: (x[:, None] * x).sin().sum(1),
        lambda x: plait.scan(lambda x, _: (x.sin(), None), x[0], None, length=2**45)[0],
    ],
    ids=["sum", "rows", "scan"],
)
def test_a_signal_stops_one_long_step(endless, interrupt_soon):
    function, x = plait.compile(endless), plait.ones(2**21)
    interrupt_soon(seconds=0.5)
    with pytest.raises(KeyboardInterrupt):
        function(x)


def test_python_exits_while_daemon_threads_compute():
    source = """
import threading, time, plait

def sleepy(x):
    time.sleep(0.001)
    return x.sum()

def repeat(function):
    while True:
        function(x)

x = plait.ones(100, 100)
for function in (lambda x: x @ x, plait.compile(plait.sin), plait.grad(plait.sum), plait.vmap(plait.grad(sleepy))):
    function(x)
    threading.Thread(target=repeat, args=[function], daemon=True).start()
time.sleep(0.02)
print("done")
"""
    assert run_python(source) == "done"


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


def test_a_fork_is_safe_whatever_other_threads_are_doing(tmp_path):
    assert run_python(Path(__file__).with_name("forks.py").read_text(), PLAIT_CACHE_DIR=str(tmp_path)) == "0 failed"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forgets_the_trace_that_another_thread_was_making():
    tracing, forked = threading.Event(), threading.Event()
    waits = plait.torch.compile(lambda x: (tracing.set(), forked.wait(), x + 1)[-1])
    torch.manual_seed(7)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(waits, torch.ones(()))
        tracing.wait()
        if (child := os.fork()) == 0:
            os._exit(int(torch.initial_seed() != 7 or torch.compiler.is_compiling()))
        forked.set()
    assert os.waitpid(child, 0)[1] == 0
    assert result.result() == 2


class Slopes(torch.utils.data.Dataset):
    slope = plait.torch.compile(plait.torch.grad(lambda x: (x @ x).sum()))

    def __len__(self):
        return 4

    def __getitem__(self, i):
        x = torch.full((200, 200), float(i))
        return Slopes.slope(x)[0, 0], plait.rand((), dtype=plait.float64).item()


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_data_loader_workers_compute_and_draw_their_own_numbers():
    def epoch():
        loader = torch.utils.data.DataLoader(Slopes(), batch_size=None, num_workers=2, multiprocessing_context="fork")
        slopes, draws = zip(*loader, strict=True)
        assert [slope.item() for slope in slopes] == [400 * i for i in range(4)]
        return draws

    assert Slopes()[1][0] == 400  # The parent has used its threads and its caches.
    plait.manual_seed(0)
    first, second = epoch(), epoch()
    assert len({*first, *second}) == 8
    plait.manual_seed(0)
    assert epoch() == first
