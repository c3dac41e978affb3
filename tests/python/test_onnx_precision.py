"""Products with narrow operands: those of a QDQ file, and those that a model's `precision` asks for."""

import json

import ml_dtypes
import numpy as np
import onnx_models
import pytest
import tarry
from onnx import helper
from onnx_models import build, load, one_node

rng = np.random.default_rng(0)
constant = memoryview

# An operator, its attributes, the shapes of its operands, and the weight's axis of outputs.
PRODUCTS = [
    ("MatMul", {}, [(2, 9, 40), (40, 21)], 1),
    ("MatMul", {}, [(40,), (40, 21)], 1),
    ("Gemm", {"transB": 1, "alpha": 0.5, "beta": 2.0}, [(9, 37), (21, 37), (21,)], 0),
    ("Conv", {"pads": [1, 0, 1, 2], "strides": [2, 1]}, [(2, 8, 7, 6), (20, 8, 3, 3), (20,)], 0),
    ("Conv", {"pads": [2, 2], "dilations": [2]}, [(2, 3, 19), (5, 3, 3)], 0),
]


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def quants(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)


def run_and_profile(model, feeds):
    """The first output, and the operands' dtypes and shapes of all the kernels, as one text."""
    with tarry.Profile() as profile:
        found = next(iter(model(feeds).values())).numpy()
    return found, " ".join(kernel.shapes for kernel in profile.kernels())


def in_float64(op, attributes, *operands):
    model, feeds = one_node(op, *(np.asarray(x, np.float64) for x in operands), **attributes)
    return onnx_models.run(model, feeds)[0]


def assert_near(found, expected):
    assert (found.dtype, found.shape) == (np.float32, expected.shape)
    assert np.abs(found - expected).max() <= 2e-6 * np.abs(expected).max()


def along(axis, parameter, weight):
    return parameter.reshape([-1 if dim == axis else 1 for dim in range(weight.ndim)])


def qdq_product(op, attributes, shapes, axis, x_dtype, w_dtype):
    """A model, its feeds and its true result."""
    x, w, bias = quants(x_dtype, *shapes[0]), quants(w_dtype, *shapes[1]), [normal(*s) for s in shapes[2:]]
    x_scale, x_zero = np.float32(0.02), x_dtype(100)
    w_scales = np.linspace(0.01, 0.02, w.shape[axis], dtype=np.float32)
    w_zeros = quants(w_dtype, w.shape[axis]) * w_dtype(w_dtype == np.uint8)
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "w_scales", "w_zeros"], ["b"], axis=axis),
        helper.make_node(op, ["a", "b", "bias"][: len(shapes)], ["y"], **attributes),
    ]
    constants = {"x_scale": x_scale, "x_zero": x_zero, "w": w, "w_scales": w_scales, "w_zeros": w_zeros}
    a = (x - np.float64(x_zero)) * x_scale
    b = (np.float64(w) - along(axis, w_zeros, w)) * along(axis, w_scales, w)
    model = build(nodes, {"x": x}, constants=constants | dict(zip(["bias"], bias, strict=False)))
    return model, {"x": x}, in_float64(op, attributes, a, b, *bias)


@pytest.mark.parametrize("dtypes", [(np.uint8, np.int8), (np.int8, np.uint8)])
@pytest.mark.parametrize(
    "product", [*PRODUCTS, ("Conv", {"group": 2, "pads": [1] * 4}, [(1, 8, 6, 6), (6, 4, 3, 3)], 0)]
)
def test_a_qdq_product_multiplies_the_quants(product, dtypes):
    model, feeds, expected = qdq_product(*product, *dtypes)
    found, operands = run_and_profile(load(model), feeds)
    assert_near(found, expected)
    assert "int8[" in operands


@pytest.mark.parametrize(
    "product",
    [
        ("MatMul", {}, [(9, 24), (24, 24)], 0),  # The scales are along K.
        ("Gemm", {"transA": 1}, [(12, 9), (12, 24)], 1),
        ("MatMul", {}, [(2, 9, 12), (2, 12, 24)], 2),
    ],
)
def test_other_qdq_products_stay_floats(product):
    model, feeds, expected = qdq_product(*product, np.uint8, np.int8)
    assert_near(onnx_models.run(model, feeds)[0], expected)


def test_a_qdq_sum_that_would_pass_int32_does_not_wrap():
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "one", "zero"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "one", "zero"], ["b"]),
        helper.make_node("MatMul", ["a", "b"], ["y"]),
    ]
    feeds = {"x": np.full((2, 40000), 255, np.uint8)}
    constants = {"w": feeds["x"].T, "one": np.float32(1), "zero": np.uint8(0)}
    found = onnx_models.run(build(nodes, feeds, constants=constants), feeds)[0]
    assert found == pytest.approx(255 * 255 * 40000, rel=1e-4)


def rounded_activations(x, precision, is_image):
    if precision == "bfloat16":
        return x.astype(ml_dtypes.bfloat16)
    over = {"axis": tuple(range(1, x.ndim)) if is_image else -1, "keepdims": True}
    least, most = np.minimum(x.min(**over), 0), np.maximum(x.max(**over), 0)
    scale = (most - least) / np.float32(255)
    zero = np.rint(-least / scale)
    return (np.clip(np.rint(x / scale) + zero, 0, 255) - zero) * np.float64(scale)


def rounded_weight(w, precision, axis):
    if precision == "bfloat16":
        return w.astype(ml_dtypes.bfloat16)
    scale = np.abs(w).max(tuple(set(range(w.ndim)) - {axis}), keepdims=True) / np.float32(127)
    return np.rint(w / scale) * np.float64(scale)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
@pytest.mark.parametrize(("op", "attributes", "shapes", "axis"), PRODUCTS)
def test_a_precision_rounds_the_operands_and_nothing_else(precision, op, attributes, shapes, axis):
    x, w, *bias = (normal(*shape) for shape in shapes)
    file, feeds = one_node(op, x, constant(w), *map(constant, bias), **attributes)
    model = load(file, precision=precision)
    assert model.precision == precision
    a, b = rounded_activations(x, precision, op == "Conv"), rounded_weight(w, precision, axis)
    expected = in_float64(op, attributes, a, b, *bias)
    for _ in range(3):
        assert_near(model(feeds)["y0"].numpy(), expected)


def linear_layer(precision="float32"):
    weight = np.random.default_rng(1).standard_normal((64, 48), np.float32)
    return load(one_node("MatMul", normal(1, 64), constant(weight))[0], precision=precision)


def test_it_is_off_by_default_and_leaves_other_products_alone():
    x, w = normal(9, 40), normal(40, 21)
    assert load(one_node("MatMul", x, constant(w))[0]).precision == "float32"
    file, feeds = one_node("MatMul", x, w)
    assert_near(load(file, precision="int8")(feeds)["y0"].numpy(), np.float64(x) @ w)


@pytest.mark.parametrize(("precision", "share"), [("bfloat16", 0.5), ("int8", 0.25)])
def test_only_the_converted_weight_is_kept(precision, share):
    weight = normal(512, 512)
    file = one_node("MatMul", normal(1, 512), constant(weight))[0]
    before = tarry.stats().bytes_live
    model = load(file, precision=precision)
    assert tarry.stats().bytes_live - before <= 1.05 * share * weight.nbytes
    del model


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_zeros_empty_inputs_and_nan(precision):
    model, x = linear_layer(precision), normal(4, 64)
    x[0], x[1, 5], x[2, 7] = 0, np.nan, np.inf
    found = model({"x0": x})["y0"].numpy()
    assert not found[0].any()
    assert not np.isfinite(found[1:3]).any()
    assert np.isfinite(found[3]).all()
    assert model({"x0": x[:0]})["y0"].numpy().shape == (0, 48)


def test_gradients_pass_through_bfloat16_and_int8_refuses_them():
    def gradient(precision):
        model = linear_layer(precision)
        return tarry.grad(lambda x: tarry.sum(model({"x0": x})["y0"]))(tarry.asarray(normal(3, 64))).numpy()

    assert np.abs(gradient("bfloat16") - gradient("float32")).max() < 0.2
    with pytest.raises(ValueError, match="detach"):
        gradient("int8")


def test_the_report_has_each_error_and_the_times():
    model, reference, feeds = linear_layer("int8"), linear_layer(), {"x0": normal(20, 64)}
    found, expected = (np.float64(each(feeds)["y0"].numpy()) for each in (model, reference))
    report = tarry.onnx.compare(model, reference, feeds, seconds=0)
    (error,) = report.outputs
    assert error.name == "y0"
    assert error.relative == pytest.approx(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    assert error.largest == np.abs(found - expected).max() > 0
    assert report.speedup == report.reference_seconds / report.seconds
    assert "int8 takes" in report.text()
    assert json.loads(report.json())["outputs"][0]["relative"] == error.relative


def test_the_report_on_special_values_and_other_shapes():
    feeds = {"x": np.array([np.nan, np.inf, -1], np.float32)}

    def error(op):
        model, reference = (
            load(build([helper.make_node(each, ["x"], ["y"])], feeds)) for each in (op, "Abs")
        )
        return tarry.onnx.compare(model, reference, feeds, seconds=0).outputs[0].relative

    assert [error(op) for op in ["Abs", "Identity", "Neg", "ReduceSum"]] == [0, 2, np.inf, np.inf]


def test_refusals():
    with pytest.raises(ValueError, match="one of float32, bfloat16, int8"):
        linear_layer("int4")
    feeds = {"x0": normal(1, 64)}
    with pytest.raises(ValueError, match="seconds"):
        tarry.onnx.compare(linear_layer(), linear_layer(), feeds, seconds=-1)
    other = load(build([helper.make_node("Abs", ["x0"], ["y"])], feeds))
    with pytest.raises(ValueError, match='an output "y0"'):
        tarry.onnx.compare(other, linear_layer(), feeds)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
@pytest.mark.parametrize(
    ("op", "attributes", "shapes", "axis"),
    [
        ("MatMul", {}, [(2, 9, 1700), (1700, 70)], 1),
        ("MatMul", {}, [(1, 256), (256, 128)], 1),
        ("Gemm", {"transB": 1}, [(13, 200), (150, 200)], 0),
        ("Conv", {"pads": [1] * 4}, [(2, 24, 7, 6), (100, 24, 3, 3)], 0),
        ("Conv", {}, [(1, 128, 5, 6), (130, 128, 1, 1)], 0),
        ("Conv", {"dilations": [2]}, [(1, 64, 30), (96, 64, 3)], 0),
    ],
)
def test_a_large_narrow_weight_is_read_from_its_panels(precision, op, attributes, shapes, axis):
    x, w = (normal(*shape) for shape in shapes)
    file, feeds = one_node(op, x, constant(w), **attributes)
    model = load(file, precision=precision)
    a, b = rounded_activations(x, precision, op == "Conv"), rounded_weight(w, precision, axis)
    expected = in_float64(op, attributes, a, b)
    with tarry.Profile() as profile:
        for _ in range(3):
            assert_near(model(feeds)["y0"].numpy(), expected)
    assert f"{precision}, in panels" in profile.report().text(loops=True)


def test_a_tiny_number_in_panels_of_bfloat16_is_kept():
    x, w = np.ones((20, 256), np.float32), np.zeros((256, 130), np.float32)
    w[-1, -1] = 2.0**-130
    file, feeds = one_node("MatMul", x, constant(w))
    model = load(file, precision="bfloat16")
    for _ in range(3):
        assert (model(feeds)["y0"].numpy()[:, -1] == w[-1, -1]).all()
