"""The model that training.py times, each engine's way to train it, and the process that one runs in."""

import functools
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from engines import tarry_on, torch_namespace
from processes import reply
from suite import Array, HostArray, Namespace
from timing import median_seconds

LAYERS = 2
RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8
CHECKED_STEPS = 8

Weights = dict[str, Array]
# Takes a step, and gives the loss before it once all its work is finished.
Step = Callable[[], float]


@dataclass(frozen=True)
class Model:
    batch: int
    tokens: int
    width: int
    heads: int
    vocabulary: int

    def start(self) -> tuple[Weights, HostArray, HostArray]:
        """The first weights, a batch of texts, and the token after each of theirs."""
        rng = np.random.default_rng(0)
        width = self.width

        def matrix(rows: int, columns: int) -> HostArray:
            return np.float32(0.02) * rng.standard_normal((rows, columns), dtype=np.float32)

        layers = {"norm": np.ones(width, np.float32), "head": matrix(self.vocabulary, width)}
        for layer in range(LAYERS):
            layers |= {f"{layer}.{name}": np.ones(width, np.float32) for name in ("norm1", "norm2")}
            for name, rows, columns in [("qkv", 3, 1), ("out", 1, 1), ("up", 4, 1), ("down", 1, 4)]:
                layers[f"{layer}.{name}"] = matrix(rows * width, columns * width)
        biases = {f"{name}.bias": np.zeros(len(weight), np.float32) for name, weight in layers.items()}
        tables = {"words": matrix(self.vocabulary, width), "places": matrix(self.tokens, width)}
        texts = rng.integers(self.vocabulary, size=(self.batch, self.tokens + 1))
        return tables | layers | biases, texts[:, :-1].copy(), texts[:, 1:].flatten()

    def loss(self, xp: Namespace, nn: Namespace, weights: Weights, texts: Array, targets: Array) -> Array:
        def apply(layer: Callable[..., Array], name: str, x: Array) -> Array:
            return layer(x, weights[name], weights[f"{name}.bias"])

        x = nn.embedding(texts, weights["words"]) + weights["places"]
        for layer in range(LAYERS):
            qkv = apply(nn.linear, f"{layer}.qkv", apply(nn.layer_norm, f"{layer}.norm1", x))
            qkv = xp.permute_dims(
                xp.reshape(qkv, (self.batch, self.tokens, 3, self.heads, -1)), (2, 0, 3, 1, 4)
            )
            mixed = xp.reshape(xp.permute_dims(nn.causal_attention(*nn.unstack(qkv)), (0, 2, 1, 3)), x.shape)
            x = x + apply(nn.linear, f"{layer}.out", mixed)
            hidden = nn.gelu(apply(nn.linear, f"{layer}.up", apply(nn.layer_norm, f"{layer}.norm2", x)))
            x = x + apply(nn.linear, f"{layer}.down", hidden)
        logits = apply(nn.linear, "head", apply(nn.layer_norm, "norm", x))
        return nn.cross_entropy(xp.reshape(logits, (-1, self.vocabulary)), targets)


MODELS = {"small": Model(4, 32, 64, 4, 256), "large": Model(8, 128, 256, 4, 2048)}


def adam(xp: Namespace, state: Any, gradients: Weights) -> Any:
    """The next state: the step count, and the weights with their two moments."""
    count, weights, first, second = state
    count = count + 1
    rate, root = RATE / (1 - BETA1**count), xp.sqrt(1 - BETA2**count)
    first = {name: BETA1 * first[name] + (1 - BETA1) * g for name, g in gradients.items()}
    second = {name: BETA2 * second[name] + (1 - BETA2) * g * g for name, g in gradients.items()}
    weights = {
        name: w - rate * first[name] / (xp.sqrt(second[name]) / root + EPSILON) for name, w in weights.items()
    }
    return count, weights, first, second


def functional_trainer(model: Model, xp: Namespace, nn: Namespace, wrap: Callable[[Any], Any]) -> Step:
    def step(state: Any, texts: Array, targets: Array) -> tuple[Array, Any]:
        loss, gradients = nn.value_and_grad(functools.partial(model.loss, xp, nn))(state[1], texts, targets)
        return loss, adam(xp, state, gradients)

    weights, *host_batch = model.start()
    batch = [xp.asarray(x) for x in host_batch]
    starts = (xp.asarray, lambda w: xp.asarray(0 * w), lambda w: xp.asarray(0 * w))
    state = (
        xp.asarray(np.float32(0)),
        *({name: start(w) for name, w in weights.items()} for start in starts),
    )
    wrapped = wrap(step)

    def call() -> float:
        nonlocal state
        loss, state = wrapped(state, *batch)
        nn.wait((loss, state))
        return float(loss)

    return call


def torch_eager(model: Model, device: str) -> Step:
    import torch
    import torch.nn.functional as F

    xp = torch_namespace(device)
    torch.set_grad_enabled(True)
    nn = SimpleNamespace(
        **{name: getattr(F, name) for name in ("embedding", "linear", "gelu", "cross_entropy")},
        layer_norm=lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
        causal_attention=functools.partial(F.scaled_dot_product_attention, is_causal=True),
        unstack=torch.unbind,
    )
    start, *host_batch = model.start()
    batch = [torch.tensor(x, device=device) for x in host_batch]
    weights = {name: torch.tensor(w, device=device, requires_grad=True) for name, w in start.items()}
    optimizer = torch.optim.Adam(weights.values(), RATE, (BETA1, BETA2), EPSILON, fused=True)

    def call() -> float:
        optimizer.zero_grad()
        loss = model.loss(xp, nn, weights, *batch)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return call


def jax_jit(model: Model, device: str) -> Step:
    import jax
    import jax.numpy as jnp

    def causal_attention(query: Array, key: Array, value: Array) -> Array:
        scores = query @ key.mT * query.shape[-1] ** -0.5
        return jax.nn.softmax(jnp.where(jnp.tri(model.tokens, dtype=bool), scores, -jnp.inf)) @ value

    def cross_entropy(logits: Array, targets: Array) -> Array:
        return jnp.mean(jax.nn.logsumexp(logits, 1) - jnp.take_along_axis(logits, targets[:, None], 1)[:, 0])

    nn = SimpleNamespace(
        embedding=lambda indices, table: table[indices],
        linear=lambda x, weight, bias: x @ weight.T + bias,
        gelu=functools.partial(jax.nn.gelu, approximate=False),
        layer_norm=lambda x, weight, bias: jax.nn.standardize(x) * weight + bias,
        causal_attention=causal_attention,
        cross_entropy=cross_entropy,
        unstack=jnp.unstack,
        value_and_grad=jax.value_and_grad,
        wait=jax.block_until_ready,
    )
    return functional_trainer(model, jnp, nn, functools.partial(jax.jit, donate_argnums=0))


def tarry_trainer(model: Model, device: str, captures: bool) -> Step:
    tarry = tarry_on(device)
    nn = SimpleNamespace(
        **vars(tarry.nn),
        causal_attention=functools.partial(tarry.nn.attention, causal=True),
        unstack=tarry.unstack,
        value_and_grad=tarry.value_and_grad,
        wait=tarry.eval,
    )
    return functional_trainer(model, tarry, nn, tarry.capture if captures else lambda step: step)


TRAINERS: dict[str, Callable[[Model, str], Step]] = {
    "torch_eager": torch_eager,
    "jax_jit": jax_jit,
    "tarry_lazy": functools.partial(tarry_trainer, captures=False),
    "tarry_capture": functools.partial(tarry_trainer, captures=True),
}


def main(engine: str, sizes: list[str], device: str) -> None:
    for size in sizes:
        step = TRAINERS[engine](MODELS[size], device)
        losses = [step() for _ in range(CHECKED_STEPS)]
        reply(size=size, losses=losses, time=median_seconds(step, duration=0.7))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
