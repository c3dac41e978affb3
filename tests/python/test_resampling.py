"""`interpolate`, `grid_sample` and `affine_grid`, and their gradients, against PyTorch."""

import numpy as np
import pytest
import tarry
from tarry import nn


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def check(name, arrays, *arguments, **options):
    torch = pytest.importorskip("torch")
    ours = [tarry.asarray(x, requires_grad=True) for x in arrays]
    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    found = getattr(nn, name)(*ours, *arguments, **options)
    expected = getattr(torch.nn.functional, name)(*theirs, *arguments, **options)
    assert found.shape == expected.shape
    np.testing.assert_allclose(tarry.detach(found).numpy(), expected.detach().numpy(), atol=1e-12)
    seed = noise(*found.shape, seed=9)
    gradients = tarry.gradients(found, ours, tarry.asarray(seed))
    for one, other in zip(gradients, torch.autograd.grad(expected, theirs, torch.tensor(seed)), strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), atol=1e-11)


RESIZINGS = [{"size": (11, 4)}, {"size": (1, 18)}, {"scale_factor": (0.6, 1.7)}]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("resizing", [*RESIZINGS, {"scale_factor": 3}], ids=str)
def test_nearest(mode, resizing):
    check("interpolate", [noise(2, 3, 7, 9)], mode=mode, **resizing)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("antialias", [False, True])
def test_filters(mode, align_corners, antialias):
    for resizing in RESIZINGS:
        check(
            "interpolate",
            [noise(2, 3, 7, 9)],
            mode=mode,
            align_corners=align_corners,
            antialias=antialias,
            **resizing,
        )


def test_one_axis_and_three():
    check("interpolate", [noise(2, 3, 7)], 12, mode="linear")
    check("interpolate", [noise(1, 2, 3, 4, 5)], (5, 4, 3), mode="trilinear")


@pytest.mark.parametrize(
    ("length", "factor", "ratio"), [(50, 1.1, (11, 10)), (30, 1 / 3, (1, 3)), (14, 23 / 7, (23, 7))]
)
def test_a_pixel_on_a_border_is_placed_exactly(length, factor, ratio):
    found = nn.interpolate(tarry.arange(length)[None, None], scale_factor=factor)
    assert found[0, 0].tolist() == [i * ratio[1] // ratio[0] for i in range(int(length * factor))]


def test_dtypes():
    pixels = tarry.asarray([[[0, 200]]], tarry.uint8)
    assert nn.interpolate(pixels, 3).dtype == tarry.uint8
    assert nn.interpolate(pixels, 3, mode="linear").tolist() == [[[0.0, 100.0, 200.0]]]
    assert nn.interpolate(tarry.astype(pixels, tarry.float16), 3, mode="cubic").dtype == tarry.float16
    flags = nn.grid_sample(pixels > 0, [[[-0.5], [0.5], [3.0]]], "nearest")
    assert (flags.dtype, flags.tolist()) == (tarry.bool, [[[False, True, False]]])
    assert nn.interpolate(pixels, 0, mode="linear").shape == (1, 1, 0)


def test_upsampling_by_a_whole_factor_gathers_nothing():
    x = tarry.asarray(noise(2, 3, 4, 5))
    assert "gather" in tarry.explain(nn.interpolate(x, 7) + 1).text(loops=True)
    for mode in ("nearest", "nearest-exact"):
        assert "gather" not in tarry.explain(nn.interpolate(x, (8, 15), mode=mode) + 1).text(loops=True)


@pytest.mark.parametrize(("mode", "antialias"), [("nearest", False), ("linear", False), ("cubic", True)])
def test_a_new_size_compiles_nothing(mode, antialias):
    def kernels_made_for(length, size):
        nn.interpolate(noise(2, 3, length, length + 1), size, mode=mode, antialias=antialias).numpy()
        return tarry.stats().kernels_compiled + tarry.stats().kernels_loaded

    assert kernels_made_for(50, (21, 19)) == kernels_made_for(53, (20, 22))


def test_a_captured_warp_follows_its_arguments():
    def warp(x, theta):
        return nn.grid_sample(
            nn.interpolate(x, scale_factor=1.5, mode="linear"), nn.affine_grid(theta, x.shape)
        )

    captured = tarry.capture(warp)
    for seed in range(3):
        x, theta = tarry.asarray(noise(2, 3, 4, 6, seed=seed)), tarry.asarray(noise(2, 2, 3, seed=seed))
        np.testing.assert_array_equal(captured(x, theta).numpy(), warp(x, theta).numpy())


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(mode, padding):
    for align_corners in (False, True):
        check("grid_sample", [noise(2, 3, 4, 5), 4 * noise(2, 6, 7, 2) ** 3], mode, padding, align_corners)


def test_grid_sample_of_a_volume_and_of_one_pixel():
    check("grid_sample", [noise(2, 2, 3, 4, 5), 1.5 * noise(2, 3, 2, 4, 3)], "bilinear", "zeros", False)
    check("grid_sample", [noise(2, 2, 1, 1), 3 * noise(2, 3, 2, 2)], "bilinear", "reflection", True)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_wild_coordinates(mode):
    x = tarry.asarray([[[1.0, 2.0, 3.0]]])
    grid = tarry.asarray([[[np.nan], [np.inf], [-np.inf], [3e38], [-1e12]]])
    assert nn.grid_sample(x, grid, mode, "zeros", True).tolist() == [[[1, 0, 0, 0, 0]]]
    assert nn.grid_sample(x, grid, mode, "border", True).tolist() == [[[1, 3, 1, 3, 1]]]
    assert set(nn.grid_sample(x, grid, mode, "reflection", True)[0, 0].tolist()) <= {1, 2, 3}


def test_an_infinite_edge_does_not_leak_into_the_zeros():
    assert nn.grid_sample([[[np.inf, np.inf]]], [[[5.0]]]).tolist() == [[[0]]]


@pytest.mark.parametrize("align_corners", [False, True])
def test_affine_grid(align_corners):
    check("affine_grid", [noise(2, 2, 3)], (2, 3, 4, 5), align_corners)
    check("affine_grid", [noise(2, 3, 4)], (2, 1, 3, 2, 4), align_corners)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.interpolate(x), "either a size or a scale factor"),
        (lambda x: nn.interpolate(x, 2, 2.0), "either a size or a scale factor"),
        (lambda x: nn.interpolate(x, (1, 2, 3)), "not for 2 axes"),
        (lambda x: nn.interpolate(x, -1), "the size"),
        (lambda x: nn.interpolate(x, scale_factor=(1, 2, 3)), "not for 2 axes"),
        (lambda x: nn.interpolate(x, scale_factor=np.nan), "positive and finite"),
        (lambda x: nn.interpolate(x, scale_factor=1e300), "cannot have"),
        (lambda x: nn.interpolate(x, 2, antialias=True), "only for the linear and cubic"),
        (lambda x: nn.interpolate(x, 2, mode="area"), "area"),
        (lambda x: nn.interpolate(x[:, :, :0], 2), "nothing to sample"),
        (lambda x: nn.grid_sample(x, x), "needs a grid"),
        (lambda x: nn.grid_sample(x, x[..., :2], "nearest-exact"), "nearest, linear or cubic"),
        (lambda x: nn.grid_sample(x[:, :, :0], x[..., :2]), "nothing to sample"),
        (lambda x: nn.affine_grid(x[0], x.shape), "needs matrices"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(tarry.zeros((1, 2, 3, 4)))
