"""Forks again and again while other threads do all that takes a lock. Each child then does the same.

The first forks meet those threads in their first calls, where static variables are made. An argument sets the count.
"""

import faulthandler
import itertools
import os
import sys
import threading
import time

import plait


def compile_a_kernel(n):
    return plait.compile(lambda x: (x * x + n).sum())(plait.ones(n)).item() == n * (n + 1)


def call_lapack(n):
    return plait.linalg.solve(plait.eye(40) * n, plait.ones(40) * n).allclose(plait.ones(40))


def make_symbols(n):
    return plait.eval_shape(lambda x: x.repeat(n)[::2], plait.meta([f"n{n}"])).ndim == 1


def use_the_pool(n):
    return plait.grad(lambda x: (x * x).sum())(plait.rand(1024 * (1 + n % 4))).min().item() >= 0


TASKS = [compile_a_kernel, compile_a_kernel, call_lapack, make_symbols, use_the_pool]


def repeat(task):
    for n in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
        if not task(n):
            os.abort()
        running.wait()


def child_succeeds(n):
    if (child := os.fork()) == 0:
        faulthandler.dump_traceback_later(120, exit=True)
        os._exit(int(not all(task(n) for task in TASKS)))
    running.clear()  # They would only slow the child down.
    succeeds = os.waitpid(child, 0)[1] == 0
    running.set()
    time.sleep(0.003)
    return succeeds


if __name__ == "__main__":
    done, running = threading.Event(), threading.Event()
    running.set()
    for task in TASKS:
        threading.Thread(target=repeat, args=[task]).start()
    forks = int(sys.argv[1]) if sys.argv[1:] else 12
    print(sum(not child_succeeds(1000 + n % 3) for n in range(forks)), "failed")
    done.set()
