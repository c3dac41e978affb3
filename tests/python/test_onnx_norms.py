"""ONNX's normalisations, where the standard's own cases do not reach."""

import numpy as np
import pytest
import tarry
from onnx import TensorProto
from onnx_models import assert_same, check, one_node, run
from tarry import nn


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def normalised(x, axes):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def new_kernels():
    return tarry.stats().kernels_compiled + tarry.stats().kernels_loaded


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("op", "ours", "parameters"),
    [("LayerNormalization", nn.layer_norm, 2), ("RMSNormalization", nn.rms_norm, 1)],
)
def test_the_usual_case_runs_the_kernel_of_our_own_call(op, ours, parameters, dtype):
    operands = [normal(6, 40, dtype=dtype), *[normal(40, dtype=dtype) + place for place in range(parameters)]]
    expected = ours(*map(tarry.asarray, operands), eps=0.125).numpy()
    before = new_kernels()
    [found] = run(*one_node(op, *operands, epsilon=0.125))
    assert new_kernels() == before
    np.testing.assert_array_equal(found, expected)


def test_layer_normalization_broadcasts_its_scale_and_bias():
    x, scale, bias = normal(2, 3, 4), normal(4), normal(2, 1, 1)
    expected = (normalised(x, (1, 2)) * scale + bias).astype(np.float32)
    assert_same(run(*one_node("LayerNormalization", x, scale, bias, axis=1)), [expected])


@pytest.mark.parametrize(
    ("stash_type", "dtype"), [(TensorProto.FLOAT, np.float32), (TensorProto.DOUBLE, np.float64)]
)
def test_statistics_have_the_stash_type(stash_type, dtype):
    x = normal(3, 8, dtype=np.float16) * 300
    y, mean, scale = run(
        *one_node("LayerNormalization", x, np.ones(8, np.float16), outputs=3, stash_type=stash_type)
    )
    assert_same(y, normalised(x, 1).astype(np.float16), rtol=1e-3)
    assert_same([mean, scale], [x.mean(1, dtype, keepdims=True), 1 / x.std(1, dtype, keepdims=True)])


def test_simplified_layer_normalization():
    x, weight = normal(3, 8), normal(8)
    scale = 1 / np.sqrt((x * x).mean(1, keepdims=True) + np.float32(1e-5))
    assert_same(
        run(*one_node("SimplifiedLayerNormalization", x, weight, outputs=2)), [x * scale * weight, scale]
    )


def test_group_normalization_scales_whole_groups_in_opset_18():
    x, scale, bias = normal(2, 6, 5), normal(3), normal(3) + 1
    expected = normalised(x.reshape(2, 3, 10), 2) * scale[:, None] + bias[:, None]
    found = run(*one_node("GroupNormalization", x, scale, bias, num_groups=3, opset=18))
    assert_same(found, [expected.reshape(x.shape).astype(np.float32)])


@pytest.mark.parametrize(
    ("shape", "each", "attributes"), [((2, 3, 4), (3, 4), {"spatial": 0}), ((5,), (1,), {})]
)
def test_batch_normalization_of_each_element_and_of_a_vector(shape, each, attributes):
    x = normal(*shape)
    scale, bias, mean, variance = np.abs(normal(4, *each))
    found = run(*one_node("BatchNormalization", x, scale, bias, mean, variance, opset=7, **attributes))
    assert_same(found, [(x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias])


def test_batch_normalization_trains_in_opset_9_if_it_has_more_outputs():
    x, ones = normal(4, 3), np.ones(3, np.float32)
    found = run(*one_node("BatchNormalization", x, ones, ones, ones, ones, outputs=3, opset=9, momentum=0.75))
    assert_same(found, [normalised(x, 0).astype(np.float32) + 1, 0.75 + x.mean(0) / 4, 0.75 + x.var(0) / 4])


@pytest.mark.parametrize(("shape", "size"), [((2, 5, 3), 4), ((2, 3), 2**40), ((0, 3, 2), 3)])
def test_lrn(shape, size):
    check(*one_node("LRN", normal(*shape), size=size, alpha=size / 2))


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("LayerNormalization", [(2, 3), (3,)], {"axis": 2}, "axis 2"),
        ("LayerNormalization", [(2, 3), (2, 2, 3)], {}, "does not broadcast"),
        ("LayerNormalization", [(2, 3), (3,)], {"stash_type": TensorProto.INT32}, "float dtype"),
        ("GroupNormalization", [(2, 3), (3,), (3,)], {"num_groups": 0}, "num_groups"),
        ("GroupNormalization", [(2, 3), (3,), (3,)], {"num_groups": 2}, "2 groups"),
        ("InstanceNormalization", [(2, 3, 4), (4,), (3,)], {}, "the weight has shape"),
        ("LRN", [(2, 3)], {"size": 0}, "size must be at least 1"),
        ("LpNormalization", [(2, 3)], {"p": 3}, "must be 1 or 2"),
        ("MeanVarianceNormalization", [(2, 3)], {}, "axis 2"),
    ],
)
def test_bad_nodes(op, shapes, attributes, message):
    with pytest.raises((ValueError, IndexError, TypeError), match=message):
        run(*one_node(op, *[normal(*shape) for shape in shapes], **attributes))
