"""The Llama example on small files, against the model written out in NumPy."""

import json
import os
import subprocess

import gguf
import numpy as np
import pytest
import safetensors.numpy

WIDTH, INNER, HEADS, KEY_HEADS, FEATURES, WORDS = 64, 96, 4, 2, 16, 50
TOKENS = [3, 41, 7, 20, 9]
# Hugging Face's name, GGUF's name, and the shape.
PARTS = [
    ("self_attn.q_proj", "attn_q", (WIDTH, WIDTH)),
    ("self_attn.k_proj", "attn_k", (KEY_HEADS * FEATURES, WIDTH)),
    ("self_attn.v_proj", "attn_v", (KEY_HEADS * FEATURES, WIDTH)),
    ("self_attn.o_proj", "attn_output", (WIDTH, WIDTH)),
    ("mlp.gate_proj", "ffn_gate", (INNER, WIDTH)),
    ("mlp.up_proj", "ffn_up", (INNER, WIDTH)),
    ("mlp.down_proj", "ffn_down", (WIDTH, INNER)),
]
ALL = [name for _, name, _ in PARTS]
SETTINGS = [
    ("hidden_size", "embedding_length", WIDTH),
    ("intermediate_size", "feed_forward_length", INNER),
    ("max_position_embeddings", "context_length", 32),
    ("num_attention_heads", "attention.head_count", HEADS),
    ("num_key_value_heads", "attention.head_count_kv", KEY_HEADS),
    ("num_hidden_layers", "block_count", 1),
    ("rms_norm_eps", "attention.layer_norm_rms_epsilon", 1e-5),
]


def model(biased=()):
    """By GGUF's names. The matrices are ones that Q8_0 holds exactly."""
    random = np.random.default_rng(0)
    weights = {"token_embd.weight": random.normal(size=(WORDS, WIDTH))}
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        weights[f"{name}.weight"] = random.uniform(0.5, 1.5, WIDTH)
    for _, name, shape in PARTS:
        codes = random.integers(-127, 128, shape)
        codes[:, ::32] = 127
        weights[f"blk.0.{name}.weight"] = codes / 512
        if name in biased:
            weights[f"blk.0.{name}.bias"] = random.normal(size=shape[0])
    return {name: weight.astype("f4") for name, weight in weights.items()}


def reference(weights, factor=1):
    def project(x, name):
        return x @ weights[f"blk.0.{name}.weight"].T + weights.get(f"blk.0.{name}.bias", 0)

    def normed(x, name):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]

    def heads(x, name):
        split = project(x, name).reshape(len(TOKENS), -1, FEATURES).swapaxes(0, 1)
        return np.repeat(split, HEADS // len(split), 0)

    def rotated(x):
        """In GGUF, neighbours turn together, as the parts of a complex number do."""
        angles = np.outer(np.arange(len(TOKENS)) / factor, 1e4 ** -(np.arange(0, FEATURES, 2) / FEATURES))
        return (x.view(complex) * np.exp(1j * angles)).view(float)

    x = weights["token_embd.weight"][TOKENS].astype(float)
    y = normed(x, "blk.0.attn_norm")
    scores = rotated(heads(y, "attn_q")) @ rotated(heads(y, "attn_k")).swapaxes(1, 2) / FEATURES**0.5
    chances = np.tril(np.exp(scores))
    attended = chances / chances.sum(-1, keepdims=True) @ heads(y, "attn_v")
    x += project(attended.swapaxes(0, 1).reshape(x.shape), "attn_output")
    y = normed(x, "blk.0.ffn_norm")
    gate = project(y, "ffn_gate")
    x += project(gate / (1 + np.exp(-gate)) * project(y, "ffn_up"), "ffn_down")
    return normed(x, "output_norm") @ weights["token_embd.weight"].T


def write_gguf(folder, weights, settings, kind=gguf.GGMLQuantizationType.F32):
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    for key, value in ({key: value for _, key, value in SETTINGS} | settings).items():
        writer.add_key_value(f"llama.{key}", value, gguf.GGUFValueType.get_type(value))
    for name, weight in weights.items():
        if name.startswith("blk") and weight.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weight, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_hugging_face(folder, weights, settings):
    names = {"token_embd": "model.embed_tokens", "output_norm": "model.norm"}
    layer = [("input_layernorm", "attn_norm"), ("post_attention_layernorm", "ffn_norm"), *PARTS]
    names |= {f"blk.0.{part[1]}": f"model.layers.0.{part[0]}" for part in layer}
    renamed = {}
    for name, weight in weights.items():
        part, kind = name.rsplit(".", 1)
        order = np.arange(len(weight))
        if part.endswith(("attn_q", "attn_k")):  # Here the features that turn together are half a head apart.
            order = order.reshape(-1, FEATURES // 2, 2).swapaxes(1, 2).ravel()
        renamed[f"{names.get(part, part)}.{kind}"] = weight[order]
    safetensors.numpy.save_file(renamed, folder / "model.safetensors")
    config = {key: value for key, _, value in SETTINGS} | {"model_type": "llama", "rope_scaling": None}
    (folder / "config.json").write_text(json.dumps(config | settings))


def run(folder, *options):
    command = [os.environ["TARRY_LLAMA"], folder, "--tokens", ",".join(map(str, TOKENS)), "--count", "1"]
    command += ["--output", folder / "logits.npy", *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def logits(folder, *options):
    done = run(folder, *options)
    assert done.returncode == 0, done.stderr
    return np.load(folder / "logits.npy")


@pytest.mark.parametrize(
    ("write", "biased", "settings", "factor"),
    [
        (write_gguf, [], {}, 1),
        (write_gguf, ALL, {"vocab_size": WORDS, "rope.dimension_count": FEATURES, "expert_count": 0}, 1),
        (write_gguf, ["attn_k"], {}, 1),
        (write_gguf, [], {"rope.scale_linear": 4.0}, 4),
        (write_gguf, [], {"rope.scaling.factor": 2.0}, 2),
        (write_gguf, [], {"rope.scaling.type": "linear", "rope.scaling.factor": 2.0}, 2),
        (write_gguf, [], {"rope.scaling.type": "none", "rope.scaling.factor": 2.0}, 1),
        (write_hugging_face, ALL, {"attention_bias": True, "mlp_bias": True}, 1),
        (write_hugging_face, [], {"rope_scaling": {"type": "linear", "factor": 4}}, 4),
        (
            write_hugging_face,
            [],
            {"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 1e4}},
            2,
        ),
    ],
)
def test_the_logits_follow_the_file(tmp_path, write, biased, settings, factor):
    weights = model(biased)
    write(tmp_path, weights, settings)
    np.testing.assert_allclose(logits(tmp_path), reference(weights, factor), atol=1e-3)


def test_biases_beside_quantised_matrices(tmp_path):
    weights = model(ALL)
    write_gguf(tmp_path, weights, {}, gguf.GGMLQuantizationType.Q8_0)
    right = reference(weights)
    np.testing.assert_allclose(logits(tmp_path, "--no-copy"), right, atol=1e-3)
    # Rounding the activations costs far less than leaving the biases out would.
    unbiased = reference({name: weight for name, weight in weights.items() if name.endswith("weight")})
    assert np.abs(logits(tmp_path, "--int8-activations") - right).max() < np.abs(unbiased - right).max() / 20


@pytest.mark.parametrize(
    ("write", "extra", "settings", "name"),
    [
        (write_gguf, "blk.0.attn_q_norm.weight", {}, "blk.0.attn_q_norm.weight"),
        (write_gguf, "blk.1.attn_norm.weight", {}, "blk.1.attn_norm.weight"),
        (write_gguf, None, {"rope.scaling.type": "yarn"}, "llama.rope.scaling.type"),
        (write_gguf, None, {"rope.scaling.attn_factor": 1.2}, "llama.rope.scaling.attn_factor"),
        (write_gguf, None, {"rope.dimension_count": FEATURES // 2}, "llama.rope.dimension_count"),
        (write_gguf, None, {"attention.sliding_window": 2}, "llama.attention.sliding_window"),
        (write_gguf, None, {"attention.causal": False}, "llama.attention.causal"),
        (write_hugging_face, "blk.0.attn_q.bias", {}, "q_proj.bias"),
        (write_hugging_face, None, {"attention_bias": True}, "q_proj.bias"),
        (write_hugging_face, None, {"rope_scaling": {"rope_type": "llama3"}}, "llama3"),
        (write_hugging_face, None, {"rope_scaling": {"factor": 2}}, "rope_scaling/factor"),
        (write_hugging_face, None, {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        (write_hugging_face, None, {"tie_word_embeddings": False}, "lm_head.weight"),
    ],
)
def test_what_would_be_ignored_is_refused_by_name(tmp_path, write, extra, settings, name):
    write(tmp_path, model() | ({extra: np.ones(WIDTH, "f4")} if extra else {}), settings)
    done = run(tmp_path)
    assert done.returncode == 1
    assert name in done.stderr
