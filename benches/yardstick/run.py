#!/usr/bin/env python3
"""Times Tarry and its peers on a suite of workloads, each engine in a process of its own.

A time is the median of a round's calls, and the lowest over the rounds. Outputs are compared with NumPy in
float64, before and after timing. A peer that is wrong on a case does not count there, and a Tarry case that
is wrong or missing fails the run. Tarry and JAX always start with empty caches.
"""

import argparse
import functools
import shlex
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import machine
import references
from engines import ENGINES, OURS, PEERS, THREADS
from processes import environment, only_avx2, replies
from report import print_report
from results import Results, Row, Timing
from suite import SIZES, Case, cases_of

# After the first round, a peer is timed again only where it came within this factor of the fastest peer.
CONTENDS_WITHIN = 2


def parse_options() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(description=__doc__)
    names = functools.partial(str.split, sep=",")
    add = parser.add_argument
    add("--suite", default="workloads", help="the module that lists the workloads: workloads or further")
    add("--only", type=names, metavar="NAME,...", help="some of its workloads")
    add("--sizes", type=names, default=SIZES, metavar=",".join(SIZES))
    add("--engines", type=names, metavar="NAME,...", help=f"by default all installed of {', '.join(ENGINES)}")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--avx2", action="store_true", help="hold each engine to AVX2")
    add("--rounds", type=int, default=2)
    add("--seed", type=int, default=time.time_ns() % 2**32)
    add("--peer-cache", type=Path, metavar="FOLDER", help="keep what torch.compile builds for the next run")
    add("--beside", type=Path, metavar="FILE", help="take from an earlier --json what this run does not time")
    add("--json", type=Path, metavar="FILE", help="save the results, which publish.py reads")
    options = parser.parse_args()
    options.engines = options.engines or machine.available_engines(options.device)

    cases = {tuple(name.split("/")): case for name, case in cases_of(options.suite).items()}
    workloads = list(dict.fromkeys(workload for workload, _ in cases))
    engines = [name for name, engine in ENGINES.items() if options.device in engine.devices]
    options.only = options.only or workloads
    for given, known in [(options.only, workloads), (options.sizes, SIZES), (options.engines, engines)]:
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{unknown[0]!r} is not one of {', '.join(known)}")
    return options, [
        case for (name, size), case in cases.items() if name in options.only and size in options.sizes
    ]


def empty_row(scratch: Path, case: Case) -> Row:
    work = case.work
    read, written = (count * (2 if work.bfloat16 else 4) for count in references.compute(scratch, case))
    return Row(work.group, work.tolerance, read, written, work.flops(*case.shapes) if work.flops else 0)


def contends(row: Row, engine: str) -> bool:
    if engine in OURS:
        return True
    best = row.fastest(PEERS)
    return bool(
        best and row.is_right(engine) and row.timings[engine].time < CONTENDS_WITHIN * row.timings[best].time
    )


def time_engine(
    engine: str, cases: list[str], options: argparse.Namespace, scratch: Path, results: Results
) -> None:
    print(f"{engine}: {len(cases)} cases", file=sys.stderr)
    job = {"engine": engine, "suite": options.suite, "cases": cases, "device": options.device}
    variables = environment(engine, options.device, scratch, options.peer_cache)
    if options.avx2 and machine.has_avx512():
        variables |= only_avx2(engine)
    for reply in replies("worker.py", job | {"scratch": str(scratch)}, variables):
        if "version" in reply:
            results.versions[reply["module"]] = reply["version"]
        elif "failure" in reply:
            print(f"{engine} failed on {reply['case']}: {reply['failure']}", file=sys.stderr)
        else:
            results.rows[reply.pop("case")].add(engine, Timing(**reply))


def collect(options: argparse.Namespace, cases: list[Case], scratch: Path) -> Results:
    command = shlex.join(["./dev", "bench", "yardstick", *sys.argv[1:]])
    limits = machine.limits(options.device, options.avx2) if SIZES[-1] in options.sizes else {}
    results = Results(command, options.device, machine.hardware(options.device, options.avx2), limits)
    results.warm_peer_cache = bool(options.peer_cache and options.peer_cache.exists())
    references.draw_noise(scratch, cases, options.seed)
    # A large reference takes gigabytes, so only two are computed at a time.
    with ThreadPoolExecutor(min(THREADS, 2)) as pool:
        rows = pool.map(functools.partial(empty_row, scratch), cases)
        results.rows = {case.name: row for case, row in zip(cases, rows, strict=True)}
    for finished in range(options.rounds):
        for engine in options.engines:
            if due := [name for name, row in results.rows.items() if not finished or contends(row, engine)]:
                time_engine(engine, due, options, scratch, results)
    return results


def fill_in(results: Results, earlier: Results) -> None:
    for name, row in results.rows.items():
        row.timings = earlier.rows.get(name, row).timings | row.timings
    results.rows = earlier.rows | results.rows
    results.versions = earlier.versions | results.versions
    results.limits = results.limits or earlier.limits
    results.warm_peer_cache |= earlier.warm_peer_cache
    results.several_runs = True


def main() -> None:
    options, cases = parse_options()
    earlier = Results.load(options.beside) if options.beside else None
    with tempfile.TemporaryDirectory() as scratch:
        results = collect(options, cases, Path(scratch))
    ours = [engine for engine in options.engines if engine in OURS]
    lacking = [f"{e} on {name}" for name, row in results.rows.items() for e in ours if not row.is_right(e)]
    if earlier:
        fill_in(results, earlier)
    if options.json:
        results.save(options.json)
    print_report(results)
    if lacking:
        sys.exit(f"{len(lacking)} wrong or missing: {', '.join(lacking[:5])}")


if __name__ == "__main__":
    main()
