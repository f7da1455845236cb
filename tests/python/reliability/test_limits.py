"""Sizes, nesting and memory."""

import sys

import numpy as np
import pytest

import plait

from .support import run_python

HUGE = 2**40


def test_impossible_sizes_raise_under_a_memory_cap():
    source = f"""
import resource, plait

(plait.ones(2) + 1).sum().item()
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**30, resource.RLIM_INFINITY))
line = plait.ones(1).expand(2**20)
for attempt in (
    lambda: plait.zeros(2**29),
    lambda: plait.arange({HUGE}),
    lambda: plait.randperm({HUGE}),
    lambda: line[:, None] @ line[None],
    lambda: plait.triu_indices({HUGE}, 2**10, -{HUGE}),
    lambda: line.repeat(2**20),
    lambda: plait.jacrev(plait.sin)(line),
    lambda: plait.compile(lambda x: (x[:, None] * x).flatten().sort().values[0])(line),
    lambda: plait.scan(lambda x, _: (x, x), line, None, length=2**20),
    lambda: plait.ones(1).expand({HUGE}).tolist(),
    lambda: plait.ones(1).expand({HUGE}).nonzero(),
):
    try:
        attempt()
    except MemoryError:
        continue
    raise AssertionError(attempt.__code__.co_firstlineno)
print(plait.ones(2**26).sum().item() == 2**26)
"""
    assert run_python(source) == "True"


def test_an_impossible_allocation_names_its_size(lib, func):
    with pytest.raises(MemoryError, match=f"{4 * HUGE} bytes"):
        func.vmap(lambda x: x * lib.ones(2**20))(lib.ones(2**20))


@pytest.mark.parametrize(
    "overflows",
    [
        lambda lib, x: lib.zeros(HUGE, HUGE),
        lambda lib, x: x.expand(HUGE, HUGE).sum(),
        lambda lib, x: x.repeat(2**62).repeat(4),
        lambda lib, x: x.reshape(2**62, 2**62, -1),
        lambda lib, x: lib.cat([x.expand(2**62)] * 4),
        lambda lib, x: lib.zeros(2**62, dtype=lib.float64),
        lambda lib, x: lib.zeros(2**70),
    ],
)
def test_a_size_overflow_raises(lib, func, overflows):
    with pytest.raises(RuntimeError, match=r"overflow|int64 can hold"):
        func.compile(lambda x: overflows(lib, x))(lib.ones(1))


def test_a_small_band_of_a_huge_matrix_is_found_at_once():
    assert plait.triu_indices(HUGE, 2).tolist() == [[0, 0, 1], [0, 1, 1]]
    assert plait.tril_indices(HUGE, 2, 1 - HUGE).tolist() == [[HUGE - 1], [0]]


def test_elements_past_two_to_the_31_are_reached():
    pages = np.zeros(2**31 + 100, dtype=np.uint8)  # Pages that are only read take no memory.
    pages[-3] = 7
    x = plait.from_dlpack(pages)
    assert x[plait.tensor([5, 2**31 + 97])].tolist() == [0, 7]
    assert plait.compile(lambda x: x.amax())(x).item() == 7
    x[-4:][::2] += 1
    assert pages[-4:].tolist() == [1, 7, 1, 0]


def test_rank_is_at_most_64(lib, func):
    grows = lambda x: x * lib.ones([1] * 64)
    assert func.compile(grows)(lib.ones(2)).ndim == 64
    with pytest.raises(plait.ShapeError, match="at most 64"):
        func.vmap(grows)(lib.ones(2))


@pytest.fixture
def deep_python():
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(100_000)
    yield
    sys.setrecursionlimit(before)


@pytest.mark.usefixtures("deep_python")
def test_nesting_is_at_most_200(lib, func):
    def ladder(x, rungs):
        return func.cond(x > 0, lambda: ladder(x + 1, rungs - 1), lambda: x + 0) if rungs else x

    assert ladder(lib.tensor(1), 190).item() == 191
    with pytest.raises(plait.LimitError, match="at most 200 deep"):
        ladder(lib.tensor(1), -1)


MEMORY = """
import gc, resource, plait

def resident_megabytes():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 2**20

def growth(task, warm_up, count):
    for i in range(warm_up):
        task(i)
    before = resident_megabytes()
    for i in range(warm_up, warm_up + count):
        task(i)
    return resident_megabytes() - before
"""


@pytest.mark.parametrize("imports", ["plait as lib, plait as func", "torch as lib, plait.torch as func"])
def test_memory_is_flat_over_many_calls(imports):
    source = f"""{MEMORY}
import {imports}
x, beyond = lib.ones(8, 200), lib.tensor([9])
slopes = func.vmap(func.grad(lambda x: (x * x).sum()))
compiled, pick = func.compile(slopes), func.compile(lambda x, rows: x[rows])

def fail(_):
    try:
        pick(x, beyond)
    except IndexError:
        pass

print(growth(lambda i: compiled(x * i), 20_000, 100_000))
print(growth(lambda _: slopes(x), 3000, 5000), growth(fail, 100, 5000))
"""
    assert max(map(float, run_python(source).split())) < 1


def test_memory_is_flat_over_many_distinct_functions():
    source = f"""{MEMORY}
def new_function(i):
    def function(x):
        for bit in f"{{i:b}}":
            x = x * x if bit == "1" else x + x
        return x

    assert plait.compile(function, dynamic_shapes=({{0: f"n{{i}}"}},))(plait.zeros(3)).tolist() == [0, 0, 0]

print(growth(new_function, 1300, 700))
"""
    assert float(run_python(source)) < 2


def test_freed_buffers_go_back_to_the_system():
    source = f"""{MEMORY}
small = plait.ones(1000)
for give_back in (plait.release_memory, lambda: all((small + 1).ndim for _ in range(80_000))):
    plait.ones(2**25)
    held = resident_megabytes()
    give_back()
    print(held - resident_megabytes())
"""
    assert min(map(float, run_python(source).split())) > 100


def test_memory_is_flat_over_many_distinct_symbols():
    source = f"""{MEMORY}
def new_sizes(i):
    plait.eval_shape(lambda x: x[::2].repeat(i + 1)[::3], plait.meta([f"n{{i}}"]))

print(growth(new_sizes, 2000, 3000))
"""
    assert float(run_python(source)) < 1
