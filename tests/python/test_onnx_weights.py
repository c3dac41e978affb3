"""Weights that are stored in panels: their results, and that they are in memory once."""

import numpy as np
import pytest
import tarry
from onnx import helper
from onnx_models import assert_same, build, check, load


def whole(*shape):
    """Small integers, so that every sum is exact."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def product(op, x, weight, **attributes):
    node = helper.make_node(op, ["x", "w"], ["y"], **attributes)
    return build([node], {"x": x}, constants={"w": weight}), {"x": x}


def plan_of(model, feeds):
    with tarry.Profile() as profile:
        tarry.eval(*model(feeds).values())
    return profile.report().text(loops=True)


@pytest.mark.parametrize(
    ("op", "x", "weight", "attributes"),
    [
        ("MatMul", (2, 9, 130), (130, 192), {}),
        ("MatMul", (1, 1700), (1700, 65), {}),
        ("MatMul", (130,), (130, 131), {}),
        ("Gemm", (7, 130), (200, 130), {"transB": 1}),
        ("Gemm", (130, 1), (130, 200), {"transA": 1}),
        ("Conv", (2, 30, 5, 6), (70, 30, 3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 1]}),
        ("Conv", (1, 130, 4, 3), (130, 130, 1, 1), {}),
        ("Conv", (1, 130, 1, 1), (130, 130, 1, 1), {}),
        ("Conv", (1, 40, 11), (128, 40, 5), {"dilations": [2]}),
    ],
)
def test_a_product_reads_its_weight_in_panels(op, x, weight, attributes):
    model, feeds = product(op, whole(*x), whole(*weight), **attributes)
    check(model, feeds, rtol=0, atol=0)
    if tarry.zeros(()).device == tarry.Device("cpu"):
        assert "in panels" in plan_of(load(model), feeds)


def test_no_rows():
    check(*product("MatMul", whole(0, 130), whole(130, 192)))


def test_a_weight_is_in_memory_once_however_many_nodes_read_it():
    weight = whole(512, 512)
    nodes = [helper.make_node("MatMul", [a, "w"], [b]) for a, b in [("x", "h"), ("h", "y")]]
    feeds = {"x": whole(8, 512)}
    before = tarry.stats().bytes_live
    model = load(build(nodes, feeds, constants={"w": weight}))
    for _ in range(3):
        assert_same(model(feeds)["y"].numpy(), feeds["x"] @ weight @ weight, rtol=0, atol=0)
    assert tarry.stats().bytes_live - before < 1.5 * weight.nbytes


@pytest.mark.parametrize("other", ["Identity", "Transpose"])
def test_a_weight_that_is_also_an_output(other):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"]), helper.make_node(other, ["w"], ["z"])]
    feeds = {"x": whole(3, 130)}
    check(build(nodes, feeds, ["y", "z"], {"w": whole(130, 192)}), feeds, rtol=0, atol=0)


def test_gradients_flow_through_panels():
    weight = whole(130, 150)
    model, feeds = product("MatMul", whole(5, 130), weight)
    loaded = load(model)
    found = tarry.grad(lambda x: tarry.sum(loaded({"x": x})["y"]))(tarry.asarray(feeds["x"]))
    assert_same(found.numpy(), np.tile(weight.sum(axis=1), (5, 1)), rtol=0, atol=0)
