import json
import os
import subprocess

import gguf
import numpy as np
import pytest
import safetensors.numpy

Type = gguf.GGMLQuantizationType
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
RANDOM = np.random.default_rng(0)


def convert(source, name, *options):
    target = source.parent / name
    subprocess.run([os.environ["TARRY_CONVERT"], source, target, *options], check=True)
    return target


def plain_arrays():
    arrays = {dtype: RANDOM.integers(0, 100, (2, 3, 5)).astype(dtype) for dtype in DTYPES}
    return arrays | {"scalar": np.array(2.5), "empty": np.zeros((4, 0), "f4"), "vector/é": np.arange(7)}


def unusual_arrays():
    arrays = plain_arrays()
    fortran = {f"fortran {name}": array.T for name, array in arrays.items()}
    big = {f"big {name}": array.astype(array.dtype.newbyteorder(">")) for name, array in fortran.items()}
    return arrays | fortran | big | {"large": RANDOM.normal(size=(300, 301))}


def assert_same(found, expected):
    assert set(found) == set(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array.astype(array.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    arrays = unusual_arrays()
    save(tmp_path / "in.npz", **arrays)
    assert_same(np.load(convert(tmp_path / "in.npz", "out.npz")), arrays)
    assert_same(safetensors.numpy.load_file(convert(tmp_path / "in.npz", "out.safetensors")), arrays)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("name", ["scalar", "empty", "vector/é", "big fortran f8"])
def test_npy(tmp_path, version, name):
    array = unusual_arrays()[name]
    with open(tmp_path / "in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_same({name: np.load(convert(tmp_path / "in.npy", "out.npy"))}, {name: array})


def test_safetensors(tmp_path):
    arrays = plain_arrays()
    safetensors.numpy.save_file(arrays, tmp_path / "in.safetensors", metadata={"format": "np"})
    assert_same(np.load(convert(tmp_path / "in.safetensors", "out.npz")), arrays)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_shards(tmp_path, encoding):
    arrays = plain_arrays()
    files = {name: f"part {place}.safetensors" for place, name in enumerate(arrays)}
    for name, file in files.items():
        safetensors.numpy.save_file({name: arrays[name]}, tmp_path / file)
    index = tmp_path / "in.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": files}, indent=2), encoding, newline="\r\n")

    written = json.loads(convert(index, "out.safetensors.index.json").read_text())
    (shard,) = set(written["weight_map"].values())
    assert_same(safetensors.numpy.load_file(tmp_path / shard), arrays)


@pytest.mark.parametrize("alignment", [32, 256])
def test_gguf(tmp_path, alignment):
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "test")
    writer.add_custom_alignment(alignment)
    writer.add_array("words", ["a", "", "é"])
    writer.add_array("scores", [0.5, 1.5])
    writer.add_bool("flag", True)
    expected = {dtype: plain_arrays()[dtype] for dtype in ["i1", "i2", "i4", "i8", "f2", "f4", "f8"]}
    for name, array in expected.items():
        writer.add_tensor(name, array)
    for kind in [Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q6_K]:
        # Any bytes are blocks. Without bit 6 in the odd ones, every float16 among them is finite.
        blocks = RANDOM.integers(0, 256, (2, 3, 2 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        blocks[..., 1::2] &= 0xBF
        writer.add_tensor(kind.name, blocks, raw_dtype=kind)
        expected[kind.name] = gguf.dequantize(blocks, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert_same(np.load(convert(tmp_path / "in.gguf", "out.npz")), expected)


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_0])
def test_quantising_gives_the_bytes_that_ggml_gives(tmp_path, kind):
    values = RANDOM.normal(size=(50, 96)).astype("f4")
    values[0] = 0
    values[1] = np.arange(96) % 32 - 15.5
    values[1, ::32] = 127
    np.save(tmp_path / "in.npy", values)
    found = np.load(convert(tmp_path / "in.npy", "out.npy", kind.name))
    np.testing.assert_array_equal(found, gguf.quantize(values, kind), strict=True)
