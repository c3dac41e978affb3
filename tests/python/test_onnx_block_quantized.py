"""MatMulNBits and GatherBlockQuantized."""

import ml_dtypes
import numpy as np
import onnx_models
import pytest
import tarry
from onnx_models import assert_same, load, one_node

MICROSOFT = "com.microsoft"
rng = np.random.default_rng(0)
constant = memoryview


def packed(quants, bits):
    """Along the last axis, low bits first, and padded to whole bytes."""
    in_byte = 8 // bits
    padded = np.pad(quants, [(0, 0)] * (quants.ndim - 1) + [(0, -quants.shape[-1] % in_byte)])
    parts = padded.reshape(*quants.shape[:-1], -1, in_byte)
    return (parts << np.arange(in_byte) * bits).sum(-1).astype(np.uint8)


class Weight:
    """Random quants of `[n, k]`, with their operands and their values."""

    def __init__(self, n, k, bits=4, block_size=32, zero_points=None, dtype=np.float32, groups=None):
        blocks = -(-k // block_size)
        quants = rng.integers(0, 2**bits, (n, blocks * block_size))
        self.bytes = packed(quants, bits).reshape(n, blocks, -1)
        self.scales = (rng.uniform(-1, 1, (n, blocks)) / 2**bits).astype(dtype)
        points = (
            rng.integers(0, 2**bits, (n, blocks)) if zero_points else np.full((n, blocks), 2 ** (bits - 1))
        )
        if zero_points == "float":
            points = (points + 0.25).astype(dtype)
        self.zero_points = (
            packed(points, bits) if zero_points == "packed" else points if zero_points else None
        )
        groups = np.arange(k) // block_size if groups is None else groups
        self.values = (quants[:, :k] - points[:, groups]) * self.scales[:, groups].astype(np.float64)
        self.attributes = {"domain": MICROSOFT, "N": n, "K": k, "bits": bits, "block_size": block_size}

    def times(self, x, *rest, given_as=constant):
        parts = [
            None if part is None else given_as(part) for part in (self.bytes, self.scales, self.zero_points)
        ]
        return one_node("MatMulNBits", x, *parts, *rest, **self.attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(
    ("k", "block_size", "zero_points"),
    [(96, 32, None), (96, 32, "packed"), (150, 64, "packed"), (40, 16, "packed"), (96, 32, "float")],
)
def test_matmul_n_bits(bits, k, block_size, zero_points):
    weight = Weight(40, k, bits, block_size, zero_points)
    x, bias = rng.standard_normal((2, 3, k), np.float32), rng.standard_normal(40, np.float32)
    expected = [np.float32(x @ weight.values.T + bias)]
    for given_as in [constant, np.asarray]:
        assert_same(onnx_models.run(*weight.times(x, None, bias, given_as=given_as)), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(64,), (0, 64), (200, 64)])
def test_matmul_n_bits_in_float16(shape):
    weight = Weight(33, 64, dtype=np.float16)
    x = rng.standard_normal(shape).astype(np.float16)
    assert_same(onnx_models.run(*weight.times(x)), [np.float16(x @ weight.values.T)], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("magnitude", [1e-12, 1, 1e12])
@pytest.mark.parametrize("rows", [0, 1, 20])
def test_an_accuracy_level_of_4_rounds_each_block_of_activations(rows, magnitude):
    weight = Weight(40, 96)
    weight.attributes["accuracy_level"] = 4
    x = rng.standard_normal((rows, 3, 32), np.float32) * np.float32(magnitude)
    scales = np.abs(x).max(-1, keepdims=True) / np.float32(127)
    rounded = np.rint(x / scales) * scales
    x[:, 1] = rounded[:, 1] = 0
    expected = np.float32(rounded.reshape(rows, 96) @ weight.values.T)
    assert_same(onnx_models.run(*weight.times(x.reshape(rows, 96))), [expected], atol=1e-5 * magnitude)


def test_a_constant_weight_whose_zero_points_are_an_input():
    weight, x = Weight(40, 64, zero_points="packed"), rng.standard_normal((3, 64), np.float32)
    operands = [x, constant(weight.bytes), constant(weight.scales), weight.zero_points]
    found = onnx_models.run(*one_node("MatMulNBits", *operands, **weight.attributes))
    assert_same(found, [np.float32(x @ weight.values.T)], atol=1e-5)


def test_matmul_n_bits_with_groups():
    groups = rng.permutation(np.arange(96, dtype=np.int32) // 32)
    weight = Weight(8, 96, zero_points="packed", groups=groups)
    x = rng.standard_normal((3, 96), np.float32)
    assert_same(
        onnx_models.run(*weight.times(x, constant(groups))), [np.float32(x @ weight.values.T)], atol=1e-5
    )


@pytest.mark.parametrize(
    ("bits", "block_size", "format"), [(4, 32, "Q4_0"), (4, 128, "Q4_0"), (8, 32, "Q8_0")]
)
def test_the_weight_stays_quantised(bits, block_size, format):
    weight = Weight(256, 512, bits, block_size)
    model, feeds = weight.times(rng.standard_normal((1, 512), np.float32))
    before = tarry.stats().bytes_live
    loaded = load(model)
    assert tarry.stats().bytes_live - before < 1.5 * weight.bytes.size
    with tarry.Profile() as profile:
        loaded(feeds)["y0"].numpy()
    assert format in profile.report().text(loops=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bits": 3}, "2, 4 or 8"),
        ({"block_size": 0}, "block_size"),
        ({"N": 9}, "its B has the shape"),
        ({"N": 2**62}, "too many|elements"),
        ({"K": 60}, "does not fit a K of 60"),
    ],
)
def test_matmul_n_bits_refuses(changes, message):
    weight = Weight(8, 64)
    weight.attributes |= changes
    with pytest.raises(ValueError, match=message):
        onnx_models.run(*weight.times(np.ones((1, 64), np.float32)))


def test_prepacked_weights_are_refused_at_load():
    weight = Weight(8, 64)
    weight.attributes["weight_prepacked"] = 1
    model, _ = weight.times(np.ones((1, 64), np.float32))
    with pytest.raises(OSError, match="lacks: MatMulNBits with weight_prepacked"):
        onnx_models.load(model)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed"])
def test_gather_from_bytes(bits, zero_points):
    weight = Weight(10, 48, bits, 16, zero_points)
    indices = np.array([[3, -1, 10], [0, -11, 9]])
    operands = [weight.bytes.reshape(10, -1), indices, weight.scales, weight.zero_points]
    model, feeds = one_node("GatherBlockQuantized", *operands, domain=MICROSOFT, bits=bits, block_size=16)
    is_in_range = (indices >= -10) & (indices < 10)
    assert_same(
        onnx_models.run(model, feeds), [np.float32(weight.values[indices % 10] * is_in_range[..., None])]
    )


@pytest.mark.parametrize("gather_axis", [0, 1, -1])
def test_gather_from_int4(gather_axis):
    quants, points = rng.integers(-8, 8, (3, 40, 4)), rng.integers(-8, 8, (3, 3, 4))
    scales, feeds = rng.standard_normal((3, 3, 4), np.float32), {"indices": np.int32([2, -1, 0])}
    constants = {
        "data": quants.astype(ml_dtypes.int4),
        "scales": scales,
        "points": points.astype(ml_dtypes.int4),
    }
    options = {"domain": MICROSOFT, "block_size": 16, "gather_axis": gather_axis}
    node = onnx_models.helper.make_node(
        "GatherBlockQuantized", ["data", "indices", "scales", "points"], ["y"], **options
    )
    blocks = np.arange(40) // 16
    values = np.float32((quants - points[:, blocks]) * scales[:, blocks])
    found = onnx_models.run(onnx_models.build([node], feeds, constants=constants), feeds)
    assert_same(found, [values.take(feeds["indices"], gather_axis)])
