"""Gradients that are put together from many parts: by threads, by loops over steps, and by blocks."""

import random
import subprocess
import sys

import numpy as np
import pytest
import tarry

THREADS = """
import threading, tarry
w = tarry.asarray([1.0, 2.0], requires_grad=True)
def train():
    for _ in range(300):
        tarry.sum(w * 2).backward()
        w.grad.tolist()
threads = [threading.Thread(target=train) for _ in range(4)]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(w.grad.tolist())
"""


def test_threads_call_backward_on_one_leaf():
    done = subprocess.run(
        [sys.executable, "-c", THREADS], capture_output=True, text=True, timeout=300, check=True
    )
    assert done.stdout.strip() == "[2400.0, 2400.0]"


def check_two_derivatives(ours, theirs, arrays):
    """Compares with PyTorch the gradients of the sum of squares, and those of their own sum of squares."""
    torch = pytest.importorskip("torch")

    def derivatives(function, leaves, gradients):
        first = gradients((function(*leaves) ** 2).sum(), leaves, create_graph=True)
        return [*first, *gradients(sum((each * each).sum() for each in first), leaves)]

    found = derivatives(ours, [tarry.asarray(x, requires_grad=True) for x in arrays], tarry.gradients)
    expected = derivatives(theirs, [torch.tensor(x, requires_grad=True) for x in arrays], torch.autograd.grad)
    tarry.eval(found)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(tarry.detach(a).numpy(), b.detach().numpy(), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_loops_of_reads_and_writes(seed):
    torch = pytest.importorskip("torch")

    def loop(xp, snapshot, x):
        dice = random.Random(seed)

        def pick(source):
            t = dice.randrange(22)
            views = [
                lambda: source[t],
                lambda: source[t : t + 2].sum(0),
                lambda: source.mT[:, t],
                lambda: xp.flip(source, (0, 1))[None][0, t],
                lambda: source[1::2][t // 2],
                lambda: source[xp.asarray([t, t])].sum(0),
            ]
            return snapshot(dice.choice(views)())

        out = x * 0.5
        for step in range(14):
            t = step if seed % 2 else dice.randrange(22)
            value = pick(x) * (pick(out) if seed > 1 else 1)
            out[dice.choice([t, t, slice(t, t + 2), xp.asarray([t])])] = value
        return out

    check_two_derivatives(
        lambda x: loop(tarry, lambda part: part, x),
        lambda x: loop(torch, torch.clone, x),
        [np.random.default_rng(seed).uniform(0.5, 1, (24, 3))],
    )


def test_views_of_a_tensor_that_a_loop_writes_still_alias():
    def loss(x):
        out = tarry.zeros((16, 16, 2))
        for t in range(16):
            out[t][0] = x
            column = out[:, t]
            column += x
        assert out[:, 0].tolist() == [[2, 2]] + [[1, 1]] * 15
        return tarry.sum(out)

    assert tarry.grad(loss)(tarry.ones(2)).tolist() == [257, 257]


@pytest.mark.parametrize(
    ("queries", "keys", "causal", "bias"),
    [(600, 520, False, (600, 520)), (513, 700, True, (4, 1, 700)), (900, 520, True, (900, 1))],
)
def test_long_attention(queries, keys, causal, bias):
    torch = pytest.importorskip("torch")

    def formula(q, k, v, bias):
        seen = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries if causal else keys)
        scores = q @ k.repeat_interleave(2, 0).mT / 3**0.5 + bias
        return (scores.masked_fill(~seen, -1e30).softmax(-1) * seen) @ v.repeat_interleave(2, 0)

    shapes = [(4, queries, 3), (2, keys, 3), (2, keys, 2), bias]
    check_two_derivatives(
        lambda *inputs: tarry.nn.attention(*inputs, causal=causal),
        formula,
        [np.random.default_rng(place).standard_normal(shape) for place, shape in enumerate(shapes)],
    )


def test_captured_attention_takes_linear_memory():
    def peak(tokens):
        x = tarry.asarray(np.random.default_rng(0).standard_normal((tokens, 8), np.float32))
        plain = tarry.grad(lambda x: tarry.sum(tarry.nn.attention(x, x, x, causal=True)))
        captured = tarry.capture(plain)
        tarry.eval(captured(x))
        tarry.reset_peak_memory()
        before = tarry.stats().bytes_live
        found = captured(x).numpy()
        rise = tarry.stats().bytes_peak - before
        np.testing.assert_allclose(found, plain(x).numpy(), rtol=1e-4, atol=1e-4)
        return rise

    assert peak(3072) < 4 * peak(1024)
