"""An op that a helper records can name the helper's callers too."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tarry

SOURCE = Path(__file__).read_text().splitlines()
x, w = tarry.asarray([[1.0, 2.0]]), tarry.asarray([[1.0, 0.0], [0.0, 1.0]])


def dense(x, w=w):
    return tarry.nn.linear(x, w)  # dense


class Layer:
    def __call__(self, x):
        return tarry.sort(dense(x))  # layer


def model(x):
    hidden = dense(x)  # first
    return dense(tarry.sort(hidden))  # second


def label(line):
    """Lines of this file go by the comment at their end."""
    return SOURCE[line - 1].partition("  # ")[2] or str(line)


def chain_of(item):
    lines = [item, *item.get("callers", [])]
    assert all(line["file"].endswith("test_callers.py") for line in lines), lines
    return " < ".join(label(line["line"]) for line in lines)


def chains(report, kind="contract"):
    return [chain_of(op) for op in json.loads(report.json())["ops"] if op["kind"] == kind]


def pending_chains(*tensors, kind="contract"):
    return chains(tarry.explain(*tensors), kind)


def labelled(text):
    return re.sub(r"[^\s\"(]*test_callers\.py:(\d+)", lambda found: label(int(found[1])), text)


@pytest.fixture(autouse=True)
def _default_depth():
    yield
    tarry.set_caller_depth(None)


def test_by_default_an_op_has_only_its_own_line():
    assert tarry.caller_depth() is None
    assert pending_chains(model(x)) == ["dense", "dense"]


@pytest.mark.parametrize(
    ("depth", "expected"),
    [(0, "dense"), (1, "dense < layer"), (2, "dense < layer < use"), (16, "dense < layer < use")],
)
def test_the_depth_is_the_most_callers_that_are_named(depth, expected):
    tarry.set_caller_depth(depth)
    assert tarry.caller_depth() == depth
    assert pending_chains(Layer()(x)) == [expected]  # use


@pytest.mark.parametrize("depth", [-1, 17])
def test_a_bad_depth_is_refused(depth):
    with pytest.raises(ValueError, match=f"set_caller_depth: {depth} is not from 0 to 16"):
        tarry.set_caller_depth(depth)
    assert tarry.caller_depth() is None


def test_each_form_of_report_names_the_callers():
    tarry.set_caller_depth(1)
    report = tarry.explain(model(x))
    assert chains(report) == ["dense < first", "dense < second"]
    for text in map(labelled, [report.text(), report.dot()]):
        assert "dense < first" in text
        assert "dense < second" in text
    first, second = re.findall(r"contract.* (\S+ < \S+)", report.text())
    answer = report.why_split(first, second)
    assert "kernel" in answer
    assert answer == report.why_split(*(f"linear {place.split()[-1]}" for place in (first, second)))


def test_a_profile_adds_up_each_callers_kernels_apart():
    with tarry.Profile() as profile:
        for _ in range(3):
            tarry.eval(model(x))
    kernels = [kernel for kernel in profile.kernels() if kernel.title == "linear"]
    totals = {(label(kernel.callers[0][1]), kernel.launches) for kernel in kernels}
    assert totals == {("first", 3), ("second", 3)}
    assert re.search("linear at dense < (first|second),", labelled(repr(kernels[0])))
    assert {"dense < first", "dense < second"} < set(map(chain_of, json.loads(profile.json())["kernels"]))
    assert "dense < second" in labelled(profile.text())
    assert "dense < second" in labelled(profile.timeline())
    assert pending_chains(model(x)) == ["dense", "dense"]


def test_depth_0_turns_them_off_in_a_profile():
    tarry.set_caller_depth(0)
    with tarry.Profile() as profile:
        tarry.eval(model(x))
    assert chains(profile.report()) == ["dense", "dense"]


def test_why_compiled_knows_a_function_that_another_line_called():
    def polynomial(values):
        return tarry.sum(values * values * 3 + values)

    single, double = tarry.asarray([1.0, 2.0]), tarry.asarray([1.0, 2.0], dtype=tarry.float64)
    with tarry.Stream(), tarry.Profile() as profile:
        tarry.eval(polynomial(single))
        tarry.eval(polynomial(double))
    assert "is float64[2] and was float32[2]" in profile.why_compiled(-1)


def test_errors_name_the_callers_whether_they_come_early_or_late():
    def look_up(index):
        return tarry.take(w, index, axis=0)  # take

    tarry.set_caller_depth(1)
    with pytest.raises(ValueError, match="linear") as early:
        dense(tarry.ones((1, 3)))  # early
    assert labelled(str(early.value)).endswith("(at dense < early)")
    with pytest.raises(TypeError) as from_the_module:
        look_up(["a"])  # text
    assert labelled(str(from_the_module.value)).endswith("(at take < text)")
    failing = look_up([7])  # late
    with pytest.raises(IndexError) as late:
        failing.tolist()
    assert labelled(str(late.value)).endswith("(at take < late)")


def test_the_check_for_nan_names_the_caller():
    def logarithm(values):
        return tarry.log(values)  # log

    tarry.set_check_nan(True)
    try:
        with pytest.raises(ValueError, match="first NaN") as error:
            logarithm(-x).tolist()  # negative
    finally:
        tarry.set_check_nan(False)
    assert labelled(str(error.value)).endswith("(at log < negative)")


def test_a_gradient_has_the_chain_of_its_forward_op():
    tarry.set_caller_depth(1)
    gradient = tarry.grad(lambda x: tarry.sum(model(x) * x))(x)
    assert set(pending_chains(gradient)) == {"dense < first", "dense < second"}


def test_views_and_empty_tensors():
    def flipped(values):
        return values[:, ::-1]  # flip

    tarry.set_caller_depth(1)
    assert pending_chains(flipped(x + 1) * 2, kind="view") == ["flip < view"]  # view
    assert dense(tarry.zeros((0, 2))).tolist() == []


def test_a_captured_function_has_callers_in_a_later_profile_but_none_outside_itself():
    step = tarry.capture(model)
    step(x)
    with tarry.Profile() as profile:
        step(x)
    assert chains(profile.report()) == ["dense < first", "dense < second"]
    assert "a captured function was called" in profile.text()

    tarry.set_caller_depth(16)
    with tarry.Profile() as profile:
        tarry.capture(lambda x: Layer()(x))(x)  # lambda
    assert chains(profile.report(-1)) == ["dense < layer < lambda"]
    assert pending_chains(dense(x)) == ["dense < after"]  # after


def test_a_capture_changes_nothing_on_other_threads():
    found, has_started, has_looked = [], threading.Event(), threading.Event()

    def look():
        has_started.wait()
        found.extend(pending_chains(model(x)))
        has_looked.set()

    thread = threading.Thread(target=look)
    thread.start()
    tarry.capture(lambda x: (has_started.set(), has_looked.wait(), x + 1)[-1])(x)
    thread.join()
    assert found == ["dense", "dense"]


def test_each_thread_has_its_own_stack():
    def left():
        return dense(x)  # left

    def right():
        return dense(x)  # right

    def work(function):
        found[function.__name__] = {chain for _ in range(20) for chain in pending_chains(function())}

    tarry.set_caller_depth(1)
    found = {}
    threads = [threading.Thread(target=work, args=[function]) for function in (left, right)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {"left": {"dense < left"}, "right": {"dense < right"}}


@pytest.mark.parametrize("decorate", [lambda function: function, tarry.no_grad()])
def test_the_caller_of_a_generator_or_a_coroutine_is_the_line_that_resumed_it(decorate):
    @decorate
    def products():
        while True:
            yield x @ w  # yield

    @decorate
    async def product():
        await asyncio.sleep(0)
        return x @ w  # coroutine

    async def task():
        return pending_chains(await product())  # await

    tarry.set_caller_depth(1)
    steps = products()
    assert pending_chains(next(steps)) == ["yield < once"]  # once
    assert pending_chains(next(steps)) == ["yield < twice"]  # twice
    assert asyncio.run(task()) == ["coroutine < await"]


def test_tarrys_own_python_is_never_the_line_of_an_op():
    for _ in range(2):
        assert pending_chains(tarry.no_grad()(tarry.matmul)(x, w)) == ["decorated"]  # decorated


def test_installed_code_is_left_out_once_the_chain_has_reached_the_users():
    @contextlib.contextmanager
    def product():
        yield x @ w  # manager

    tarry.set_caller_depth(16)
    with product() as y:  # with
        assert pending_chains(y) == ["manager < with"]

    library = {"tarry": tarry}
    code = "def inner(x): return x @ x\ndef outer(x): return inner(x)"
    exec(compile(code, "/venv/site-packages/layers.py", "exec"), library)
    text = tarry.explain(library["outer"](w)).text()  # library
    assert "/layers.py:1 < /venv/site-packages/layers.py:2 < library\n" in labelled(text)


def test_a_line_that_calls_itself_is_named_once():
    def nested(levels):
        return nested(levels - 1) if levels else dense(x)  # recursion

    tarry.set_caller_depth(16)
    assert pending_chains(nested(100)) == ["dense < recursion < top"]  # top


def run_python(program, **variables):
    command = [sys.executable, "-c", f"import tarry\n{program}"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)


def test_the_variable_sets_the_depth():
    program = "f = lambda: tarry.ones(2) + tarry.ones(3)\nf()"
    assert run_python(program, TARRY_CALLER_DEPTH="1").stderr.endswith("(at <string>:2 < <string>:3)\n")
    assert run_python(program, TARRY_CALLER_DEPTH="").stderr.endswith("(at <string>:2)\n")
    for bad in ("deep", "2x", "17", "-1"):
        assert f"TARRY_CALLER_DEPTH is '{bad}'" in run_python("", TARRY_CALLER_DEPTH=bad).stderr


def test_chains_are_bounded_and_one_that_is_left_out_keeps_its_own_line():
    program = """
def fail(): tarry.ones(-1)
for request in range(300):
    try: exec(compile("fail()", f"request{request % 299}", "exec"))
    except ValueError as error: print(str(error).rpartition(".py")[2])
"""
    run = f"exec(compile({program!r}, 20_000 * 'a' + '.py', 'exec'))"
    places = run_python(run, TARRY_CALLER_DEPTH="1").stdout.splitlines()
    assert (places[0], places[298], places[299]) == (":2 < request0:1)", ":2)", ":2 < request0:1)")
