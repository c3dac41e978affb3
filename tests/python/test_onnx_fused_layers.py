"""The com.microsoft layers that ONNX Runtime's optimizer writes."""

import math

import numpy as np
import onnx_models
import pytest
import tarry
from onnx_models import assert_same, load, one_node

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def microsoft(op, *operands, **options):
    return onnx_models.run(*one_node(op, *operands, domain="com.microsoft", **options))


def rms_norm(x, epsilon):
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + epsilon)


def layer_norm(x, epsilon):
    return rms_norm(x - x.mean(-1, keepdims=True), epsilon)


def test_skip_layer_norm():
    x, skip, (gamma, beta, bias) = normal(2, 3, 8), normal(3, 8), normal(3, 8)
    total = x + skip + bias
    statistics = [total.mean(-1, keepdims=True), (total.var(-1, keepdims=True) + 0.25) ** -0.5]
    found = microsoft("SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=4, epsilon=0.25)
    assert_same(found, [layer_norm(total, 0.25) * gamma + beta, *statistics, total])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_skip_rms_norm(dtype):
    (x, skip), (gamma, bias) = dtype(normal(2, 2, 3, 8)), dtype(normal(2, 8))
    total = np.float32(x) + skip + bias
    found = microsoft("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=4, epsilon=0.25)
    expected = [dtype(rms_norm(total, 0.25) * gamma), dtype(total)]
    assert_same([found[0], found[3]], expected, rtol=max(1e-5, np.finfo(dtype).eps))


def test_a_skip_norm_and_its_sum_are_one_kernel():
    feeds = {"x": normal(2, 3, 64), "skip": normal(2, 3, 64), "gamma": normal(64)}
    node = onnx_models.helper.make_node(
        "SkipLayerNormalization", feeds, ["y", "", "", "sum"], domain="com.microsoft"
    )
    model = load(onnx_models.build([node], feeds, ["y", "sum"]))
    before = tarry.stats().kernels_launched
    tarry.eval(*model(feeds).values())
    assert tarry.stats().kernels_launched - before == 1


@pytest.mark.parametrize("positions", [None, np.int32([[4, 0, 2]])])
def test_embed_layer_norm(positions):
    words, segments = rng.integers(0, 9, (2, 3), np.int32), rng.integers(0, 2, (2, 3), np.int32)
    tables, (gamma, beta), mask = (
        [normal(9, 8), normal(5, 8), normal(2, 8)],
        normal(2, 8),
        np.int32(np.tri(2, 3, 1)),
    )
    total = (
        tables[0][words] + tables[1][np.arange(3) if positions is None else positions] + tables[2][segments]
    )
    found = microsoft(
        "EmbedLayerNormalization", words, segments, *tables, gamma, beta, mask, positions, outputs=3
    )
    assert_same(found, [layer_norm(total, 1e-12) * gamma + beta, np.int32([2, 3]), total])


def test_quantised_embed_layer_norm():
    words, segments = rng.integers(0, 9, (2, 3), np.int32), rng.integers(0, 2, (2, 3), np.int32)
    quants = [rng.integers(0, 256, shape, np.uint8) for shape in [(9, 8), (5, 8), (2, 8), 8, 8]]
    scales, zeros = np.float32([1, 2, 3, 4, 5]) / 256, np.uint8([100, 110, 120, 130, 140])
    values = [(x - np.float32(zero)) * scale for x, scale, zero in zip(quants, scales, zeros, strict=True)]
    total = values[0][words] + values[1][:3] + values[2][segments]
    found = microsoft("QEmbedLayerNormalization", words, segments, *quants, None, *scales, *zeros, outputs=2)
    assert_same(found, [layer_norm(total, 1e-12) * values[3] + values[4], np.int32([0, 0])])


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def gelu_tanh(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


@pytest.mark.parametrize(
    ("op", "has_bias", "attributes", "function"),
    [
        ("Gelu", False, {}, gelu),
        ("BiasGelu", True, {}, gelu),
        ("FastGelu", False, {}, gelu_tanh),
        ("FastGelu", True, {}, gelu_tanh),
        ("QuickGelu", False, {}, lambda x: x / (1 + np.exp(-1.702 * x))),
        ("QuickGelu", False, {"alpha": 1.0}, lambda x: x / (1 + np.exp(-x))),
    ],
)
def test_gelus(op, has_bias, attributes, function):
    operands = [normal(3, 8), normal(8)][: 1 + has_bias]
    assert_same(microsoft(op, *operands, **attributes), [np.float32(function(np.float64(sum(operands))))])


def test_fused_matmul():
    a, b = normal(2, 3, 4, 5), normal(2, 3, 5, 6)
    found = microsoft("FusedMatMul", a, b.swapaxes(2, 3), transB=1, alpha=0.5)
    assert_same(found, [a @ b / 2])
    moved = [np.moveaxis(a.swapaxes(2, 3), 2, 0), np.moveaxis(b, 2, 0)]
    assert_same(microsoft("FusedMatMul", *moved, transA=1, transBatchA=1, transBatchB=1), [a @ b])


def test_fused_gemm():
    a, b, c = normal(4, 5), normal(6, 5), normal(6)
    y = a @ b.T + c / 2
    found = microsoft("FusedGemm", a, b, c, transB=1, beta=0.5, activation="LeakyRelu", activation_alpha=0.25)
    assert_same(found, [np.maximum(y, y / 4)])
    with pytest.raises(ValueError, match="must be one of"):
        microsoft("FusedGemm", a, b, c, transB=1, activation="Loop")


@pytest.mark.parametrize(
    ("activation", "parameters", "function"),
    [
        ("Clip", [-0.5, 1.0], lambda y: np.clip(y, -0.5, 1)),
        ("HardSigmoid", [0.25, 0.75], lambda y: np.clip(y / 4 + 0.75, 0, 1)),
        ("LeakyRelu", [0.25], lambda y: np.maximum(y, y / 4)),
    ],
)
def test_fused_conv(activation, parameters, function):
    x, weight, bias, added = normal(1, 3, 4, 4), normal(2, 3, 1, 1), normal(2), normal(1, 2, 4, 4)
    y = np.einsum("nchw,oc->nohw", x, weight[:, :, 0, 0]) + bias[:, None, None] + added
    found = microsoft(
        "FusedConv", x, weight, bias, added, activation=activation, activation_params=parameters
    )
    assert_same(found, [function(y)])
