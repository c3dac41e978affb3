"""Weight files as users have them: all of a file is loaded, and all of it is saved."""

import copy
import errno
import json
import os
import pickle
import shutil
import struct
import weakref
import zipfile

import gguf
import numpy as np
import pytest
import safetensors.numpy
import tarry

Type = gguf.GGMLQuantizationType
Value = gguf.GGUFValueType
ONES = np.ones(3, np.float32)


def blocks_of(kind):
    """Any bytes are blocks. Without bit 6 in the odd ones, every float16 among them is finite."""
    blocks = np.random.default_rng(kind).integers(0, 256, (3, 2 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    blocks[..., 1::2] &= 0xBF
    return blocks


def write_gguf(path, kinds=(Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q6_K), alignment=None, **splitting):
    writer = gguf.GGUFWriter(path, "test", **splitting)
    if alignment:
        writer.add_custom_alignment(alignment)
    for kind in set(Value) - {Value.STRING, Value.ARRAY}:
        writer.add_key_value(kind.name, 1, kind)
        writer.add_key_value(f"{kind.name}s", [0, 1], Value.ARRAY, kind)
    writer.add_uint64("huge", 2**64 - 1)
    writer.add_float32("eps", 1e-5)
    writer.add_array("tokens", ["é".encode(), b"\xff\x00", b""])
    writer.add_array("nested", [[[1], [2, 3]], [["a"]], [0.5]])
    writer.add_tensor("norm", ONES)
    for kind in kinds:
        writer.add_tensor(kind.name, blocks_of(kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def contents(path):
    """The bytes of each setting, and each tensor's type, shape and bytes, as the gguf library finds them."""
    reader = gguf.GGUFReader(path)
    settings = {key: b"".join(map(bytes, field.parts)) for key, field in reader.fields.items()}
    return settings, {t.name: (t.tensor_type, list(t.shape), t.data.tobytes()) for t in reader.tensors}


def test_every_tensor_of_a_gguf_file_is_there_by_name(tmp_path):
    archive = tarry.load(write_gguf(tmp_path / "a.gguf"))
    assert set(archive) == {"norm", "Q8_0", "Q4_0", "Q4_1", "Q6_K"}
    assert archive.quantized == {"Q8_0": archive["Q8_0"], "Q4_0": archive["Q4_0"]}
    np.testing.assert_array_equal(archive["Q4_0"].to_blocks(), blocks_of(Type.Q4_0))
    assert archive.metadata["nested"] == [[[1], [2, 3]], [["a"]], [0.5]]
    assert archive.metadata["huge"] == 2**64 - 1
    tokens = [token.encode(errors="surrogateescape") for token in archive.metadata["tokens"]]
    assert tokens == ["é".encode(), b"\xff\x00", b""]


@pytest.mark.parametrize("alignment", [None, 256])
@pytest.mark.parametrize(
    "carry",
    [
        lambda archive: archive,
        lambda archive: archive.copy(),
        lambda archive: archive | {"norm": ONES},
        lambda archive: pickle.loads(pickle.dumps(archive)),
        copy.deepcopy,
    ],
)
def test_a_gguf_file_is_saved_as_it_was_loaded(tmp_path, carry, alignment):
    source = write_gguf(tmp_path / "a.gguf", alignment=alignment)
    tarry.save(tmp_path / "b.gguf", carry(tarry.load(source)))
    assert contents(tmp_path / "b.gguf") == contents(source)


def test_changes_to_a_gguf_file_are_saved(tmp_path):
    path = write_gguf(tmp_path / "a.gguf")
    archive = tarry.load(path)
    archive["Q6_K"][0, 0] = 0.125
    archive["norm"] = tarry.quantize(tarry.ones(32), "Q8_0")
    new = {"count": 5, "below": -5, "rate": 0.1, "half": np.float32(0.5), "ids": np.arange(2), "none": []}
    archive.metadata.update(new, UINT16=9, FLOAT32=10000)
    tarry.save(path, archive)

    fields, tensors = gguf.GGUFReader(path).fields, contents(path)[1]
    assert [tensors[name][0] for name in ("Q6_K", "Q4_1", "norm")] == [Type.F32, Type.Q4_1, Type.Q8_0]
    np.testing.assert_array_equal(tarry.load(path)["Q6_K"], archive["Q6_K"])
    expected = {
        "count": (Value.UINT32, 5),
        "below": (Value.INT32, -5),
        "rate": (Value.FLOAT64, 0.1),
        "half": (Value.FLOAT32, 0.5),
        "ids": (Value.INT32, [0, 1]),
        "UINT16": (Value.UINT16, 9),
        "FLOAT32": (Value.FLOAT32, 10000),
    }
    assert {key: (fields[key].types[-1], fields[key].contents()) for key in expected} == expected
    assert tarry.load(path).metadata["none"] == []


def test_metadata_keeps_its_types_beside_other_tensors(tmp_path):
    source = write_gguf(tmp_path / "a.gguf", kinds=[])
    tarry.save(tmp_path / "b.gguf", {"norm": ONES}, metadata=tarry.load(source).metadata)
    assert contents(tmp_path / "b.gguf") == contents(source)


@pytest.mark.parametrize(
    ("value", "error"),
    [(256, ValueError), (0.5, ValueError), ([1, "a"], ValueError), (2**64, OverflowError), ({}, TypeError)],
)
def test_metadata_that_does_not_fit_is_refused_by_name(tmp_path, value, error):
    archive = tarry.load(write_gguf(tmp_path / "a.gguf"))
    archive.metadata["UINT8"] = value
    with pytest.raises(error, match="UINT8"):
        tarry.save(tmp_path / "b.gguf", archive)


@pytest.mark.parametrize("name", ["b.safetensors", "b.safetensors.index.json", "b.npz"])
def test_another_format_refuses_what_it_would_drop(tmp_path, name):
    archive = tarry.load(write_gguf(tmp_path / "a.gguf"))
    with pytest.raises(TypeError, match=r"Q4_0.* is quantised"):
        tarry.save(tmp_path / name, archive)
    archive.update({key: tarry.dequantize(blocks) for key, blocks in archive.quantized.items()})
    with pytest.raises(TypeError, match="metadata"):
        tarry.save(tmp_path / name, archive)
    assert os.listdir(tmp_path) == ["a.gguf"]
    tarry.save(tmp_path / name, archive, metadata={})
    assert set(tarry.load(tmp_path / name)) == set(archive)


def test_safetensors_metadata_is_kept(tmp_path):
    safetensors.numpy.save_file({"w": ONES}, tmp_path / "a.safetensors", {"format": "pt", "step": "3"})
    archive = tarry.load(tmp_path / "a.safetensors")
    for name in ("b.safetensors", "b.safetensors.index.json", "b.gguf"):
        tarry.save(tmp_path / name, archive)
        assert tarry.load(tmp_path / name).metadata == {"format": "pt", "step": "3"}
    with pytest.raises(ValueError, match="step"):
        tarry.save(tmp_path / "b.npz", archive)
    del archive.metadata["step"]
    tarry.save(tmp_path / "b.npz", archive)
    assert np.load(tmp_path / "b.npz")["w"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_gguf_loads_whole(tmp_path, small_first_shard):
    whole = write_gguf(tmp_path / "whole.gguf")
    folder = tmp_path / "parts"
    folder.mkdir()
    write_gguf(folder / "m.gguf", split_max_tensors=2, small_first_shard=small_first_shard)
    parts = sorted(folder.iterdir())
    for path in (parts[0], parts[-1], folder):
        tarry.save(tmp_path / "merged.gguf", tarry.load(path))
        assert contents(tmp_path / "merged.gguf") == contents(whole)

    with pytest.raises(OSError, match=f"one of {len(parts)} parts"):
        tarry.load(shutil.copy(parts[0], tmp_path / "renamed.gguf"))
    shutil.copy(parts[0], parts[1])
    with pytest.raises(OSError, match="part 2 of"):
        tarry.load(parts[0])
    parts[1].unlink()
    with pytest.raises(FileNotFoundError, match=parts[1].name):
        tarry.load(parts[0])


@pytest.mark.parametrize("suffix", [".safetensors", ".safetensors.index.json", ".npy", ".npz", ".gguf"])
@pytest.mark.parametrize("name", ["sha256-0123abcd", "model.bin", "wrong.npy"])
def test_the_contents_choose_the_format(tmp_path, suffix, name):
    tarry.save(tmp_path / f"a{suffix}", ONES)
    assert tarry.load((tmp_path / f"a{suffix}").rename(tmp_path / name))["arr_0"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("length", [0x7B, 0x4B50, 0x207B])
def test_a_header_length_is_not_taken_for_another_format(tmp_path, length):
    (tmp_path / "blob").write_bytes(struct.pack("<Q", length) + b'{"__metadata__":{"a":"b"}}'.ljust(length))
    assert tarry.load(tmp_path / "blob").metadata == {"a": "b"}


@pytest.mark.parametrize(
    "name",
    [
        "diffusion_pytorch_model.safetensors",
        "diffusion_pytorch_model.safetensors.index.json",
        "adapter_model.safetensors",
        "tiny.Q8_0.gguf",
    ],
)
def test_a_folder_gives_its_only_model(tmp_path, name):
    tarry.save(tmp_path / name, {"a": ONES, "b": ONES}, shard_bytes=1)
    for clutter in ("config.json", "README.md", f"._{name}"):
        (tmp_path / clutter).write_text("{}")
    assert set(tarry.load(tmp_path)) == {"a", "b"}
    tarry.save(tmp_path / "other.gguf", ONES)
    with pytest.raises(OSError, match=r"several models.*other.gguf"):
        tarry.load(tmp_path)


def test_a_shard_does_not_stand_for_its_folder(tmp_path):
    with pytest.raises(OSError, match="no safetensors or GGUF file"):
        tarry.load(tmp_path)
    tarry.save(tmp_path / "model-00001-of-00002.safetensors", ONES)
    with pytest.raises(OSError, match="no index"):
        tarry.load(tmp_path)


def test_another_programs_shards_never_lose_to_an_older_file(tmp_path):
    tarry.save(tmp_path / "model.safetensors", {"w": 0 * ONES})
    safetensors.numpy.save_file({"w": ONES}, tmp_path / "shard.safetensors")
    (tmp_path / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"w": "shard.safetensors"}})
    )
    with pytest.raises(OSError, match="saved last"):
        tarry.load(tmp_path)
    tarry.save(tmp_path / "model.safetensors", {"w": 2 * ONES})
    assert tarry.load(tmp_path)["w"].tolist() == [2, 2, 2]


def write_odd_safetensors(path, dtype, shape):
    header = {
        "norm": {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]},
        "odd": {"dtype": dtype, "shape": shape, "data_offsets": [12, 14]},
    }
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + ONES.tobytes() + b"\1\2")


def write_odd_npz(path, odd):
    with path.open("wb") as file:
        np.savez(file, norm=ONES, **({} if isinstance(odd, str) else {"odd": odd}))
    if isinstance(odd, str):
        with zipfile.ZipFile(path, "a") as file:
            file.writestr("odd", odd)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: write_odd_safetensors(path, "F6_E2M3", [2]), "F6_E2M3"),
        (lambda path: write_odd_safetensors(path, "U8", [1] * 8 + [2]), "9 dimensions"),
        (lambda path: write_odd_npz(path, np.array(["a", "bc"])), "<U2"),
        (lambda path: write_odd_npz(path, np.array([], "U1")), "<U1"),
        (lambda path: write_odd_npz(path, np.array({"a": 1})), "pickled"),
        (
            lambda path: write_odd_npz(path, np.zeros(2, [("a]", "f4", (2,)), ("b", [("c", "i1")])])),
            "structured",
        ),
        (lambda path: write_odd_npz(path, "A README."), "not a NumPy array"),
        (lambda path: write_gguf(path, kinds=[Type.Q4_K]), "Q4_K"),
    ],
)
def test_a_tensor_that_tarry_lacks_fails_only_when_it_is_used(tmp_path, write, cause):
    write(tmp_path / "blob")
    archive = tarry.load(tmp_path / "blob")
    assert archive["norm"].tolist() == [1, 1, 1]
    (name,) = set(archive) - {"norm"}
    assert name in repr(archive)
    for use in (archive[name].tolist, lambda: tarry.save(tmp_path / "b.gguf", archive)):
        with pytest.raises(OSError, match=f'blob.*"{name}".*{cause}'):
            use()
    del archive[name]
    tarry.save(tmp_path / "b.gguf", archive)
    assert set(tarry.load(tmp_path / "b.gguf")) == {"norm"}


def test_a_pytorch_checkpoint_is_not_taken_for_an_npz(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.bin", "w") as file:
        file.writestr("model/data.pkl", pickle.dumps({}))
    with pytest.raises(OSError, match="no NumPy array"):
        tarry.load(tmp_path / "model.bin")


@pytest.mark.parametrize("code", [errno.ENOENT, errno.EACCES])
def test_the_cause_chooses_the_exception(tmp_path, code):
    path = tmp_path / f"{os.strerror(code)}.safetensors"
    with pytest.raises(FileNotFoundError) as missing:
        tarry.load(path)
    path.write_bytes(b"damaged")
    with pytest.raises(OSError, match="cannot hold a header") as damaged:
        tarry.load(path)
    assert (missing.value.errno, type(damaged.value)) == (errno.ENOENT, OSError)


def test_copying_over_a_loaded_file_changes_nothing(tmp_path):
    path = write_gguf(tmp_path / "a.gguf")
    archive = tarry.load(path)
    path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(archive["Q8_0"].to_blocks(), blocks_of(Type.Q8_0))
    os.truncate(path, 0)
    np.testing.assert_array_equal(archive["Q6_K"], gguf.dequantize(blocks_of(Type.Q6_K), Type.Q6_K))


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_0])
@pytest.mark.parametrize("rows", [0, 3])
def test_a_quantised_tensor_is_pickled_copied_and_weakly_referred_to(kind, rows):
    blocks = blocks_of(kind)[:rows]
    weight = tarry.QuantizedTensor(blocks, kind.name)
    pickled = [pickle.loads(pickle.dumps(weight, protocol)) for protocol in (0, pickle.HIGHEST_PROTOCOL)]
    for twin in (*pickled, copy.copy(weight), copy.deepcopy(weight)):
        assert (twin.format, twin.shape) == (kind.name, (rows, 64))
        np.testing.assert_array_equal(twin.to_blocks(), blocks)
    reference = weakref.ref(weight)
    assert reference() is weight
    del weight
    assert reference() is None
