"""Runs each model on Tarry and on ONNX Runtime, and prints how far apart they are.

An error is the norm of the difference over the norm of what was expected, for the worst output of the worst
sample. A quantised model is compared with its float model, beside ONNX Runtime's own error.
"""

import math
import re
import sys
from pathlib import Path
from typing import Any

import kokoro
import numpy as np
from engines import Engine, onnxruntime_engine, tarry_engine
from folders import argument_parser, chosen_folders, model_file, sample_files

# Float32 leaves about 1e-6 after a deep model. A fault leaves far more.
MOST_FLOAT_ERROR = 1e-3
# Two engines round a quantised model's activations differently, so either may be a little nearer.
MOST_TIMES_PEERS_ERROR = 1.25


def outputs(engine: Engine, folder: Path) -> list[Any]:
    model = engine(model_file(folder))
    return [output for sample in sample_files(folder) for output in model(dict(np.load(sample)))]


def error(found: Any, expected: Any) -> float:
    if found.shape != expected.shape or not np.isfinite(found).all():
        return math.inf
    return float(np.linalg.norm(found.astype(np.float64) - expected) / np.linalg.norm(expected))


def worst_error(found: list[Any], expected: list[Any]) -> float:
    return max(error(*pair) for pair in zip(found, expected, strict=True))


def verdict(ours: list[Any], peers: list[Any], exact: list[Any] | None = None) -> tuple[bool, str]:
    """Whether they agree, and the errors. For a quantised model, `exact` has the float model's outputs."""
    if exact is None:
        distance = worst_error(ours, peers)
        return distance <= MOST_FLOAT_ERROR, f"{distance:.1e}"
    our_error, peers_error = worst_error(ours, exact), worst_error(peers, exact)
    allowed = max(MOST_TIMES_PEERS_ERROR * peers_error, MOST_FLOAT_ERROR)
    agrees = math.isfinite(our_error) and our_error <= allowed
    return agrees, f"{our_error:.1e} from the float model; ONNX Runtime {peers_error:.1e}"


def compare(folder: Path) -> tuple[bool, str]:
    float_folder = folder.with_name(re.sub(r"-int\d$", "", folder.name))
    if not float_folder.exists():
        float_folder = float_folder.with_name(float_folder.name + "-dynamo")
    runs = [(tarry_engine(), folder), (onnxruntime_engine(), folder), (onnxruntime_engine(), float_folder)]
    if float_folder == folder:
        runs.pop()
    if float_folder.name != "kokoro":
        return verdict(*(outputs(*run) for run in runs))
    samples = kokoro.staged_samples(float_folder)
    results = [kokoro.stage_outputs(*run, samples) for run in runs]
    verdicts = {stage: verdict(*(result[stage] for result in results)) for stage in results[0]}
    text = "".join(f"\n  {stage:36}{errors}" for stage, (_, errors) in verdicts.items())
    return all(agrees for agrees, _ in verdicts.values()), "in stages:" + text


def main() -> None:
    failures = 0
    for folder in chosen_folders(argument_parser(__doc__).parse_args()):
        try:
            agrees, text = compare(folder)
        except Exception as problem:
            agrees, text = False, f"{type(problem).__name__}: {problem}"
        print(f"{folder.name:30}{'ok' if agrees else 'FAILED':8}{text}", flush=True)
        failures += not agrees
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
