"""The example models in transformers and ONNX Runtime, and their inputs. Importing this takes a while."""

import pydoc_data.topics
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.transformers import optimizer

Arrays = dict[str, Any]

torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.simplefilter("ignore")


def use_threads(count: int) -> None:
    torch.set_num_threads(count)


def prose() -> str:
    """Some pages of English that every Python has."""
    return " ".join((pydoc_data.topics.topics["execmodel"] + pydoc_data.topics.topics["types"]).split())


@cache
def language_model(folder: Path, dtype: str = "float32") -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype)).eval()


def greedy_tokens(folder: Path, prompt: list[int], count: int) -> list[int]:
    """The bare loop, which is quicker than `generate`."""
    tokens, cache = [torch.tensor([prompt])], None
    with torch.inference_mode():
        for _ in range(count):
            step = language_model(folder)(tokens[-1], past_key_values=cache, use_cache=True, logits_to_keep=1)
            tokens.append(step.logits.argmax(-1))
            cache = step.past_key_values
    return [int(token) for token in tokens[1:]]


def logits(folder: Path, tokens: list[int], dtype: str) -> Any:
    return language_model(folder, dtype)(torch.tensor([tokens])).logits[0].numpy()


class Embedder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(folder, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        states = self.bert(input_ids, attention_mask).last_hidden_state
        return torch.nn.functional.normalize((states * attention_mask[..., None]).sum(1))


class Classifier(torch.nn.Module):  # type: ignore[misc]
    """It works with channels last, which suits PyTorch best."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        model = transformers.AutoModelForImageClassification.from_pretrained(folder)
        self.model = model.to(memory_format=torch.channels_last)

    def forward(self, pixel_values: torch.Tensor) -> Any:
        return self.model(pixel_values.contiguous(memory_format=torch.channels_last)).logits


@cache
def batched_model(name: str, folder: Path) -> Any:
    kind = Embedder if name == "minilm" else Classifier
    return kind(folder).eval()


def batch_inputs(name: str, folder: Path, batch: int) -> Arrays:
    """Smooth seeded images of 224 x 224, or passages that are cut or padded to 128 tokens."""
    if name == "resnet":
        coarse = torch.randn(batch, 3, 14, 14, generator=torch.Generator().manual_seed(0))
        return {"pixel_values": torch.nn.functional.interpolate(coarse, size=224, mode="bilinear").numpy()}
    words = prose().split()
    passages = [" ".join(words[30 * row : 30 * row + 130 - 4 * row]) for row in range(batch)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    encoded = tokenizer(passages, padding="max_length", truncation=True, max_length=128, return_tensors="np")
    return {key: encoded[key] for key in ["input_ids", "attention_mask"]}


def eager(name: str, folder: Path, inputs: Arrays) -> Callable[[], Any]:
    model, tensors = batched_model(name, folder), [torch.from_numpy(array) for array in inputs.values()]
    return torch.inference_mode()(lambda: model(*tensors).numpy())  # type: ignore[no-any-return]


def export(name: str, folder: Path, inputs: Arrays, path: Path) -> None:
    """What suits ONNX Runtime best: an export for these very shapes, or one whose attention it fuses."""
    if name == "minilm":
        published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        optimizer.optimize_model(published, "bert", num_heads=12, hidden_size=384).save_model_to_file(
            str(path)
        )
        return
    tensors = tuple(torch.from_numpy(array) for array in inputs.values())
    torch.onnx.export(batched_model(name, folder), tensors, path, input_names=list(inputs), verbose=False)


def onnx(path: Path, inputs: Arrays, threads: int) -> Callable[[], Any]:
    if "input_ids" in inputs:
        inputs = inputs | {"token_type_ids": 0 * inputs["input_ids"]}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, inputs)[0]
