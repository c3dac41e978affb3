"""Reading ONNX files: each way to store a tensor, external data, damage and limits."""

import os
import resource
import struct

import numpy as np
import onnx
import pytest
import tarry
from onnx import TensorProto, helper, numpy_helper
from onnx_models import build, load, opsets, parse, run

HELD_TYPES = [
    name
    for name in TensorProto.DataType.DESCRIPTOR.values_by_name
    if name not in ("UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128")
]
# A tensor of up to 256 elements stays on the host, and the reader's window is 16 KiB.
SIZES = [0, 1, 7, 257, 20_001]


def giving(*tensors, sparse=()):
    """A model whose outputs are its initializers."""
    names = [each.name for each in tensors] + [each.values.name for each in sparse]
    outputs = list(map(helper.make_empty_tensor_value_info, names))
    graph = helper.make_graph([], "g", [], outputs, tensors, sparse_initializer=sparse)
    return helper.make_model(graph, opset_imports=opsets(21))


def outputs_of(source, **options):
    return [each.numpy() for each in tarry.onnx.load(source, **options)({}).values()]


def assert_identical(found, expected):
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


def refusal(source):
    with pytest.raises(OSError) as caught:
        tarry.onnx.load(source.SerializeToString() if isinstance(source, onnx.ModelProto) else source)
    return str(caught.value)


# Protocol buffers by hand, for what the onnx package does not write.


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    return varint(number << 3) + varint(value)


def model_around(graph):
    return field(1, 10) + field(7, graph) + field(8, field(2, 21))


def giving_encoded(tensor):
    return model_around(field(5, tensor + field(8, b"w")) + field(12, field(1, b"w")))


def giving_attribute(attribute):
    return model_around(
        field(1, field(2, b"y") + field(4, b"Constant") + field(5, attribute)) + field(12, field(1, b"y"))
    )


def sample(type_name, size):
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(type_name))
    random = np.random.default_rng(size)
    if "INT" in type_name:
        return random.integers(-(2**63), 2**63, size).astype(f"i{dtype.itemsize}").astype(dtype)
    if type_name == "FLOAT8E8M0":
        return (2.0 ** random.integers(-9, 9, size)).astype(dtype)
    return random.uniform(-6, 6, size).round(0 if type_name == "BOOL" else 3).astype(dtype)


@pytest.mark.parametrize("type_name", HELD_TYPES)
def test_every_type_raw_typed_and_external(type_name, tmp_path):
    arrays = [sample(type_name, size) for size in SIZES]
    raw = [numpy_helper.from_array(x, f"raw{x.size}") for x in arrays]
    typed = [helper.make_tensor(f"typed{x.size}", raw[0].data_type, x.shape, x) for x in arrays]
    assert not any(each.HasField("raw_data") for each in typed)
    model = giving(*raw, *typed)
    content = model.SerializeToString()
    (tmp_path / "whole.onnx").write_bytes(content)
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, size_threshold=0)
    for source in (content, tmp_path / "whole.onnx", tmp_path / "split.onnx"):
        for copy in (True, False):
            for found, expected in zip(outputs_of(source, copy=copy), arrays * 2, strict=True):
                assert_identical(found, expected)


def test_weights_of_several_megabytes_at_every_alignment(tmp_path):
    x = np.arange(1_200_001, dtype=np.float32)
    onnx.save(giving(*(numpy_helper.from_array(x + n, "w" * n) for n in range(1, 5))), tmp_path / "m.onnx")
    for source, copy in [
        (tmp_path / "m.onnx", True),
        (tmp_path / "m.onnx", False),
        ((tmp_path / "m.onnx").read_bytes(), True),
    ]:
        for n, found in enumerate(outputs_of(source, copy=copy), 1):
            assert_identical(found, x + n)


@pytest.mark.parametrize("copies", [1, 100])
def test_any_bool_but_zero_is_true(copies):
    raw = TensorProto(
        name="raw", data_type=TensorProto.BOOL, dims=[4 * copies], raw_data=b"\0\1\2\xff" * copies
    )
    typed = TensorProto(
        name="typed", data_type=TensorProto.BOOL, dims=[4 * copies], int32_data=[0, 1, 256, -1] * copies
    )
    for found in run(giving(raw, typed), {}):
        assert found.tobytes() == b"\0\1\1\1" * copies


def test_repeated_fields_packed_unpacked_and_mixed():
    packed_dims, unpacked_dims = field(1, varint(1) + varint(3)), field(1, 1) + field(1, 3)
    floats = field(4, 1.5) + field(4, struct.pack("<2f", 2.5, -3))
    doubles = varint(10 << 3 | 1) + struct.pack("<d", 1.5) + field(10, struct.pack("<2d", 2.5, -3))
    for dims in (packed_dims, unpacked_dims):
        for element_type, data in [(TensorProto.FLOAT, floats), (TensorProto.DOUBLE, doubles)]:
            assert outputs_of(giving_encoded(data + dims + field(2, element_type)))[0].tolist() == [
                [1.5, 2.5, -3]
            ]
        for element_type, number in [(TensorProto.INT64, 7), (TensorProto.INT16, 5)]:
            data = field(number, varint(-1) + varint(300)) + field(number, -7)
            assert outputs_of(giving_encoded(dims + data + field(2, element_type)))[0].tolist() == [
                [-1, 300, -7]
            ]

    ints = field(1, b"value_ints") + field(8, 4) + field(8, varint(-5) + varint(6)) + field(20, 7)
    assert outputs_of(giving_attribute(ints))[0].tolist() == [4, -5, 6]
    floats = field(1, b"value_floats") + field(7, struct.pack("<2f", 1, 2)) + field(7, 0.5) + field(20, 6)
    assert outputs_of(giving_attribute(floats))[0].tolist() == [1, 2, 0.5]


def test_an_attribute_may_leave_out_its_type_or_a_zero():
    assert outputs_of(giving_attribute(field(1, b"value_int") + field(3, 9)))[0] == 9
    assert outputs_of(giving_attribute(field(1, b"value_int") + field(20, 2)))[0] == 0


def test_unknown_fields_are_skipped():
    unknown = field(90, 1) + field(91, b"\xff" * 50_000) + field(92, 1.0)
    tensor = unknown + field(2, TensorProto.FLOAT) + field(4, 2.0)
    assert outputs_of(giving_encoded(tensor) + unknown)[0] == 2


def test_ports_metadata_and_the_default_domain_spelt_out():
    model = parse("g (float[batch, 3, ?, 5] x) => (y) { y = Relu(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_value = -1
    model.graph.node[0].domain = model.opset_import[0].domain = "ai.onnx"
    helper.set_model_props(model, {"author": "someone"})
    loaded = load(model)
    assert [(port.name, port.dtype) for port in loaded.inputs] == [("x", tarry.float32)]
    assert loaded.inputs[0].shape[:2] == ("batch", 3)
    assert not any(loaded.inputs[0].shape[2:])
    assert loaded.metadata == {"author": "someone"}


def sparse(values, indices, shape, name="s"):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32(values), name), numpy_helper.from_array(np.int64(indices)), shape
    )


@pytest.mark.parametrize("columns", [4, 400])
def test_sparse_tensors(columns):
    expected = np.zeros((3, columns), np.float32)
    expected[0, 1], expected[2, 3] = 5, 7
    flat = sparse([5, 7], [1, 2 * columns + 3], expected.shape, "flat")
    by_axis = sparse([5, 7], [[0, 1], [2, 3]], expected.shape, "by_axis")
    found = run(giving(sparse=[flat, by_axis, sparse([], [], [2], "none")]), {})
    assert_identical(found[0], expected)
    assert_identical(found[1], expected)
    assert found[2].tolist() == [0, 0]
    assert_identical(
        run(build([helper.make_node("Constant", [], ["y"], sparse_value=flat)], {}), {})[0], expected
    )


@pytest.mark.parametrize(
    ("tensor", "problem"),
    [
        (sparse([1], [6], [2, 3]), "index 6, which is outside"),
        (sparse([1], [-1], [2, 3]), "index -1, which is outside"),
        (sparse([1], [[0, 3]], [2, 3]), "index 3, which is outside"),
        (sparse([1, 2], [0], [2, 3]), "must be signed integers of shape"),
        (sparse([[1]], [0], [2, 3]), "must have one axis"),
        (sparse([1], [0], [-2, 3]), "impossible shape"),
        (sparse([1], [0], [2**40]), "the limit is 1024 elements for each value"),
    ],
)
def test_bad_sparse_tensors(tensor, problem):
    assert problem in refusal(giving(sparse=[tensor]))


def test_sparse_tensors_share_their_allowance():
    assert "the limit is" in refusal(giving(sparse=[sparse([1], [0], [2**20], f"s{n}") for n in range(20)]))


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "takes 12 bytes, but it has 8"),
        ({"dims": [1], "raw_data": bytes(8)}, "takes 4 bytes, but it has 8"),
        ({"dims": [3], "float_data": [1, 2]}, "too few elements"),
        ({"dims": [1], "float_data": [1, 2]}, "too many elements"),
        ({"dims": [2], "int64_data": [1, 2]}, "too few elements"),
        ({"dims": [2**50]}, "too few elements"),
        ({"dims": [-1]}, "impossible shape"),
        ({"dims": [2**40, 2**40, 0]}, "impossible shape"),
        ({"data_type": 0}, "no element type"),
        ({"data_type": TensorProto.INT4, "dims": [5], "raw_data": bytes(2)}, "takes 3 bytes"),
    ],
)
def test_bad_tensors(fields, problem):
    message = refusal(giving(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields)))
    assert 'tensor "w"' in message
    assert problem in message


def test_every_type_that_is_lacking_is_listed():
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    sequence = helper.make_sequence_type_proto(floats)
    model = giving(
        helper.make_tensor("words", TensorProto.STRING, [1], [b"a"]),
        numpy_helper.from_array(np.zeros([1] * 9), "deep"),
        TensorProto(name="future", data_type=99),
    )
    types = [
        helper.make_tensor_type_proto(TensorProto.COMPLEX64, [1]),
        helper.make_sequence_type_proto(sequence),
        helper.make_sequence_type_proto(helper.make_optional_type_proto(floats)),
        helper.make_map_type_proto(TensorProto.INT64, floats),
        helper.make_sparse_tensor_type_proto(TensorProto.FLOAT, [1]),
    ]
    model.graph.input.extend(helper.make_value_info(f"x{n}", each) for n, each in enumerate(types))
    message = refusal(model)
    for lack in (
        "STRING",
        "more than 8 axes",
        "type 99",
        "COMPLEX64",
        "sequences of sequences",
        "optionals inside",
        "maps",
        "sparse inputs",
    ):
        assert lack in message


WEIGHTS = np.arange(1000, dtype=np.float32)


def external(location, name="w", size=WEIGHTS.size, **entries):
    tensor = TensorProto(
        name=name, data_type=TensorProto.FLOAT, dims=[size], data_location=TensorProto.EXTERNAL
    )
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.SerializeToString() if isinstance(content, onnx.ModelProto) else bytes(content))
    return path


@pytest.mark.parametrize("copy", [True, False])
def test_tensors_share_a_file_at_any_offset(copy, tmp_path, monkeypatch):
    write(tmp_path / "data/w.bin", WEIGHTS.tobytes() + b"?" + WEIGHTS.tobytes())
    tensors = [
        external("data/w.bin", "whole"),
        external("data/w.bin", "tied", offset=0, length=4000, checksum="unread"),
        external("./data/w.bin", "unaligned", offset=4001),
        external("data/w.bin", "small", 2, offset=40),
    ]
    write(tmp_path / "m.onnx", giving(*tensors))
    monkeypatch.chdir(tmp_path)
    for found, expected in zip(
        outputs_of("m.onnx", copy=copy), [WEIGHTS] * 3 + [WEIGHTS[10:12]], strict=True
    ):
        assert_identical(found, expected)


@pytest.mark.parametrize("copy", [True, False])
def test_external_data_is_mapped_only_if_asked(copy, tmp_path):
    data = write(tmp_path / "w.bin", WEIGHTS)
    model = tarry.onnx.load(write(tmp_path / "m.onnx", giving(external("w.bin"))), copy=copy)
    with open("/proc/self/maps") as maps:
        assert (str(data) in maps.read()) == (not copy)
    data.unlink()
    assert_identical(model({})["w"].numpy(), WEIGHTS)


def test_a_file_for_each_tensor_needs_few_descriptors(tmp_path):
    for n in range(200):
        write(tmp_path / f"w{n}", WEIGHTS + n)
    path = write(tmp_path / "m.onnx", giving(*(external(f"w{n}", f"w{n}") for n in range(200))))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 64, limits[1]))
    try:
        model = tarry.onnx.load(path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for n, found in enumerate(model({}).values()):
        assert_identical(found.numpy(), WEIGHTS + n)


def test_a_snapshot_of_links_into_a_folder_of_blobs(tmp_path):
    write(tmp_path / "blobs/1a", giving(external("model.onnx_data")))
    write(tmp_path / "blobs/2b", WEIGHTS)
    snapshot = tmp_path / "snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2b")
    assert_identical(outputs_of(snapshot / "model.onnx")[0], WEIGHTS)


def test_a_link_to_a_model_finds_the_data_beside_either(tmp_path):
    write(tmp_path / "store/there", WEIGHTS)
    write(tmp_path / "here", WEIGHTS + 1)
    (tmp_path / "m.onnx").symlink_to(
        write(tmp_path / "store/m.onnx", giving(external("there", "a"), external("here", "b")))
    )
    assert [each[0] for each in outputs_of(tmp_path / "m.onnx")] == [0, 1]


def test_external_data_cannot_leave_the_folder(tmp_path):
    outside = write(tmp_path / "model2/w.bin", WEIGHTS)
    folder = tmp_path / "model"
    inside = write(folder / "w.bin", WEIGHTS)
    (folder / "link").symlink_to(outside)
    (folder / "linked").symlink_to(outside.parent)
    for location in (outside, inside, "../model2/w.bin", "a/../../model2/w.bin", "link", "linked/w.bin"):
        assert "outside the model's folder" in refusal(write(folder / "m.onnx", giving(external(location))))


@pytest.mark.parametrize(
    ("location", "entries", "problem"),
    [
        ("w.bin", {"offset": 4}, "cut short"),
        ("w.bin", {"offset": 2**64 - 1}, "cut short"),
        ("w.bin", {"offset": 2**64}, "has the offset"),
        ("w.bin", {"offset": -4}, 'has the offset "-4"'),
        ("w.bin", {"offset": "0x"}, "has the offset"),
        ("w.bin", {"length": 8}, "has the length 8"),
        ("w.bin", {"size": 2**50}, "cut short"),
        ("", {}, "no valid location"),
        ("w.bin\0", {}, "no valid location"),
        ("missing", {}, 'cannot open the external data "missing"'),
        ("loop", {}, "cannot open the external data"),
        (".", {}, "not a regular file"),
        ("pipe", {}, "not a regular file"),
        ("pointer", {}, "Git LFS"),
    ],
)
def test_bad_external_data(location, entries, problem, tmp_path):
    write(tmp_path / "w.bin", WEIGHTS)
    write(tmp_path / "pointer", b"version https://git-lfs.github.com/spec/v1\n")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    assert problem in refusal(write(tmp_path / "m.onnx", giving(external(location, **entries))))


def test_a_model_in_memory_has_no_external_data():
    assert "must be loaded from its path" in refusal(giving(external("w.bin")))


def test_sharing_has_a_limit(tmp_path):
    write(tmp_path / "w.bin", WEIGHTS)
    tensors = [external("./" * n + "w.bin", f"w{n}") for n in range(65)]
    assert len(outputs_of(write(tmp_path / "m.onnx", giving(*tensors[:64])))) == 64
    assert "more than 64 times" in refusal(write(tmp_path / "m.onnx", giving(*tensors)))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"<!DOCTYPE html>\n<html><body>Not found</body></html>", 'text that starts with "<!DOCTYPE html>'),
        (b"Entry not found", "text that starts with"),
        (b'{"error": "no such model"}', "text that starts with"),
        (b"\x08\0\0\0\0\0\0\0{}      ", "a safetensors file"),
        (b"GGUF\3\0\0\0", "a GGUF file"),
        (b"PK\3\4\0\0", "a zip archive"),
        (b"\x14\0\0\0ORTM\0\0", "ONNX Runtime's own format"),
        (bytes(1000), "the field at byte 0 is not valid"),
        (b"\x08" + b"\xff" * 20 + b"\0", "is not valid"),
        (field(1, 10), "it has no graph"),
        (field(1, 10) + field(7, 1), "the field at byte 2 has the wrong type"),
        (field(1, 10) + b"\x3a" + varint(2**32), "cut short"),
        (field(1, 10) + b"\x3a" + varint(2**64 - 1), "cut short"),
        (model_around(field(1, b"")), "has no operator"),
        (giving_encoded(field(2, 1) + field(4, b"abc")), "ends inside a number"),
        (giving_encoded(field(1, b"\x80")), "has a number that is not valid"),
        (giving_attribute(field(1, b"value") + field(20, 4)), 'attribute "value" has no value'),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_files_that_are_no_models(content, problem, tmp_path):
    assert problem in refusal(content)
    message = refusal(write(tmp_path / "m.onnx", content))
    assert problem in message
    assert "m.onnx" in message


def small_model():
    model = parse("g (float[n] x) => (y) <float[2] w = {1, 2}> { s = Add(x, w) y = Softmax<axis = 0>(s) }")
    del model.opset_import[1:]
    return model.SerializeToString()


def test_a_file_that_is_cut_anywhere(tmp_path):
    content = small_model()
    for size in range(1, len(content)):
        assert "the file is damaged" in refusal(write(tmp_path / "m.onnx", content[:size]))


def test_any_changed_byte_loads_or_is_refused():
    content = small_model()
    refused = 0
    for place in range(len(content)):
        for byte in (0, 1, 0x7F, 0x80, 0xFF):
            try:
                tarry.onnx.load(content[:place] + bytes([byte]) + content[place + 1 :])
            except (OSError, ValueError, TypeError, IndexError):
                refused += 1
    assert len(content) < refused < 5 * len(content)


def nested_ifs(depth):
    constant = helper.make_node("Constant", [], ["y"], value_int=7).SerializeToString()
    output = field(12, field(1, b"y"))
    leaf = graph = field(1, constant) + output
    for _ in range(depth):
        branches = [(b"then_branch", graph), (b"else_branch", leaf)]
        attributes = b"".join(
            field(5, field(1, name) + field(6, each) + field(20, 5)) for name, each in branches
        )
        graph = field(1, field(1, b"c") + field(2, b"y") + field(4, b"If") + attributes) + output
    return model_around(graph + field(5, numpy_helper.from_array(np.array(True), "c").SerializeToString()))


def test_subgraphs_nest_32_deep():
    assert outputs_of(nested_ifs(32))[0] == 7
    for depth in (33, 3000):
        assert "nested more than 32 deep" in refusal(nested_ifs(depth))


def test_a_deep_type_is_not_followed():
    deep = b""
    for _ in range(20_000):
        deep = field(4, field(1, deep))
    assert "sequences of sequences" in refusal(model_around(field(11, field(1, b"x") + field(2, deep))))


def test_limits_on_entries_and_lists():
    assert "more than 4194304 nodes" in refusal(field(8, b"") * (2**22 + 1))
    floats = field(1, b"value_floats") + field(7, bytes(4 * (2**24 + 1)))
    assert "more than 16777216 numbers" in refusal(giving_attribute(floats))


AWKWARD = b'a"b\n\x1b[31m\xff'


def test_names_stay_text_in_errors():
    def adding(*operands):
        node = (
            b"".join(field(1, each) for each in operands)
            + field(2, b"y")
            + field(3, AWKWARD)
            + field(4, b"Add")
        )
        return model_around(
            field(1, node) + field(11, field(1, b"a")) + field(11, field(1, b"b")) + field(12, field(1, b"y"))
        )

    with pytest.raises(ValueError, match="broadcast") as caught:
        tarry.onnx.load(adding(b"a", b"b"))({"a": tarry.zeros(2), "b": tarry.zeros(3)})
    messages = [
        str(caught.value),
        refusal(adding(b"a", AWKWARD)),
        refusal(model_around(field(5, field(8, AWKWARD)))),
        refusal(model_around(field(1, field(4, AWKWARD) + field(7, AWKWARD)))),
    ]
    for message in messages:
        assert "b\\n\\x1b[31m\\xff" in message
        assert "\x1b" not in message
