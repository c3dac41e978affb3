"""ONNX's operators that move elements, where the standard's own cases do not reach."""

import ml_dtypes
import numpy as np
import pytest
import tarry
from onnx_models import assert_same, check, load, one_node, parse, result, run

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
V = np.arange(4)
MOST = 2**63 - 1


def test_lists_as_attributes():
    assert_same(result("Squeeze", X[:1, :1], opset=11, axes=[1]), X[:1, 0])
    assert_same(result("Squeeze", X[:1, :1], opset=11), X[0, 0])
    assert_same(result("Unsqueeze", X, opset=11, axes=[-1, 0]), X[None, ..., None])
    assert_same(result("Slice", X, opset=9, starts=[1], ends=[-1], axes=[2]), X[..., 1:-1])
    assert_same(result("Pad", X[0, 0], opset=10, pads=[1, -2], value=7.0), np.float32([7, 0, 1]))
    assert_same(run(*one_node("Split", V, outputs=2, opset=11, split=[1, 3])), [V[:1], V[1:]])


@pytest.mark.parametrize(
    ("start", "end", "step", "expected"),
    [
        (0, MOST, 3, [0, 3]),
        (-1, -MOST - 1, -1, [3, 2, 1, 0]),
        (MOST, -MOST, -MOST - 1, [3]),
        (-MOST - 1, MOST, MOST, [0]),
        (-9, -9, -1, [0]),
        (3, 1, 1, []),
    ],
)
def test_slices_with_huge_bounds(start, end, step, expected):
    assert result("Slice", V, [start], [end], [0], [step]).tolist() == expected


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads_wider_than_the_axis(mode):
    assert_same(result("Pad", V, [9, 5], mode=mode), np.pad(V, (9, 5), mode))


def test_a_pad_can_crop_everything():
    assert result("Pad", V, [-6, 5], np.array(7)).tolist() == [7, 7, 7]


def test_one_hot_counts_from_the_end_since_opset_11():
    assert result("OneHot", np.array([-1]), 2, [5, 6], opset=9).tolist() == [[5, 5]]
    assert result("OneHot", np.array([-1]), 2, [5, 6], opset=11).tolist() == [[5, 6]]


@pytest.mark.parametrize("index", [-1, [1], [[0]], [[2, 0]]])
def test_gather_at_known_indices(index):
    assert_same(result("Gather", X, index, axis=1), np.take(X, index, 1))


def test_indices_shorter_than_the_data():
    indices = np.array([[[3, 0]]])
    assert result("GatherElements", X, indices, axis=2).tolist() == [[[3, 0]]]
    check(*one_node("ScatterElements", X, indices, np.float32([[[-1, -2]]]), axis=2))


@pytest.mark.parametrize("tuples", [[1, -1], [[[1, 2, -4]], [[0, 0, 1]]], np.zeros((0, 2), int), [[1], [0]]])
def test_tuples_of_indices(tuples):
    tuples = np.array(tuples)
    index = tuple(np.moveaxis(tuples, -1, 0))
    assert_same(result("GatherND", X, tuples), X[index])
    expected = X.copy()
    expected[index] *= -1
    assert_same(result("ScatterND", X, tuples, -X[index]), expected)


def test_the_mean_of_integers_does_not_overflow():
    found = result("ScatterND", np.array([MOST, 5]), [[0], [0]], [MOST, MOST - 1], reduction="mean")
    assert found.tolist() == [MOST - 1, 5]


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_storage_dtypes_pass_through(dtype):
    x = V.astype(dtype)
    check(*one_node("Pad", x, [1, -1], x[2]))
    check(*one_node("Concat", x, x, axis=0))
    check(*one_node("Gather", x, np.array([3, 0])))


def test_eight_axes():
    x = np.arange(2**8).reshape([2] * 8)
    assert_same(result("Tile", x, [1] * 7 + [2]), np.tile(x, 2))
    assert_same(result("GatherND", x, np.array([[1], [0]])), x[::-1])
    assert_same(result("Gather", x, [1], axis=3), x[:, :, :, 1:])


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_slices(is_sorted):
    x = np.random.default_rng(0).integers(-1, 1, (5, 40))
    check(*one_node("Unique", x, outputs=4, axis=1, sorted=is_sorted))


def test_shapes_from_no_data():
    assert [y.shape for y in run(*one_node("Unique", V[:0], outputs=4))] == [(0,)] * 4
    assert result("NonZero", X * 0).shape == (3, 0)
    assert result("NonZero", np.array(3)).shape == (0, 1)
    assert result("Compress", X, np.zeros(2, bool), axis=1).shape == (2, 0, 4)


def test_shape_arithmetic_launches_and_compiles_nothing():
    model = load(
        parse("""g (float[b, n] x, float[64] table) => (y)
            <int64 zero = {0}, int64 one = {1},
             int64[1] first = {0}, int64[1] keep = {-1}, int64[1] two = {2}> {
            shape = Shape(x)
            n = Gather(shape, one)
            ns = Unsqueeze(n, first)
            wanted = Concat<axis = 0>(keep, ns)
            ones = ConstantOfShape<value = int64[1] {1}>(two)
            kept = Equal(wanted, keep)
            target = Where(kept, ones, wanted)
            places = Range(zero, n, one)
            rows = Cast<to = 1>(places)
            spread = Expand(rows, target)
            head = Slice(table, first, ns)
            sum = Sum(x, spread, head)
            y = Reshape(sum, wanted)
        }""")
    )
    table = np.arange(64, dtype=np.float32)

    def cost(length):
        before = tarry.stats()
        y = model({"x": np.ones((3, length), np.float32), "table": table})["y"].numpy()
        assert_same(y, np.tile(1 + 2 * table[:length], (3, 1)))
        after = tarry.stats()
        new = after.kernels_compiled + after.kernels_loaded - before.kernels_compiled - before.kernels_loaded
        return after.kernels_launched - before.kernels_launched, new

    cost(40)
    assert [cost(50), cost(64)] == [(1, 0), (1, 0)]


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Reshape", [V, [1] * 8 + [4]], {}, "the limit is 8"),
        ("Reshape", [V, [4, 0]], {}, "no axis 1"),
        ("Reshape", [V, [-1, -1]], {}, "cannot become"),
        ("Expand", [V, [2**40, 2**40, 4]], {}, "too many elements"),
        ("Tile", [X, [2]], {}, "do not match"),
        ("Concat", [V, X[0, 0]], {"axis": 0}, "must be int64"),
        ("Transpose", [X], {"perm": [0, 0, 1]}, "twice"),
        ("Slice", [V, [0], [1, 2]], {}, "1 starts, 2 ends"),
        ("Slice", [V, [0], [1], [0], [0]], {}, "must not be 0"),
        ("Slice", [V, [0, 0], [1, 1]], {}, "out of range"),
        ("Split", [V, [3]], {}, "add up to 3"),
        ("Split", [V], {"num_outputs": 2}, "1 outputs for 2 parts"),
        ("Pad", [V, [1]], {}, "1 pads for 1 axes"),
        ("Pad", [V, [MOST, MOST]], {}, "too large"),
        ("Pad", [V, [-3, -3]], {}, "more than axis 0"),
        ("Pad", [V, [-6, 5]], {"mode": "edge"}, "leave nothing"),
        ("DepthToSpace", [X[None]], {"blocksize": 0}, "at least 1"),
        ("DepthToSpace", [X[None]], {"blocksize": 2}, "do not fill"),
        ("SpaceToDepth", [X[None]], {"blocksize": 2}, "do not split"),
        ("ReverseSequence", [X, np.array([1, 3, 1])], {}, "out of range"),
        ("ReverseSequence", [[[1], [2], [3]], [-1]], {}, "out of range"),
        ("Range", [0, 5, 0], {}, "must not be 0"),
        ("Gather", [V, 4], {}, "out of range"),
        ("Gather", [[1, 2], np.uint64(2**64 - 1)], {}, "out of range"),
        ("GatherElements", [X[:1], X.astype(int)], {"axis": 2}, "do not fit"),
        ("GatherND", [X, np.array([0, 3])], {}, "out of range"),
        ("GatherND", [X, np.zeros((3, 1), int)], {"batch_dims": 1}, "do not fit"),
        ("GatherND", [X, np.array(0)], {}, "do not fit"),
        ("ScatterND", [X, [[0]], X[0]], {}, "the updates must have shape"),
        ("Compress", [V, np.ones(5, bool)], {}, "out of range"),
    ],
)
def test_bad_nodes(op, operands, attributes, message):
    with pytest.raises((IndexError, TypeError, ValueError), match=message):
        result(op, *operands, **attributes)
