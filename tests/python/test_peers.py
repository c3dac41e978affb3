"""The sweep's operations against NumPy, and their gradients against PyTorch."""

import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "benches" / "sweep"))

from cases import READ_BACK, Setting, cases_of, disagreement
from inputs import make_inputs
from libraries import names_of
from operations import OPERATIONS

SETTING = Setting("small", "float32", transposed=True)
INPUTS = make_inputs(SETTING.size, SETTING.dtype)
CASES = [
    case
    for case in cases_of(OPERATIONS.values(), SETTING._replace(transposed=False))
    if case.operation.compared and not case.operation.name.startswith("load")
]
# PyTorch has no derivative for these, or for a scatter with repeated indices a wrong one.
WITHOUT_GRADIENT = ("scatter,", "gradient", "floor_divide", "unique", "detach", "bitcast", *READ_BACK)


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("sweep")
    return lambda library, dtype: names_of(library, INPUTS, dtype, SETTING.transposed, scratch)


@pytest.mark.parametrize("case", [case for case in CASES if "numpy" in case.peers], ids=str)
def test_values_are_numpys(case, names):
    ours, theirs = (case.run(library, names(library, "float32")) for library in ("tarry", "numpy"))
    assert disagreement(ours, theirs, "float32") is None


def differentiable(case):
    has_floats = any(INPUTS[name].dtype.kind == "f" for name in case.operands)
    return has_floats and "torch" in case.peers and not str(case).startswith(WITHOUT_GRADIENT)


@pytest.mark.parametrize("case", [*filter(differentiable, CASES)], ids=str)
def test_gradients_are_pytorchs(case, names):
    leaves = [name for name in dict.fromkeys(case.operands) if INPUTS[name].dtype.kind == "f"]
    gradients = {}
    for library in ("torch", "tarry"):
        own = names(library, "float32")
        for name in leaves:
            own[name].requires_grad = True
        result = case.run(library, own)
        result = result[-1] if isinstance(result, list | tuple) else result
        if result.requires_grad:
            seed = np.random.default_rng(1).uniform(1, 2, tuple(result.shape))
            result.backward(own["xp"].asarray(seed, dtype=result.dtype))
        gradients[library] = [own[name] * 0 if own[name].grad is None else own[name].grad for name in leaves]
    assert disagreement(gradients["tarry"], gradients["torch"], "float32") is None
