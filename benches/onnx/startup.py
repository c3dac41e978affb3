"""Times each model from its file to its first result, in fresh processes and with imports left out.

Tarry with an empty kernel cache is beside OpenVINO, which also compiles. With a warm one it is beside ONNX
Runtime, which does not. The engines take turns, and each figure is the lowest of the rounds: in a virtual
machine, memory that no process has used lately can take several times as long to fault in.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from engines import ENGINES
from folders import argument_parser, chosen_folders, model_file, sample_files

# In the order that they run: the first leaves the second its kernels.
COLUMNS = {
    "Tarry, cold": "tarry",
    "OpenVINO": "openvino",
    "Tarry, warm": "tarry",
    "ONNX Runtime": "onnxruntime",
}


def seconds_here(engine: str, folder: Path) -> float:
    load = ENGINES[engine]()
    inputs = dict(np.load(sample_files(folder)[0]))
    start = time.perf_counter()
    model = load(model_file(folder))
    model(inputs)
    return time.perf_counter() - start


def seconds_in_new_process(engine: str, folder: Path, kernel_cache: str) -> float:
    """NaN if the engine cannot run the model."""
    command = [sys.executable, __file__, "--engine", engine, "--folder", str(folder)]
    variables = os.environ | {"TARRY_CACHE_DIR": kernel_cache}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return float(done.stdout.split()[-1])
    print(f"{engine} failed on {folder.name}: {done.stderr.strip()[-300:]}", file=sys.stderr)
    return math.nan


def one_round(folder: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as kernel_cache:
        return [seconds_in_new_process(engine, folder, kernel_cache) for engine in COLUMNS.values()]


def read_into_page_cache(folder: Path) -> None:
    """So that the first engine does not pay for the disk."""
    for file in folder.glob("model.onnx*"):
        file.read_bytes()


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engine", choices=ENGINES, help="time this one alone, on the model in --folder")
    options = parser.parse_args()
    if options.engine:
        print(seconds_here(options.engine, options.folder))
        return
    print(f"{'Seconds':30}" + "".join(f"{title:>14}" for title in COLUMNS))
    for folder in chosen_folders(options):
        read_into_page_cache(folder)
        rounds = [one_round(folder) for _ in range(options.rounds)]
        lowest = map(min, zip(*rounds, strict=True))
        print(f"{folder.name:30}" + "".join(f"{seconds:14.3f}" for seconds in lowest), flush=True)


if __name__ == "__main__":
    main()
