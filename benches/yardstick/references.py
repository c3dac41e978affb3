"""The inputs of a run and their right outputs, in files that all its processes share."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from suite import Case, HostArray, as_tuple

# Few enough elements for a comparison's temporaries to stay in cache.
PIECE = 1 << 15


def draw_noise(folder: Path, cases: Iterable[Case], seed: int) -> None:
    count = max(case.input_elements for case in cases)
    np.save(folder / "noise.npy", np.random.default_rng(seed).standard_normal(count, dtype=np.float32))


def inputs_of(folder: Path, case: Case) -> list[HostArray]:
    return case.inputs(np.load(folder / "noise.npy", mmap_mode="r"))


def compute(folder: Path, case: Case) -> tuple[int, int]:
    """Saves the outputs as NumPy computes them in float64. Gives the elements of the inputs and outputs."""
    inputs = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs_of(folder, case)]
    outputs = as_tuple(case.work.run(np, *inputs))
    (folder / case.name).mkdir(parents=True)
    for place, output in enumerate(outputs):
        np.save(folder / case.name / f"{place:02}.npy", np.asarray(output, np.float32, order="C"))
    return case.input_elements, sum(output.size for output in outputs)


def relative_error(folder: Path, case: Case, outputs: list[HostArray]) -> float:
    """The largest error in any output, as a share of that output's largest magnitude."""
    worst = 0.0
    for output, file in zip(outputs, sorted((folder / case.name).iterdir()), strict=True):
        reference = np.asarray(np.load(file, mmap_mode="r"))
        if output.shape != reference.shape:
            return math.inf
        got, want = output.reshape(-1), reference.reshape(-1)
        errors = [np.abs(got[i : i + PIECE] - want[i : i + PIECE]).max() for i in range(0, want.size, PIECE)]
        if not np.isfinite(errors).all():
            return math.inf
        worst = max(worst, float(max(errors) / max(want.max(), -want.min())))
    return worst
