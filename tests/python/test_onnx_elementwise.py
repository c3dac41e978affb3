"""ONNX's elementwise operators and activations, where the standard's own cases do not reach."""

import ml_dtypes
import numpy as np
import pytest
import tarry
from onnx_models import assert_same, check, load, one_node, parse, result

X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("op", ["Sub", "Div", "Less", "Mod", "Max", "Pow"])
def test_a_known_number_on_either_side(op):
    x = np.abs(X)
    check(*one_node(op, x, np.float32(1.5)))
    check(*one_node(op, np.float32(1.5), x))


def test_a_known_number_keeps_its_axes():
    number = [[np.float32(2)]]
    check(*one_node("Add", X[0, 0], number))
    check(*one_node("Sub", number, X[0, 0]))
    check(*one_node("Where", X[0, 0] > -2.5, np.float32(1), number))


def test_where_between_numbers_has_their_dtype():
    assert_same(result("Where", X > 0, np.int8(1), np.int8(-1)), np.sign(X).astype(np.int8))


def test_integers_divide_exactly():
    a = np.array([2**62 + 1, -7, 7, 5])
    b = np.array([1, 2, -2, 0])
    assert result("Div", a, b).tolist() == [2**62 + 1, -3, -3, 0]
    assert result("Mod", a, b).tolist() == [0, 1, -1, 0]
    assert result("Mod", a, b, fmod=1).tolist() == [0, -1, 1, 0]


def test_a_power_has_the_dtype_of_its_base():
    assert_same(result("Pow", np.array([3], np.int64), np.array([39], np.uint64)), np.array([3**39]))
    assert_same(
        result("Pow", np.array([2**24 + 1], np.int32), np.float32(1)), np.array([2**24 + 1], np.int32)
    )
    assert_same(result("Pow", X.astype(np.float16), np.int64(2)), X.astype(np.float16) ** 2)


def test_the_mean_of_halves_does_not_overflow():
    large = np.full(3, 60000, np.float16)
    assert_same(result("Mean", large, large, large), large)


def test_classes_of_float8():
    x = np.array([1, np.nan, -np.inf]).astype(ml_dtypes.float8_e5m2)
    assert result("IsNaN", x).tolist() == [False, True, False]
    assert result("IsInf", x).tolist() == [False, False, True]


def test_clip():
    assert_same(result("Clip", X, opset=7, min=-1.0), np.maximum(X, -1))
    assert_same(result("Clip", X, None, np.array([0.5], np.float32)), np.minimum(X, 0.5))


def test_a_replay_follows_new_bounds():
    model, feeds = one_node("Clip", X, np.array(-1, np.float32))
    clip = load(model)
    for bound in [-1, 0, 1]:
        assert_same(clip(feeds | {"x1": np.array(bound, np.float32)})["y0"].numpy(), np.maximum(X, bound))


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_flattened_before_opset_13(op):
    assert_same(result(op, X, opset=11), result(op, X.reshape(2, 12)).reshape(X.shape))


def test_a_float16_softmax_of_more_terms_than_float16_can_count():
    assert_same(result("Softmax", np.zeros(2**17, np.float16)), np.full(2**17, 2.0**-17, np.float16))


def test_activations_of_integers():
    x = np.array([-(2**40) - 1, -1, 0, 2**40 + 1])
    assert result("Relu", x).tolist() == [0, 0, 0, 2**40 + 1]
    assert result("PRelu", x, [2]).tolist() == [-(2**41) - 2, -2, 0, 2**40 + 1]
    assert result("Shrink", x, bias=1.0, lambd=1.5).tolist() == [-(2**40), 0, 0, 2**40]


def test_a_spelt_out_norm_and_gelu_are_one_kernel():
    model = load(
        parse("""g (float[n, m] x) => (y) <float two = {2}, float eps = {1e-5}, float one = {1}> {
            mean = ReduceMean<axes = [-1]>(x)
            centred = Sub(x, mean)
            squares = Pow(centred, two)
            variance = ReduceMean<axes = [-1]>(squares)
            padded = Add(variance, eps)
            deviation = Sqrt(padded)
            normal = Div(centred, deviation)
            root = Sqrt(two)
            scaled = Div(normal, root)
            error = Erf(scaled)
            gate = Add(error, one)
            y = Mul(normal, gate)
        }""", opset=13)
    )  # fmt: skip
    x = tarry.asarray(X.reshape(2, 12))
    launched = tarry.stats().kernels_launched
    tarry.eval(model({"x": x})["y"])
    assert tarry.stats().kernels_launched - launched == 1


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Add", [X, np.int64(1)], {}, "input 1 is int64, and must be float32"),
        ("Add", [X], {}, "input 1 is missing"),
        ("Sum", [], {}, "input 0 is missing"),
        ("Exp", [np.arange(3)], {}, "needs a float dtype"),
        ("BitShift", [np.arange(3), 1], {"direction": "UP"}, "must be one of LEFT, RIGHT"),
        ("BitShift", [np.arange(3), 1], {}, "needs the attribute 'direction'"),
        ("Clip", [X, X], {}, "must be one number"),
        ("Gelu", [X], {"approximate": "fast"}, "must be one of none, tanh"),
        ("PRelu", [X[0], X], {}, "does not broadcast"),
        ("SwiGLU", [X, X[0]], {}, "the gate has shape"),
        ("Softmax", [X], {"axis": 2**32}, "out of range"),
    ],
)
def test_bad_nodes(op, operands, attributes, message):
    with pytest.raises((IndexError, TypeError, ValueError), match=message):
        result(op, *operands, **attributes)
