"""The inputs that each model is timed on: a batch of 1 and of 8, and short and long ones where they vary."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from engines import Arrays
from folders import sample_files

# From the model's first sample to an input.
Shaper = Callable[[Arrays], Arrays]


def resized(sample: Arrays, batch: int, length: int | None = None) -> Arrays:
    """Repeats the first row of each input, and its elements up to a length. A mask is then all ones."""

    def one(array: Any) -> Any:
        row = array[:1] if length is None else np.resize(array[0], (1, length))
        return np.repeat(row, batch, axis=0)

    return {name: one(array) for name, array in sample.items()}


def batches(*sizes: int) -> dict[str, Shaper]:
    return {str(batch): partial(resized, batch=batch) for batch in sizes}


def lengths(short: int, long: int) -> dict[str, Shaper]:
    shapes = [(1, short), (1, long), (8, short), (8, long)]
    return {f"{batch}x{length}": partial(resized, batch=batch, length=length) for batch, length in shapes}


def whisper_step(sample: Arrays, batch: int, past: int) -> Arrays:
    inputs = resized(sample, batch)
    for name, array in inputs.items():
        if name.startswith("past."):
            inputs[name] = np.resize(array, (*array.shape[:2], past, array.shape[3]))
    return inputs | {"input_ids": inputs["input_ids"][:, :1].copy()}


def language_model(sample: Arrays, new: int, past: int) -> Arrays:
    tokens = np.resize(sample["input_ids"], (1, new))
    inputs = {"input_ids": tokens, "attention_mask": np.ones((1, past + new), np.int64)}
    for name in sample.keys() - inputs.keys():
        _, heads, _, width = sample[name].shape
        inputs[name] = np.full((1, heads, past, width), 0.1, np.float32)
    return inputs


def utterance(sample: Arrays, phonemes: int) -> Arrays:
    name = "input" if "input" in sample else "input_ids"
    inputs = sample | {name: np.resize(sample[name], (1, phonemes))}
    return inputs | ({"input_lengths": np.array([phonemes])} if "input_lengths" in sample else {})


TEXT = lengths(16, 256)
IMAGES = batches(1, 8)

# By the start of a model's name.
SHAPES: dict[str, dict[str, Shaper]] = {
    "bert": TEXT,
    "minilm": TEXT,
    "t5": TEXT,
    "convnext": IMAGES,
    "densenet": IMAGES,
    "detr": IMAGES,
    "mobilenetv2": IMAGES,
    "regnet": IMAGES,
    "resnet50": IMAGES,
    "vit": IMAGES,
    "whisper-encoder": IMAGES,
    "whisper-decoder": {f"{batch}, step": partial(whisper_step, batch=batch, past=64) for batch in [1, 8]},
    "wav2vec2": lengths(16000, 80000),
    "other-distilgpt2": TEXT,
    "other-mpnet": TEXT,
    "other-": IMAGES,
    "piper": {str(count): partial(utterance, phonemes=count) for count in [31, 121]},
    "kokoro": {str(count): partial(utterance, phonemes=count) for count in [8, 32]},
    "smollm2": {
        "step": partial(language_model, new=1, past=128),
        "16": partial(language_model, new=16, past=0),
        "256": partial(language_model, new=256, past=0),
    },
}


def shapes_of(folder: Path) -> dict[str, Shaper]:
    return next(shapes for start, shapes in SHAPES.items() if folder.name.startswith(start))


def inputs_of(folder: Path, shape: str) -> Arrays:
    return shapes_of(folder)[shape](dict(np.load(sample_files(folder)[0])))
