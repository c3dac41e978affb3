"""The main suite. Each workload is written once against the Python array API namespace `xp`.

They are spelled out from primitives, as a model author would write them.
"""

import math
from collections.abc import Callable

from suite import Array, Namespace, Shapes, Suite, sized

WORKLOADS = Suite()


def rows(shapes: Callable[[int, int], Shapes]) -> dict[str, Shapes]:
    """One decoding step, a batch that stays in cache, and one that streams from memory."""
    return sized(shapes, (4, 768), (384, 1000), (8192, 3072))


def gelu(xp: Namespace, x: Array) -> Array:
    return 0.5 * x * (1.0 + xp.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


def softmax(xp: Namespace, x: Array) -> Array:
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


@WORKLOADS.add(
    "elementwise",
    rows(lambda r, c: [(r, c), (c,)]),
    builtin=lambda F, x, b: F.gelu(x + b, approximate="tanh"),
)
def bias_gelu(xp: Namespace, x: Array, b: Array) -> Array:
    return gelu(xp, x + b)


@WORKLOADS.add("elementwise", rows(lambda r, c: [(r, c)] * 4))
def adam_step(xp: Namespace, w: Array, g: Array, m: Array, v: Array) -> Array:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * xp.abs(v) + 0.001 * g * g
    return w - 1e-3 * m / (xp.sqrt(v) + 1e-8), m, v


@WORKLOADS.add("elementwise", rows(lambda r, c: [(r, c)] * 3))
def black_scholes(xp: Namespace, a: Array, b: Array, c: Array) -> Array:
    def cdf(d: Array) -> Array:
        k = 1.0 / (1.0 + 0.2316419 * xp.abs(d))
        poly = k * (0.3193815 + k * (-0.3565638 + k * (1.781478 + k * (-1.821256 + k * 1.330274))))
        tail = 0.3989423 * xp.exp(-0.5 * d * d) * poly
        return xp.where(d > 0.0, 1.0 - tail, tail)

    spot, strike, years = 20.0 + a * a, 20.0 + b * b, 0.25 + c * c
    spread = 0.3 * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + 0.065 * years) / spread
    return spot * cdf(d1) - strike * xp.exp(-0.02 * years) * cdf(d1 - spread)


@WORKLOADS.add(
    "rows",
    rows(lambda r, c: [(r, c), (r, c), (c,), (c,)]),
    builtin=lambda F, x, skip, w, b: F.layer_norm(x + skip, w.shape, w, b),
)
def residual_layer_norm(xp: Namespace, x: Array, skip: Array, w: Array, b: Array) -> Array:
    x = x + skip
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5) * w + b


@WORKLOADS.add(
    "rows",
    rows(lambda r, c: [(r, c), (c,)]),
    builtin=lambda F, x, bias: F.softmax(x * 0.125 + bias, dim=-1),
)
def biased_softmax(xp: Namespace, x: Array, bias: Array) -> Array:
    return softmax(xp, x * 0.125 + bias)


@WORKLOADS.add("rows", rows(lambda r, c: [(r, c), (r, c)]))
def soft_cross_entropy(xp: Namespace, logits: Array, target: Array) -> Array:
    shifted = logits - xp.max(logits, axis=-1, keepdims=True)
    log_p = shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1, keepdims=True))
    return -xp.mean(xp.sum(xp.abs(target) * log_p, axis=-1))


@WORKLOADS.add("columns", rows(lambda r, c: [(r, c)]))
def standardize_columns(xp: Namespace, x: Array) -> Array:
    centred = x - xp.mean(x, axis=0, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=0, keepdims=True) + 1e-5)


@WORKLOADS.add("layout", rows(lambda r, c: [(r, c), (c, r)]))
def transpose_add(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.abs(x + xp.permute_dims(y, (1, 0)))


@WORKLOADS.add(
    "layout", sized(lambda t, h: [(t, h, 64), (t, 1, 32), (t, 1, 32)], (1, 12), (500, 12), (8192, 32))
)
def rotary_heads(xp: Namespace, x: Array, cos: Array, sin: Array) -> Array:
    lo, hi = x[..., :32], x[..., 32:]
    turned = xp.concat([lo * cos - hi * sin, hi * cos + lo * sin], axis=-1)
    return xp.reshape(xp.permute_dims(turned, (1, 0, 2)), (x.shape[1], -1))


@WORKLOADS.add("layout", sized(lambda n: [(n, n)], (34,), (600,), (5000,)))
def two_jacobi_steps(xp: Namespace, u: Array) -> Array:
    for _ in range(2):
        u = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


@WORKLOADS.add("pairs", sized(lambda n: [(n, 3), (n,)], (32,), (1000,), (5000,)))
def gravity(xp: Namespace, position: Array, mass: Array) -> Array:
    offset = position[None, :, :] - position[:, None, :]
    squared = xp.sum(offset * offset, axis=-1, keepdims=True) + 0.01
    return xp.sum(offset * (mass[None, :, None] / (squared * xp.sqrt(squared))), axis=1)


@WORKLOADS.add(
    "pairs", sized(lambda n, k, d: [(n, d), (k, d)], (16, 8, 16), (2000, 50, 16), (30000, 100, 32))
)
def nearest_centre(xp: Namespace, points: Array, centres: Array) -> Array:
    return xp.min(xp.sum(xp.abs(points[:, None, :] - centres[None, :, :]), axis=-1), axis=1)


@WORKLOADS.add(
    "matmul",
    sized(lambda t: [(t, 768), (768, 3072), (3072,), (3072, 768)], (1,), (64,), (1024,)),
    builtin=lambda F, x, up, b, down: x + F.gelu(x @ up * 0.03 + b, approximate="tanh") @ down,
    weights=(1, 2, 3),
    flops=lambda x, up, b, down: 4 * x[0] * math.prod(up),
)
def mlp_block(xp: Namespace, x: Array, up: Array, b: Array, down: Array) -> Array:
    return x + gelu(xp, x @ up * 0.03 + b) @ down


@WORKLOADS.add(
    "matmul",
    sized(lambda q, k: [(1, 12, q, 64), (1, 12, k, 64), (1, 12, k, 64)], (1, 200), (200, 200), (2048, 2048)),
    builtin=lambda F, q, k, v: F.scaled_dot_product_attention(q, k, v),
    flops=lambda q, k, v: 4 * math.prod(q) * k[2],
)
def attention(xp: Namespace, q: Array, k: Array, v: Array) -> Array:
    return softmax(xp, q @ xp.permute_dims(k, (0, 1, 3, 2)) * 0.125) @ v
