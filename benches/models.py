"""Checks the example models against transformers and llama.cpp, and times them beside their peers.

Every engine gets the same weights, inputs and threads. They take turns for some rounds, and a figure is an
engine's best round. The peers' right answers are kept in the build folder, so a second check is quick.
The llama.cpp cases need its programs on PATH. The exit status is 1 if an output is wrong.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

BUILD = Path(os.environ.get("TARRY_BUILD", Path(__file__).parents[1] / "build"))
SCRATCH = BUILD / "models"
OUTPUT = SCRATCH / "out.npy"
THREADS = int(os.environ.get("TARRY_THREADS", len(os.sched_getaffinity(0))))
# Peers get a malloc that keeps its huge pages, or page faults would hide their speed.
MALLOC = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184:glibc.malloc.hugetlb=1"
OUR_SETTINGS = {"TARRY_THREADS": str(THREADS), "GLIBC_TUNABLES": ""}
PROMPTS = [
    "The quickest way to learn a new language is",
    "In 1969, two astronauts",
    "def mean(values):\n    # Adds up the numbers in a list, and divides by how many of them there are.\n",
]

Measure = Callable[[], float]


@dataclass
class Race:
    name: str
    unit: str
    ours: Measure
    peers: Callable[[], dict[str, Measure]]
    bytes_per_token: int = 0

    def run(self, rounds: int, alone: bool) -> None:
        engines = {"Tarry": self.ours} | ({} if alone else self.peers())
        figures = [{name: measure() for name, measure in engines.items()} for _ in range(rounds)]
        best = {name: (min if self.unit == "ms" else max)(each[name] for each in figures) for name in engines}
        ours = best.pop("Tarry")
        text = f"{self.name:<28}{self.unit}: Tarry {ours:.1f}"
        if self.bytes_per_token:
            text += f" ({ours * self.bytes_per_token / 1e9:.1f} GB/s)"
        for name, theirs in best.items():
            text += f"; {name} {theirs:.1f} ({theirs / ours if self.unit == 'ms' else ours / theirs:.2f}x)"
        print(text, flush=True)


@cache
def peers() -> Any:
    import model_peers

    model_peers.use_threads(THREADS)
    return model_peers


def kept(name: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    path = SCRATCH / f"{name}.npz"
    if not path.exists():
        np.savez(path, **make())
    return dict(np.load(path))


def listed(tokens: Any) -> str:
    return "--tokens=" + ",".join(map(str, tokens))


def log_chances(logits: Any) -> Any:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    time.sleep(0.2)  # Its threads stop spinning before the next engine starts.
    return statistics.median(times[1:])


@dataclass
class Case:
    name: str
    program: str
    repository: str

    @cached_property
    def folder(self) -> Path:
        wanted = ["*.json", "model.safetensors"]
        return Path(snapshot_download(self.repository, allow_patterns=wanted, ignore_patterns="*/*"))

    @property
    def weights(self) -> Path:
        return self.folder

    def tokens(self, text: str) -> list[int]:
        return list(Tokenizer.from_file(str(self.folder / "tokenizer.json")).encode(text).ids)

    def tarry(self, *arguments: object) -> Any:
        command = [str(part) for part in (BUILD / "bin" / f"tarry_{self.program}", self.weights, *arguments)]
        return json.loads(subprocess.check_output(command, env=os.environ | OUR_SETTINGS))

    def logits(self, tokens: Any, *options: str) -> Any:
        self.tarry(listed(tokens), "--count=1", "--output", OUTPUT, *options)
        return np.load(OUTPUT)

    def check(self) -> tuple[str, bool]:
        raise NotImplementedError

    def races(self) -> Iterator[Race]:
        raise NotImplementedError


class Generator(Case):
    """A language model from its folder, beside transformers in float32."""

    def answers(self, prompt: list[int]) -> dict[str, Any]:
        tokens = prompt + peers().greedy_tokens(self.folder, prompt, 64)
        logits = {dtype: peers().logits(self.folder, tokens, dtype) for dtype in ["float32", "float64"]}
        return {"tokens": tokens} | logits

    def check(self) -> tuple[str, bool]:
        same, errors = 0, []
        for number, prompt in enumerate(map(self.tokens, PROMPTS)):
            right = kept(f"{self.name}-answers-{number}", partial(self.answers, prompt))
            same += prompt + self.tarry(listed(prompt), "--count=64")["tokens"] == list(right["tokens"])
            ours, theirs, exact = self.logits(right["tokens"]), right["float32"], right["float64"]
            gaps = ours - theirs, log_chances(ours) - log_chances(theirs), ours - exact, theirs - exact
            errors.append([np.abs(gap).max() for gap in gaps])
        logits, chances, our_error, their_error = np.max(errors, 0)
        text = (
            f"{same} of 3 prompts give the same 64 tokens; log-probabilities differ by {chances:.1e}, "
            f"logits by {logits:.1e} (from float64: Tarry {our_error:.1e}, transformers {their_error:.1e})"
        )
        return text, same == 3 and logits <= 1e-3

    def races(self) -> Iterator[Race]:
        prompt = self.tokens(PROMPTS[0])

        def ours() -> float:
            run = self.tarry(listed(prompt), "--count=64", "--repeat=3")
            reading = len(prompt) / run["prompt_tokens_per_second"]
            return float(64 / (reading + 63 / run["decode_tokens_per_second"]))

        def theirs() -> float:
            return 64 / median_seconds(lambda: peers().greedy_tokens(self.folder, prompt, 64), repeats=1)

        yield Race(f"{self.name}, 64 tokens", "tokens/s", ours, lambda: {"transformers": theirs})


class Gguf(Case):
    """The Llama from a GGUF file, beside llama.cpp. Quantised, both round their activations to 8 bits."""

    @property
    def weights(self) -> Path:
        path = SCRATCH / f"llama-{self.name.upper()}.gguf"
        if not path.exists():
            from gguf_files import gguf_file

            gguf_file(self.folder, self.name.upper(), SCRATCH)
        return path

    def llama_cpp(self, program: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(part) for part in (program, "-m", self.weights, "-t", THREADS, *arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True)

    def answers(self) -> dict[str, Any]:
        text = peers().prose()
        (SCRATCH / "text.txt").write_text(text)
        report = self.llama_cpp("llama-perplexity", "-f", SCRATCH / "text.txt", "-c", 512, "--chunks", 8)
        perplexity = float(re.findall(r"Final estimate: PPL = ([\d.]+)", report.stdout + report.stderr)[0])
        return {"perplexity": perplexity, "chunks": np.reshape(self.tokens(text)[: 8 * 512], (8, 512))}

    def perplexity(self, chunks: Any, *options: str) -> float:
        """As llama.cpp takes it: over the second half of each chunk."""
        losses = []
        for chunk in chunks:
            chances = log_chances(self.logits(chunk, *options)[256:-1])
            losses.append(-chances[np.arange(len(chances)), chunk[257:]])
        return float(np.exp(np.mean(losses)))

    def check(self) -> tuple[str, bool]:
        right = kept(f"{self.name}-answers", self.answers)
        ours = [self.perplexity(right["chunks"])]
        text = f"perplexity {ours[0]:.3f}"
        if self.name != "f16":
            ours.append(self.perplexity(right["chunks"], "--int8-activations"))
            text += f", {ours[1]:.3f} with 8-bit activations"
        close = all(abs(each / right["perplexity"] - 1) <= 0.01 for each in ours)
        return f"{text}; llama.cpp {right['perplexity']:.3f}", close

    def races(self) -> Iterator[Race]:
        def ours(figure: str, *arguments: str) -> float:
            return float(self.tarry("--int8-activations", "--repeat=3", *arguments)[figure])

        def theirs(prompt: int, steps: int) -> float:
            """With or without flash attention, whichever is quicker."""
            report = self.llama_cpp(
                "llama-bench", "-r", 1, "-fa", "0,1", "-mmp", 0, "-o", "json", "-p", prompt, "-n", steps
            )
            return float(max(run["avg_ts"] for run in json.loads(report.stdout)))

        yield Race(
            f"{self.name}, decoding 128",
            "tokens/s",
            partial(ours, "decode_tokens_per_second", "--tokens=1", "--count=129"),
            lambda: {"llama.cpp": partial(theirs, 0, 128)},
            bytes_per_token=self.weights.stat().st_size,
        )
        yield Race(
            f"{self.name}, a prompt of 512",
            "tokens/s",
            partial(ours, "prompt_tokens_per_second", listed(range(512)), "--count=1"),
            lambda: {"llama.cpp": partial(theirs, 512, 0)},
        )


class Batched(Case):
    """A model with one result for each item of a batch, beside ONNX Runtime and eager PyTorch."""

    def inputs(self, batch: int) -> dict[str, Any]:
        return kept(f"{self.name}-{batch}", lambda: peers().batch_inputs(self.name, self.folder, batch))

    def on_batch(self, batch: int, *options: object) -> Any:
        self.inputs(batch)
        return self.tarry("--input", SCRATCH / f"{self.name}-{batch}.npz", *options)

    def check(self) -> tuple[str, bool]:
        def answers() -> dict[str, Any]:
            return {"results": peers().eager(self.name, self.folder, self.inputs(16))()}

        right = kept(f"{self.name}-answers", answers)["results"]
        run = self.on_batch(16, "--output", OUTPUT)
        error = np.abs(np.load(OUTPUT) - right).max()
        if self.name == "minilm":
            return f"16 embeddings differ by {error:.1e}", bool(error <= 1e-4)
        same = (np.argsort(-right)[:, :5] == run["top_classes"]).all(1).sum()
        return f"{same} of 16 images have the same top 5 classes; logits differ by {error:.1e}", same == 16

    def peers_on(self, batch: int, repeats: int) -> dict[str, Measure]:
        inputs, path = self.inputs(batch), SCRATCH / f"{self.name}-{batch}.onnx"
        if not path.exists():
            peers().export(self.name, self.folder, inputs, path)
        runs = {
            "ONNX Runtime": peers().onnx(path, inputs, THREADS),
            "PyTorch": peers().eager(self.name, self.folder, inputs),
        }
        return {
            name: partial(lambda run: 1e3 * median_seconds(run, repeats), run) for name, run in runs.items()
        }

    def milliseconds(self, batch: int, repeats: int) -> float:
        return float(self.on_batch(batch, f"--repeat={repeats}")["milliseconds"])

    def races(self) -> Iterator[Race]:
        for batch, repeats in [(1, 21), (16, 5)]:
            ours = partial(self.milliseconds, batch, repeats)
            yield Race(f"{self.name}, batch {batch}", "ms", ours, partial(self.peers_on, batch, repeats))


LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASES = [
    Generator("distilgpt2", "gpt2", "distilbert/distilgpt2"),
    Generator("gpt2", "gpt2", "openai-community/gpt2"),
    Generator("llama", "llama", LLAMA),
    *(Gguf(kind, "llama", LLAMA) for kind in ["f16", "q8_0", "q4_0"]),
    Batched("minilm", "minilm", "sentence-transformers/all-MiniLM-L6-v2"),
    Batched("resnet", "resnet", "microsoft/resnet-50"),
]


def main() -> int:
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=names, help=f"of {', '.join(names)}; by default all")
    parser.add_argument("--only", choices=["check", "time"])
    parser.add_argument("--matching", default="", help="times only the lines with this text")
    parser.add_argument("--alone", action="store_true", help="times Tarry without its peers")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"there is no case {', '.join(unknown)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    if os.environ.get("GLIBC_TUNABLES") != MALLOC:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": MALLOC})
    SCRATCH.mkdir(exist_ok=True)
    all_right = True
    for case in CASES:
        if case.name not in arguments.cases:
            continue
        if isinstance(case, Gguf) and not shutil.which("llama-bench"):
            print(f"{case.name:<28}skipped, since llama.cpp is not on PATH")
            continue
        if arguments.only != "time":
            text, right = case.check()
            print(f"{case.name:<28}{text}: {'ok' if right else 'MISSED'}", flush=True)
            all_right &= right
        for race in case.races() if arguments.only != "check" else []:
            if arguments.matching in race.name:
                race.run(arguments.rounds, arguments.alone)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
