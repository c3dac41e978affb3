"""The Fourier transforms, windows, Det and the losses, where the standard's cases do not reach."""

import numpy as np
import pytest
import tarry
from onnx_models import assert_same, check, one_node, parse, run


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(dtype)


# One matrix; two factors; three; a prime; and a prime beside a small factor.
@pytest.mark.parametrize("length", [1, 7, 64, 400, 8192, 67, 3 * 101])
def test_dft_of_any_length(length):
    exact = {"rtol": 0, "atol": 1e-11}
    check(*one_node("DFT", noise(2, length, 2)), **exact)
    check(*one_node("DFT", noise(2, length, 2), inverse=1), **exact)
    check(*one_node("DFT", noise(2, length, 1), onesided=1), **exact)
    check(*one_node("DFT", noise(2, length // 2 + 1, 2), length, inverse=1, onesided=1), **exact)


@pytest.mark.parametrize("length", [4, 9])
def test_dft_cuts_and_pads(length):
    x = noise(3, 6, 2, 2, dtype=np.float32)
    check(*one_node("DFT", x, length, -3))
    check(*one_node("DFT", x, length, opset=17, inverse=1, onesided=1))
    check(*one_node("DFT", x[..., :1], length, opset=17, axis=0, inverse=1))


def test_a_long_dft_takes_linear_memory():
    x = noise(1, 10007, 1)
    tarry.reset_peak_memory()
    before = tarry.stats().bytes_live
    check(*one_node("DFT", x), rtol=0, atol=1e-10)
    assert tarry.stats().bytes_peak - before < 100 * x.nbytes


@pytest.mark.parametrize("length", [20, 400])
def test_the_real_bins_of_a_real_signal_are_exactly_real(length):
    (spectrum,) = run(*one_node("DFT", noise(5, length, 1), onesided=1))
    assert not spectrum[:, [0, -1], 1].any()


def test_stft():
    x, window = noise(2, 50, 2, dtype=np.float32), noise(12, dtype=np.float32)
    check(*one_node("STFT", x, 5, window, onesided=0))
    check(*one_node("STFT", x[..., :1], 7, None, 9))
    check(*one_node("STFT", x[..., :1], 1))
    assert_same(run(*one_node("STFT", x[..., 0], 5, window)), run(*one_node("STFT", x[..., :1], 5, window)))


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(op):
    for size, periodic in ((0, 1), (1, 1), (301, 0)):
        check(
            *one_node(op, np.array(size), opset=17, periodic=periodic, output_datatype=11),
            atol=1e-15,
            rtol=1e-13,
        )


@pytest.mark.parametrize("sizes", [(80, 400, 16000), (5, 1024, 22050)])
def test_mel_weight_matrix(sizes):
    check(*one_node("MelWeightMatrix", *sizes, np.array(20.0), np.array(7600.0)))


@pytest.mark.parametrize("size", [0, 1, 3, 20])
def test_det(size):
    check(*one_node("Det", noise(2, 3, size, size)), rtol=1e-10, atol=0)


def test_det_pivots():
    swap = [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    cycle = [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    singular = [[0, 1, 2], [0, 3, 4], [0, 5, 6]]
    tiny_first = [[1e-30, 1, 1], [1, 1, 0], [1, 0, 1]]
    x = np.float32([swap, cycle, singular, tiny_first, np.diag([1e30, 1e30, 1e-30]), np.full((3, 3), np.nan)])
    assert_same(run(*one_node("Det", x)), [np.float32([-1, 1, 0, -2, 1e30, np.nan])])


def test_det_refuses_a_matrix_that_would_take_for_ever():
    model = parse(
        "g () => (y) { n = Constant<value_ints=[999999, 999999]>() x = ConstantOfShape(n) y = Det(x) }"
    )
    with pytest.raises(ValueError, match="999999 rows"):
        run(model, {})


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(op):
    scores, targets = noise(3, 4, 2, dtype=np.float16), np.int32([[0, 3], [9, 1], [2, 9]])
    check(*one_node(op, scores, targets, noise(4, dtype=np.float16) + 2, ignore_index=9), rtol=1e-3)
    assert_same(run(*one_node(op, scores[:0], targets[:0], reduction="sum")), [np.zeros((), np.float16)])
    # An ignored target counts for nothing, whatever its scores are.
    masked = np.float32([[-np.inf, 0], [-np.inf, 0]])
    assert_same(run(*one_node(op, masked, np.array([1, 0]), ignore_index=0)), [np.zeros((), np.float32)])
    for bad in (-1, 2):
        with pytest.raises(IndexError, match="out of range"):
            run(*one_node(op, masked, np.array([1, bad])))


def test_empty_batches():
    assert run(*one_node("DFT", noise(0, 67 * 2, 1)))[0].shape == (0, 134, 2)
    assert run(*one_node("STFT", noise(0, 20, 1), 4, None, 8))[0].shape == (0, 4, 5, 2)
    assert run(*one_node("Det", noise(0, 3, 3)))[0].shape == (0,)


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        (("DFT", noise(2, 4, 3)), "size 1 or 2"),
        (("DFT", noise(2, 4, 1), None, 2), "real and imaginary"),
        (("DFT", noise(2, 4, 1), 0), "length"),
        (("DFT", noise(2, 4, 1), 2**40), "too long"),
        (("STFT", noise(1, 8, 1), 0), "frame step"),
        (("STFT", noise(1, 8, 1), 1, None, 9), "does not fit"),
        (("STFT", noise(1, 8, 1), 1, noise(3), 4), "not for frames"),
        (("HannWindow", -1), "the size"),
        (("MelWeightMatrix", 4, 16, 0, 0.0, 1.0), "sample rate"),
        (("Det", noise(2, 3)), "not square"),
        (("NegativeLogLikelihoodLoss", noise(2, 3), [0]), "need targets"),
        (("SoftmaxCrossEntropyLoss", noise(2, 3), [0, 1], noise(2)), "not for 3 classes"),
    ],
)
def test_bad_nodes(operands, message):
    with pytest.raises(ValueError, match=message):
        run(*one_node(*operands))
