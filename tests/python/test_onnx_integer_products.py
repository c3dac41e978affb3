"""Exact products of 8-bit quants, and com.microsoft's operators on quants."""

import numpy as np
import onnx_models
import pytest
import tarry
from onnx import helper
from onnx_models import assert_same, check, load, one_node

rng = np.random.default_rng(0)
constant = memoryview


def quants(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)


def microsoft(op, *operands, **attributes):
    model, feeds = one_node(op, *operands, domain="com.microsoft")
    model.graph.node[0].attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    return onnx_models.run(model, feeds)[0]


def exact(a, a_zero, b, b_zero):
    return (a.astype(np.int64) - a_zero) @ (b.astype(np.int64) - b_zero)


def assert_quantises(found, steps, zero_point):
    """A value that is all but a tie may round either way."""
    limits = np.iinfo(zero_point.dtype)
    assert (found.dtype, found.shape) == (zero_point.dtype, steps.shape)
    assert np.abs(found - np.clip(steps + int(zero_point), limits.min, limits.max)).max() <= 0.501


@pytest.mark.parametrize("k", [0, 258, 259, 1000, 40000])
@pytest.mark.parametrize("weight", [np.asarray, constant])
def test_sums_past_the_precision_of_float32_are_exact(k, weight):
    a, b = rng.integers(254, 256, (7, k), np.uint8), rng.integers(126, 128, (k, 9), np.int8)
    a[0], b[:, 0] = 255, 127
    operands = [a, weight(b) if k else b, np.uint8(0), np.array(-128, np.int8)]
    assert_same(
        onnx_models.run(*one_node("MatMulInteger", *operands)), [exact(a, 0, b, -128).astype(np.int32)]
    )


def test_a_zero_point_that_is_an_input_is_not_taken_for_zero():
    a, b = rng.integers(254, 256, (3, 900), np.uint8), rng.integers(0, 2, (900, 5), np.uint8)
    check(*one_node("MatMulInteger", a, constant(b), None, np.array(255, np.uint8)))


def test_zero_points_by_row_and_by_column():
    a, b = quants(np.int8, 2, 4, 300), quants(np.uint8, 300, 4)
    a_zero, b_zero = quants(np.int8, 4), quants(np.uint8, 4)
    found = onnx_models.run(*one_node("MatMulInteger", a, b, a_zero, b_zero))
    assert_same(found, [exact(a, a_zero[:, None], b, b_zero).astype(np.int32)])


@pytest.mark.parametrize("shapes", [[(12,), (2, 12, 5)], [(2, 5, 12), (12,)], [(12,), (12,)]])
def test_vectors_with_zero_points(shapes):
    a, b = quants(np.int8, *shapes[0]), quants(np.uint8, *shapes[1])
    found = onnx_models.run(*one_node("MatMulInteger", a, constant(b), np.int8(-7), np.uint8(9)))
    assert_same(found, [np.asarray(exact(a, -7, b, 9), np.int32)])


def test_a_constant_weight_takes_one_kernel():
    a, b = quants(np.uint8, 32, 1500), quants(np.int8, 1500, 64)
    model, feeds = one_node("MatMulInteger", a, constant(b), np.uint8(3))
    loaded = load(model)
    before = tarry.stats().kernels_launched
    found = loaded(feeds)["y0"].numpy()
    assert tarry.stats().kernels_launched - before == 1
    assert_same(found, exact(a, 3, b, 0).astype(np.int32))


@pytest.mark.parametrize(
    ("operands", "error", "message"),
    [
        ([quants(np.int16, 2, 3), quants(np.int8, 3, 2)], TypeError, "int8 or uint8"),
        ([quants(np.int8, 2, 3), quants(np.int8, 4, 2)], ValueError, "cannot be multiplied"),
        ([quants(np.int8, 2, 3), quants(np.int8, 3, 2), quants(np.int8, 3)], ValueError, "broadcast"),
        ([quants(np.int8, 2, 3), quants(np.int8, 3, 2), np.uint8(1)], TypeError, "zero point"),
    ],
)
def test_matmul_integer_refuses(operands, error, message):
    with pytest.raises(error, match=message):
        onnx_models.run(*one_node("MatMulInteger", *operands))


A, A_SCALE, A_ZERO = quants(np.uint8, 5, 12), np.float32(0.02), np.uint8(121)
B, B_SCALES, B_ZEROS = (
    quants(np.uint8, 12, 6),
    np.linspace(0.01, 0.02, 6, dtype=np.float32),
    quants(np.uint8, 6),
)
BIAS = rng.standard_normal(6, np.float32)
SUMS = exact(A, A_ZERO, B, B_ZEROS)


def test_matmul_integer_to_float():
    found = microsoft("MatMulIntegerToFloat", A, constant(B), A_SCALE, B_SCALES, A_ZERO, B_ZEROS, BIAS)
    assert_same(found, np.float32(SUMS * A_SCALE * B_SCALES + BIAS))


def test_dynamic_quantize_matmul():
    steps = A.copy()
    steps[0, :2] = 0, 255
    x = (steps - np.float32(A_ZERO)) * A_SCALE
    found = microsoft("DynamicQuantizeMatMul", x, constant(B), B_SCALES, B_ZEROS, BIAS)
    assert_same(found, np.float32(exact(steps, A_ZERO, B, B_ZEROS) * A_SCALE * B_SCALES + BIAS))


def test_qgemm():
    bias = rng.integers(-999, 999, 6, np.int32)
    operands = [A.T, A_SCALE, A_ZERO, constant(B.T.copy()), B_SCALES, B_ZEROS, bias]
    options = {"transA": 1, "transB": 1, "alpha": 0.5}
    expected = (SUMS + bias) * A_SCALE * B_SCALES / 2
    assert_same(microsoft("QGemm", *operands, **options), np.float32(expected))
    found = microsoft("QGemm", *operands, np.float32(0.125), np.uint8(99), **options)
    assert_quantises(found, expected * 8, np.uint8(99))


def test_qlinear_matmul_by_column():
    model, feeds = one_node(
        "QLinearMatMul", A, A_SCALE, A_ZERO, B, B_SCALES, B_ZEROS, np.float32(0.25), A_ZERO
    )
    assert_quantises(onnx_models.run(model, feeds)[0], SUMS * A_SCALE * B_SCALES * 4, A_ZERO)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("op", "attributes", "function"),
    [
        ("QLinearAdd", {}, np.add),
        ("QLinearMul", {}, np.multiply),
        ("QLinearSigmoid", {}, lambda x: 1 / (1 + np.exp(-x))),
        ("QLinearLeakyRelu", {"alpha": 0.25}, lambda x: np.maximum(x, x / 4)),
        ("QLinearSoftmax", {"opset": 13}, softmax),
        ("QLinearSoftmax", {"opset": 11, "axis": 2}, lambda x: softmax(x.reshape(6, 16)).reshape(x.shape)),
        ("QLinearGlobalAveragePool", {}, lambda x: x.mean((2, 3), keepdims=True)),
        ("QLinearGlobalAveragePool", {"channels_last": 1}, lambda x: x.mean((1, 2), keepdims=True)),
        ("QLinearAveragePool", {"kernel_shape": [2, 1]}, lambda x: (x[:, :, 1:] + x[:, :, :-1]) / 2),
    ],
)
def test_qlinear_operators(dtype, op, attributes, function):
    zero = dtype(np.iinfo(dtype).min + 100)
    inputs = [quants(dtype, 2, 3, 4, 4), quants(dtype, 4)][: getattr(function, "nin", 1)]
    operands = [part for x in inputs for part in (x, np.float32(1 / 64), zero)]
    found = microsoft(op, *operands, np.float32(1 / 128), zero, **attributes)
    assert_quantises(found, function(*((x - np.float64(zero)) / 64 for x in inputs)) * 128, zero)


def test_qlinear_concat_and_where():
    other, is_first = quants(np.uint8, 5, 12), A % 2 == 0
    first, second = (A - 121.0) * A_SCALE, (other - 7.0) / 128
    inputs, output = (
        [A, A_SCALE, A_ZERO, other, np.float32(1 / 128), np.uint8(7)],
        [np.float32(1 / 32), A_ZERO],
    )
    assert_quantises(
        microsoft("QLinearConcat", *output, *inputs, axis=1), np.hstack([first, second]) * 32, A_ZERO
    )
    found = microsoft("QLinearWhere", is_first, *inputs, *output)
    assert_quantises(found, np.where(is_first, first, second) * 32, A_ZERO)


def test_microsoft_quantises_to_16_bits():
    x, scale, zero = BIAS * 9, np.float32(1 / 1024), np.uint16(30000)
    found = microsoft("QuantizeLinear", x, scale, zero)
    assert_quantises(found, x * 1024.0, zero)
    assert_same(microsoft("DequantizeLinear", found, scale, zero), (found - np.float32(zero)) * scale)
