"""Models whose ONNX files come from a model hub or from ONNX Runtime's own tools, and inputs for them."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download

Arrays = dict[str, Any]

PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def seeded_tokens(batch: int, length: int, low: int, high: int) -> Any:
    return np.random.default_rng(length).integers(low, high, (batch, length))


def padded_mask(batch: int, length: int) -> Any:
    """Each row is two tokens shorter than the one before."""
    return (np.arange(length) < length - 2 * np.arange(batch)[:, None]).astype(np.int64)


def bert_inputs(batch: int, length: int) -> Arrays:
    return {
        "input_ids": seeded_tokens(batch, length, 1000, 30000),
        "attention_mask": padded_mask(batch, length),
        "token_type_ids": np.zeros((batch, length), np.int64),
    }


def minilm(file: str, path: Path) -> list[Arrays]:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), path)
    return [bert_inputs(2, 16), bert_inputs(3, 37)]


def piper(path: Path) -> list[Arrays]:
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", PIPER_VOICE), path)
    config = json.loads(Path(hf_hub_download("rhasspy/piper-voices", PIPER_VOICE + ".json")).read_text())

    def inputs(phonemes: str) -> Arrays:
        ids = [config["phoneme_id_map"][each][0] for each in "_".join(f"^{phonemes}$")]
        without_noise = np.array([0, 1, 0], np.float32)
        return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": without_noise}

    return [inputs("həlˈoʊ wˈɜːld."), inputs("ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps.")]  # noqa: RUF001


def kokoro(file: str, path: Path) -> list[Arrays]:
    shutil.copyfile(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", file), path)

    def inputs(phonemes: list[int]) -> Arrays:
        style, speed = np.zeros((1, 256), np.float32), np.ones(1, np.float32)
        return {"input_ids": np.array([[0, *phonemes, 0]]), "style": style, "speed": speed}

    hello, world = [50, 83, 54, 156, 57, 135], [16, 65, 156, 87, 158, 54, 46, 4]
    return [inputs(hello), inputs(hello + world)]


def smollm2(precision: str, path: Path) -> list[Arrays]:
    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "model.safetensors"]
    )
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-i", source, "-o", str(path.parent), "-c", scratch, "-p", precision, "-e", "cpu"]
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True)
    decoder = json.loads((path.parent / "genai_config.json").read_text())["model"]["decoder"]

    def inputs(tokens: list[int]) -> Arrays:
        empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
        layers = range(decoder["num_hidden_layers"])
        cache = {f"past_key_values.{layer}.{kind}": empty for layer in layers for kind in ["key", "value"]}
        return {"input_ids": np.array([tokens]), "attention_mask": padded_mask(1, len(tokens)), **cache}

    question = [504, 3575, 282, 4649, 314]  # "The capital of France is"
    return [inputs(question), inputs([*question, 7042, 30, *question[:3]])]


# Each writes the model to a path, and gives its sample inputs.
PUBLISHED: dict[str, Callable[[Path], list[Arrays]]] = {
    "minilm": partial(minilm, "onnx/model.onnx"),
    "minilm-int8": partial(minilm, "onnx/model_quantized.onnx"),
    "piper": piper,
    "kokoro": partial(kokoro, "onnx/model.onnx"),
    "kokoro-int8": partial(kokoro, "onnx/model_quantized.onnx"),
    "smollm2-int4": partial(smollm2, "int4"),
    "smollm2": partial(smollm2, "fp32"),
}
