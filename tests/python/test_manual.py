"""The docs' examples, the classifier and the type stubs."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tarry

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TARRY_BUILD", ROOT / "build"))


@pytest.mark.parametrize(
    ("page", "least"),
    [("README.md", 5), ("docs/onnx.md", 8), ("docs/operations.md", 11), ("docs/python.md", 11)],
)
def test_examples_run(page, least, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = re.sub("^```.*", "", (ROOT / page).read_text(), flags=re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert results.attempted >= least
    assert results.failed == 0


def test_every_function_is_in_the_docs():
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    mentioned = set(re.findall(r"\w+", " ".join(re.findall("`[^`\n]+`", text))))
    functions = {
        name
        for module in (tarry, tarry.nn, tarry.random)
        for name, value in vars(module).items()
        if callable(value) and not name.startswith("_") and not isinstance(value, type)
    }
    assert functions - mentioned == set()


@pytest.mark.parametrize(
    "command", [[sys.executable, ROOT / "examples/classifier/train.py"], [BUILD / "bin/tarry_classifier"]]
)
def test_the_classifier_learns(command):
    # A C++ program has its own sanitizers, if any.
    variables = os.environ if sys.executable in command else os.environ | {"LD_PRELOAD": ""}
    assert float(subprocess.check_output(command, env=variables).split()[-1]) > 0.98


PROGRAM = """
from typing import assert_type
import tarry
from tarry import Tensor

x = tarry.asarray([[1.0, 2.0]], dtype=tarry.float32)
x += 1
assert_type(tarry.nn.relu(2 * x[0] - 1).sum(axis=0, keepdims=True) > 0, Tensor)
assert_type(tarry.topk(x, 1).indices.shape, tuple[int, ...])
assert_type(tarry.allclose(x, 1), bool)
assert_type(x.grad, Tensor | None)
assert_type(tarry.load("a.npz")["a"], Tensor)
assert_type(tarry.capture(tarry.exp)(x), Tensor)
assert_type(tarry.onnx.load("a.onnx").inputs[0].dtype, tarry.DType | None)
tarry.sum(x, axis="0")
"""


@pytest.mark.skipif("san" in os.environ.get("LD_PRELOAD", ""), reason="a sanitized build makes no stubs")
def test_the_stubs_check_a_program(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "program.py"]
    command += [str(ROOT / "examples/classifier/train.py")]
    # As source, and not as an installed package, so that faults in the stubs themselves are reported.
    variables = os.environ | {"MYPYPATH": str(Path(tarry.__file__).parents[1]), "PYTHONPATH": ""}
    found = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
    assert re.fullmatch(r'program.py:15: error: Argument "axis" to "sum" .*\n', found.stdout), found.stdout
