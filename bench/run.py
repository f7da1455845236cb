#!/usr/bin/env python3
"""Time plait beside its peers on the same workloads, and check that the results agree.

Each (workload, library) pair runs in a process of its own, starting with empty compile caches.
A peer runs twice, the second time with malloc told to keep its pages, and is given its better time.
Set JAX_PYTHON where JAX lives in another environment.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

REFERENCE = "torch.func"
SLOWER_BLAS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # Where set, they pin OpenBLAS to older kernels.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34), "MALLOC_ARENA_MAX": "1"}
TIMEOUT_SECONDS = 600
# JAX 0.10 hangs on large batches of solves when its pool has two threads; NPROC sizes that pool.
SPECIAL_ENV = {("gaussian_likelihood_grad", "jax.jit"): {"NPROC": str(os.cpu_count() + 2)}}
# torch.compile unrolls a loop, and thousands of steps take it longer than the timeout.
LEFT_OUT = {("pendulum_rollout", "torch.compile"), ("kalman_filter", "torch.compile")}


def environment():
    return {key: value for key, value in os.environ.items() if key not in SLOWER_BLAS}


def measure(args, name, library, folder, extra_env):
    python = os.environ.get("JAX_PYTHON", sys.executable) if library == "jax.jit" else sys.executable
    script = Path(__file__).with_name("measure.py")
    words = [python, script, args.suite, name, library, args.scale, args.seed, args.seconds, folder / f"{library}.npz"]
    caches = {key: str(folder / library / key) for key in ("TORCHINDUCTOR_CACHE_DIR", "PLAIT_CACHE_DIR")}
    env = environment() | caches | extra_env
    env |= SPECIAL_ENV.get((name, library), {})
    try:
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=env, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return {"failed": f"no result in {TIMEOUT_SECONDS} s"}
    if done.returncode:
        return {"failed": (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1][:160]}
    if not agrees(folder / f"{library}.npz", folder / f"{REFERENCE}.npz"):
        return {"failed": f"differs from {REFERENCE} (a float32 tie in relu or max_pool does that on a rare seed)"}
    return json.loads(done.stdout.splitlines()[-1])


def agrees(result_file, reference_file):
    """Leaf by leaf, with a floor for leaves that are zero but for rounding."""
    got, want = (list(np.load(file).values()) for file in (result_file, reference_file))
    if [(a.shape, a.dtype) for a in got] != [(a.shape, a.dtype) for a in want]:
        return False
    floor = 0.01 * np.median([np.linalg.norm(leaf) for leaf in want])
    tolerance = 1e-9 if want[0].dtype == np.float64 else 2e-3
    return all(np.linalg.norm(a - b) <= tolerance * (np.linalg.norm(b) + floor) for a, b in zip(got, want, strict=True))


def measure_peer(args, name, peer, folder):
    runs = [measure(args, name, peer, folder, env) for env in ({}, KEEP_PAGES)]
    for run in runs:
        if "failed" in run:
            sys.exit(f"{name}: the peer {peer} failed: {run['failed']}")
    return runs[0] | {"steady": min(run["steady"] for run in runs)}


def run_workload(args, name):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        peers = [peer for peer in dict.fromkeys([REFERENCE, *args.peers]) if (name, peer) not in LEFT_OUT]
        row = {peer: measure_peer(args, name, peer, folder) for peer in peers}
        if args.ours:
            row[args.ours] = measure(args, name, args.ours, folder, {})
        return row


def speedup(args, row):
    """The fastest peer's figure over ours; 0 where ours failed."""
    ours = row[args.ours]
    peers = [peer for peer in args.peers if peer in row] or [REFERENCE]
    return 0.0 if "failed" in ours else min(row[peer][args.figure] for peer in peers) / ours[args.figure]


def describe(library, cell):
    if "failed" in cell:
        return f"  {library:14} FAILED: {cell['failed']}"
    return f"  {library:14}{cell['steady'] * 1e3:11.4f} ms   first call {cell['first']:6.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument("--suite", default="workloads", help="the module that holds WORKLOADS")
    parser.add_argument("--ours", default="plait.compile", help="plait.compile, plait.torch (no compile call) or ''")
    parser.add_argument("--peers", nargs="+", default=["torch.func", "torch.compile", "jax.jit"])
    parser.add_argument("--figure", default="steady", choices=["steady", "first"])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the batch size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=1.0, help="timing budget per library")
    parser.add_argument("--geomean", type=float, default=0.0, help="fail below this mean speed-up")
    parser.add_argument("--worst", type=float, default=0.0, help="fail if any workload is below this speed-up")
    args = parser.parse_args()

    speedups = {}
    for name in args.workloads or importlib.import_module(args.suite).WORKLOADS:
        row = run_workload(args, name)
        print(name, *(describe(*item) for item in row.items()), sep="\n", flush=True)
        if args.ours:
            speedups[name] = speedup(args, row)
            print(f"  speed-up over the fastest peer: {speedups[name]:.2f}x", flush=True)
    if speedups:
        worst = min(speedups, key=speedups.get)
        mean = statistics.geometric_mean(speedups.values()) if speedups[worst] else 0.0
        print(f"geomean {mean:.2f}x over {len(speedups)} workloads; worst {speedups[worst]:.2f}x ({worst})")
        sys.exit(not speedups[worst] or mean < args.geomean or speedups[worst] < args.worst)


if __name__ == "__main__":
    main()
