"""A tensor that requires gradients is differentiated through, or refused."""

import copy
import math
import pickle

import numpy as np
import pytest
import tarry
from tarry import asarray, grad, nn, random

EXPORTS = {
    "ufunc": np.exp,
    "asarray": np.asarray,
    "a list": lambda t: np.array([t[0], t[0]]),
    "numpy": lambda t: t.numpy(),
    "bfloat16": lambda t: t.astype(tarry.bfloat16).numpy(),
    "memoryview": memoryview,
    "dlpack": np.from_dlpack,
    "in place": lambda t: np.zeros(1).__iadd__(t),
}
PLAIN_NUMBERS = {
    "pad": lambda t: tarry.pad(t, 1, value=t[0]),
    "arange": lambda t: tarry.arange(t[0], 3),
    "its step": lambda t: tarry.arange(0, 3, t[0]),
    "linspace": lambda t: tarry.linspace(0, t[0], 3),
    "a slope": lambda t: nn.leaky_relu(t, t[0]),
    "eps": lambda t: nn.rms_norm(t, eps=t[0]),
    "an optional scale": lambda t: nn.attention(*[tarry.ones((1, 1, 1))] * 3, scale=t[0]),
    "a distribution": lambda t: random.normal(t[0], 1),
    "a norm's power": lambda t: tarry.norm(t, t[0]),
}
CUTS = {**EXPORTS, **PLAIN_NUMBERS}


@pytest.mark.parametrize("cut", CUTS.values(), ids=list(CUTS))
def test_what_would_cut_a_gradient_is_refused(cut):
    w = asarray([1.0], requires_grad=True)
    with pytest.raises(ValueError, match="detach"):
        cut(w * 1)
    with pytest.raises(ValueError, match="detach"):
        grad(cut)(asarray([1.0]))


@pytest.mark.parametrize("name", sorted(set(CUTS) - {"bfloat16"}))
def test_unless_it_is_detached_or_under_no_grad(name):
    w = asarray([1.0], requires_grad=True)
    assert CUTS[name](w.detach()) is not None
    with tarry.no_grad():
        assert CUTS[name](w) is not None


@pytest.mark.parametrize("cut", [float, math.exp, np.float64, complex, pickle.dumps])
def test_a_plain_number_is_refused_inside_grad_alone(cut):
    with pytest.raises(ValueError, match="detach"):
        grad(lambda t: t * cut(t))(asarray(1.0))
    assert float(asarray(2.0, requires_grad=True) * 2) == 4


def test_a_loss_can_be_logged_inside_grad():
    log = []

    def loss(t):
        value = t * t
        log.extend(
            [value.item(), value.tolist(), f"{value:.1f}", float(value.detach()), int(value), bool(value)]
        )
        assert "9" in str(value)
        return value

    assert grad(loss)(asarray(3.0)).item() == 6
    assert log == [9, 9, "9.0", 9, 9, True]


@pytest.mark.parametrize(
    "spread",
    [
        lambda t: tarry.full(3, t[0]),
        lambda t: tarry.full_like(t, t[0], tarry.float64),
        lambda t: asarray([t[0]] * 3),
        lambda t: asarray([[t[0], 0.0]] * 3)[:, 0],
        lambda t: np.ones(3, "f") * t[0],
        lambda t: tarry.from_dlpack(t)[0],
        lambda t: copy.deepcopy(t)[0],
        lambda t: copy.deepcopy(t[0]),
    ],
)
def test_what_is_differentiated_through(spread):
    assert grad(lambda t: tarry.sum(spread(t) * t))(asarray([1.0, 2, 3])).tolist() == [7, 1, 1]


def test_a_deep_copy_of_a_result_passes_its_gradient_on():
    w = asarray(2.0, requires_grad=True)
    (copy.deepcopy(w * w) * w).backward()
    assert w.grad.item() == 12
