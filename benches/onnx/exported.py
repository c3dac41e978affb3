"""Models in PyTorch, and their exports by both of its exporters. Importing this takes a while."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torchvision
import transformers
from published import Arrays, bert_inputs, padded_mask, seeded_tokens

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

BATCH = {0: "batch"}
BATCH_AND_LENGTH = {0: "batch", 1: "length"}


@dataclass
class Recipe:
    model: Any
    forward: Callable[..., tuple[Any, ...]]  # From the inputs, in their order, to the outputs.
    samples: list[Arrays]  # The first is the one that is traced.
    axes: dict[str, dict[int, str]]  # By input, the names of the axes that may vary.
    outputs: list[str]


class Wrapper(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.call = recipe.model, recipe.forward

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return self.call(*inputs)


def noise(*shape: int) -> Any:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).numpy()


def images(batch: int, height: int = 224, width: int = 224) -> Arrays:
    coarse = torch.from_numpy(noise(batch, 3, 14, 14))
    return {"pixel_values": torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear").numpy()}


def bert() -> Recipe:
    model = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    samples = [bert_inputs(2, 16), bert_inputs(3, 37)]
    axes = dict.fromkeys(samples[0], BATCH_AND_LENGTH)
    return Recipe(model, lambda *x: model(*x).to_tuple(), samples, axes, ["hidden_states", "pooled"])


def classifier(model: Any, forward: Callable[[Any], Any]) -> Recipe:
    return Recipe(model, lambda x: (forward(x),), [images(2), images(1)], {"pixel_values": BATCH}, ["logits"])


def pretrained_classifier(name: str) -> Recipe:
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return classifier(model, lambda x: model(x).logits)


def seeded_classifier(name: str, **options: Any) -> Recipe:
    """One batch sets the batch norms' statistics. Without that, activations fade to nothing."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name, **options)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(torch.from_numpy(images(4)["pixel_values"]))
    return classifier(model, lambda x: model(x))


def whisper_encoder() -> Recipe:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    samples = [{"input_features": noise(batch, 80, 3000) / 2} for batch in [2, 1]]
    return Recipe(model, lambda x: (model(x)[0],), samples, {"input_features": BATCH}, ["hidden_states"])


def whisper_decoder() -> Recipe:
    """It takes the keys and values of the tokens so far, and gives them with those of the new tokens."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    width, heads = model.config.d_model, model.config.decoder_attention_heads
    entries = [f"{layer}.{kind}" for layer in range(model.config.decoder_layers) for kind in ["key", "value"]]

    def forward(tokens: Any, audio: Any, *past: Any) -> tuple[Any, ...]:
        own = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            own.update(past[2 * layer], past[2 * layer + 1], layer)
        cache = transformers.EncoderDecoderCache(own, transformers.DynamicCache())
        states = model.model.decoder(tokens, encoder_hidden_states=audio, past_key_values=cache)[0]
        return model.proj_out(states), *(each for layer in own.layers for each in (layer.keys, layer.values))

    def sample(batch: int, length: int, past: int) -> Arrays:
        cache = dict(zip(entries, noise(len(entries), batch, heads, past, width // heads) / 4, strict=True))
        new = {"input_ids": seeded_tokens(batch, length, 0, 50000), "audio": noise(batch, 1500, width)}
        return new | {f"past.{entry}": array for entry, array in cache.items()}

    axes = {"input_ids": BATCH_AND_LENGTH, "audio": BATCH}
    axes |= {f"past.{entry}": {0: "batch", 2: "past"} for entry in entries}
    outputs = ["logits", *(f"present.{entry}" for entry in entries)]
    return Recipe(model, forward, [sample(2, 3, 4), sample(1, 1, 9)], axes, outputs)


def wav2vec2() -> Recipe:
    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    samples = [{"waveform": noise(2, 8000)}, {"waveform": noise(1, 20000)}]
    return Recipe(model, lambda x: (model(x).logits,), samples, {"waveform": BATCH_AND_LENGTH}, ["logits"])


def t5() -> Recipe:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")

    def sample(batch: int, length: int, answer: int) -> Arrays:
        return {
            "input_ids": seeded_tokens(batch, length, 3, 32000),
            "attention_mask": padded_mask(batch, length),
            "decoder_input_ids": seeded_tokens(batch, answer, 3, 32000),
        }

    samples = [sample(2, 16, 5), sample(3, 37, 11)]
    axes = dict.fromkeys(samples[0], BATCH_AND_LENGTH) | {"decoder_input_ids": {0: "batch", 1: "answer"}}
    return Recipe(model, lambda *x: (model(*x, use_cache=False).logits,), samples, axes, ["logits"])


def detr() -> Recipe:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    samples = [images(2, 256, 320), images(1, 352, 288)]
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    return Recipe(model, lambda x: model(x)[:2], samples, axes, ["logits", "boxes"])


def text_model(kind: Any, name: str, **options: Any) -> Recipe:
    model = kind.from_pretrained(name)
    samples = [
        {"input_ids": seeded_tokens(*shape, 1000, 30000), "attention_mask": padded_mask(*shape)}
        for shape in [(2, 16), (3, 37)]
    ]

    def forward(tokens: Any, mask: Any) -> tuple[Any, ...]:
        return (model(input_ids=tokens, attention_mask=mask, **options)[0],)

    return Recipe(model, forward, samples, dict.fromkeys(samples[0], BATCH_AND_LENGTH), ["result"])


def dinov2() -> Recipe:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return classifier(model, lambda x: model(x).pooler_output)


RECIPES: dict[str, Callable[[], Recipe]] = {
    "bert": bert,
    "resnet50": partial(pretrained_classifier, "microsoft/resnet-50"),
    "mobilenetv2": partial(seeded_classifier, "mobilenet_v2"),
    # The usual first layer scale, 1e-6, would hide each block behind its residual.
    "convnext": partial(seeded_classifier, "convnext_tiny", layer_scale=0.5),
    "vit": partial(pretrained_classifier, "google/vit-base-patch16-224"),
    "whisper-encoder": whisper_encoder,
    "whisper-decoder": whisper_decoder,
    "wav2vec2": wav2vec2,
    "t5": t5,
    "detr": detr,
}

# These are for speed, and so need only one exporter: long concats, and convolutions in groups.
TIMED: dict[str, Callable[[], Recipe]] = {
    "densenet121": partial(seeded_classifier, "densenet121"),
    "regnet": partial(seeded_classifier, "regnet_y_800mf"),
}

# These check that speed carries over to other models. Do not tune to them.
HELD_OUT: dict[str, Callable[[], Recipe]] = {
    "dinov2": dinov2,
    "distilgpt2": partial(
        text_model, transformers.AutoModelForCausalLM, "distilbert/distilgpt2", use_cache=False
    ),
    "efficientnet": partial(seeded_classifier, "efficientnet_b0"),
    "mpnet": partial(text_model, transformers.AutoModel, "sentence-transformers/all-mpnet-base-v2"),
    "resnet18": partial(seeded_classifier, "resnet18"),
    "squeezenet": partial(seeded_classifier, "squeezenet1_1"),
}


@torch.no_grad()  # type: ignore[untyped-decorator]
def export(make: Callable[[], Recipe], dynamo: bool, path: Path) -> list[Arrays]:
    recipe = make()
    traced = recipe.samples[0]
    varying: dict[str, Any] = {"dynamic_axes": recipe.axes, "opset_version": 17}
    if dynamo:
        varying = {"dynamic_shapes": {"inputs": tuple(recipe.axes[name] for name in traced)}}
    torch.onnx.export(
        Wrapper(recipe).eval(),
        tuple(map(torch.from_numpy, traced.values())),
        path,
        input_names=list(traced),
        output_names=recipe.outputs,
        dynamo=dynamo,
        verbose=False,
        **varying,
    )
    return recipe.samples


def export_quantized(make: Callable[[], Recipe], path: Path) -> list[Arrays]:
    """In QDQ form, calibrated on the samples, with the dtypes that ONNX Runtime is quickest on."""
    from onnxruntime.quantization import QuantType, quantize_static

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "model.onnx"
        samples: list[Arrays] = export(make, True, source)
        reader = SimpleNamespace(get_next=partial(next, iter(samples), None))
        quantize_static(source, path, reader, per_channel=True, activation_type=QuantType.QUInt8)
    return samples


EXPORTED: dict[str, Callable[[Path], list[Arrays]]] = (
    {
        f"{name}-{exporter}": partial(export, make, exporter == "dynamo")
        for exporter in ["torchscript", "dynamo"]
        for name, make in RECIPES.items()
    }
    | {f"{name}-dynamo": partial(export, make, True) for name, make in TIMED.items()}
    | {f"other-{name}": partial(export, make, True) for name, make in HELD_OUT.items()}
    | {"resnet50-int8": partial(export_quantized, RECIPES["resnet50"])}
)
