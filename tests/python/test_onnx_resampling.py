"""Resize, Upsample, GridSample and the operators on regions, where the standard's cases do not reach."""

import numpy as np
import pytest
import tarry
from onnx_models import assert_same, check, load, one_node, run


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def floats(*numbers):
    """A constant of the model."""
    return list(map(np.float32, numbers))


IMAGE = noise(2, 3, 7, 9)
LINE = np.arange(6, dtype=np.float32)
TRANSFORMATIONS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize(
    "options",
    [
        *({"nearest_mode": mode} for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        {"mode": "linear"},
        {"mode": "linear", "antialias": 1, "exclude_outside": 1},
        {"mode": "cubic", "antialias": 1},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    ],
    ids=str,
)
def test_resize(transformation, options):
    options = {**options, "coordinate_transformation_mode": transformation}
    # The reference works out the cubic's weights in float32, where its terms cancel.
    atol = 1e-5 if options.get("mode") == "cubic" else 1e-6
    for scales in (floats(2, 4), floats(0.625, 1.5625), floats(0.25, 1.0625)):
        check(*one_node("Resize", IMAGE, None, scales, axes=[2, -1], **options), atol=atol)


def test_resize_of_every_axis():
    check(
        *one_node("Resize", IMAGE.astype(np.float64), None, None, [3, 2, 5, 4], mode="linear"),
        rtol=0,
        atol=1e-14,
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int64, np.float16])
def test_resize_rounds_and_saturates(dtype):
    x = np.array([0, 127, 127, 0, 0, 101], dtype)
    check(*one_node("Resize", x, None, None, [17], mode="cubic"), rtol=1e-3)


def test_nearest_keeps_every_bit():
    for x in (np.array([2**62 + 1, -3]), np.array([True, False])):
        assert_same(run(*one_node("Resize", x, None, None, [3])), [x[[0, 0, 1]]])


def test_a_scale_means_the_fraction_that_it_was_rounded_from():
    x = np.arange(10, dtype=np.float32)
    floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    assert_same(run(*one_node("Resize", x, None, floats(0.7), **floor)), [x[np.arange(7) * 10 // 7]])
    assert_same(run(*one_node("Resize", x, None, floats(0.6), **floor)), [x[np.arange(6) * 10 // 6]])


def test_symmetric_coordinates_that_are_whole_are_exact():
    x = np.arange(9, dtype=np.float32)
    options = {"coordinate_transformation_mode": "half_pixel_symmetric", "nearest_mode": "floor"}
    assert_same(run(*one_node("Resize", x, None, floats(1.5), **options)), [x[np.arange(13) * 2 // 3]])


def test_older_forms():
    linear = np.minimum(np.arange(12, dtype=np.float32) / 2, 5)
    assert_same(run(*one_node("Upsample", LINE, opset=7, scales=[2.0], mode="linear")), [linear])
    assert_same(run(*one_node("Upsample", LINE, floats(1.5), opset=9)), [LINE[np.arange(9) * 2 // 3]])
    assert_same(run(*one_node("Resize", LINE, floats(2), opset=10, mode="linear")), [linear])
    assert_same(run(*one_node("Resize", LINE, floats(0.75), opset=10)), [LINE[[0, 2, 3, 4]]])
    nothing = np.zeros(0, np.float32)
    old = {"opset": 11, "coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    assert_same(run(*one_node("Resize", LINE, nothing, nothing, [3], **old)), [LINE[1::2]])
    check(*one_node("GridSample", IMAGE[:1, :1], noise(1, 2, 3, 2), opset=16, mode="bicubic"), atol=1e-5)


def test_a_new_crop_builds_no_plan():
    options = {
        "mode": "linear",
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 9.0,
    }
    model, feeds = one_node(
        "Resize", IMAGE, np.float32([0.9, -0.2, 0.1, 0.8]), None, [1, 5], axes=[2, 3], **options
    )
    check(model, feeds, atol=1e-5)
    loaded = load(model)
    plans = []
    for seed in range(4):
        loaded({**feeds, "x1": noise(4, seed=seed)})["y0"].numpy()
        plans.append(tarry.stats().plans_built)
    assert plans[-1] == plans[1]


def test_empty_tensors():
    assert run(*one_node("Resize", IMAGE[:0], None, None, [0, 3, 4, 4], mode="cubic"))[0].shape == (
        0,
        3,
        4,
        4,
    )
    assert run(*one_node("Resize", LINE, None, floats(0.1), mode="linear", antialias=1))[0].shape == (0,)
    regions = np.zeros((0, 5), np.float32)
    assert run(*one_node("MaxRoiPool", IMAGE, regions, pooled_shape=[2, 4]))[0].shape == (0, 3, 2, 4)
    assert run(*one_node("RoiAlign", IMAGE, regions[:, 1:], np.zeros(0, np.int64)))[0].shape == (0, 3, 1, 1)


def test_grid_sample_of_integers_and_in_three_dimensions():
    points = np.float32([[[-0.25], [0.5], [1]]])
    found = run(*one_node("GridSample", np.int32([[[0, 10, -35]]]), points, align_corners=1))
    assert_same(found, [np.int32([[[7, -12, -35]]])])
    check(*one_node("GridSample", noise(1, 1, 3, 4, 5), noise(1, 2, 1, 2, 3), mode="cubic"), atol=1e-5)


# Inside, partly outside, wholly outside, empty and reversed.
REGIONS = np.float32([[1, 2, 15, 11], [-7, 5, 30, 9], [40, 40, 50, 50], [4, 4, 4, 4], [12, 9, 3, 1]])
IMAGE_OF_REGION = np.array([1, 0, 0, 1, 1])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, ratio, transformation):
    options = {
        "output_height": 2,
        "output_width": 3,
        "spatial_scale": 0.5,
        "mode": mode,
        "sampling_ratio": ratio,
    }
    check(
        *one_node(
            "RoiAlign",
            IMAGE,
            REGIONS,
            IMAGE_OF_REGION,
            coordinate_transformation_mode=transformation,
            **options,
        )
    )


def test_roi_align_had_no_half_pixel_before_opset_16():
    operands = ("RoiAlign", IMAGE, REGIONS, IMAGE_OF_REGION)
    unshifted = run(*one_node(*operands, coordinate_transformation_mode="output_half_pixel"))
    assert_same(run(*one_node(*operands, opset=10)), unshifted)


def test_max_roi_pool():
    def spans(first, last, bins):
        start, end = (int(np.trunc(x / 2 + np.copysign(0.5, x))) for x in (first, last))
        size = max(end - start + 1, 1)
        return [
            slice(max(start + i * size // bins, 0), max(start - (-(i + 1) * size // bins), 0))
            for i in range(bins)
        ]

    expected = np.zeros((len(REGIONS), 3, 2, 4), np.float32)
    for pooled, image, (left, top, right, bottom) in zip(
        expected, IMAGE[IMAGE_OF_REGION], REGIONS, strict=True
    ):
        for i, rows in enumerate(spans(top, bottom, 2)):
            for j, columns in enumerate(spans(left, right, 4)):
                if image[:, rows, columns].size > 0:
                    pooled[:, i, j] = image[:, rows, columns].max((1, 2))
    regions = np.column_stack([IMAGE_OF_REGION.astype(np.float32), REGIONS])
    assert_same(
        run(*one_node("MaxRoiPool", IMAGE, regions, pooled_shape=[2, 4], spatial_scale=0.5)), [expected]
    )


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    boxes = noise(2, 120, 4) * np.float32([2, 2, 0.5, 0.5] if centred else 1) + np.float32(0.4)
    scores = noise(2, 2, 120, seed=1).round(1)
    for limits in (
        (1000, np.float32(0.3)),
        (20, np.float32(0.5), np.float32(0.5)),
        (),
        (5, None, np.float32(2)),
    ):
        check(*one_node("NonMaxSuppression", boxes, scores, *limits, center_point_box=centred))


def test_non_max_suppression_puts_nan_last():
    boxes = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3], [np.nan, 0, 1, 1]]])
    found = run(*one_node("NonMaxSuppression", boxes, np.float32([[[np.nan, -5, 1]]]), 9, np.float32(0.5)))
    assert found[0][:, 2].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("operands", "attributes", "message"),
    [
        (("Resize", LINE), {}, "either scales or sizes"),
        (("Resize", LINE, None, floats(2), [3]), {}, "either scales or sizes"),
        (("Resize", LINE, None, floats(2, 2)), {}, "2 scales for 1 axes"),
        (("Resize", LINE, None, floats(-1)), {}, "positive and finite"),
        (("Resize", LINE, None, floats(1e30)), {}, "cannot have"),
        (("Resize", LINE, None, None, [-1]), {}, "each size"),
        (("Resize", LINE, None, None, [2]), {"axes": [1]}, "axis"),
        (("Resize", LINE, None, None, [2]), {"antialias": 1}, "antialias"),
        (("Resize", LINE[:0], None, None, [2]), {}, "nothing to sample"),
        (
            ("Resize", LINE, floats(0), None, [2]),
            {"coordinate_transformation_mode": "tf_crop_and_resize"},
            "roi",
        ),
        (("RoiAlign", IMAGE, REGIONS, IMAGE_OF_REGION - 1), {}, "out of range"),
        (("RoiAlign", IMAGE, REGIONS, IMAGE_OF_REGION + 1), {}, "out of range"),
        (("RoiAlign", IMAGE, REGIONS, IMAGE_OF_REGION[:2]), {}, "not for 5 regions"),
        (("RoiAlign", IMAGE, REGIONS * np.float32(1e9), IMAGE_OF_REGION), {}, "samples along an axis"),
        (("MaxRoiPool", IMAGE, REGIONS), {"pooled_shape": [1, 1]}, r"\[n, 5\]"),
        (("MaxRoiPool", IMAGE, noise(1, 5)), {"pooled_shape": [1]}, "pooled_shape"),
        (("NonMaxSuppression", noise(1, 3, 4), noise(1, 1, 2)), {}, "need boxes of shape"),
        (("NonMaxSuppression", noise(1, 2, 4), noise(1, 1, 2), 1, np.float32(2)), {}, "IoU"),
    ],
)
def test_bad_nodes(operands, attributes, message):
    with pytest.raises((ValueError, IndexError), match=message):
        run(*one_node(*operands, **attributes))
