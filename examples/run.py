"""Fetches a model, and gives its example text or images.

    python examples/run.py gpt2 "Once upon a time" --count 40
    python examples/run.py llama "The capital of France is" --temperature 0.8 --top-p 0.9
    python examples/run.py minilm "A cat sleeps" "A kitten naps" "Prices rose"
    python examples/run.py resnet cat.jpg

It needs huggingface_hub and tokenizers, and for the last two numpy and pillow. Other options go to the
example.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

MODELS = {
    "gpt2": "openai-community/gpt2",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "resnet": "microsoft/resnet-50",
}
PROGRAMS = Path(os.environ.get("TARRY_BUILD", Path(__file__).parents[1] / "build")) / "bin"


def run(command: list[str], **arrays: Any) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        if arrays:
            import numpy as np

            np.savez(file.name, **arrays)
        done = subprocess.run(command + ["--input", file.name] * bool(arrays), stdout=subprocess.PIPE)
    return json.loads(done.stdout) if done.returncode == 0 else sys.exit(done.returncode)


def generate(command: list[str], folder: Path, prompts: list[str]) -> None:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for prompt in prompts:
        ids = tokenizer.encode(prompt).ids or sys.exit("error: the prompt is empty")
        result = run([*command, "--tokens", ",".join(map(str, ids))])
        print(tokenizer.decode(ids + result["tokens"]))


def embed(command: list[str], folder: Path, sentences: list[str]) -> None:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    batch = tokenizer.encode_batch(sentences)
    result = run(
        command, input_ids=[row.ids for row in batch], attention_mask=[row.attention_mask for row in batch]
    )
    for sentence, similarity in zip(sentences, result["similarity_to_first"], strict=True):
        print(f"{similarity:6.3f}  {sentence}")


def classify(command: list[str], folder: Path, paths: list[str]) -> None:
    import numpy as np
    from PIL import Image, ImageOps

    upright = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths]
    images = np.stack([ImageOps.crop(ImageOps.fit(image, (256, 256)), 16) for image in upright])
    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    result = run(command, pixel_values=pixels.transpose(0, 3, 1, 2).astype("float32"))
    labels = json.loads((folder / "config.json").read_bytes())["id2label"]
    for path, classes in zip(paths, result["top_classes"], strict=True):
        print(f"{path}: {'; '.join(labels[str(each)] for each in classes)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("example", choices=MODELS)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--model", help="another name on Hugging Face, or a folder")
    arguments, options = parser.parse_known_args()
    program = PROGRAMS / f"tarry_{arguments.example}"
    if not program.exists():
        parser.error(f"build the example first: cmake --build build --target {program.name}")
    model = arguments.model or MODELS[arguments.example]
    if not Path(model).is_dir():
        model = snapshot_download(
            model, allow_patterns=["*.json", "model*.safetensors"], ignore_patterns="*/*"
        )
    task = {"minilm": embed, "resnet": classify}.get(arguments.example, generate)
    task([str(program), model, *options], Path(model), arguments.inputs)


if __name__ == "__main__":
    main()
