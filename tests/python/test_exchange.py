"""Data from and to other libraries, files and machine code."""

import array
import ctypes
import gc
import weakref

import numpy as np
import pytest
import tarry

SHARED_DTYPES = [*tarry.__array_namespace_info__().dtypes(), "float16"]


def address(data):
    return np.asarray(data).ctypes.data


@pytest.mark.parametrize("dtype", SHARED_DTYPES)
def test_every_layout_goes_there_and_back(dtype):
    whole = np.arange(24).reshape(4, 6).astype(dtype)
    for values in (
        whole,
        whole.T,
        whole[::-2, 1::2],
        whole[1, 1, ...],
        whole[:0],
        np.broadcast_to(whole[0], (2, 6)),
    ):
        for x in (tarry.asarray(values), tarry.asarray(values, copy=False), tarry.from_dlpack(values)):
            np.testing.assert_array_equal(np.asarray(x), values, strict=True)
            np.testing.assert_array_equal(np.from_dlpack(x), values, strict=True)


def test_data_is_copied_unless_it_is_borrowed():
    values = np.ones(3, np.float32)
    copied, borrowed = tarry.asarray(values), tarry.asarray(values, copy=False)
    values[0] = 5
    assert copied.tolist() == [1, 1, 1]
    assert address(borrowed) == address(tarry.from_dlpack(values, copy=False)) == address(values)
    borrowed += 1
    assert borrowed.tolist() == [6, 2, 2]
    assert values.tolist() == [5, 1, 1]
    with pytest.raises(ValueError, match="without a copy"):
        tarry.asarray(values, tarry.int8, copy=False)


@pytest.mark.parametrize("borrow", [tarry.from_dlpack, tarry.asarray])
def test_borrowed_memory_lives_as_long_as_it_is_needed(borrow):
    values = np.ones(3)
    alive = weakref.ref(values)
    pending = borrow(values, copy=False) * 2
    del values
    assert alive() is not None
    assert pending.tolist() == [2, 2, 2]
    gc.collect()
    assert alive() is None


def test_exported_memory_is_never_written():
    x = tarry.arange(4) * 2
    view = np.asarray(x)
    assert not view.flags.writeable
    assert address(x) == address(view) == address(np.from_dlpack(x))
    x[0] = 9
    tarry.eval(x)
    del x
    tarry.eval(tarry.arange(4) * 3)
    assert view.tolist() == [0, 2, 4, 6]


def test_odd_buffers():
    packed = np.array([(1, 2.5), (3, 4.5)], "u1,<f4")["f1"]
    unaligned = np.frombuffer(b"\0" + np.float32([1.5, 2]).tobytes(), np.float32, offset=1)
    for values in (np.array([1, -2], ">i4"), packed, unaligned, array.array("h", [3, 4])):
        assert (tarry.asarray(values) * 1).tolist() == values.tolist()
    assert tarry.asarray(np.uint8([0, 2]).view(bool)).astype(tarry.int8).tolist() == [0, 1]
    assert bytes(tarry.asarray([[1, 2], [3, 4]], tarry.uint8).T) == b"\1\3\2\4"


def test_pytorch():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.bfloat16, torch.bool):
        theirs = torch.arange(6).reshape(2, 3).to(dtype).T
        ours = tarry.from_dlpack(theirs, copy=False)
        assert ours.tolist() == tarry.asarray(theirs).tolist() == theirs.tolist()
        assert torch.equal(torch.from_dlpack(ours), theirs)
        assert torch.from_dlpack(ours).data_ptr() == theirs.data_ptr()
    assert torch.from_dlpack(tarry.flip(tarry.arange(3)), copy=True).tolist() == [2, 1, 0]
    assert tarry.from_dlpack(torch.ones(2), requires_grad=True).requires_grad


def test_jax():
    numpy = pytest.importorskip("jax.numpy")
    for dtype in (numpy.float32, numpy.bfloat16):
        theirs = numpy.arange(6, dtype=dtype).reshape(2, 3)
        assert tarry.from_dlpack(theirs).tolist() == tarry.asarray(theirs).tolist() == theirs.tolist()
        assert numpy.from_dlpack(tarry.asarray(theirs) + 1).tolist() == (theirs + 1).tolist()
        assert numpy.asarray(tarry.asarray(np.asarray(theirs))).dtype == dtype


@pytest.mark.parametrize("suffix", [".safetensors", ".npz", ".safetensors.index.json"])
def test_files(tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    tarry.save(path, {"a": tarry.arange(6).reshape(2, 3).T, "é": np.float16(2)})
    assert {name: x.tolist() for name, x in tarry.load(path).items()} == {
        "a": [[0, 3], [1, 4], [2, 5]],
        "é": 2,
    }
    with pytest.raises(FileNotFoundError):
        tarry.load(tmp_path / f"missing{suffix}")


def test_metadata(tmp_path):
    tarry.save(tmp_path / "a.safetensors", {}, metadata={"step": "7"})
    archive = tarry.load(tmp_path / "a.safetensors")
    assert (archive, archive.metadata, archive.quantized) == ({}, {"step": "7"}, {})


@pytest.mark.parametrize(("form", "step"), [("Q8_0", 1 / 127), ("Q4_0", 1 / 7)])
def test_quantised_weights(form, step):
    values = np.random.default_rng(0).uniform(-1, 1, (5, 64)).astype(np.float32)
    weight = tarry.QuantizedTensor.from_blocks(tarry.quantize(values, form).to_blocks(), form)
    assert (weight.shape, weight.format) == ((5, 64), form)
    rounded = tarry.dequantize(weight).numpy()
    np.testing.assert_allclose(rounded, values, atol=step)
    np.testing.assert_allclose(tarry.nn.linear(values, weight), values @ rounded.T, atol=1e-4)
    x = tarry.quantize(values, "Q8_0")
    np.testing.assert_allclose(tarry.nn.linear(x, weight), tarry.dequantize(x).numpy() @ rounded.T, atol=1e-4)
    np.testing.assert_array_equal(tarry.nn.embedding([3], weight), rounded[[3]])


def test_a_custom_op():
    floats = ctypes.POINTER(ctypes.c_float)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(floats), floats, ctypes.c_int64)
    def divide(operands, result, count):
        for place in range(count):
            if operands[1][place] == 0:
                return 33
            result[place] = operands[0][place] / operands[1][place]
        return 0

    op = tarry.CustomOp("divide", cpu=ctypes.cast(divide, ctypes.c_void_p).value)
    x = tarry.asarray([2.0, 6.0])
    assert (op(x + 2, x[::-1] - 4) + 1).tolist() == [3, -3]
    with pytest.raises(ValueError, match="divide: its function returned 33"):
        op(x, x - 2).tolist()
