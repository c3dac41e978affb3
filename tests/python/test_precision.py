"""Plain numbers and lists take the precision of the tensor beside them."""

import numpy as np
import pytest
import tarry
from tarry import asarray, float16, float32, float64, nn

TENTHS = [0.1, 0.2, 0.3]
ROWS = [TENTHS, [0.4, 0.5, 0.7], [0.9, 0.8, 0.6]]


def updated(x, given):
    x = x.copy()
    x *= given(TENTHS)
    return x


def with_seed(x, given):
    w = asarray(x, copy=True, requires_grad=True)
    (w * 1).backward(given(TENTHS))
    return w.grad


# `given` leaves a list as it is, or makes the tensor that the list should become.
CALLS = {
    "operator": lambda x, given: x * given(TENTHS),
    "reflected": lambda x, given: given(tuple(TENTHS)) - x,
    "in place": updated,
    "function": lambda x, given: tarry.maximum(-x, given(TENTHS)),
    "matmul": lambda x, given: x @ given(ROWS),
    "where": lambda x, given: tarry.where([True, False, True], given(TENTHS), x),
    "clip": lambda x, given: tarry.clip(x, max=given(TENTHS)),
    "fma": lambda x, given: tarry.fma(x, given(TENTHS), given(TENTHS)),
    "concat": lambda x, given: tarry.concat([given(TENTHS), x]),
    "stack": lambda x, given: tarry.stack([x, given(TENTHS)]),
    "asarray": lambda x, given: asarray([[x[0], given(0.1)], given([0.2, 0.3])]),
    "einsum": lambda x, given: tarry.einsum("i,i->i", x, given(TENTHS)),
    "vecdot": lambda x, given: tarry.vecdot(x, given(TENTHS)),
    "outer": lambda x, given: tarry.outer(x, given(TENTHS)),
    "tensordot": lambda x, given: tarry.tensordot(x, given(ROWS), 1),
    "diff": lambda x, given: tarry.diff(x, prepend=given([0.1])),
    "scatter": lambda x, given: tarry.scatter(x, [2, 0, 1], given(TENTHS)),
    "index_add": lambda x, given: tarry.index_add(x, [2, 0, 1], given(TENTHS)),
    "linear": lambda x, given: nn.linear(x, given(ROWS), given(TENTHS)),
    "layer_norm": lambda x, given: nn.layer_norm(x, given(TENTHS), given(TENTHS)),
    "conv1d": lambda x, given: nn.conv1d(x[None, None], given([[TENTHS]])),
    "attention": lambda x, given: nn.attention(x[None, None], given([ROWS]), given([ROWS])),
    "cross_entropy": lambda x, given: nn.cross_entropy(x, given([0.1, 0.2, 0.7])),
    "a seed": with_seed,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_a_list_beside_float64_is_float64(call):
    x = asarray([1.0, 2, 4], float64)
    result = call(x, lambda data: data)
    assert result.dtype == float64
    assert result.tolist() == call(x, lambda data: asarray(data, float64)).tolist()


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_a_list_leaves_float16_as_it_is(call):
    assert call(asarray([1.0, 2, 4], float16), lambda data: data).dtype == float16


def test_beside_float16_it_is_used_in_float32():
    small = asarray([0.01], float16)
    assert (small * [65536]).tolist() == (small * [65536.0]).tolist() == [655.5]
    assert tarry.fma(small, [65536.0], 0).tolist() == [655.5]
    assert (small == [0.01]).tolist() == [True]


def test_searches_and_comparisons_see_the_same_numbers():
    x = asarray(TENTHS, float64)
    assert (x == TENTHS).all()
    assert tarry.allclose(x, TENTHS, rtol=0, atol=0)
    assert tarry.searchsorted(x, TENTHS).tolist() == [0, 1, 2]
    assert tarry.searchsorted(x, 0.1).item() == 0
    assert tarry.astype(TENTHS, float64).tolist() == TENTHS


def test_integers_follow_where_they_fit_and_are_values():
    x = asarray([1, 2], tarry.uint8)
    assert (x * [1, 2]).dtype == tarry.concat([x, [3]]).dtype == tarry.uint8
    assert (x * [300, -2]).tolist() == [300, -4]
    assert (x * [0.5, 0.5]).dtype == float32
    assert (asarray([2**63], tarry.uint64) - [1]).tolist() == [2**63 - 1]
    assert tarry.scatter(tarry.zeros(2, float16), [1], [2.0]).tolist() == [0, 2]


def test_float_and_numpys_float64_mean_64_bits():
    tenth = np.float64(0.1)
    assert tarry.zeros(3, dtype=float).dtype == tarry.ones(1).astype(float).dtype == float64
    for made in (
        tarry.full(1, tenth),
        tarry.full(1, asarray(0.1, float64)),
        asarray([tenth]),
        tarry.arange(tenth, 1),
        tarry.linspace(tenth, 1, 1),
    ):
        assert made.tolist() == [0.1]
    assert tarry.full(1, np.int8(3)).dtype == tarry.int8
    assert tarry.full(1, 0.1).dtype == tarry.linspace(0, 0.1, 2).dtype == float32
    assert tarry.full_like(tarry.ones(1), tenth).dtype == (tarry.ones(1) * [tenth]).dtype == float32
    with pytest.raises(ValueError, match="out of range"):
        tarry.full(1, np.int64(300), tarry.uint8)


def test_a_dtype_equals_numpys():
    for same in (np.float64, np.dtype("f8"), float, "float64"):
        assert (float64 == same, same == float64, float64 != same, float32 == same) == (
            True,
            True,
            False,
            False,
        )
    assert (tarry.bool, tarry.int64) == (np.bool_, int)
    assert float64 not in (None, 3, np.complex128, "nothing")
    assert {np.dtype("f8"): 1}[float64] == {float64: 1}[np.dtype("f8")] == 1
    assert len({tarry.bfloat16, float16, tarry.bfloat16}) == 2
