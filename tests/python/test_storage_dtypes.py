"""Float8 and narrower floats, and integers of 2 and 4 bits, against ml_dtypes."""

import itertools
import pickle
import threading

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import tarry
import torch

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
FLOATS = [*FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
ALL = FLOATS + INTEGERS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def info_of(name):
    return ml_dtypes.finfo(name) if name in FLOATS else ml_dtypes.iinfo(name)


def every_value(name):
    return np.arange(2 ** info_of(name).bits).astype(np.uint8).view(name)


def assert_same(tensor, expected):
    """Zeros must have the same sign, and NaNs need not."""
    found = tensor.numpy()
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("name", ALL)
def test_every_value_is_read_exactly(name):
    values = every_value(name)
    x = tarry.asarray(values)
    assert x.dtype == getattr(tarry, name) == values.dtype
    assert x.numpy().tobytes() == values.tobytes()
    assert_same(tarry.astype(x, tarry.float32), values.astype(np.float32))
    for on_host in ([each.item() for each in x], x.tolist()):
        np.testing.assert_array_equal(on_host, values.astype(np.float64))


@pytest.mark.parametrize("name", FLOATS)
def test_floats_round_as_in_ml_dtypes(name):
    # Every tie is a bfloat16, so these are all the ties and their neighbours.
    halves = np.arange(2**16, dtype=np.uint32) << 16
    singles = np.concatenate([halves, halves + 1, halves - 1]).view(np.float32)
    expected = singles.astype(name)
    if name not in FLOAT8:
        singles, expected = singles[~np.isnan(singles)], expected[~np.isnan(singles)]
    for source in (tarry.float32, tarry.float64):
        assert_same(tarry.astype(tarry.asarray(singles, source), name), expected)
    assert_same(tarry.asarray(singles.tolist(), name), expected)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_and_floats_saturate(name):
    integers = np.arange(-300, 300)
    assert tarry.astype(tarry.asarray(integers), name).numpy().tobytes() == integers.astype(name).tobytes()
    floats = np.array([-np.inf, -200, -8.5, -1.9, -0.5, 0.9, 1.5, 3.5, 7.9, 16, 1e30, np.nan], np.float32)
    expected = np.clip(np.nan_to_num(floats), info_of(name).min, info_of(name).max).astype(int).astype(name)
    assert_same(tarry.astype(tarry.asarray(floats), name), expected)
    assert_same(tarry.asarray(floats.tolist(), name), expected)
    with pytest.raises(ValueError, match=f"16 is out of range for {name}"):
        tarry.full(2, 16, name)


@pytest.mark.parametrize("name", ALL)
def test_limits(name):
    ours = (tarry.finfo if name in FLOATS else tarry.iinfo)(name)
    for field in ["bits", "min", "max"] + ["eps", "smallest_normal"] * (name in FLOATS):
        assert getattr(ours, field) == float(getattr(info_of(name), field)), field
    assert name not in tarry.__array_namespace_info__().dtypes()


def written(xp, x):
    x = xp.asarray(x, copy=True)
    x[1, ::2] = x[0, :2]
    x[xp.asarray([2, 0]), 1] = 1
    return x


@pytest.mark.parametrize("name", ["float8_e4m3fn", "int4"])
@pytest.mark.parametrize(
    "move",
    [
        lambda xp, x: x.T[::-1, 1:],
        lambda xp, x: x[xp.asarray([2, 0, 2])],
        lambda xp, x: x[:0],
        lambda xp, x: xp.concat([x, xp.ones_like(x), x[:1]]),
        lambda xp, x: xp.where(xp.arange(4) > 1, x, xp.roll(x, 1)),
        lambda xp, x: xp.pad(x, ((1, 0), (0, 2))),
        lambda xp, x: xp.tril(x),
        written,
    ],
)
def test_they_move_as_other_dtypes_do(name, move):
    values = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
    moved = move(tarry, tarry.astype(tarry.asarray(values), name))
    assert_same(tarry.astype(moved, tarry.float32), move(np, values))
    assert_same(move(tarry, tarry.asarray(values.astype(name))), move(np, values).astype(name))


def tensor_functions():
    """Those that give a tensor. The ones that come from the tables of ops have no annotations."""
    for module in (tarry, tarry.nn):
        for name, function in vars(module).items():
            if name.startswith("_") or name in ("bitcast", "empty_like") or isinstance(function, type):
                continue
            operands = getattr(function, "__text_signature__", None) or ""
            if operands.startswith("(x") or "-> tarry.Tensor" in (function.__doc__ or ""):
                yield name, function


@pytest.mark.parametrize("name", ["float8_e4m3fnuz", "float4_e2m1fn", "int4", "uint2"])
def test_every_function_is_right_or_asks_for_astype(name):
    x = tarry.asarray([[1, 0], [3, 2 if name == "uint2" else -2]], name)
    wide = tarry.astype(x, tarry.float32 if name in FLOATS else tarry.int8)
    refused = 0
    for (function_name, function), count in itertools.product(tensor_functions(), (1, 2)):
        try:
            expected = function(*[wide] * count)
        except (TypeError, ValueError, IndexError):
            continue
        try:
            found = function(*[x] * count)
        except TypeError as error:
            assert "astype" in str(error), function_name
            refused += 1
            continue
        assert found.tolist() == tarry.astype(expected, found.dtype).tolist(), function_name
    assert refused > 100


def test_they_are_never_converted_unasked():
    x = tarry.ones(2, tarry.int4)
    wide = tarry.ones(2)
    for use in (
        lambda: x + wide,
        lambda: x * 0.5,
        lambda: x == 1,
        lambda: wide[x],
        lambda: tarry.concat([x, wide]),
    ):
        with pytest.raises(TypeError, match=r"int4.*astype"):
            use()
    assert tarry.can_cast(tarry.int4, tarry.int4) and not tarry.can_cast(tarry.int4, tarry.int8)


def test_gradients_pass_through_unrounded():
    x = tarry.asarray([0.3, 1.1, -7.0], requires_grad=True)
    stored = tarry.astype(x, tarry.float8_e4m3fn)[::-1]
    y = tarry.astype(tarry.concat([stored, stored]), tarry.float32)
    tarry.sum(y * y * 2.0**-20).backward()
    assert (x.grad * 2.0**20).tolist() == [4 * 0.3125, 4 * 1.125, 4 * -7.0]

    leaf = tarry.asarray([1.0, 2.0], tarry.float8_e5m2, requires_grad=True)
    for _ in range(2):
        tarry.sum(tarry.astype(leaf, tarry.float32) * 2.0**-30).backward()
    assert (leaf.grad.dtype, leaf.grad.tolist()) == (tarry.float32, [2.0**-29] * 2)


def test_capture_on_several_threads():
    halve = tarry.capture(lambda x: tarry.astype(tarry.astype(x, tarry.float32) / 2, x.dtype))
    values = every_value("float8_e5m2")
    results = []
    threads = [
        threading.Thread(target=lambda: results.extend(halve(tarry.asarray(values)) for _ in range(3)))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 9
    for result in results:
        assert_same(result, (values.astype(np.float32) / 2).astype(values.dtype))


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_goes_to_and_from_torch_and_safetensors(name, tmp_path):
    values = every_value(name)
    theirs = torch.from_dlpack(tarry.asarray(values))
    assert theirs.dtype == getattr(torch, name)
    np.testing.assert_array_equal(theirs.float().numpy(), values.astype(np.float32))
    assert_same(tarry.from_dlpack(theirs), values)

    path = tmp_path / "weights.safetensors"
    tarry.save(path, {"w": tarry.asarray(values)})
    assert_same(tarry.load(path)["w"], values)
    ((_, entry),) = safetensors.deserialize(path.read_bytes())
    assert bytes(entry["data"]) == values.tobytes()
    safetensors.torch.save_file({"w": theirs}, path)
    assert_same(tarry.load(path)["w"], values)


def test_formats_that_cannot_hold_them_say_so(tmp_path):
    x = tarry.ones(2, tarry.int4)
    for suffix in ("safetensors", "npz", "gguf"):
        with pytest.raises(TypeError, match="int4"):
            tarry.save(tmp_path / f"x.{suffix}", {"x": x})
    with pytest.raises((TypeError, BufferError), match="int4"):
        x.__dlpack__()


@pytest.mark.parametrize("name", ["float8_e5m2", "float6_e2m3fn", "int2"])
def test_pickles_and_numpy_scalars(name):
    values = every_value(name)
    assert_same(pickle.loads(pickle.dumps(tarry.asarray(values))), values)
    assert_same(tarry.asarray(values[3]), np.asarray(values[3]))
    assert_same(tarry.asarray(values[::-2], copy=False), values[::-2])


def test_printing():
    assert repr(tarry.asarray([-8, 7], tarry.int4)) == "tensor([-8,  7], shape=[2], dtype=int4)"
    assert "[0.3125,    nan]" in repr(tarry.asarray([0.3, 500], tarry.float8_e4m3fn))


def test_a_trace_runs_again_and_cannot_compute_with_them(tmp_path):
    weights, scales = tarry.asarray(every_value("int4")), tarry.asarray(every_value("float4_e2m1fn"))
    with tarry.Profile() as profile:
        product = tarry.astype(weights, tarry.float32) * tarry.astype(scales, tarry.float32)
        tarry.eval(tarry.astype(product, tarry.float8_e5m2))
    path = tmp_path / "trace"
    profile.save_trace(path)
    loaded = tarry.Profile.load(path)
    assert "float8_e5m2[16]" in loaded.report(0).text()
    assert loaded.compare(0, seconds=0).identical

    path.write_text(path.read_text().replace('"int8"', '"int4"'))
    with pytest.raises(OSError, match="not defined on its dtype"):
        tarry.Profile.load(path)
