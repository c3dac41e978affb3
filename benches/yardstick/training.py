#!/usr/bin/env python3
"""Times a training step of a 2-layer transformer with Adam, beside eager PyTorch and jax.jit.

Each engine uses its own layers, and PyTorch its fused optimizer. All start from the same weights, and the
losses of their first steps must agree. A time is the median of a round's steps, and the lowest over the
rounds.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import machine
from engines import OURS
from processes import environment, replies
from trainers import MODELS, TRAINERS

TOLERANCE = 1e-4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=TRAINERS, help="by default all that are installed")
    parser.add_argument("--sizes", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    engines = options.engines or [e for e in machine.available_engines(options.device) if e in TRAINERS]

    times: dict[str, dict[str, float]] = {size: {} for size in options.sizes}
    losses: dict[str, dict[str, list[float]]] = {size: {} for size in options.sizes}
    with tempfile.TemporaryDirectory() as scratch:
        for engine in engines * options.rounds:
            job = {"engine": engine, "sizes": options.sizes, "device": options.device}
            for reply in replies("trainers.py", job, environment(engine, options.device, Path(scratch))):
                size = reply["size"]
                times[size][engine] = min(reply["time"], times[size].get(engine, reply["time"]))
                losses[size][engine] = reply["losses"]
    if options.json:
        figures = {"hardware": machine.hardware(options.device), "times": times, "losses": losses}
        options.json.write_text(json.dumps(figures, indent=1))

    faults = [
        f"{engine} has no {size} result" for size in times for engine in engines if engine not in times[size]
    ]
    for size, row in times.items():
        print(f"{size}: {MODELS[size]}")
        for engine, time in row.items():
            own, first = losses[size][engine], next(iter(losses[size].values()))
            line = f"  {engine:14}{time * 1e3:9.2f} ms   loss {own[0]:.5f} to {own[-1]:.5f}"
            if engine in OURS:
                line += "".join(f"   {row[peer] / time:.2f}x {peer}" for peer in row if peer not in OURS)
            print(line)
            if not all(abs(a - b) <= TOLERANCE * b for a, b in zip(own, first, strict=True)):
                faults.append(f"the {size} losses of {engine} differ from those of {next(iter(row))}")
    if faults:
        sys.exit("; ".join(faults))


if __name__ == "__main__":
    main()
