"""ONNX's reductions and products, where the standard's own cases do not reach."""

import numpy as np
import pytest
import tarry
from onnx_models import assert_same, check, load, one_node, result

X = np.random.default_rng(0).uniform(0.5, 2, (2, 3, 4)).astype(np.float32)
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


@pytest.mark.parametrize("name", REDUCTIONS)
def test_axes_as_an_attribute_and_no_axes(name):
    check(*one_node(f"Reduce{name}", X, opset=11, axes=[0, -1], keepdims=0))
    check(*one_node(f"Reduce{name}", X, noop_with_empty_axes=1))
    assert_same(result(f"Reduce{name}", X[0, 0, :1].reshape(())), result(f"Reduce{name}", X[0, 0, :1])[0])


@pytest.mark.parametrize("name", ["L1", "Max", "Min", "Prod", "Sum", "SumSquare"])
def test_integers_keep_their_dtype(name):
    x = np.arange(-5, 7, dtype=np.int32).reshape(3, 4)
    assert_same(result(f"Reduce{name}", x, [0]), result(f"Reduce{name}", np.float32(x), [0]).astype(np.int32))


def test_integers_keep_their_digits():
    assert result("ReduceMean", np.array([[2**60, 2**60 + 3], [-1, -2]]), [1]).tolist() == [[2**60 + 1], [-1]]
    assert result("ReduceMean", np.full(4, 2**31 - 1, np.int32)).tolist() == [2**31 - 1]
    assert result("ReduceL2", np.array([0, 2**24 + 1], np.int32)).tolist() == [2**24 + 1]


def test_the_extreme_of_no_integers():
    assert result("ReduceMax", np.zeros(0, np.int32)).tolist() == [-(2**31)]
    assert result("ReduceMin", np.zeros(0, np.uint8)).tolist() == [255]


def test_halves_are_summed_wide():
    assert_same(result("ReduceLogSum", np.full(8, 60000, np.float16)), np.log([480000]).astype(np.float16))


def test_scans_of_nothing():
    empty = np.zeros((2, 0), np.float32)
    assert_same(result("CumSum", empty, 1, exclusive=1, reverse=1), empty)


def test_old_top_k():
    assert_same(result("TopK", X, outputs=2, opset=9, k=2), np.sort(X)[..., :1:-1])


def test_gemm_of_integers_is_exact():
    a = np.array([[2**30 + 1, 1]])
    assert result("Gemm", a, a, np.array([1]), transB=1, beta=1.0).tolist() == [[(2**30 + 1) ** 2 + 2]]


def test_gemm_leaves_c_out_if_beta_is_zero():
    check(*one_node("Gemm", X[0], X[1], np.full(3, np.nan, np.float32), transB=1, beta=0.0))


@pytest.mark.parametrize(("op", "attributes"), [("MatMul", {}), ("Gemm", {}), ("Gemm", {"transB": 1})])
def test_a_weight_needs_no_packed_copy(op, attributes):
    weight = np.random.default_rng(0).normal(size=(512, 512)).astype(np.float32)
    model, feeds = one_node(op, weight[:64], list(weight), **attributes)
    product = load(model)

    def growth():
        before = tarry.stats().bytes_live
        product(feeds)["y0"].numpy()
        return tarry.stats().bytes_live - before

    assert [growth() for _ in range(4)] == [0] * 4


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("ReduceSum", [X, [3]], {}, "axis 3 is out of range"),
        ("ArgMax", [X[:0]], {}, "is empty"),
        ("CumSum", [X, [0, 1]], {}, "must be one number"),
        ("TopK", [X, [5]], {}, "has no top 5"),
        ("Gemm", [X, X], {}, "B must have rank 2"),
        ("Gemm", [X[0], X[0], X], {"transB": 1}, "does not broadcast"),
        ("MatMul", [X, np.ones(4)], {}, "is float64, and must be float32"),
        ("Einsum", [X], {"equation": "ij->i"}, "does not fit"),
        ("GroupedMatMul", [X[0, :, :3], X, np.array([[0], [-1], [1]])], {}, "out of range"),
        ("GroupedMatMul", [X[0, :, :3], X, np.array([[0]])], {}, "do not fit"),
    ],
)
def test_bad_nodes(op, operands, attributes, message):
    with pytest.raises((IndexError, TypeError, ValueError), match=message):
        result(op, *operands, **attributes)
