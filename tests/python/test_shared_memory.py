"""Memory that another library can write, and arrays that hold more than their bytes say."""

import copy
import operator
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tarry
from tarry import asarray


def test_from_dlpack_copies_at_the_call():
    buffer, sums = np.zeros(4, "f"), []
    for value in range(3):
        buffer[:] = value
        sums.append(tarry.sum(tarry.from_dlpack(buffer)))
    assert [each.item() for each in sums] == [0, 4, 8]


def assigned(x):
    other = tarry.zeros(2)
    other[...] = x
    return other


COPIES = {
    "copy": tarry.copy,
    "of a view": lambda x: x[::-1].copy()[::-1],
    "of a result": lambda x: tarry.copy(x * 1),
    "copy.copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "asarray": lambda x: asarray(x, copy=True),
    "asarray to a dtype": lambda x: asarray(x, tarry.float64),
    "asarray of a list": lambda x: asarray([x])[0],
    "astype": lambda x: x.astype(x.dtype),
    "astype to another": lambda x: x.astype(tarry.int8),
    "an assignment": assigned,
    "reshape": lambda x: tarry.reshape(x, 2, copy=True),
    "from_dlpack": tarry.from_dlpack,
    "full": lambda x: tarry.full(2, x[0]) + asarray([0, 1]),
}


@pytest.mark.parametrize("make", COPIES.values(), ids=list(COPIES))
def test_a_copy_of_borrowed_memory_is_made_when_it_is_asked_for(make):
    array = np.float32([1, 2])
    copied = make(asarray(array, copy=False))
    array[:] = 5
    assert copied.tolist() == [1, 2]


def saved_for_a_gradient(x):
    w = tarry.ones(2)
    w.requires_grad = True
    loss = tarry.sum(w * x)
    return lambda: tarry.gradients(loss, [w])[0]


def captured_constant(x):
    constant = copy.copy(x)
    function = tarry.capture(lambda one: one * constant)
    function(tarry.ones(2))
    return lambda: function(tarry.ones(2))


READERS = {
    **COPIES,
    "an op": lambda x: x * 1,
    "a reduction": lambda x: tarry.sum(tarry.stack([x, x]), axis=0) / 2,
    "detach": tarry.detach,
    "contiguous": tarry.contiguous,
    "positive": operator.pos,
    "a captured call": tarry.capture(lambda x: x * 1),
    "the tape": saved_for_a_gradient,
    "a captured constant": captured_constant,
}


@pytest.mark.parametrize("read", READERS.values(), ids=list(READERS))
@pytest.mark.parametrize("read_first", [True, False])
@pytest.mark.parametrize("copied", [None, False])
def test_a_write_through_an_export_changes_only_the_exported_tensor(read, read_first, copied):
    x = asarray([1.0, 2.0])
    other = read(x) if read_first else None
    exported = np.from_dlpack(x, copy=copied)
    other = other if read_first else read(x)
    exported[:] = 0
    assert (other() if callable(other) else other).tolist() == [1, 2]
    assert x.tolist() == [0, 0]


def test_pytorch_writes_whatever_it_is_told(tmp_path):
    torch = pytest.importorskip("torch")
    x = asarray([1.0, 2.0])
    y = x * 10
    torch.from_dlpack(x).zero_()
    assert (x.tolist(), y.tolist()) == ([0, 0], [10, 20])

    tarry.save(tmp_path / "w.safetensors", {"w": y})
    loaded = tarry.load(tmp_path / "w.safetensors")["w"]
    reader = loaded * 1
    torch.from_dlpack(loaded).zero_()
    assert reader.tolist() == tarry.load(tmp_path / "w.safetensors")["w"].tolist() == [10, 20]


def test_views_go_on_aliasing_a_tensor_that_is_exported_or_borrowed():
    x = tarry.zeros((2, 2))
    exported = np.from_dlpack(x)
    exported[:] = 1
    row, turned = x[0], x.mT
    row += 1
    turned[0] *= 3
    assert (x.tolist(), exported.tolist()) == ([[6, 2], [3, 1]], [[1, 1], [1, 1]])
    np.from_dlpack(row)[:] = 0
    assert row.tolist() == x[0].tolist() == [6, 2]

    mask = asarray(np.uint8([[255, 0], [0, 0]]).view(bool), copy=False)
    mask[1][1] = True
    assert mask.tolist() == [[True, False], [False, True]]


def test_a_captured_function_follows_shared_memory():
    array, x = np.uint8([255, 0]), tarry.ones(2)
    state = {"mask": asarray(array.view(bool), copy=False)}
    exported = np.from_dlpack(x)
    function = tarry.capture(lambda: tarry.where(state["mask"], x.copy(), -1))
    first = function()
    array[1], exported[:] = 2, 5
    second = function()
    state["mask"] = asarray([False, True])
    assert [each.tolist() for each in (first, second, function())] == [[1, -1], [5, 5], [-1, 5]]


def test_an_export_serves_as_an_input_buffer():
    x, sums = tarry.empty(4), []
    buffer = np.from_dlpack(x)
    for value in range(3):
        buffer[:] = value
        sums.append(tarry.sum(x))
    assert [each.item() for each in sums] == [0, 4, 8]


def test_an_export_of_a_result_copies_nothing_and_leaves_a_borrower_borrowing():
    x = tarry.arange(1000) * 2
    tarry.eval(x)
    before = tarry.stats().allocations
    exports = [np.from_dlpack(x), np.from_dlpack(x), x.numpy()]
    assert tarry.stats().allocations == before
    assert len({each.ctypes.data for each in exports}) == 1

    array = np.ones(2)
    borrowed = asarray(array, copy=False)
    pending = borrowed * 2
    np.from_dlpack(borrowed)[:] = 0
    assert pending.tolist() == [2, 2]
    array[:] = 3
    assert borrowed.tolist() == [3, 3]


@pytest.mark.parametrize("copied", [None, False])
@pytest.mark.parametrize("take", [asarray, tarry.from_dlpack])
def test_any_byte_but_0_is_true(take, copied):
    mask = take(np.array([255, 0] * 4, "u1").view(bool), copy=copied)
    assert tarry.arange(8)[mask].tolist() == [0, 2, 4, 6]
    assert tarry.unique_values(mask).tolist() == [False, True]
    assert mask.tolist() == [True, False] * 4


class Variable:
    def __array__(self):
        return MASKED


MASKED = np.ma.array([1, 2, -9999.0], mask=[0, 0, 1])


@pytest.mark.parametrize("data", [MASKED, [MASKED], [1.0, np.ma.masked], Variable()], ids=range(4))
def test_masked_elements_are_refused(data):
    for take in (tarry.mean, tarry.ones(()).__add__, asarray):
        with pytest.raises(TypeError, match="masked"):
            take(data)


def test_a_masked_array_through_dlpack_or_with_nothing_masked():
    with pytest.raises(TypeError, match="masked"):
        tarry.from_dlpack(MASKED)
    assert tarry.mean(MASKED[:2]).item() == 1.5


def test_a_view_that_pytorch_has_yet_to_negate():
    view = pytest.importorskip("torch").tensor([2j]).conj().imag
    assert asarray(view).tolist() == tarry.from_dlpack(view).tolist() == [-2]
    with pytest.raises(ValueError, match="can only be copied"):
        asarray(view, copy=False)


@pytest.mark.parametrize(
    "data",
    [np.datetime64("2020-01-01"), np.timedelta64(3, "s"), np.void(b"ab"), np.zeros(1, "u1,u1")[0]],
    ids=lambda data: data.dtype.name,
)
def test_dtypes_that_are_not_numbers_are_refused(data):
    for given in (data, [data], np.array([data])):
        with pytest.raises(TypeError):
            asarray(given)
    with pytest.raises(TypeError):
        tarry.full(2, data)


def test_numpys_in_place_operators_write_into_the_array():
    out = alias = np.zeros(2)
    out += asarray([1.0, 2.0])
    out *= asarray(3)
    out[:1] -= asarray([1.0])
    assert out is alias
    assert alias.tolist() == [2, 6]
    flags = alias = np.array([True, False])
    flags ^= asarray([True, True])
    assert alias.tolist() == [False, True]


OPERATORS = "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift lt le eq ne gt ge"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_its_other_operators_are_tarrys(name):
    apply, left, right = getattr(operator, name), np.array([6, 2]), np.array([4, 2])
    result = apply(left, asarray(right))
    assert isinstance(result, tarry.Tensor)
    assert result.tolist() == apply(left, right).tolist()


def test_its_scalars_are_plain_numbers_and_its_functions_its_own():
    x = asarray([0.1])
    assert (np.float64(2) * x).dtype == tarry.float32
    assert (np.float64(0.1) == x).tolist() == [True]
    for result in (np.exp(x), np.maximum(np.ones(1), x), np.add(x, 1), np.add.accumulate(x)):
        assert type(result) is np.ndarray
    assert np.add(np.array([1j]), asarray(1)).tolist() == [1 + 1j]
    assert np.add(np.ones(1), 1, where=x > 0, out=np.zeros(1)).tolist() == [2]
    with pytest.raises(TypeError, match="cannot write"):
        np.exp(np.ones(1), out=x)


def test_pytorchs_in_place_operators_write_into_its_tensor():
    torch = pytest.importorskip("torch")
    out = alias = torch.zeros(2)
    out += asarray([1.0, 2.0])
    out *= asarray([3.0, 3.0])
    out /= asarray(3.0)
    out **= asarray(2.0)
    out -= asarray([1.0, 1.0])
    assert out is alias
    assert alias.tolist() == [0, 3]
    flags = alias = torch.tensor([True, False])
    flags |= asarray([False, True])
    assert alias.tolist() == [True, True]
    for result in (out + asarray(1.0), out @ asarray([1.0, 1.0]), out < asarray(1.0), out ** asarray(1.0)):
        assert isinstance(result, tarry.Tensor)
    assert out[asarray(1)].item() == 3
    assert torch.as_tensor(asarray([4.0])).tolist() == [4]


def test_a_cuda_export_follows_the_consumers_stream():
    simulated = Path(os.environ["TARRY_BUILD"]) / "tests" / "cuda" / "simulated"
    if not simulated.exists():
        pytest.skip("this build has no CUDA simulator")
    program = """
import ctypes, os, tarry
calls = ctypes.CDLL(os.environ["TARRY_CUDA_DRIVER"]).simulator_calls
with tarry.Stream("cuda"):
    x, consumer = tarry.ones(4) * 2, tarry.Stream("cuda")
    capsule = x.__dlpack__(stream=consumer.cuda_stream)
print(calls(b"cuStreamWaitEvent"), calls(b"cuStreamSynchronize"))
with consumer:
    y = tarry.from_dlpack(capsule, copy=False)
print(y.tolist(), (y * [1.0, 2, 3, 4]).tolist())
"""
    done = subprocess.run(
        [simulated, sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines() == ["1 0", "[2.0, 2.0, 2.0, 2.0] [2.0, 4.0, 6.0, 8.0]"]
