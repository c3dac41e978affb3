"""Checks the example models against transformers and llama.cpp, and times them beside their peers.

Every engine gets the same weights, inputs and threads. A time is the median of several runs after a first.
The llama.cpp cases need its programs on PATH. The exit status is 1 if an output is wrong.
"""

import argparse
import json
import os
import pydoc_data.topics
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from gguf_files import gguf_file
from huggingface_hub import snapshot_download

BUILD = Path(os.environ.get("TARRY_BUILD", Path(__file__).parents[1] / "build"))
SCRATCH = BUILD / "models"
THREADS = int(os.environ.get("TARRY_THREADS", len(os.sched_getaffinity(0))))
PROMPTS = [
    "The quickest way to learn a new language is",
    "In 1969, two astronauts",
    "def mean(values):\n    # Adds up the numbers in a list, and divides by how many of them there are.\n",
]


def tarry(program: str, *arguments: object) -> Any:
    command = [str(part) for part in (BUILD / "bin" / f"tarry_{program}", *arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"TARRY_THREADS": str(THREADS)}))


def listed(tokens: list[int]) -> str:
    return "--tokens=" + ",".join(map(str, tokens))


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    time.sleep(0.3)  # Its threads stop spinning before the next engine starts.
    return statistics.median(times[1:])


def verdict(case: str, text: str, right: bool) -> bool:
    print(f"{case:<34}{text}: {'ok' if right else 'WRONG'}", flush=True)
    return right


def compare(case: str, unit: str, ours: float, peers: dict[str, float]) -> None:
    ratios = {name: theirs / ours if unit == "ms" else ours / theirs for name, theirs in peers.items()}
    others = "".join(f"; {name} {peers[name]:.1f} ({ratio:.2f}x)" for name, ratio in ratios.items())
    print(f"{case:<34}{unit}: Tarry {ours:.1f}{others}", flush=True)


class Case:
    def __init__(self, name: str, program: str, repository: str) -> None:
        self.name, self.program, self.repository = name, program, repository

    @cached_property
    def folder(self) -> Path:
        return Path(snapshot_download(self.repository, allow_patterns=["*.json", "model.safetensors"], ignore_patterns="*/*"))

    def check(self) -> bool:
        raise NotImplementedError

    def time(self) -> None:
        raise NotImplementedError


class Generator(Case):
    """A language model from its folder, beside transformers in float32."""

    @cached_property
    def peer(self) -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(self.folder, dtype=torch.float32).eval()

    @cached_property
    def prompts(self) -> list[list[int]]:
        return list(transformers.AutoTokenizer.from_pretrained(self.folder)(PROMPTS)["input_ids"])

    def peer_tokens(self, prompt: list[int]) -> list[int]:
        """The bare greedy loop, which is quicker than `generate`."""
        tokens, cache = [torch.tensor([prompt])], None
        for _ in range(64):
            step = self.peer(tokens[-1], past_key_values=cache, use_cache=True, logits_to_keep=1)
            tokens.append(step.logits.argmax(-1))
            cache = step.past_key_values
        return [int(token) for token in tokens[1:]]

    def check(self) -> bool:
        same, error = 0, 0.0
        for prompt in self.prompts:
            tokens = self.peer_tokens(prompt)
            same += tarry(self.program, self.folder, listed(prompt), "--count=64")["tokens"] == tokens
            tarry(self.program, self.folder, listed(prompt + tokens), "--count=1", "--output", SCRATCH / "out.npy")
            logits = self.peer(torch.tensor([prompt + tokens])).logits[0].numpy()
            error = np.maximum(error, np.abs(np.load(SCRATCH / "out.npy") - logits).max())
        text = f"{same} of 3 prompts give the same 64 tokens, and logits differ by {error:.1e}"
        return verdict(self.name, text, same == 3 and error <= 1e-3)

    def time(self) -> None:
        prompt = self.prompts[0]
        run = tarry(self.program, self.folder, listed(prompt), "--count=64", "--repeat=5")
        ours = len(prompt) / run["prompt_tokens_per_second"] + 63 / run["decode_tokens_per_second"]
        theirs = median_seconds(lambda: self.peer_tokens(prompt), repeats=3)
        compare(f"{self.name}, 64 tokens", "tokens/s", 64 / ours, {"transformers": 64 / theirs})


class Gguf(Case):
    """The Llama from a GGUF file, beside llama.cpp. Quantised, both round their activations to 8 bits."""

    @cached_property
    def path(self) -> Path:
        return gguf_file(self.folder, self.name.upper(), SCRATCH)

    def llama_cpp(self, program: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(part) for part in (program, "-m", self.path, "-t", THREADS, *arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True)

    def perplexity(self, chunks: list[list[int]], *options: str) -> float:
        """As llama.cpp takes it: over the second half of each chunk."""
        losses = []
        for chunk in chunks:
            tarry("llama", self.path, listed(chunk), "--count=1", "--output", SCRATCH / "out.npy", *options)
            logits = torch.from_numpy(np.load(SCRATCH / "out.npy"))
            losses.append(torch.nn.functional.cross_entropy(logits[256:-1], torch.tensor(chunk[257:])))
        return float(torch.stack(losses).mean().exp())

    def check(self) -> bool:
        text = " ".join(pydoc_data.topics.topics["execmodel"].split() + pydoc_data.topics.topics["types"].split())
        (SCRATCH / "text.txt").write_text(text)
        report = self.llama_cpp("llama-perplexity", "-f", SCRATCH / "text.txt", "-c", 512, "--chunks", 8)
        theirs = float(re.findall(r"Final estimate: PPL = ([\d.]+)", report.stdout + report.stderr)[0])
        tokens = transformers.AutoTokenizer.from_pretrained(self.folder)(text)["input_ids"]
        chunks = [tokens[start : start + 512] for start in range(0, 8 * 512, 512)]
        ours = [self.perplexity(chunks), self.perplexity(chunks, "--int8-activations")]
        summary = f"perplexity {ours[0]:.3f}, {ours[1]:.3f} with 8-bit activations; llama.cpp {theirs:.3f}"
        return verdict(self.name, summary, all(abs(each / theirs - 1) <= 0.01 for each in ours))

    def time(self) -> None:
        def ours(*arguments: str) -> Any:
            return tarry("llama", self.path, "--int8-activations", "--repeat=3", *arguments)

        def theirs(*arguments: object) -> dict[str, float]:
            report = self.llama_cpp("llama-bench", "-r", 3, "-fa", "0,1", "-o", "json", *arguments)
            return {"llama.cpp": max(statistics.median(run["samples_ts"]) for run in json.loads(report.stdout))}

        decoding = ours("--tokens=1", "--count=129")["decode_tokens_per_second"]
        compare(f"{self.name}, decoding 128", "tokens/s", decoding, theirs("-p", 0, "-n", 128))
        print(f"{'':<34}that reads the file at {decoding * self.path.stat().st_size / 1e9:.1f} GB/s")
        reading = ours(listed(list(range(512))), "--count=1")["prompt_tokens_per_second"]
        compare(f"{self.name}, a prompt of 512", "tokens/s", reading, theirs("-p", 512, "-n", 0))


class Batched(Case):
    """A model with one result for each item of a batch, beside ONNX Runtime and eager PyTorch."""

    peer: torch.nn.Module

    def inputs(self, batch: int) -> dict[str, torch.Tensor]:
        raise NotImplementedError

    def run_tarry(self, inputs: dict[str, torch.Tensor], *options: object) -> Any:
        arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in inputs.items()}
        np.savez(SCRATCH / "in.npz", **arrays)
        return tarry(self.program, self.folder, "--input", SCRATCH / "in.npz", "--output", SCRATCH / "out.npy", *options)

    def onnx_session(self, inputs: dict[str, torch.Tensor], batch: int) -> onnxruntime.InferenceSession:
        """Exported for this very shape, which suits it best."""
        path = SCRATCH / f"{self.name}-{batch}.onnx"
        if not path.exists():
            torch.onnx.export(self.peer, tuple(inputs.values()), path, input_names=list(inputs), verbose=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        return onnxruntime.InferenceSession(path, options)

    def time(self) -> None:
        for batch, repeats in [(1, 30), (16, 5)]:
            self.time_batch(batch, repeats)

    def time_batch(self, batch: int, repeats: int) -> None:
        inputs = self.inputs(batch)
        session = self.onnx_session(inputs, batch)
        arrays = {name: np.ascontiguousarray(tensor) for name, tensor in inputs.items()}
        ours = self.run_tarry(inputs, f"--repeat={repeats}")["milliseconds"]
        peers = {
            "ONNX Runtime": 1e3 * median_seconds(lambda: session.run(None, arrays), repeats),
            "PyTorch": 1e3 * median_seconds(lambda: self.peer(**inputs), repeats),
        }
        compare(f"{self.name}, batch {batch}", "ms", ours, peers)


class Embedder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(folder, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        states = self.bert(input_ids, attention_mask).last_hidden_state
        return torch.nn.functional.normalize((states * attention_mask[..., None]).sum(1))


class MiniLm(Batched):
    def inputs(self, batch: int) -> dict[str, torch.Tensor]:
        """Passages of up to 128 tokens, with the later ones shorter and padded."""
        words = pydoc_data.topics.topics["execmodel"].split()
        passages = [" ".join(words[30 * row : 30 * row + 130 - 4 * row]) for row in range(batch)]
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder)
        encoded = tokenizer(passages, padding="max_length", truncation=True, max_length=128, return_tensors="pt")
        return {name: encoded[name] for name in ["input_ids", "attention_mask"]}

    @cached_property
    def peer(self) -> Any:  # type: ignore[override, unused-ignore]
        return Embedder(self.folder).eval()

    def check(self) -> bool:
        inputs = self.inputs(16)
        self.run_tarry(inputs)
        error = np.abs(np.load(SCRATCH / "out.npy") - self.peer(**inputs).numpy()).max()
        return verdict(self.name, f"16 embeddings differ by {error:.1e}", bool(error <= 1e-4))


class ResNet(Batched):
    def inputs(self, batch: int) -> dict[str, torch.Tensor]:
        """Smooth seeded images of 224 x 224. PyTorch has them channels last, which suits it best."""
        coarse = torch.randn(batch, 3, 14, 14, generator=torch.Generator().manual_seed(0))
        pixels = torch.nn.functional.interpolate(coarse, size=224, mode="bilinear")
        return {"pixel_values": pixels.to(memory_format=torch.channels_last)}

    @cached_property
    def peer(self) -> Any:  # type: ignore[override, unused-ignore]
        model = transformers.AutoModelForImageClassification.from_pretrained(self.folder)
        return model.eval().to(memory_format=torch.channels_last)

    def check(self) -> bool:
        inputs = self.inputs(16)
        logits = self.peer(**inputs).logits
        ours = np.array(self.run_tarry(inputs)["top_classes"])
        same = (ours == logits.topk(5).indices.numpy()).all(1).sum()
        error = np.abs(np.load(SCRATCH / "out.npy") - logits.numpy()).max()
        text = f"{same} of 16 images have the same top 5 classes, and logits differ by {error:.1e}"
        return verdict(self.name, text, bool(same == 16))


LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASES = [
    Generator("distilgpt2", "gpt2", "distilbert/distilgpt2"),
    Generator("gpt2", "gpt2", "openai-community/gpt2"),
    Generator("llama", "llama", LLAMA),
    *(Gguf(kind, "llama", LLAMA) for kind in ["f16", "q8_0", "q4_0"]),
    MiniLm("minilm", "minilm", "sentence-transformers/all-MiniLM-L6-v2"),
    ResNet("resnet", "resnet", "microsoft/resnet-50"),
]


def main() -> int:
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=names, help=f"of {', '.join(names)}; by default all")
    parser.add_argument("--only", choices=["check", "time"])
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"there is no case {', '.join(unknown)}")

    SCRATCH.mkdir(exist_ok=True)
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    right = True
    for case in CASES:
        if case.name not in arguments.cases:
            continue
        if isinstance(case, Gguf) and not shutil.which("llama-bench"):
            print(f"{case.name:<34}skipped, since llama.cpp is not on PATH")
            continue
        if arguments.only != "time":
            right &= case.check()
        if arguments.only != "check":
            case.time()
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
