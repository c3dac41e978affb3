#!/usr/bin/env python3
"""Runs a bundle's tests, compute-sanitizer, GPT-2 and timings on this machine's first GPU.

In a bundle this file is `dev`. The comparisons use NumPy, torch and JAX if this Python has them.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import checks
import peers
import timings
from session import BUNDLE, Session

STAGES = ["tests", "gpt2", "timings", "peers"]


def run_stages(session, stages, gpt2):
    # First, side by side, all that is not timed. The long jobs lead.
    jobs = []
    if "peers" in stages:
        jobs += peers.preparing_jobs(session)
    if "timings" in stages and not session.simulated:
        jobs.append(partial(timings.time_torch, session))
    if "tests" in stages:
        jobs += [*checks.sanitizer_jobs(session), *checks.test_jobs(session)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda job: job(), jobs))

    if "gpt2" in stages:
        checks.check_gpt2(session, gpt2)
    if "timings" in stages:
        timings.run_timings(session)
    if "peers" in stages:
        peers.compare_with_peers(session)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=["gpu"])
    parser.add_argument("--gpt2", metavar="FOLDER", help="GPT-2's weights; without them, small seeded ones")
    parser.add_argument("--logs", type=Path, default=BUNDLE / "logs", help="a folder for each job's output")
    parser.add_argument("--only", choices=STAGES, nargs="+", default=STAGES, help="run some stages")
    parser.add_argument("--limit", type=float, default=480, help="seconds after which what is left fails")
    options = parser.parse_args()
    options.logs.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        session = Session(options.logs.resolve(), Path(scratch), options.limit)
        found = timings.measure(session, "--device")
        if not found:
            return 1
        session.simulated = found[0]["name"].startswith("Simulated")
        print(f"Device: {found[0]['name']} (sm_{found[0]['capability']})")
        if session.simulated:
            print("This is a rehearsal on the simulator, and no GPU. Its timings mean nothing.")
        run_stages(session, options.only, options.gpt2)
    print(f"Failed: {', '.join(session.failures)}" if session.failures else "Nothing failed.")
    return 1 if session.failures else 0


if __name__ == "__main__":
    sys.exit(main())
