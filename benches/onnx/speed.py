"""Times steady calls of each model beside ONNX Runtime and OpenVINO, and measures their peak memory.

Each engine loads the model anew for each shape, in a process of its own, and the engines take turns. A time
is the median of a round's calls, and the lowest over the rounds. With --avx2, all are held to those
instructions: Tarry by its setting, and the peers by ../only_avx2.cpp.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from engines import ENGINES, THREADS, Arrays
from folders import argument_parser, chosen_folders, model_file
from shapes import inputs_of, shapes_of

BUILD = Path(os.environ.get("TARRY_BUILD") or Path(__file__).resolve().parents[2] / "build")
WARM_UP_CALLS = 2
LEAST_CALLS = 3


@dataclass
class Timing:
    seconds: float = math.inf
    peak_megabytes: float = math.nan
    # Tarry's count of the work in the products and convolutions, as they are written.
    flops: float = 0


def peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def product_flops(path: Path, inputs: Arrays) -> float:
    import tarry.onnx

    model = tarry.onnx.load(path)
    with tarry.Profile() as profile:
        tarry.eval(*model(inputs).values())
    total = 0
    for flush in range(len(json.loads(profile.json())["flushes"])):
        ops = json.loads(profile.report(flush).json())["ops"]
        for product in (op for op in ops if op["kind"] == "contract"):
            total += 2 * math.prod(np.broadcast_shapes(*(ops[id]["shape"] for id in product["operands"])))
    return total


def time_here(engine: str, folder: Path, shape: str, duration: float) -> Timing:
    load = ENGINES[engine]()
    inputs = inputs_of(folder, shape)
    imported = peak_megabytes()
    model = load(model_file(folder), inputs)
    for _ in range(WARM_UP_CALLS):
        model(inputs)
    times: list[float] = []
    while len(times) < LEAST_CALLS or sum(times) < duration:
        start = time.perf_counter()
        model(inputs)
        times.append(time.perf_counter() - start)
    peak = peak_megabytes() - imported
    flops = product_flops(model_file(folder), inputs) if engine == "tarry" else 0
    return Timing(statistics.median(times), peak, flops)


def settings_of(engine: str, avx2: bool) -> dict[str, str]:
    settings = {"OPENBLAS_NUM_THREADS": "1"}  # NumPy's idle threads would spin beside the engine's.
    if engine == "tarry":
        return settings | ({"TARRY_CPU": "avx2"} if avx2 else {})
    # Tarry asks for huge pages by itself. They make the peers about 5% quicker.
    settings["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    if avx2 and "avx512f" in Path("/proc/cpuinfo").read_text():
        settings["LD_PRELOAD"] = str((BUILD / "bin" / "libtarry_only_avx2.so").resolve(strict=True))
    return settings


def time_in_new_process(engine: str, folder: Path, shape: str, options: argparse.Namespace) -> Timing:
    job = json.dumps([engine, str(folder), shape, options.seconds])
    variables = os.environ | settings_of(engine, options.avx2)
    command = [sys.executable, __file__, "--job", job]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return Timing(**json.loads(done.stdout.splitlines()[-1]))
    print(f"{engine} failed on {folder.name}: {done.stderr.strip()[-200:]}", file=sys.stderr)
    return Timing()


def best_timings(folder: Path, shape: str, options: argparse.Namespace) -> dict[str, Timing]:
    best = {engine: Timing() for engine in options.engines}
    for _ in range(options.rounds):
        for engine in best:
            timing = time_in_new_process(engine, folder, shape, options)
            best[engine] = min(best[engine], timing, key=lambda each: each.seconds)
    return best


def flops_per_second(avx2: bool) -> float:
    program = BUILD / "bin" / ("tarry_limits_avx2" if avx2 else "tarry_limits")
    if not program.exists():
        return math.nan
    output = subprocess.check_output([program, "--rate-only"], env=os.environ | {"OMP_PROC_BIND": "true"})
    return float(json.loads(output)["gflop_s"]) * 1e9


def parse_options() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    parser.add_argument("--shapes", default="", help="a regular expression that chooses shapes, as 1x16")
    parser.add_argument("--engines", type=lambda text: text.split(","), default=list(ENGINES))
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.5, help="the least that a round takes")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.job:
        engine, folder, shape, duration = options.job
        print(json.dumps(asdict(time_here(engine, Path(folder), shape, duration))))
        return

    print(f"{THREADS} threads. For each engine, milliseconds and peak megabytes.")
    print(" " * 36 + "".join(f"{engine:>16}" for engine in options.engines) + "  speed-up  of the limit")
    speed_ups: dict[str, list[float]] = {"Float32": [], "Quantised": []}
    for folder in chosen_folders(options):
        for shape in filter(re.compile(options.shapes).search, shapes_of(folder)):
            # A shared machine's rate drifts, so it is measured on both sides of each case.
            limit = flops_per_second(options.avx2)
            timings = best_timings(folder, shape, options)
            limit = max(limit, flops_per_second(options.avx2))
            row = "".join(
                f"{each.seconds * 1e3:10.2f}{each.peak_megabytes:6.0f}" for each in timings.values()
            )
            ours = timings.pop("tarry", Timing())
            speed_up = min((each.seconds for each in timings.values()), default=math.nan) / ours.seconds
            share = ours.flops / ours.seconds / limit
            print(f"{folder.name:27}{shape:9}{row}{speed_up:9.2f}x{share:14.0%}", flush=True)
            if math.isfinite(speed_up) and speed_up > 0:
                speed_ups["Quantised" if re.search(r"-int\d", folder.name) else "Float32"].append(speed_up)
    for kind, each in speed_ups.items():
        if each:
            mean = statistics.geometric_mean(each)
            print(f"{kind}: {mean:.2f}x the faster peer over {len(each)} cases, the worst {min(each):.2f}x")


if __name__ == "__main__":
    main()
