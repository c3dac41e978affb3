"""ONNX's convolutions and pools, where the standard's own cases do not reach."""

import numpy as np
import pytest
import tarry
from onnx import helper
from onnx_models import assert_same, build, check, load, one_node, run


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def quants(dtype, *shape, low=None):
    bounds = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(low or bounds.min, bounds.max + 1, shape).astype(dtype)


def with_weights(op, x, *weights, **attributes):
    """A model and its feeds, where all but the first operand are constants."""
    constants = {f"w{place}": weight for place, weight in enumerate(weights)}
    node = helper.make_node(op, ["x", *constants], ["y"], **attributes)
    return build([node], {"x": x}, constants=constants), {"x": x}


def new_kernels():
    return tarry.stats().kernels_compiled + tarry.stats().kernels_loaded


@pytest.mark.parametrize(
    ("x", "weight", "attributes"),
    [
        ((2, 4, 9), (6, 2, 4), {"group": 2, "pads": [0, 3], "dilations": [2]}),
        ((1, 2, 6, 7), (3, 2, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [1, 2]}),
        ((1, 2, 6, 7), (3, 2, 2, 4), {"auto_pad": "SAME_LOWER"}),
        ((2, 2, 4, 5, 3), (3, 2, 2, 3, 2), {"pads": [1, 0, 0, 0, 2, 1], "strides": [2, 1, 1]}),
    ],
)
def test_conv(x, weight, attributes):
    check(*one_node("Conv", normal(*x), normal(*weight), normal(weight[0]), **attributes), atol=1e-5)


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2], "pads": [3, 0]},
        {"strides": [3], "output_padding": [2], "dilations": [2]},
        {"strides": [3], "auto_pad": "SAME_UPPER"},
        {"strides": [3], "auto_pad": "SAME_LOWER"},
    ],
)
@pytest.mark.parametrize("make", [one_node, with_weights])
def test_conv_transpose(make, attributes):
    check(*make("ConvTranspose", normal(2, 3, 5), normal(3, 2, 4), normal(2), **attributes), atol=1e-5)


def test_output_shape_cuts_an_odd_element_from_the_start():
    operands = normal(1, 3, 5), normal(3, 2, 4)
    [whole] = run(*one_node("ConvTranspose", *operands, strides=[2]))
    assert_same(run(*one_node("ConvTranspose", *operands, strides=[2], output_shape=[9])), [whole[..., 2:-1]])


def test_a_new_length_compiles_nothing():
    weight = normal(32, 16, 16)
    model = load(with_weights("ConvTranspose", normal(1, 32, 300), weight, strides=[8], pads=[4, 4])[0])
    model({"x": normal(1, 32, 300)})["y"].numpy()
    before = new_kernels()
    assert model({"x": normal(1, 32, 310)})["y"].numpy().shape == (1, 16, 2480)
    assert new_kernels() == before


def integer_conv1d(x, weight, groups):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 1)]), weight.shape[2], 2
    )
    parts = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    return np.concatenate([np.einsum("nclk,ock->nol", *part) for part in parts], 1).astype(np.int32)


# The sums of the longer ones pass 2^24, in several parts of float32 and in float64.
@pytest.mark.parametrize(("channels", "taps"), [(3, 3), (200, 3), (4000, 3), (2, 400)])
@pytest.mark.parametrize("make", [one_node, with_weights])
def test_conv_integer_is_exact(make, channels, taps):
    x = quants(np.uint8, 1, 2 * channels, taps + 4, low=240)
    weight = quants(np.int8, 4, channels, taps, low=110)
    x_zero, weight_zero = np.array(3, np.uint8), np.array([-128, -100, 0, 5], np.int8)
    expected = integer_conv1d(x.astype(int) - 3, weight.astype(int) - weight_zero[:, None, None], 2)
    assert_same(run(*make("ConvInteger", x, weight, x_zero, weight_zero, group=2, pads=[1, 1])), [expected])


def test_qlinear_conv_with_a_scale_for_each_channel():
    x, weight = quants(np.uint8, 2, 3, 8), quants(np.int8, 4, 3, 3)
    scales, bias = (
        np.float32(2.0) ** np.array([-7, -8, -9, -4], np.float32),
        np.array([5, -900, 0, 77], np.int32),
    )
    operands = [
        np.float32(0.25),
        np.uint8(120),
        weight,
        scales,
        np.zeros(4, np.int8),
        np.float32(0.5),
        np.uint8(99),
    ]
    sums = integer_conv1d(x.astype(int) - 120, weight.astype(int), 1) + bias[:, None]
    expected = np.clip(np.rint(sums * scales[:, None] / 2) + 99, 0, 255).astype(np.uint8)
    assert_same(run(*with_weights("QLinearConv", x, *operands, bias, pads=[1, 1])), [expected])


def test_deform_conv():
    x, weight, offsets, mask = normal(2, 4, 4, 5), normal(2, 2, 2, 2), normal(2, 16, 2, 4), normal(2, 8, 2, 4)
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    check(*one_node("DeformConv", x, weight, offsets * 2, normal(2), mask, **attributes), atol=1e-5)


def test_deform_conv_by_whole_offsets_is_a_shifted_conv():
    x, weight = normal(1, 2, 4, 4, 5), normal(3, 2, 2, 2, 2)
    offsets = np.zeros((1, 8, 3, 3, 3, 4), np.float32)
    offsets[:, :, 2] = 1
    [plain] = run(*one_node("Conv", x, weight, pads=[0, 0, 0, 0, 0, 1]))
    assert_same(
        run(*one_node("DeformConv", x, weight, offsets.reshape(1, 24, 3, 3, 4))), [plain[..., 1:]], atol=1e-5
    )


def test_col2im():
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    check(*one_node("Col2Im", normal(2, 12, 12), [6, 5], [3, 2], **attributes))


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_indices_are_of_the_first_maximum_and_never_of_padding(storage_order):
    x = np.minimum(quants(np.uint8, 2, 3, 4, 5) // 100, 1)
    attributes = {"kernel_shape": [2, 2], "pads": [1, 1, 0, 0], "storage_order": storage_order}
    maxima, indices = run(*one_node("MaxPool", x, outputs=2, **attributes))
    for n, c, i, j in np.ndindex(x.shape):
        window = [(a, b) for a in (i - 1, i) for b in (j - 1, j) if min(a, b) >= 0]
        a, b = max(window, key=x[n, c].__getitem__)
        assert maxima[n, c, i, j] == x[n, c, a, b]
        assert indices[n, c, i, j] == (n * 3 + c) * 20 + (b * 4 + a if storage_order else a * 5 + b)


@pytest.mark.parametrize(("dilation", "expected"), [(1, [1, 1, 1]), (2, [1, 2 / 3])])
def test_an_average_counts_the_overhang_of_ceil_mode_only_if_it_is_dilated(dilation, expected):
    attributes = {"kernel_shape": [3], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    found = run(*one_node("AveragePool", np.ones((1, 1, 6), np.float32), dilations=[dilation], **attributes))
    assert_same(found, [np.array([[expected]], np.float32)])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pools_of_float16_in_opset_7(op):
    x = normal(1, 2, 7, dtype=np.float16)
    [wide] = run(*one_node(op, x.astype(np.float32), kernel_shape=[3], pads=[2, 0]))
    assert_same(run(*one_node(op, x, opset=7, kernel_shape=[3], pads=[2, 0])), [wide.astype(np.float16)])


@pytest.mark.parametrize(
    ("op", "weights", "attributes", "shape"),
    [
        ("Conv", [(3, 2, 2, 2, 2)], {}, (0, 3, 3, 3, 3)),
        ("ConvTranspose", [(2, 3, 3, 2, 2)], {"strides": [2, 2, 1]}, (0, 3, 9, 8, 5)),
        ("AveragePool", [], {"kernel_shape": [3, 3, 3], "pads": [1] * 6}, (0, 2, 4, 4, 4)),
        ("GlobalMaxPool", [], {}, (0, 2, 1, 1, 1)),
    ],
)
def test_an_empty_batch(op, weights, attributes, shape):
    [y] = run(*one_node(op, normal(0, 2, 4, 4, 4), *[normal(*each) for each in weights], **attributes))
    assert y.shape == shape


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("Conv", [(1, 2), (2, 2)], {}, "spatial axes"),
        ("Conv", [(1, 2, 4), (2, 2)], {}, "does not fit a weight"),
        ("Conv", [(1, 2, 4), (2, 2, 3)], {"kernel_shape": [2]}, "kernel_shape"),
        ("Conv", [(1, 2, 4), (2, 2, 3)], {"pads": [1] * 9}, "has 9 numbers"),
        ("Conv", [(1, 2, 4), (2, 2, 3)], {"strides": [0]}, "stride must be at least 1"),
        ("Conv", [(1, 2, 4), (2, 2, 3)], {"group": 0}, "0 groups"),
        ("Conv", [(1, 2, 4), (2, 2, 3)], {"auto_pad": "FULL"}, "auto_pad"),
        ("Conv", [(1, 2, 4), (2, 2, 3)], {"dilations": [2**62]}, "too large"),
        ("Conv", [(1, 2, 4), (2, 2, 3), (3,)], {}, "a bias of shape"),
        ("ConvTranspose", [(1, 2, 4), (2, 2, 3)], {"output_shape": [-1]}, "output shape"),
        ("ConvTranspose", [(1, 2, 4), (2, 2, 3)], {"pads": [2**62, 2**62]}, "too large"),
        ("DeformConv", [(1, 2, 4), (2, 2, 3), (1, 3, 3)], {}, "the offset has shape"),
        ("MaxPool", [(1, 2, 4)], {}, "kernel_shape"),
        ("MaxPool", [(1, 2, 4)], {"kernel_shape": [5]}, "does not fit"),
        ("AveragePool", [(1, 2, 4)], {"kernel_shape": [2], "pads": [2, 0]}, "not narrower"),
        ("LpPool", [(1, 2, 4)], {"kernel_shape": [2], "p": 0}, "p must be at least 1"),
    ],
)
def test_bad_nodes(op, shapes, attributes, message):
    with pytest.raises(ValueError, match=message):
        run(*one_node(op, *[normal(*shape) for shape in shapes], **attributes))


@pytest.mark.parametrize("index", [-1, 4])
def test_max_unpool_checks_its_indices(index):
    with pytest.raises(IndexError):
        run(*one_node("MaxUnpool", normal(1, 1, 2), np.array([[[0, index]]]), kernel_shape=[2], strides=[2]))
