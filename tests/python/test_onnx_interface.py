"""`tarry.onnx`: what a model takes and gives, whatever its operators."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tarry
import torch
from onnx_models import load, parse

SUM_AND_PRODUCT = parse(
    "g (float[n, 2] x, float[?, 2] w) => (float[n, 2] z, a) { z = Add(x, w) a = Mul(x, w) }"
)
PASSES_THROUGH = parse(
    """g (seq(int32[n]) items, optional(float[1]) maybe) => (seq(int32[n]) same, optional(float[1]) still) {
        same = Identity(items)
        still = Identity(maybe)
    }"""
)
WRITES_CACHE = parse(
    """g (float[4096, 2] cache, int64[n, 1] places, float[n, 2] rows) => (next, total) {
        next = ScatterND(cache, places, rows)
        total = ReduceSum <keepdims = 0> (next)
    }"""
)
X = np.array([[1, 2], [3, 4]], np.float32)


def test_a_model_loads_from_a_path_or_bytes(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(SUM_AND_PRODUCT, path)
    for source, options in [(path, {}), (str(path), {"copy": False}), (path.read_bytes(), {"device": "cpu"})]:
        assert tarry.onnx.load(source, **options)({"x": X, "w": X})["a"].tolist() == [[1, 4], [9, 16]]
    with pytest.raises(FileNotFoundError):
        tarry.onnx.load(tmp_path / "missing.onnx")


def test_ports_and_metadata():
    described = onnx.ModelProto.FromString(SUM_AND_PRODUCT.SerializeToString())
    onnx.helper.set_model_props(described, {"author": "mé"})
    model = load(described)
    assert [(port.name, port.dtype, port.shape) for port in model.inputs + model.outputs] == [
        ("x", tarry.float32, ("n", 2)),
        ("w", tarry.float32, (None, 2)),
        ("z", tarry.float32, ("n", 2)),
        ("a", None, None),
    ]
    assert model.metadata == {"author": "mé"}
    assert "Port('x', dtype=tarry.float32, shape=('n', 2))" in repr(model)
    flags = [(port.is_sequence, port.is_optional) for port in load(PASSES_THROUGH).inputs]
    assert flags == [(True, False), (False, True)]


@pytest.mark.parametrize(
    "convert", [np.asarray, np.asfortranarray, tarry.asarray, torch.tensor, np.ndarray.tolist]
)
def test_any_array_is_an_input(convert):
    outputs = load(SUM_AND_PRODUCT)({"w": [[1, 0]], "x": convert(X)})
    assert list(outputs) == ["z", "a"]
    assert outputs["z"].dtype == tarry.float32
    assert outputs["z"].tolist() == [[2, 2], [4, 4]]


def test_an_output_aliases_no_input():
    array, tensor = np.ones(1, np.float32), tarry.ones(1)
    outputs = [load(PASSES_THROUGH)({"items": [], "maybe": x})["still"] for x in (array, tensor)]
    array[0] = tensor[0] = 5
    assert [output.tolist() for output in outputs] == [[1], [1]]


def test_sequences_and_optionals():
    model = load(PASSES_THROUGH)
    outputs = model({"items": [[1, 2], np.array([3], np.int32)], "maybe": [0.5]})
    assert [item.tolist() for item in outputs["same"]] == [[1, 2], [3]]
    assert outputs["still"].tolist() == [0.5]
    assert model({"items": [], "maybe": None}) == model({"items": ()}) == {"same": [], "still": None}


@pytest.mark.parametrize(
    ("model", "inputs", "error", "text"),
    [
        (SUM_AND_PRODUCT, [X, X], TypeError, "a dict"),
        (SUM_AND_PRODUCT, {0: X}, TypeError, "a str"),
        (SUM_AND_PRODUCT, {"x": X}, ValueError, '"w" is missing'),
        (SUM_AND_PRODUCT, {"x": X, "w": X, "v": X}, ValueError, 'no input "v"'),
        (SUM_AND_PRODUCT, {"x": X, "w": "text"}, TypeError, 'a tensor for "w"'),
        (SUM_AND_PRODUCT, {"x": X, "w": X.astype(np.float64)}, TypeError, '"w" is float64'),
        (PASSES_THROUGH, {"items": X}, TypeError, 'a list for "items"'),
        (PASSES_THROUGH, {"items": [[1.5]]}, TypeError, 'int32 for "items"'),
    ],
)
def test_a_bad_input_is_named(model, inputs, error, text):
    with pytest.raises(error, match=text):
        load(model)(inputs)


def step(model, inputs, place):
    inputs.update(places=[[place]], rows=[[1, 2]])
    return model(inputs, state={"next": "cache"})


def test_state_is_written_in_place():
    model, inputs = load(WRITES_CACHE), {"cache": np.zeros((4096, 2), np.float32)}
    step(model, inputs, 0)
    tarry.reset_peak_memory()
    before = tarry.stats().bytes_live
    assert [step(model, inputs, place)["total"].item() for place in (1, 2, 3)] == [6, 9, 12]
    assert tarry.stats().bytes_peak - before < 4096
    assert list(step(model, inputs, 4)) == ["total"]
    assert inputs["cache"][4:6].tolist() == [[1, 2], [0, 0]]


@pytest.mark.parametrize("hold", [lambda cache: cache, lambda cache: cache[1:], np.from_dlpack])
def test_state_that_is_held_keeps_its_value(hold):
    model, inputs = load(WRITES_CACHE), {"cache": np.zeros((4096, 2), np.float32)}
    step(model, inputs, 0)
    held = hold(inputs["cache"])
    assert step(model, inputs, 1)["total"].item() == 6
    assert held[-4095].tolist() == [0, 0]


def test_a_call_that_raises_leaves_the_state():
    model, inputs = load(WRITES_CACHE), {"cache": np.zeros((4096, 2), np.float32)}
    step(model, inputs, 0)
    with pytest.raises(IndexError):
        step(model, inputs, 4096)
    with pytest.raises(ValueError, match='no output "cache"'):
        model(inputs, state={"cache": "next"})
    assert step(model, inputs, 1)["total"].item() == 6


def test_threads_share_a_model():
    model = load(SUM_AND_PRODUCT)
    inputs = [np.full((2 + call % 3, 2), call, np.float32) for call in range(32)]
    with ThreadPoolExecutor(4) as pool:
        products = pool.map(lambda x: model({"x": x, "w": x})["a"].tolist(), inputs)
    assert list(products) == [(x * x).tolist() for x in inputs]


def test_a_captured_function_replays_a_model():
    model, calls = load(SUM_AND_PRODUCT), tarry.asarray([X, X + 1, X + 2])
    captured = tarry.capture(lambda x: model({"x": x, "w": x + 1})["a"])
    for x in calls:
        assert captured(x).tolist() == (x * (x + 1)).tolist()
    text = tarry.explain(captured).text()
    assert "with 1 recording" in text
    assert "plain" not in text


def test_gradients_flow_through_a_model():
    model = load(SUM_AND_PRODUCT)
    gradient = tarry.grad(lambda x: model({"x": x, "w": x})["a"].sum())
    for x in (X, X + 1):
        assert gradient(tarry.asarray(x)).tolist() == (2 * x).tolist()
