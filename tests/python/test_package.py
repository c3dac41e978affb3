"""The package shows the extension's names as its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import tarry
from tarry import _core

MODULE_ATTRIBUTES = {"__doc__", "__file__", "__loader__", "__package__", "__spec__"}


def run_python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True)


def test_each_name_is_the_extensions_own_object():
    for name in vars(_core).keys() - MODULE_ATTRIBUTES - {"__name__"}:
        assert vars(tarry)[name] is vars(_core)[name], name
    assert "__getattr__" not in vars(tarry)


def test_names_belong_to_the_package():
    for name in ["tarry", "tarry.nn", "tarry.onnx", "tarry.random"]:
        module = getattr(tarry, name.removeprefix("tarry."), tarry)
        assert sys.modules[name] is module
        assert {each.__module__ for each in vars(module).values() if callable(each)} == {name}
    assert tarry.ones(1).__array_namespace__() is tarry


def test_importing_loads_no_other_module_of_the_package():
    program = "import sys, tarry.nn; print(*sorted(name for name in sys.modules if name.startswith('tarry')))"
    assert run_python("-c", program) == "tarry tarry._core tarry.nn tarry.onnx tarry.random\n"


@pytest.mark.skipif("san" in os.environ.get("LD_PRELOAD", ""), reason="the command has its own sanitizers")
def test_running_the_package_runs_the_command():
    assert "why-split" in run_python("-m", "tarry", "--help")


def test_capture_sees_through_the_packages_own_python(capsys):
    factors = [2]

    @tarry.capture
    @tarry.no_grad()
    def step(x):
        print("recording")
        return x * factors[0]

    x = tarry.ones(())
    assert [step(x).item(), step(x).item()] == [2, 2]
    factors[0] = 3
    assert [step(x).item(), step(x).item()] == [3, 3]
    assert capsys.readouterr().out.count("recording") == 2


def test_a_stored_pickle_of_format_1_loads():
    things = pickle.loads(Path(__file__).with_name("version1.pickle").read_bytes())
    w = things["w"]
    assert (w.tolist(), w.grad.tolist(), w.requires_grad) == ([1, 2], [2, 4], True)
    functions = [tarry.exp, tarry.sum, tarry.nn.linear, tarry.nn.relu, tarry.random.normal]
    assert things["functions"] == [*functions, tarry.Tensor.tolist]
    assert things["types"] == [tarry.Tensor, tarry.Stream, tarry.bfloat16]
    assert things["device"] == tarry.Device("cpu")
    assert things["grad"](w).tolist() == things["value_and_grad"](w)[1].tolist() == [1, 1]
    assert things["captured"](w.detach()).tolist() == [-1, -2]
    assert tarry.dequantize(things["quantized"]).tolist() == [[4] * 32]
    assert things["top"].indices.tolist() == [1]
    assert (things["archive"]["w"].tolist(), things["archive"].metadata) == ([3], {"step": "3"})
    drawn = [tarry.random.normal(generator=each) for each in (things["generator"], tarry.random.Generator(7))]
    assert drawn[0].item() == drawn[1].item()
    assert [type(scope) for scope in things["scopes"]] == [tarry.no_grad, tarry.name_scope]
