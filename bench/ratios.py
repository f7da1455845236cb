"""A table of plait's times over PyTorch's, for the benchmarks that run both in one process."""

import argparse
import os
import statistics
import sys
import time

import torch
from run import KEEP_PAGES

FAST, SLOW = 0.05, 1.5


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("names", nargs="*", help="families or rows; default: all")
    arguments.add_argument("--seconds", type=float, default=0.02, help="timing budget for each figure")
    arguments.add_argument("--worst", type=float, default=float("inf"), help="fail if a figure is above this")
    return arguments


def keep_pages():
    """Restarts the process with malloc told to keep its pages. Otherwise PyTorch's time would be mostly page faults."""
    if not KEEP_PAGES.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | KEEP_PAGES)


def seconds(function, args, budget):
    """The median call, after as long a time again for warming up."""
    deadline = time.perf_counter() + budget
    while time.perf_counter() < deadline:
        function(*args)
    times, deadline = [], time.perf_counter() + budget
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def as_tensor(result):
    return (
        torch.from_dlpack(result)
        if hasattr(result, "__dlpack__") and not torch.is_tensor(result)
        else torch.as_tensor(result)
    )


def agree(got, expected):
    if isinstance(expected, dict):
        return all(agree(got[key], expected[key]) for key in expected)
    if isinstance(expected, tuple):
        return all(agree(*pair) for pair in zip(got, expected, strict=True))
    got = as_tensor(got)
    expected = as_tensor(expected)
    tolerance = 2e-2 if expected.dtype in (torch.float16, torch.bfloat16) else 2e-3
    wide = torch.promote_types(expected.dtype, torch.float32)
    if not torch.equal(got.isfinite(), expected.isfinite()):
        return False
    got, expected = (x.to(wide).nan_to_num(0, 0, 0) for x in (got, expected))
    return (got - expected).norm() <= tolerance * expected.norm()


class Table:
    def __init__(self, columns, options):
        self.columns, self.options = columns, options
        self.ratios = {}

    def rows(self, families):
        """Yields the family, name and case of each chosen row, and prints it once the caller has compared it."""
        for family, cases in families.items():
            chosen = [name for name in cases if not self.options.names or {family, name} & {*self.options.names}]
            if chosen:
                self.show(family, self.columns)
            for name in chosen:
                self.row, self.cells = f"{family}: {name}", dict.fromkeys(self.columns, "")
                yield family, name, cases[name]
                self.show(f"  {name}", self.cells.values())

    def compare(self, column, *calls, check=True):
        """Times plait's function on its arguments, and the peer's."""
        results = [function(*args) for function, args in calls]
        if check and not agree(*results):
            raise ArithmeticError(f"the results of {self.row} ({column}) differ")
        ours, theirs = (seconds(function, args, self.options.seconds) for function, args in calls)
        # Two threads that the system has put on one core stall for a while, so a figure that stands out is taken again.
        if not FAST < ours / theirs < SLOW:
            again = [seconds(function, args, 3 * self.options.seconds) for function, args in calls]
            ours, theirs = map(min, (ours, theirs), again)
        self.ratios[f"{self.row} ({column})"] = ours / theirs
        self.cells[column] = f"{ours * 1e6:.1f} us {ours / theirs:5.2f}x"

    def show(self, heading, cells):
        print(f"{heading:26}" + "".join(f"{cell:>19}" for cell in cells), flush=True)

    def finish(self):
        """Prints the summary, and gives the exit status."""
        if not self.ratios:
            return f"no family or row is called {' or '.join(self.options.names)}"
        worst = sorted(self.ratios, key=self.ratios.get, reverse=True)
        mean, slow = statistics.geometric_mean(self.ratios.values()), sum(x > SLOW for x in self.ratios.values())
        print(f"geomean {mean:.2f}x over {len(worst)} figures, of which {slow} are above {SLOW}x; the worst:")
        print(*(f"  {self.ratios[name]:5.2f}x {name}" for name in worst[: max(slow, 10)]), sep="\n")
        return int(self.ratios[worst[0]] > self.options.worst)
