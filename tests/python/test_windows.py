"""Convolutions and pools against PyTorch, with their gradients."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tarry
from tarry import nn

torch = pytest.importorskip("torch")
F = torch.nn.functional


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def compare(ours, theirs, *shapes):
    arrays = [normal(*shape) for shape in shapes]
    inputs = [tarry.asarray(x, requires_grad=True) for x in arrays]
    peers = [torch.tensor(x, requires_grad=True) for x in arrays]
    found, expected = ours(*inputs), theirs(*peers)
    assert found.shape == tuple(expected.shape)
    seed = normal(*found.shape)
    gradients = tarry.gradients(found, inputs, tarry.asarray(seed))
    tarry.eval(found, *gradients)
    wanted = torch.autograd.grad(expected, peers, torch.tensor(seed))
    for one, other in zip([found, *gradients], [expected, *wanted], strict=True):
        np.testing.assert_allclose(one.detach().numpy(), other.detach().numpy(), 1e-10, 1e-10)


def compare_same_call(name, shapes, *arguments, **options):
    compare(
        lambda *x: getattr(nn, name)(*x, *arguments, **options),
        lambda *x: getattr(F, name)(*x, *arguments, **options),
        *shapes,
    )


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 3, 4, 5, 6), (4, 3, 2, 3, 2), (4,)], {"padding": 1}),
        ([(2, 4, 7, 5, 4), (6, 2, 3, 2, 1)], {"stride": (2, 1, 3), "dilation": (2, 3, 1), "groups": 2}),
        ([(3, 4, 4, 4), (2, 3, 3, 3, 3)], {"padding": "same"}),
        ([(2, 3, 9), (4, 3, 3)], {"padding": "valid"}),
        pytest.param(
            [(2, 3, 6, 7), (4, 3, 4, 2)],
            {"padding": "same", "dilation": (1, 3)},
            marks=pytest.mark.filterwarnings("ignore:Using padding"),
        ),
    ],
)
def test_convolutions(shapes, options):
    compare_same_call(f"conv{len(shapes[1]) - 2}d", shapes, **options)


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(1, 4, 7), (4, 3, 16), (3,)], {"stride": 8, "padding": 4}),
        ([(2, 4, 5), (4, 1, 3), (4,)], {"stride": 2, "padding": 1, "output_padding": 1, "groups": 4}),
        ([(2, 4, 6), (4, 3, 8)], {"stride": 2, "padding": 5, "groups": 2}),
        ([(2, 2, 5), (2, 3, 2), (3,)], {"stride": 5, "output_padding": 4}),
        ([(2, 2, 5), (2, 3, 6)], {"stride": 4, "dilation": 6, "padding": 3}),
        ([(2, 1), (2, 3, 23)], {"stride": 2}),
        ([(1, 2, 9), (2, 3, 23)], {"stride": 2, "dilation": 3}),
        ([(2, 3, 4, 5), (3, 2, 3, 4), (2,)], {"stride": (1, 2), "padding": 1, "dilation": (2, 1)}),
        ([(2, 4, 2, 3, 2), (4, 2, 4, 3, 2)], {"stride": 2, "padding": (1, 1, 0), "groups": 2}),
    ],
)
def test_transposed_convolutions(shapes, options):
    compare_same_call(f"conv_transpose{len(shapes[1]) - 2}d", shapes, **options)


@pytest.mark.parametrize(
    ("name", "shape", "arguments"),
    [
        ("max_pool1d", (2, 3, 10), (3, 2, 1, 2, True)),
        ("max_pool1d", (2, 3, 2), (3, 2, 0, 1, True)),
        ("max_pool2d", (2, 3, 5, 6), (2, 2, 1, 1, True)),
        ("max_pool3d", (2, 3, 4, 5, 6), ((2, 3, 2), 2, (0, 1, 1))),
        ("avg_pool1d", (2, 3, 8), (3, 2, 1, True, True)),
        ("avg_pool2d", (2, 3, 8, 5), (3, (2, 3), 1, True, False)),
        ("avg_pool3d", (3, 4, 5, 6), (3, 1, 1, False, False)),
        ("adaptive_avg_pool3d", (2, 3, 4, 5, 6), ((2, 3, 4),)),
        ("adaptive_max_pool3d", (2, 3, 4, 6, 6), (2,)),
    ],
)
def test_pools(name, shape, arguments):
    compare_same_call(name, [shape], *arguments)


def test_uneven_and_same_padding():
    compare(
        lambda x, w: nn.conv2d(x, w, stride=2, padding=[(0, 3), (2, 1)]),
        lambda x, w: F.conv2d(F.pad(x, (2, 1, 0, 3)), w, stride=2),
        (2, 3, 6, 5),
        (4, 3, 3, 2),
    )
    compare(
        lambda x: nn.max_pool2d(x, 3, 2, "same"),
        lambda x: F.max_pool2d(F.pad(x, (1, 1, 0, 1), value=-np.inf), 3, 2),
        (2, 6, 5),
    )
    compare(
        lambda x, w: nn.conv_transpose1d(x, w, stride=2, padding="same"),
        lambda x, w: F.conv_transpose1d(x, w, stride=2)[..., 1:-2],
        (2, 3, 6),
        (3, 2, 5),
    )


def test_one_volume_that_needs_no_gradient():
    x = normal(1, 3, 6, 5, 7)
    options = {"stride": (2, 1, 3), "padding": (1, 0, 2), "dilation": (1, 2, 1)}
    compare(
        lambda w: nn.conv3d(tarry.asarray(x), w, **options),
        lambda w: F.conv3d(torch.tensor(x), w, **options),
        (4, 3, 3, 2, 2),
    )


def test_captured_calls_on_views_from_several_threads():
    weight = normal(3, 2, 4)
    ours = tarry.asarray(weight)
    layer = tarry.capture(
        lambda x: nn.max_pool1d(nn.conv_transpose1d(x.mT, ours, stride=2), 3, ceil_mode=True)
    )
    inputs = [normal(2, length, 3) for length in [5, 6, 7] * 3]
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda x: layer(tarry.asarray(x)).numpy(), inputs))
    for x, found in zip(inputs, results, strict=True):
        upsampled = F.conv_transpose1d(torch.tensor(x).mT, torch.tensor(weight), stride=2)
        np.testing.assert_allclose(found, F.max_pool1d(upsampled, 3, ceil_mode=True).numpy(), 1e-10)


def test_instance_norm():
    compare(nn.instance_norm, lambda x, w, b: F.instance_norm(x, weight=w, bias=b), (2, 3, 4, 5), (3,), (3,))


def test_an_infinite_input_reaches_only_its_own_outputs():
    x = tarry.asarray([[1.0, np.inf, 1.0]])
    y = nn.conv_transpose1d(x, tarry.ones((1, 1, 3)), stride=2)
    assert y.tolist() == [[1, 1, np.inf, np.inf, np.inf, 1, 1]]


@pytest.mark.parametrize(
    ("name", "x", "weight", "options"),
    [
        ("conv_transpose1d", (1, 64, 200), (64, 32, 16), {"stride": 8, "padding": 4}),
        ("conv_transpose1d", (1, 64, 200), (64, 16, 20), {"stride": 10, "padding": 5, "groups": 2}),
        ("conv_transpose2d", (2, 32, 14, 14), (32, 32, 3, 3), {"stride": 2, "padding": 1}),
        ("conv_transpose3d", (1, 16, 6, 6, 6), (16, 16, 4, 4, 4), {"stride": 2, "padding": 1}),
        ("conv3d", (1, 16, 8, 8, 8), (32, 16, 3, 3, 3), {"padding": 1}),
        ("conv3d", (2, 16, 8, 8, 8), (32, 16, 3, 3, 3), {"padding": 1}),
    ],
)
def test_it_is_one_gemm(name, x, weight, options):
    y = getattr(nn, name)(
        tarry.asarray(normal(*x), "float32"), tarry.asarray(normal(*weight), "float32"), **options
    )
    kernels = json.loads(tarry.explain(y).json())["kernels"]
    assert sum("GEMM" in kernel["schedule"]["strategies"] for kernel in kernels) == 1
    assert len(kernels) <= 3


def test_bad_options():
    x, weight = tarry.ones((1, 2, 4)), tarry.ones((2, 2, 3))
    for call, message in [
        (lambda: nn.conv1d(x, weight, padding="full"), "'full' is not one of"),
        (lambda: nn.conv1d(x, weight, padding=[(1, -1)]), "padding must be at least 0"),
        (lambda: nn.conv1d(x, weight, padding=[(1, 1)] * 2), "not for 1 axes"),
        (lambda: nn.conv_transpose1d(x, weight, output_padding=1), "less than the stride"),
        (lambda: nn.conv_transpose1d(x, weight, padding=3), "leaves nothing"),
        (lambda: nn.conv_transpose1d(x, weight, groups=3), "3 groups"),
        (lambda: nn.conv_transpose1d(x, weight, stride=2**62), "too large"),
        (lambda: nn.conv_transpose1d(x, weight[:1]), "does not fit"),
        (lambda: nn.max_pool1d(x, 2, padding=2), "not narrower"),
        (lambda: nn.max_pool1d(x, 6, 2, ceil_mode=True), "does not fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
