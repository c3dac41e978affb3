"""The `tarry` command, on ONNX models."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
import tarry


@pytest.fixture
def write(tmp_path):
    """Saves a graph in ONNX's text. `names` are for its nodes, and `dimensions` renames those."""

    def save(graph, names=(), dimensions=None):
        model = onnx.helper.make_model(
            onnx.parser.parse_graph(graph), opset_imports=[onnx.helper.make_opsetid("", 21)]
        )
        for node, name in zip(model.graph.node, names, strict=False):
            node.name = name
        for port in model.graph.input:
            for axis in port.type.tensor_type.shape.dim:
                if axis.dim_param in (dimensions or {}):
                    axis.dim_param = dimensions[axis.dim_param]
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.fixture
def mlp(write):
    return write(
        """g (float[batch, 32] x, float[32, 32] w) => (y) {
            h = MatMul(x, w)  a = Tanh(h)  b = Neg(a)  y = MatMul(b, w) }""",
        ["/fc1/MatMul", "/act/Tanh", "the sign", "/fc2/MatMul"],
    )


@pytest.fixture
def seeded(command, write, tmp_path):
    """The inputs that the command gives to a model that takes these."""

    def inputs(ports, *options, dimensions=None):
        names = re.findall(r"\] (\w+)", ports)
        nodes = " ".join(f"{name}_ = Identity({name})" for name in names)
        model = write(
            f"g ({ports}) => ({', '.join(name + '_' for name in names)}) {{ {nodes} }}", (), dimensions
        )
        command("run", model, "-o", tmp_path / "out.npz", *options)
        return {name: np.load(tmp_path / "out.npz")[name + "_"] for name in names}

    return inputs


def shapes(arrays):
    return [each.shape for each in arrays.values()]


def test_inputs_from_files(command, mlp, tmp_path):
    random = np.random.default_rng(0)
    x, w = random.random((3, 32), np.float32), random.random((32, 32), np.float32) / 32
    np.save(tmp_path / "x=1.npy", x)
    np.save(tmp_path / "w.npy", w)
    np.savez(tmp_path / "both.npz", x=x, w=w)
    for options in (
        ["--input", f"x={tmp_path}/x=1.npy", "-i", f"w={tmp_path}/w.npy"],
        ["--input", tmp_path / "both.npz"],
    ):
        printed = command("run", *options, mlp, "--output", tmp_path / "out.npz")
        y = np.load(tmp_path / "out.npz")["y"]
        np.testing.assert_allclose(y, -np.tanh(x @ w) @ w, rtol=1e-5)
        place = list(map(int, np.unravel_index(y.argmax(), y.shape)))
        summary = f"mean {y.mean(dtype=float):.5g}, min {y.min():.5g}, max {y.max():.5g} at {place}"
        assert printed.endswith(f"outputs\n  y  float32[3, 32]  {summary}\n")


def test_summaries_and_sequences(command, write, tmp_path):
    model = write(
        """g (float[n] x) => (root, size, list) {
            root = Sqrt(x)  size = Shape(x)  list = SequenceConstruct(x, root) }"""
    )
    np.save(tmp_path / "x.npy", np.float32([4] * 9 + [-1]))
    printed = command("run", model, "-i", tmp_path / "x.npy", "-o", tmp_path / "out.npz")
    assert re.search(r"root +float32\[10\] +all 2, and 1 NaN\n +size +int64\[1\] +\[10\]\n", printed)
    assert set(np.load(tmp_path / "out.npz")) == {"root", "size", "list.0", "list.1"}


def test_seeded_inputs_of_an_encoder(seeded):
    ports = "int64[b, s] input_ids, int64[b, s] attention_mask, int64[b, s] token_type_ids, int32[b] lengths"
    inputs = seeded(ports)
    assert shapes(inputs) == [(1, 16)] * 3 + [(1,)]
    assert [set(each.flat) for each in inputs.values()] == [{0, 1}, {1}, {0}, {16}]
    assert shapes(seeded(ports, "--dim", "b=2", "--dim", "s=5")) == [(2, 5)] * 3 + [(2,)]
    assert shapes(seeded(ports, "--shape", "attention_mask=3x7")) == [(3, 7)] * 3 + [(3,)]


def test_seeded_images_sound_and_settings(seeded):
    ports = """float[batch, num_channels, height, width] a, float16[?, ?, ?, ?] b, uint8[n, ?, ?, 3] c,
        float[n, t] input_values, float[1] speed"""
    inputs = seeded(ports)
    assert shapes(inputs) == [(1, 3, 224, 224)] * 2 + [(1, 224, 224, 3), (1, 16000), (1,)]
    assert 0.9 < inputs["a"].std() < 1.1
    assert (inputs["c"].max(), inputs["speed"]) == (255, 1)


def test_narrow_dtypes_are_seeded_and_summarised(command, write):
    model = write("g (float8e4m3fn[2] a, int4[2] b, bool[2] c) => (x, y) { x = Identity(a) y = Identity(b) }")
    assert re.search(r"x +float8_e4m3fn\[2\] +\[1, 1\]\n +y +int4\[2\] +\[1, 1\]", command("run", model))


def test_the_seed_decides(seeded):
    first, again, other = (seeded("float[64] x", "--seed", seed)["x"] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()


@pytest.mark.parametrize("total", ["total_sequence_length", "past + 1", "s53"])
def test_seeded_inputs_of_a_decoder(seeded, total):
    ports = """int64[b, all] attention_mask, int64[b, new] input_ids, int64[b, new] position_ids,
        float[b, 2, past, 8] past_key, float[b, 2, past, 8] past_value, bool[1] use_cache_branch"""
    step = seeded(ports, dimensions={"all": total})
    assert shapes(step)[:5] == [(1, 17), (1, 1), (1, 1), (1, 2, 16, 8), (1, 2, 16, 8)]
    assert (step["position_ids"], step["use_cache_branch"]) == (16, True)
    prompt = seeded(ports, "--dim", "past=0", "--dim", "new=3", dimensions={"all": total})
    assert shapes(prompt)[:4] == [(1, 3), (1, 3), (1, 3), (1, 2, 0, 8)]
    assert (prompt["position_ids"].tolist(), prompt["use_cache_branch"]) == ([[0, 1, 2]], False)


def test_the_size_of_a_caches_heads(seeded, tmp_path):
    for config, size in [('{"model": {"decoder": {"head_size": 24}}}', 24), ("{", 64), ('{"model": 1}', 64)]:
        (tmp_path / "genai_config.json").write_text(config)
        assert shapes(seeded("float[b, 2, past, kv_cache_dim] past_key")) == [(1, 2, 16, size)]


def test_a_dimension_that_is_a_formula(seeded):
    assert shapes(seeded("float[n] a, float[m] b", "--dim", "n=5", dimensions={"m": "2*n + 1"})) == [
        (5,),
        (11,),
    ]


def test_an_input_with_a_default_keeps_it(command, write):
    model = write("g (float[2] x) => (y) <float[2] x = {3, 4}> { y = Neg(x) }")
    assert "[-3, -4]" in command("run", model)
    assert "[-1, -1]" in command("run", model, "--shape", "x=2")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--dim", "rows=2"], "no dimension rows; they have batch"),
        (["--dim", "batch"], "is not like batch=4"),
        (["--dim", "batch=-1"], '"-1" is not a size'),
        (["--shape", "z=1"], "no input z; it has x, w"),
        (["--shape", "x=1xx2"], '"" is not a size'),
        (["--shape", "x=2"], "must have 2 axes"),
        (["--shape", "x=2x5"], "(at /fc1/MatMul)"),
        (["--shape", "x=1x32", "--shape", "x=2x32"], "is given the shapes"),
        (["--input", "z=a.npy"], "no input z"),
        (["--input", "x=missing.npy"], "missing.npy"),
    ],
)
def test_bad_options(command, mlp, options, problem):
    assert problem in command("run", mlp, *options, status=1)


def test_bad_files(command, mlp, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(2))
    assert "say which input" in command("run", mlp, "-i", tmp_path / "x.npy", status=1)
    for action in ("run", "report", "timeline"):
        assert "would replace the model" in command(action, mlp, "-o", mlp, status=1)
    assert "are for an ONNX model" in command("show", tmp_path / "a.trace", "--dim", "n=1", status=1)
    mlp.write_text("<html>Not found</html>")
    for action in ("run", "bench", "report"):
        assert "not an ONNX model" in command(action, mlp, status=1)


def test_bench(command, mlp):
    result = json.loads(command("bench", mlp, "--seconds", 0, "--json", "--dim", "batch=64"))
    comparison = result["comparison"]
    assert result["load_seconds"] > 0
    assert comparison["agree"]
    assert comparison["fused"]["launches"] == 2
    assert comparison["unfused"]["launches"] >= 4
    assert re.search(r"loaded in .* ms\n(.*\n)+fused is .* as fast", command("bench", mlp, "--seconds", 0))


def test_a_precision_is_reported_against_float32(command, write):
    model = write("g (float[batch, 2] x) => (y) <float[2, 2] w = {1.001, 2, 3, 0.4}> { y = MatMul(x, w) }")
    assert "relative error" not in command("run", model)
    assert re.search(r"relative error.*\ny +\d.*\nint8 takes", command("run", model, "--precision", "int8"))
    result = json.loads(command("bench", model, "--precision", "bfloat16", "--seconds", 0, "--json"))
    report = result["against_float32"]
    assert (report["precision"], report["reference_precision"]) == ("bfloat16", "float32")
    assert 0 < report["outputs"][0]["relative"] < 0.02
    assert report["seconds"] > 0


def test_a_node_stands_in_for_a_line(command, mlp):
    model = mlp.rename(mlp.with_name("blob"))  # It is known by its content too.
    assert re.search(r"Tanh +/act/Tanh\n", command("report", model))
    ops = json.loads(command("report", model, "--format", "json"))["ops"]
    assert {(op["file"], op["line"]) for op in ops if op["primitive"] == "tanh"} == {("/act/Tanh", -1)}
    assert re.match(r"/fc[12]/MatMul made the slowest kernel", command("slowest", model))
    assert "are fused" in command("why-split", model, "/fc1/MatMul", "the sign", "--dim", "batch=64")
    assert "goes through memory" in command(
        "why-split", model, "/fc1/MatMul", "/fc2/MatMul", "--dim", "batch=64"
    )
    assert "needed a new plan" in command("why-compiled", model)
    assert json.loads(command("timeline", model))["traceEvents"]
    assert "__global__" in command("report", model, "--target", "cuda:sm_90", "--sources")


def test_a_trace_keeps_the_names_of_nodes(command, mlp, tmp_path):
    model = tarry.onnx.load(mlp)
    with tarry.Profile() as profile:
        tarry.eval(model({"x": tarry.ones((64, 32)), "w": tarry.eye(32)})["y"])
    assert any(re.search(r" at /fc2/MatMul[, ]", repr(kernel)) for kernel in profile.kernels())
    profile.save_trace(tmp_path / "model.trace")
    assert command("report", tmp_path / "model.trace") == profile.report().text()


def test_layers_fold_though_their_names_differ(command, write):
    layers = " ".join(f"h{n} = MatMul(x{n}, w) x{n + 1} = Tanh(h{n})" for n in range(12))
    model = write(f"g (float[64, 64] x0, float[64, 64] w) => (x12) {{ {layers} }}")
    assert " again, " in command("report", model)
    assert len(json.loads(command("show", model, "--json"))["kernels"]) == 12


def test_awkward_names_stay_text(command, write, awkward_name):
    model = write("g (float[9] xxxx) => (y) { y = Exp(xxxx) }", [awkward_name + "\nxxxx"])
    model.write_bytes(model.read_bytes().replace(b"xxxx", b"\xff\x1b\n!"))
    printed = [command(action, model) for action in ("run", "report", "show", "slowest")]
    dot = command("report", model, "--format", "dot")
    for text in printed:
        assert "\\xff\\x1b\\n!" in text
    assert "\x1b" not in "".join([*printed, dot])
    subprocess.run(["dot", "-Tsvg"], input=dot, text=True, check=True, capture_output=True)
    assert any(
        awkward_name in op["file"] for op in json.loads(command("report", model, "--format", "json"))["ops"]
    )
    assert "<img" not in command("report", model, "--format", "html")
