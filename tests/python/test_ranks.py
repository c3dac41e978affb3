"""Every op, and its gradient, on tensors of 8 axes. Many ops use more axes inside than they are given."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import tarry
from tarry import nn

Array = np.ndarray[Any, Any]
Shape = tuple[int, ...]
Op = Callable[..., Any]

SHAPE = (2, 3, 2, 1, 2, 2, 3, 4)
PICKS = np.array([1, 0, 1])


def sample(shape: Shape, seed: int = 0) -> Array:
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape)


def check(op: Op, reference: Op, *shapes: Shape) -> None:
    """Compares the values, and the slope along a random direction with the reference's finite difference."""
    arrays = [sample(shape, seed) for seed, shape in enumerate(shapes)]
    expected = reference(*arrays)
    leaves = [tarry.asarray(array, requires_grad=True) for array in arrays]
    result = op(*leaves)
    assert result.shape == expected.shape
    np.testing.assert_allclose(result.detach().numpy(), expected, rtol=1e-9, atol=1e-12)
    if not result.requires_grad:
        return
    seed = sample(expected.shape, 10)
    directions = [sample(shape, 20) for shape in shapes]
    pairs = list(zip(arrays, directions, strict=True))
    ahead, behind = (reference(*(x + step * d for x, d in pairs)) for step in (1e-7, -1e-7))
    gradients = tarry.gradients(result, leaves, tarry.asarray(seed))
    assert [gradient.shape for gradient in gradients] == list(shapes)
    slope = sum(np.sum(gradient.numpy() * d) for gradient, d in zip(gradients, directions, strict=True))
    assert slope == pytest.approx(np.sum((ahead - behind) * seed) / 2e-7, rel=1e-5, abs=1e-5)


def cases(table: dict[str, Any]) -> Any:
    return pytest.mark.parametrize("case", table.values(), ids=table)


@cases(
    {
        "elementwise": lambda xp, x: xp.where(x > 1, xp.exp(x), x * x[0, :, :1]),
        "reshape": lambda xp, x: xp.reshape(x.mT, SHAPE[::-1]),
        "permute_dims": lambda xp, x: xp.permute_dims(x, (7, 0, 5, 2, 3, 4, 1, 6)),
        "moveaxis": lambda xp, x: xp.moveaxis(x, (0, 7), (7, 2)),
        "squeeze": lambda xp, x: xp.expand_dims(xp.squeeze(x, 3), 7),
        "broadcast_to": lambda xp, x: xp.broadcast_to(x, (2, 3, 2, 5, 2, 2, 3, 4)),
        "flip": lambda xp, x: xp.flip(x),
        "roll": lambda xp, x: xp.roll(x, (1, -1), (1, 7)),
        "roll of all": lambda xp, x: xp.roll(x, 5),
        "diagonal": lambda xp, x: xp.diagonal(x, 1, 1, 7),
        "tril": lambda xp, x: xp.tril(x) - xp.triu(x, 1),
        "tile": lambda xp, x: xp.tile(x, (2, 1, 1, 3, 1, 1, 1, 2)),
        "tile to 8 axes": lambda xp, x: xp.tile(x[0, 0], (2, 1, 1, 1, 1, 1, 1, 2)),
        "repeat": lambda xp, x: xp.repeat(xp.repeat(x, 2, 0), 3, 7),
        "repeat no times": lambda xp, x: xp.repeat(x, 0, 4),
        "repeat by counts": lambda xp, x: xp.repeat(x, xp.asarray([2, 0, 1]), 6),
        "concat": lambda xp, x: xp.concat([x, x * 2], axis=3),
        "stack": lambda xp, x: xp.stack(xp.unstack(x, axis=1), axis=7),
        "hstack": lambda xp, x: xp.dstack(xp.vsplit(xp.vstack(xp.hsplit(x, 3)), 2)),
        "pad": lambda xp, x: xp.pad(x, [(1, 0)] * 8),
        "pad reflect": lambda xp, x: xp.pad(x, [(0, 0)] * 6 + [(1, 2), (5, 0)], "reflect"),
        "pad edge": lambda xp, x: xp.pad(x, [(1, 0)] + [(0, 0)] * 6 + [(0, 2)], "edge"),
        "take": lambda xp, x: xp.take(x, xp.asarray(PICKS), 6),
        "take one": lambda xp, x: xp.take(x, xp.asarray(1), 6),
        "take by 8 axes": lambda xp, x: xp.take(x, xp.argsort(x)),
        "take_along_axis": lambda xp, x: xp.take_along_axis(x, xp.argsort(x, axis=1), 1),
        "sort": lambda xp, x: xp.sort(x, axis=6),
        "searchsorted": lambda xp, x: xp.searchsorted(xp.asarray([0.75, 1.25]), x),
        "unique": lambda xp, x: xp.unique_inverse(xp.round(x * 4)).inverse_indices,
        "nonzero": lambda xp, x: xp.stack(xp.nonzero(x > 1)),
        "sum": lambda xp, x: xp.sum(x, axis=(0, 2, 7)) + xp.mean(x),
        "prod": lambda xp, x: xp.prod(x, axis=(1, 7), keepdims=True),
        "max": lambda xp, x: xp.max(x, axis=(1, 6)) - xp.min(x),
        "argmax": lambda xp, x: xp.argmax(x, axis=6) + xp.argmin(x),
        "var": lambda xp, x: xp.var(x, axis=(0, 7)) + xp.std(x),
        "cumulative_sum": lambda xp, x: xp.cumulative_sum(x, axis=1, include_initial=True),
        "cumulative_prod": lambda xp, x: xp.cumulative_prod(x, axis=7),
        "diff": lambda xp, x: xp.diff(x, n=2),
        "vecdot": lambda xp, x: xp.vecdot(x, x[0]),
        "tensordot": lambda xp, x: xp.tensordot(x, x, axes=((0, 2, 5, 7), (0, 2, 5, 7))),
    }
)
def test_ops_agree_with_numpy(case: Op) -> None:
    check(lambda x: case(tarry, x), lambda x: case(np, x), SHAPE)


@cases(
    {
        "stacks": [SHAPE, (*SHAPE[:6], 4, 5)],
        "stacks that broadcast": [(2, 1, 2, 1, 1, 2, 3, 4), (1, 3, 1, 2, 1, 2, 4, 5)],
        "by 7 axes": [SHAPE, (*SHAPE[1:6], 4, 5)],
        "by a matrix": [SHAPE, (4, 5)],
        "of a matrix": [(5, 3), SHAPE],
        "by a vector": [SHAPE, (4,)],
        "of a vector": [(3,), SHAPE],
        "of nothing": [(0, *SHAPE[1:]), (1, *SHAPE[1:6], 4, 5)],
    }
)
def test_matmul(case: list[Shape]) -> None:
    check(tarry.matmul, np.matmul, *case)


@cases(
    {
        "stacks": ["...ij,...kj->...ik", SHAPE, SHAPE],
        "12 labels": ["abcdefgh,ijklefgh->lakbjcid", SHAPE, SHAPE],
        "labels that broadcast": ["abcdefgh,abcdefih->igfedcba", SHAPE, (1, 3, 2, 2, 2, 1, 2, 1)],
        "all summed": ["abcdefgh,ijklmnoh->", SHAPE, SHAPE],
        "a diagonal": ["abadefbh,hijkl->adefijkl", SHAPE, (4, 2, 1, 2, 2)],
        "a chain": ["abcdefgh,hi,gj->abcdefji", SHAPE, (4, 2), (3, 2)],
    }
)
def test_einsum(case: list[Any]) -> None:
    equation, *shapes = case
    check(lambda *x: tarry.einsum(equation, *x), lambda *x: np.einsum(equation, *x), *shapes)


@pytest.mark.parametrize("target", [(1,) * 8, (2, 1, 1, 1, 1, 2, 3, 2), (1, 1, 1, 2), (1, 1, 1, 1, 1, 2)])
def test_sum_to_shape(target: Shape) -> None:
    def reference(x: Array) -> Array:
        x = x.sum(tuple(range(8 - len(target))))
        runs = x.reshape(
            [size for old, new in zip(x.shape, target, strict=True) for size in (new, old // new)]
        )
        return np.asarray(runs.sum(tuple(range(1, runs.ndim, 2))))

    check(lambda x: tarry.sum_to_shape(x, target), reference, SHAPE)


@cases(
    {
        "integers": (1, 2, 1, 0, 1, 1, 2, 3, None, None),
        "a slice": (1, ..., None, slice(None, None, -2)),
        "neighbours": (..., PICKS, PICKS),
        "parted": (slice(None), PICKS, ..., PICKS[:, None]),
        "a new axis first": (None, PICKS, PICKS),
        "a new axis last": (PICKS, PICKS, ..., None),
        "a new axis between": (slice(None), PICKS, None, PICKS),
        "new axes all round": (None, slice(None), None, PICKS, PICKS, 0, PICKS, slice(None), None),
        "a mask": (None, ..., sample((2, 3, 4)) > 1, None),
        "a mask of all": (sample(SHAPE) > 1,),
        "a mask of no axes": (np.array(True), PICKS),
        "a mask of no axes last": (slice(None), PICKS, np.array(True), None, 1),
    }
)
def test_subscripts(case: tuple[Any, ...]) -> None:
    def written(xp: Any, x: Any, value: Any) -> Any:
        x = xp.copy(x)
        x[case] = value
        return x

    check(lambda x: x[case], lambda x: x[case], SHAPE)
    check(lambda *x: written(tarry, *x), lambda *x: written(np, *x), SHAPE, np.empty(SHAPE)[case].shape)


def one_by_one(op: Op, *arrays: Array) -> Array:
    """`op` on the last three axes, for each index of the others, which broadcast."""
    batch = np.broadcast_shapes(*(x.shape[:-3] for x in arrays))
    stacks = [np.broadcast_to(x, batch + x.shape[-3:]) for x in arrays]
    results = [op(*(tarry.asarray(x[index].copy()) for x in stacks)).numpy() for index in np.ndindex(batch)]
    return np.stack(results).reshape(batch + results[0].shape)


def heads(count: int, rows: int, batch: Shape = (2, 3, 1, 1, 2)) -> Shape:
    return (*batch, count, rows, 4)


def picks(x: tarry.Tensor) -> tarry.Tensor:
    return tarry.argsort(x.detach())


@cases(
    {
        "softmax": [lambda x: nn.softmax(x) + nn.log_softmax(x, -3) + nn.gelu(x), SHAPE],
        "norms": [lambda x: nn.layer_norm(x) + nn.rms_norm(x) + tarry.norm(x, 3, -1, keepdims=True), SHAPE],
        "logsumexp": [lambda x: tarry.logsumexp(x, -2) + tarry.nansum(x, -2), SHAPE],
        "cummax": [lambda x: tarry.cummax(x, -2) + tarry.cummin(x), SHAPE],
        "topk": [lambda x: tarry.topk(x, 2).values, SHAPE],
        "trace": [tarry.trace, SHAPE],
        "repeat_dim": [lambda x: tarry.repeat_dim(x, -2, 2), SHAPE],
        "unfold": [lambda x: tarry.unfold(x[..., 0, :], -1, 2, 1), SHAPE],
        "fold": [lambda x: tarry.fold(x, -1, 0, 2), SHAPE],
        "fold of wide windows": [lambda x: tarry.fold(x, -1, 0, 2), (2, 1, 1, 1, 1, 2, 5, 20)],
        "scatter": [lambda x, y: tarry.scatter(x, picks(x) // 2, y, -1, "multiply"), SHAPE, SHAPE],
        "index_add": [lambda x, y: tarry.index_add(x, tarry.asarray(PICKS), y, -2), SHAPE, SHAPE],
        "one_hot": [lambda x: tarry.one_hot(picks(x)[..., 0], 4), SHAPE],
        "embedding": [lambda x: nn.embedding(picks(x)[..., 0], tarry.asarray(sample((4, 2)))), SHAPE],
        "cross_entropy": [lambda x: nn.cross_entropy(x, picks(x)[..., 1], reduction="none"), SHAPE],
        "linear": [lambda x, bias: nn.linear(x, tarry.asarray(sample((4, 4))), bias), SHAPE, SHAPE],
        "rope": [lambda x: nn.rope(x, 2), SHAPE],
        "rope at positions": [lambda x, times: nn.rope(x, times[..., 0]), SHAPE, (3, 1, 1, 1, 1, 3, 1)],
        "attention": [nn.attention, heads(2, 3), heads(2, 4), heads(2, 4)],
        "grouped attention": [
            lambda q, k, v: nn.attention(q, k, v, causal=True),
            heads(4, 3),
            heads(2, 4, (2, 1, 1, 1, 1)),
            heads(2, 4, (3, 1, 1, 2)),
        ],
        "grouped attention of 7 axes, with a mask": [
            lambda q, k, mask: nn.attention(q, k, k, mask=mask),
            heads(4, 3, (2, 3, 1, 2)),
            heads(2, 4, (2, 3, 1, 2)),
            heads(4, 3, (2, 1, 1, 1)),
        ],
        "max_pool1d": [lambda x: nn.max_pool1d(x, 2, stride=1), SHAPE],
        "max_pool2d": [lambda x: nn.max_pool2d(x, 2, padding=1), SHAPE],
        "avg_pool2d": [lambda x: nn.avg_pool2d(x, 2, stride=1), SHAPE],
        "avg_pool2d of 7 axes": [lambda x: nn.avg_pool2d(x, 2, stride=1), SHAPE[1:]],
        "adaptive_avg_pool1d": [lambda x: nn.adaptive_avg_pool1d(x, 2), SHAPE],
        "adaptive_avg_pool2d": [lambda x: nn.adaptive_avg_pool2d(x, (2, 3)), SHAPE],
        "adaptive_max_pool2d": [lambda x: nn.adaptive_max_pool2d(x, (2, 3)), SHAPE],
    }
)
def test_leading_axes_are_a_batch(case: list[Any]) -> None:
    op, *shapes = case
    check(op, lambda *x: one_by_one(op, *x), *shapes)


@cases(
    {
        "group_norm": lambda x, weight: nn.group_norm(x, 2, weight),
        "batch_norm": lambda x, weight: nn.batch_norm(x, weight=weight),
    }
)
def test_norms_take_six_spatial_axes(case: Op) -> None:
    def reference(x: Array, weight: Array) -> Array:
        return np.reshape(case(tarry.asarray(x.reshape(2, 4, -1)), tarry.asarray(weight)).numpy(), x.shape)

    check(case, reference, (2, 4, *SHAPE[2:]), (4,))


@cases(
    {
        "uniform": lambda x: tarry.random.uniform(0, 1, x.shape),
        "normal": lambda x: tarry.random.normal(0, 1, x.shape),
        "randint": lambda x: tarry.random.randint(0, 9, x.shape),
        "bernoulli": lambda x: tarry.random.bernoulli(x / 2),
        "categorical": tarry.random.categorical,
        "dropout": lambda x: nn.dropout(x, 0.5),
    }
)
def test_random_values_do_not_depend_on_the_rank(case: Op) -> None:
    def drawn(shape: Shape) -> Array:
        tarry.random.seed(1)
        return np.ravel(case(tarry.asarray(sample(SHAPE).reshape(shape))).numpy())

    np.testing.assert_array_equal(drawn(SHAPE), drawn((-1, 4)))


@pytest.mark.parametrize("format", ["Q8_0", "Q4_0"])
@pytest.mark.parametrize("rank", [6, 7, 8])
def test_quantized_tensors(format: str, rank: int) -> None:
    leading = SHAPE[: rank - 1]
    x = tarry.asarray(sample((*leading, 64)) - 1, tarry.float32)
    weight = tarry.quantize(tarry.asarray(sample((5, 64)), tarry.float32), format)
    bias = tarry.asarray(sample((5,)), tarry.float32)
    ops: list[Op] = [
        lambda x: tarry.dequantize(tarry.quantize(x, format)),
        lambda x: tarry.quantize(x, format).to_blocks(),
        lambda x: tarry.dequantize(tarry.QuantizedTensor(tarry.quantize(x, format).to_blocks(), format)),
        lambda x: nn.linear(x, weight, bias),
        lambda x: nn.linear(tarry.quantize(x, "Q8_0"), weight, bias),
        lambda x: nn.embedding(tarry.argmax(x, axis=-1) % 5, weight),
        tarry.grad(lambda x: tarry.sum(nn.linear(x, weight) ** 2)),
    ]
    assert tarry.quantize(x, format).shape == x.shape
    for op in ops:
        expected = op(x.reshape((-1, 64))).numpy().reshape(*leading, -1)
        np.testing.assert_allclose(op(x).numpy(), expected, rtol=1e-5, atol=1e-4, strict=True)


@cases(
    {
        "expand_dims": tarry.expand_dims,
        "a new axis": lambda x: x[None],
        "a new axis beside indices": lambda x: x[None, PICKS],
        "stack": lambda x: tarry.stack([x, x]),
        "unfold": lambda x: tarry.unfold(x, -1, 2, 1),
        "take": lambda x: tarry.take(x, tarry.zeros((1, 1), tarry.int64), 0),
        "one_hot": lambda x: tarry.one_hot(picks(x), 4),
        "embedding": lambda x: nn.embedding(picks(x), tarry.ones((4, 2))),
        "quantized embedding": lambda x: nn.embedding(picks(x), tarry.quantize(tarry.ones((4, 32)), "Q8_0")),
        "tensordot": lambda x: tarry.tensordot(x, tarry.ones((4, 2, 2)), axes=1),
        "einsum": lambda x: tarry.einsum("...i,ijk->...jk", x, tarry.ones((4, 2, 2))),
    }
)
def test_a_result_of_nine_axes_is_refused(case: Op) -> None:
    with pytest.raises(ValueError, match="this takes 9 dimensions, and the limit is 8"):
        case(tarry.asarray(sample(SHAPE)))
