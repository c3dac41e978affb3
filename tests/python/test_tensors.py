"""Making, reading, writing and operating on tensors. tests/ops has the ops' own tests."""

import copy
import inspect
import operator
import pickle
import sys
import weakref

import numpy as np
import pytest
import tarry

DTYPES = [value for value in vars(tarry).values() if isinstance(value, tarry.DType)]


def test_dtypes_are_inferred_from_the_data():
    assert len(DTYPES) == 25
    for data, dtype in [(True, "bool"), ([1, True], "int64"), ([[1], [2.5]], "float32"), (2**63, "uint64")]:
        assert tarry.asarray(data).dtype is getattr(tarry, dtype)
    assert tarry.eye(1, k=2**70).tolist() == [[0]]
    assert tarry.asarray([]).shape == (0,)
    assert tarry.asarray(range(3)).tolist() == [0, 1, 2]
    assert tarry.asarray([tarry.ones(2), np.zeros(2, "f"), [2.0, 3.0]]).tolist() == [[1, 1], [0, 0], [2, 3]]
    assert tarry.asarray([np.float64(0.5), np.int8(2)]).tolist() == [0.5, 2]
    assert tarry.asarray(10**30, tarry.float64).item() == 1e30


@pytest.mark.parametrize("spelling", [tarry.int16, "int16", np.int16, np.dtype("int16")])
def test_a_dtype_has_many_spellings(spelling):
    assert tarry.zeros(1, spelling).dtype is tarry.int16


@pytest.mark.parametrize(
    ("data", "error", "text"),
    [
        ([[1, 2], [3]], ValueError, "ragged"),
        ([1, [2]], ValueError, "ragged"),
        ([[], 1], ValueError, "ragged"),
        ([[[[[[[[[1]]]]]]]]], ValueError, "at most 8 axes"),
        (["a"], TypeError, "not str"),
        (None, TypeError, "asarray"),
        (2**64, OverflowError, "64 bits"),
        (np.zeros(1, complex), TypeError, "no dtype"),
    ],
)
def test_bad_data_is_refused(data, error, text):
    with pytest.raises(error, match=text):
        tarry.asarray(data)


def test_data_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="at most 8 axes"):
        tarry.asarray(loop)
    with pytest.raises(RecursionError):
        tarry.eval(loop)


def test_attributes_compute_nothing():
    before = tarry.stats().flushes
    x = tarry.exp(tarry.ones((2, 3)))
    assert (x.shape, x.ndim, x.size, len(x), x.dtype, str(x.device)) == (
        (2, 3),
        2,
        6,
        2,
        tarry.float32,
        "cpu",
    )
    assert tarry.stats().flushes == before


def test_conversions_to_numbers():
    x = tarry.asarray([[2.75]])
    assert (x.item(), float(x), int(x), bool(x), f"{x:.1f}") == (2.75, 2.75, 2, True, "2.8")
    assert (2.75 in x, 2 in x, None in x) == (True, False, False)
    assert "abc"[tarry.asarray(1)] == "b"
    with pytest.raises(ValueError, match="use any or all"):
        bool(tarry.ones(2))
    with pytest.raises(TypeError, match="integer of rank 0"):
        operator.index(x)


OPERATORS = "add sub mul floordiv mod pow and_ or_ xor lshift rshift lt le eq ne ge gt"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_work_on_either_side(name):
    op = getattr(operator, name)
    values = np.array([1, 2, 5], np.int8)
    x = tarry.asarray(values)
    results = [op(x, x), op(x, 3), op(3, x), op(values, x), op(x, np.int8(3))]
    assert all(isinstance(result, tarry.Tensor) for result in results)
    expected = [op(values, values), op(values, 3), op(3, values), op(values, values), op(values, 3)]
    assert tarry.stack(results).tolist() == np.stack(expected).tolist()


def test_other_types_are_left_to_themselves():
    with pytest.raises(TypeError, match="unsupported operand"):
        tarry.ones(1) + object()
    assert (tarry.ones(1) == None) is False  # noqa: E711


SUBSCRIPTS = np.s_[
    1,
    ::-2,
    None,
    ...,
    (-1, slice(1, None), None),
    (..., 2),
    [1, 0, 1],
    (slice(None), [[0], [2]], [1, 3]),
    np.array([True, False]),
    (0, np.int64(1)),
    [],
]


@pytest.mark.parametrize("subscript", SUBSCRIPTS, ids=str)
def test_subscripts_are_numpys(subscript):
    values = np.arange(24).reshape(2, 3, 4)
    x = tarry.asarray(values)
    np.testing.assert_array_equal(x[subscript], values[subscript], strict=True)
    x[subscript] = values[subscript] = -1
    np.testing.assert_array_equal(x, values)


def test_a_write_changes_an_object_and_its_views():
    x = tarry.zeros((2, 2))
    same, earlier, row = x, x + 1, x[0]
    x += 2
    x[0, 1] = 7
    x[1] += 1
    row[0] = 9
    assert same.tolist() == [[9, 7], [3, 3]]
    assert earlier.tolist() == [[1, 1], [1, 1]]
    assert row.tolist() == [9, 7]


def test_errors_name_the_line():
    x = tarry.zeros((2, 3))
    line = inspect.currentframe().f_lineno
    late = tarry.take(x, tarry.asarray([5]), axis=0)
    with pytest.raises(ValueError, match=rf"add: shapes \[2, 3\] and \[4\].*test_tensors.py:{line + 3}\)"):
        x + tarry.ones(4)
    with pytest.raises(IndexError, match=rf"take: index 5 .*test_tensors.py:{line + 1}\)"):
        late.tolist()
    assert x.sum().item() == 0


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_pickles_and_copies(dtype):
    other_value = 2 if dtype is tarry.float8_e8m0fnu else 0  # It has no zero.
    x = tarry.asarray([[1, other_value, 1]], dtype).T
    for other in (pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x)):
        assert other is not x
        assert other.dtype is dtype
        assert other.tolist() == [[1], [other_value], [1]]


def test_calls_leak_nothing():
    x = tarry.ones((4, 4))
    index = [0, 1]

    def work():
        tarry.eval(
            x + x, x[index], tarry.concat([x, x]), {"sum": tarry.sum(x, axis=(0, 1))}, tarry.topk(x, 1)
        )
        assert np.asarray(x).shape == np.from_dlpack(x).shape == x.shape
        with pytest.raises(ValueError, match="reshape"):
            x.reshape(3)

    work()
    before = sys.getrefcount(x), sys.getrefcount(index), tarry.stats().bytes_live
    for _ in range(20):
        work()
    assert (sys.getrefcount(x), sys.getrefcount(index), tarry.stats().bytes_live) == before
    temporary = weakref.ref(x + 1)
    assert temporary() is None


def test_ops_fuse_and_settings_apply():
    x = tarry.asarray([1.0, 2.0])

    def kernels():
        before = tarry.stats().kernels_launched
        tarry.eval(tarry.exp(x * 2) + 1)
        return tarry.stats().kernels_launched - before

    assert kernels() == 1
    tarry.set_fusion(False)
    try:
        assert kernels() == 3
    finally:
        tarry.set_fusion(True)


def test_the_memory_limit_is_a_memory_error():
    tarry.set_memory_limit(tarry.stats().bytes_live + 2**20)
    try:
        with pytest.raises(MemoryError):
            tarry.eval(tarry.arange(2**20) + 1)
    finally:
        tarry.set_memory_limit(None)
