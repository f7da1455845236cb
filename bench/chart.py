#!/usr/bin/env python3
"""Draw the speed-ups in the output of run.py, which is read from standard input, as a bar chart."""

import argparse
import re
import sys

from matplotlib.figure import Figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", help="the file to write")
    picture = parser.parse_args().picture

    found = re.findall(r"^(\w+)\n(?:  .*\n)*?  speed-up over the fastest peer: ([\d.]+)x", sys.stdin.read(), re.M)
    if not found:
        parser.error("standard input holds no speed-ups")
    speedups = dict(sorted(((name, float(ratio)) for name, ratio in found), key=lambda item: item[1]))

    figure = Figure(figsize=(7, 0.8 + 0.28 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(speedups), [ratio - 1 for ratio in speedups.values()], left=1)
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in speedups.values()], padding=3)
    axes.set(xscale="log", xlabel="the fastest peer's time over plait's", xlim=(0.8, 2 * max(speedups.values())))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture)


if __name__ == "__main__":
    main()
