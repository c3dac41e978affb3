"""A second suite, of other kinds of work: scans, gathers, integers, 16-bit floats and awkward products."""

import math

import numpy as np
from suite import Array, HostArray, Namespace, Suite, sized
from workloads import rows, softmax

WORKLOADS = Suite()

TABLE_ROWS = 50_000


def random_bits(x: HostArray) -> HostArray:
    return x.view(np.int32)


def table_rows(x: HostArray) -> HostArray:
    return random_bits(x).astype(np.int64) % TABLE_ROWS


def whole_numbers(x: HostArray) -> HostArray:
    """Sums of their products are exact, so every engine finds the same nearest neighbour."""
    return np.asarray(np.rint(8 * x))


def scaled_down(weight: HostArray) -> HostArray:
    return weight * np.float32(0.04)


def sigmoid(xp: Namespace, x: Array) -> Array:
    return 1.0 / (1.0 + xp.exp(-x))


def rms_norm(xp: Namespace, x: Array) -> Array:
    return x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def builtin_swiglu(F: Namespace, x: Array, scale: Array, gate: Array, up: Array, down: Array) -> Array:
    h = F.rms_norm(x, scale.shape, scale, 1e-6)
    return x + F.linear(F.silu(F.linear(h, gate)) * F.linear(h, up), down)


@WORKLOADS.add(
    "matmul",
    sized(lambda t: [(t, 576), (576,), (1536, 576), (1536, 576), (576, 1536)], (1,), (40,), (1000,)),
    builtin=builtin_swiglu,
    weights=(1, 2, 3, 4),
    made=dict.fromkeys((2, 3, 4), scaled_down),
    flops=lambda x, scale, gate, up, down: 6 * x[0] * math.prod(gate),
)
def swiglu_block(xp: Namespace, x: Array, scale: Array, gate: Array, up: Array, down: Array) -> Array:
    h = rms_norm(xp, x) * scale
    g = h @ gate.T
    return x + (g * sigmoid(xp, g) * (h @ up.T)) @ down.T


@WORKLOADS.add(
    "matmul",
    sized(
        lambda b, n: [(b, n), (b, n), (b, n), (n, 4 * n), (n, 4 * n), (4 * n,)],
        (1, 64),
        (32, 256),
        (1024, 512),
    ),
    weights=(3, 4, 5),
    made=dict.fromkeys((3, 4), scaled_down),
    flops=lambda x, h, c, w, u, b: 4 * x[0] * math.prod(w),
)
def lstm_cell(xp: Namespace, x: Array, h: Array, c: Array, w: Array, u: Array, b: Array) -> Array:
    gates, n = x @ w + h @ u + b, h.shape[1]
    admit, forget, candidate, show = (gates[:, k * n : (k + 1) * n] for k in range(4))
    c = sigmoid(xp, forget) * c + sigmoid(xp, admit) * xp.tanh(candidate)
    return sigmoid(xp, show) * xp.tanh(c), c


@WORKLOADS.add(
    "matmul",
    sized(lambda q, k: [(4, 3, q, 64), (4, 1, k, 64), (4, 1, k, 64)], (1, 300), (160, 160), (1500, 1500)),
    flops=lambda q, k, v: 4 * math.prod(q) * k[2],
)
def causal_grouped_attention(xp: Namespace, q: Array, k: Array, v: Array) -> Array:
    queries, keys = q.shape[2], k.shape[2]
    visible = xp.arange(keys)[None, :] <= xp.arange(keys - queries, keys)[:, None]
    return softmax(xp, xp.where(visible, q @ xp.permute_dims(k, (0, 1, 3, 2)) * 0.125, -math.inf)) @ v


@WORKLOADS.add(
    "matmul",
    sized(lambda n, k, d: [(n, d), (k, d)], (64, 4, 8), (4000, 20, 16), (100_000, 64, 48)),
    made=dict.fromkeys((0, 1), whole_numbers),
    flops=lambda points, centres: 4 * math.prod(points) * centres[0],
)
def k_means_step(xp: Namespace, points: Array, centres: Array) -> Array:
    nearest = xp.argmin(xp.sum(centres * centres, axis=1) - 2.0 * (points @ centres.T), axis=1)
    members = xp.astype(nearest[:, None] == xp.arange(centres.shape[0])[None, :], points.dtype)
    return (members.T @ points) / (xp.sum(members, axis=0)[:, None] + 1.0)


@WORKLOADS.add("columns", sized(lambda n, d: [(n, d), (n,), (d,)], (100, 20), (5000, 100), (200_000, 150)))
def logistic_gradient(xp: Namespace, x: Array, label: Array, w: Array) -> Array:
    return x.T @ (sigmoid(xp, x @ w) - xp.astype(label > 0.0, x.dtype)) / x.shape[0] + 0.01 * w


@WORKLOADS.add("pairs", sized(lambda n: [(n, 4, 4), (n, 4, 4), (n, 4, 1)], (30,), (8000,), (600_000,)))
def chained_transforms(xp: Namespace, parent: Array, local: Array, point: Array) -> Array:
    world = parent @ local
    return world, world @ point


def builtin_batch_norm_pool(F: Namespace, x: Array, w: Array, b: Array) -> Array:
    return F.max_pool2d(F.relu(F.batch_norm(x, None, None, w.flatten(), b.flatten(), training=True)), 2)


@WORKLOADS.add(
    "columns",
    sized(lambda n, c, s: [(n, c, s, s), (c, 1, 1), (c, 1, 1)], (2, 16, 10), (8, 64, 28), (32, 64, 112)),
    builtin=builtin_batch_norm_pool,
)
def batch_norm_pool(xp: Namespace, x: Array, w: Array, b: Array) -> Array:
    centred = x - xp.mean(x, axis=(0, 2, 3), keepdims=True)
    y = centred / xp.sqrt(xp.mean(centred * centred, axis=(0, 2, 3), keepdims=True) + 1e-5) * w + b
    n, c, height, width = x.shape
    return xp.max(xp.reshape(xp.where(y > 0.0, y, 0.0), (n, c, height // 2, 2, width // 2, 2)), axis=(3, 5))


@WORKLOADS.add("rows", sized(lambda r, s: [(r, s), (r, s, 3)], (16, 48), (1500, 64), (50_000, 128)))
def render_rays(xp: Namespace, density: Array, colour: Array) -> Array:
    depth = 0.05 * xp.abs(density)
    weight = xp.exp(depth - xp.cumulative_sum(depth, axis=1)) * (1.0 - xp.exp(-depth))
    return xp.sum(weight[:, :, None] * colour, axis=1)


@WORKLOADS.add(
    "gathers",
    sized(lambda b, n: [(TABLE_ROWS, 96), (b, n), (b, n)], (2, 20), (128, 30), (8192, 40)),
    builtin=lambda F, table, ids, weight: F.embedding_bag(ids, table, mode="sum", per_sample_weights=weight),
    weights=(0,),
    made={1: table_rows},
)
def embedding_bag(xp: Namespace, table: Array, ids: Array, weight: Array) -> Array:
    found = xp.reshape(xp.take(table, xp.reshape(ids, (-1,)), axis=0), (*ids.shape, -1))
    return xp.sum(found * weight[:, :, None], axis=1)


@WORKLOADS.add("layout", sized(lambda h, w: [(h, w, 3)], (32, 32), (300, 400), (2160, 3840)))
def sobel_edges(xp: Namespace, image: Array) -> Array:
    grey = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
    grey = xp.concat([grey[:1, :], grey, grey[-1:, :]], axis=0)
    grey = xp.concat([grey[:, :1], grey, grey[:, -1:]], axis=1)
    across, down = grey[:, 2:] - grey[:, :-2], grey[2:, :] - grey[:-2, :]
    dx = across[:-2, :] + 2.0 * across[1:-1, :] + across[2:, :]
    dy = down[:, :-2] + 2.0 * down[:, 1:-1] + down[:, 2:]
    return xp.sqrt(dx * dx + dy * dy)


@WORKLOADS.add("rows", rows(lambda r, c: [(r, c), (r, c), (c,)]), bfloat16=True)
def bfloat16_add_norm(xp: Namespace, x: Array, skip: Array, scale: Array) -> Array:
    x = x + skip
    return x, xp.astype(rms_norm(xp, xp.astype(x, xp.float32)), x.dtype) * scale


@WORKLOADS.add("elementwise", rows(lambda r, c: [(r, c), (c,)]), made=dict.fromkeys((0, 1), random_bits))
def hash_buckets(xp: Namespace, key: Array, salt: Array) -> Array:
    h = key ^ salt
    for _ in range(2):
        h = (h ^ ((h >> 16) & 0xFFFF)) * 0x45D9F3B
    return ((h ^ (h >> 16)) & 0x7FFFFFFF) % 1009
