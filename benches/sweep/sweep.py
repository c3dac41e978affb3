"""Times every operation through Python, C++ and C, beside NumPy and eager PyTorch. See docs/sweep.md."""

import argparse
import dataclasses
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from cases import SETTINGS, Case, Setting, cases_of, disagreement
from inputs import SIZES, Arrays, make_inputs
from libraries import Names, as_arrays, names_of
from operations import OPERATIONS

BUILD = Path(os.environ.get("TARRY_BUILD") or Path(__file__).resolve().parents[2] / "build")
# For the peers: a malloc that keeps its huge pages, or page faults would hide the speed of their kernels.
MALLOC = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184:glibc.malloc.hugetlb=1"
# For each case and library.
SECONDS = {"small": 0.0005, "large": 0.006}
INTERFACES = ("Python", "C++", "C")
PEERS = {"numpy": "NumPy", "torch": "PyTorch"}

Row = dict[str, Any]


def run_natively(cases: list[Case], names: Names, inputs: Arrays, scratch: Path, seconds: float) -> list[Row]:
    """For each case, by interface: the time, and the sum of the results' magnitudes."""
    file = scratch / "inputs.safetensors"
    used = {"x", *(name for case in cases for name in case.operands)}
    names["xp"].save(file, {name: names[name] for name in inputs if name in used})
    requests = [
        {"name": case.operation.name, "operands": case.operands, "axis": case.axis or 0} for case in cases
    ]
    job = {
        "inputs": str(file),
        "transposed": cases[0].setting.transposed,
        "seconds": seconds,
        "cases": requests,
    }
    program = BUILD / "bin" / "tarry_sweep"
    return list(json.loads(subprocess.check_output([program], input=json.dumps(job), text=True)))


def check(cases: list[Case], names: dict[str, Names], native: list[Row]) -> list[str]:
    faults = []
    for case, interfaces in zip(cases, native, strict=True):
        ours = case.run("tarry", names["tarry"])
        theirs = case.run(peer := case.peers[-1], names[peer])
        if not case.operation.compared:
            continue
        if problem := disagreement(ours, theirs, case.setting.dtype):
            faults.append(f"{case}: beside {PEERS[peer]}, {problem}")
        total = sum(np.abs(part).sum() for part in as_arrays(ours))
        faults += [
            f"{case}: {interface} gives another result than Python"
            for interface, found in interfaces.items()
            if not np.isclose(found["total"], total, rtol=1e-6)
        ]
    return faults


def measure(cases: list[Case], names: dict[str, Names], native: list[Row], seconds: float) -> list[Row]:
    rows = [
        {"case": str(case), "size": case.setting.size, "view": case.operation.view}
        | {interface: found["seconds"] for interface, found in interfaces.items()}
        for case, interfaces in zip(cases, native, strict=True)
    ]
    # One library at a time, so that no library's idle threads spin beside another's work.
    for library, own in names.items():
        time.sleep(0.1)
        for case, row in zip(cases, rows, strict=True):
            if library == "tarry" or library in case.peers:
                row[PEERS.get(library, "Python")] = case.seconds(library, own, seconds)
    return rows


def sweep(setting: Setting, options: argparse.Namespace, scratch: Path) -> tuple[list[Row], list[str]]:
    cases = [case for case in cases_of(OPERATIONS.values(), setting) if re.search(options.filter, str(case))]
    if not cases:
        return [], []
    inputs = make_inputs(setting.size, setting.dtype)
    libraries = ["tarry", *(peer for peer in PEERS if any(peer in case.peers for case in cases))]
    names = {each: names_of(each, inputs, setting.dtype, setting.transposed, scratch) for each in libraries}
    for case in cases_of([OPERATIONS["save npy"], OPERATIONS["save safetensors"]], setting):
        for library in {"tarry", *case.peers} & set(names):
            case.run(library, names[library])
    seconds = SECONDS[setting.size] * options.longer * (options.only != "check")
    native: list[Row] = [{}] * len(cases)
    if not options.python:
        native = run_natively(cases, names["tarry"], inputs, scratch, seconds)
    faults = check(cases, names, native) if options.only != "time" else []
    return measure(cases, names, native, seconds) if options.only != "check" else [], faults


def median_of(rounds: tuple[Row, ...]) -> Row:
    times = [column for column in (*INTERFACES, *PEERS.values()) if column in rounds[0]]
    return rounds[0] | {column: statistics.median(row[column] for row in rounds) for column in times}


def best_peer(row: Row) -> float:
    return float(min(row[peer] for peer in PEERS.values() if peer in row))


def excess(row: Row, interface: str) -> float:
    """Above 1, the case misses the target."""
    return float(row.get(interface, 0) / (1.25 * best_peer(row) + 2e-6))


def report(rows: list[Row], shown: int) -> None:
    def speedup(interface: str, size: str, views: bool) -> str:
        chosen = [
            row for row in rows if interface in row and row["size"] == size and (views or not row["view"])
        ]
        return (
            f"{statistics.geometric_mean(best_peer(r) / r[interface] for r in chosen):.2f}x"
            if chosen
            else "-"
        )

    columns = [*INTERFACES, *PEERS.values()]
    print(f"{'microseconds':58}" + "".join(f"{column:>10}" for column in columns))
    for row in sorted(rows, key=lambda row: -max(excess(row, each) for each in INTERFACES))[:shown]:
        times = (f"{row[column] * 1e6:10.1f}" if column in row else f"{'-':>10}" for column in columns)
        print(f"{row['case']:58}" + "".join(times))
    print(
        "\n| Interface | Cases | Within 1.25x + 2 us | Large | Large, without views | Small |\n|"
        + " --- |" * 6
    )
    for interface in INTERFACES:
        if own := [row for row in rows if interface in row]:
            within = sum(excess(row, interface) <= 1 for row in own)
            means = [
                speedup(interface, *which) for which in [("large", True), ("large", False), ("small", True)]
            ]
            print(f"| {interface} | {len(own)} | {within} | {' | '.join(means)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression, such as '^sort, large'")
    parser.add_argument("--only", choices=["check", "time"], help="only check the results, or only time them")
    parser.add_argument("--python", action="store_true", help="leave out C++ and C")
    parser.add_argument("--longer", type=float, default=1, help="time each case this many times as long")
    parser.add_argument("--rounds", type=int, default=1, help="take the median of so many sweeps")
    parser.add_argument("--matrix", type=int, nargs=2, metavar=("ROWS", "COLUMNS"), help="the large shape")
    parser.add_argument("--show", type=int, default=40, help="how many of the slowest cases to print")
    parser.add_argument("--json", type=Path, help="where to write every time")
    options = parser.parse_args()
    if "GLIBC_TUNABLES" not in os.environ:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": MALLOC})
    sys.path.append(str(BUILD / "python"))
    warnings.simplefilter("ignore")
    if options.matrix:
        SIZES["large"] = dataclasses.replace(SIZES["large"], matrix=tuple(options.matrix))

    rounds: list[list[Row]] = [[] for _ in range(options.rounds)]
    faults: set[str] = set()
    with tempfile.TemporaryDirectory() as scratch:
        for own, setting in itertools.product(rounds, SETTINGS):
            new_rows, new_faults = sweep(setting, options, Path(scratch))
            own += new_rows
            faults.update(new_faults)
    rows = [median_of(same) for same in zip(*rounds, strict=True)]
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    if rows:
        report(rows, options.show)
    sys.exit("\n".join(sorted(faults)) or None)


if __name__ == "__main__":
    main()
