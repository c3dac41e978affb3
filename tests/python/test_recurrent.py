"""The recurrent layers against PyTorch's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tarry
import torch
from tarry import nn

GATES = {"lstm": 4, "gru": 3, "rnn": 1}
LENGTHS = [5, 1, 3]
COUNTERS = ["flushes", "plans_built", "kernels_compiled", "kernels_launched", "copies_forced"]
each_kind = pytest.mark.parametrize("kind", GATES)


def operands(kind, steps=5, batch=3, features=4, size=6, dtype=np.float64):
    """The input, the weights, the biases, and the first states."""
    width = GATES[kind] * size
    shapes = [(steps, batch, features), (width, features), (width, size), (width,), (width,)]
    shapes += [(batch, size)] * (2 if kind == "lstm" else 1)
    generator = np.random.default_rng(0)
    return [generator.uniform(-0.7, 0.7, shape).astype(dtype) for shape in shapes]


def ours(kind, tensors, **options):
    return getattr(nn, kind)(
        *tensors[:5], **dict(zip(("hidden", "cell"), tensors[5:], strict=False)), **options
    )


def theirs(kind, tensors, lengths=None, reverse=False, **options):
    x, *weights = tensors[:5]
    layer = getattr(torch.nn, kind.upper())(x.shape[2], weights[1].shape[1], bidirectional=True, **options)
    parameters = dict(zip(dict(layer.named_parameters()), weights * 2, strict=True))
    first = tuple(torch.stack([state, state]) for state in tensors[5:])
    packed = torch.nn.utils.rnn.pack_padded_sequence(
        x, lengths or [len(x)] * x.shape[1], enforce_sorted=False
    )
    output, last = torch.func.functional_call(
        layer, parameters, (packed, first if kind == "lstm" else first[0])
    )
    output = torch.nn.utils.rnn.pad_packed_sequence(output)[0].chunk(2, -1)
    return [part[int(reverse)] for part in (output, *(last if kind == "lstm" else [last]))]


def assert_close(found, expected, tolerance=1e-11):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(one.tolist()), np.asarray(other.tolist()), tolerance, tolerance)


def counted(action):
    before = tarry.stats()
    tarry.eval(*action())
    after = tarry.stats()
    return {name: getattr(after, name) - getattr(before, name) for name in COUNTERS}


@each_kind
@pytest.mark.parametrize("options", [{}, {"reverse": True, "lengths": LENGTHS}], ids=["plain", "ragged"])
def test_values_and_two_derivatives(kind, options):
    def derivatives(layer, inputs, gradients):
        results = layer(kind, inputs, **options)
        first = gradients(sum(((part + 1) ** 2).sum() for part in results), inputs, create_graph=True)
        return [*results, *first, *gradients(sum((part**2).sum() for part in first), inputs)]

    arrays = operands(kind)
    assert_close(
        derivatives(ours, [tarry.asarray(x, requires_grad=True) for x in arrays], tarry.gradients),
        derivatives(theirs, [torch.tensor(x, requires_grad=True) for x in arrays], torch.autograd.grad),
    )


@pytest.mark.parametrize(
    "options", [{"reverse": True}, {"lengths": LENGTHS}, {"nonlinearity": "relu"}], ids=str
)
def test_each_option_alone(options):
    arrays = operands("rnn")
    expected = theirs("rnn", list(map(torch.tensor, arrays)), **options)
    assert_close(ours("rnn", list(map(tarry.asarray, arrays)), **options), expected)


@each_kind
def test_views_and_no_biases_or_states(kind):
    arrays = operands(kind)
    expected = theirs(kind, list(map(torch.tensor, arrays[:3] + [x * 0 for x in arrays[3:]])))
    views = [tarry.asarray(x.swapaxes(0, 1).copy()) for x in arrays[:3]]
    assert_close(getattr(nn, kind)(*(tarry.swap_axes(x, 0, 1) for x in views)), expected)


def test_a_single_step_stays_pending():
    arrays = operands("lstm", steps=1)
    tensors = list(map(tarry.asarray, arrays))
    before = tarry.stats().flushes
    results = ours("lstm", tensors)
    assert tarry.stats().flushes == before
    assert_close(results, theirs("lstm", list(map(torch.tensor, arrays))))


def test_16_bit_floats_round_once():
    halves = list(map(tarry.asarray, operands("gru", steps=40, dtype=np.float16)))
    exact = theirs("gru", [torch.tensor(x.tolist(), dtype=torch.float64) for x in halves])
    results = ours("gru", halves)
    assert [x.dtype for x in results] == [tarry.float16] * 2
    for found, expected in zip(results, exact, strict=True):
        np.testing.assert_allclose(found.tolist(), expected.tolist(), rtol=2**-11, atol=1e-6)


def test_padding_reaches_neither_results_nor_gradients():
    arrays = operands("gru")
    arrays[0][1:, 1] = arrays[0][:, 2] = np.nan
    tensors = [tarry.asarray(x, requires_grad=True) for x in arrays]
    output, hidden = ours("gru", tensors, lengths=[9, 1, 0], reverse=True)
    assert hidden[2].tolist() == arrays[5][2].tolist()
    for each in (output, *tarry.gradients(output.sum() + hidden.sum(), tensors)):
        assert np.isfinite(each.tolist()).all()


@pytest.mark.parametrize("sizes", [{"steps": 0}, {"batch": 0}, {"features": 0}, {"size": 0}], ids=str)
def test_empty_tensors(sizes):
    tensors = [tarry.asarray(x, requires_grad=True) for x in operands("lstm", **sizes)]
    output, hidden, cell = ours("lstm", tensors)
    assert output.shape == (*tensors[0].shape[:2], tensors[2].shape[1])
    assert hidden.tolist() == (output[-1] if len(output) else tensors[5]).tolist()
    gradients = tarry.gradients(output.sum() + cell.sum(), tensors)
    tarry.eval(*gradients)
    assert [x.shape for x in gradients] == [x.shape for x in tensors]


@each_kind
def test_a_new_length_plans_and_compiles_nothing(kind):
    def train(steps):
        tensors = [tarry.asarray(x, requires_grad=True) for x in operands(kind, steps, dtype=np.float32)]
        return counted(lambda: tarry.gradients(ours(kind, tensors)[0].sum(), tensors))

    def infer(steps):
        tensors = list(map(tarry.asarray, operands(kind, steps, dtype=np.float32)))
        return counted(lambda: ours(kind, tensors))

    for run, most_a_step in ((infer, 3), (train, 10)):
        short, long = run(50), run(57)
        assert (long["plans_built"], long["kernels_compiled"], long["copies_forced"]) == (0, 0, 0)
        assert long["kernels_launched"] - short["kernels_launched"] <= 7 * most_a_step


def test_inside_a_capture():
    def step(*tensors):
        loss = tarry.value_and_grad(lambda x: ours("lstm", [x, *tensors[1:]], reverse=True)[0].sum())
        return loss(tensors[0])

    captured = tarry.capture(step)
    for scale in (1, 0.5):
        tensors = [tarry.asarray(x * scale) for x in operands("lstm")]
        assert_close(captured(*tensors), step(*tensors))
    assert counted(lambda: captured(*tensors))["flushes"] == 1


def test_threads_share_weights():
    tensors = list(map(tarry.asarray, operands("lstm", steps=30)))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: ours("lstm", tensors)[0].tolist(), range(6)))
    assert results == [ours("lstm", tensors)[0].tolist()] * 6


def test_a_bad_index_fails_at_the_read():
    x, *rest = map(tarry.asarray, operands("rnn"))
    output, _ = ours("rnn", [tarry.take(x, tarry.asarray([0, 1, 7]), axis=0), *rest])
    with pytest.raises(IndexError, match="take"):
        output.tolist()


def test_more_steps_than_memory_holds_fail_at_once():
    output, _ = nn.rnn(tarry.zeros((2**50, 1, 0)), tarry.ones((4, 0)), tarry.ones((4, 4)))
    with pytest.raises(MemoryError):
        output[0].tolist()


def test_errors_name_the_operand():
    tensors = list(map(tarry.asarray, operands("lstm")))
    names = ["input weight", "hidden weight", "input bias", "hidden bias", "hidden state", "cell state"]
    for place, name in enumerate(names, 1):
        with pytest.raises(ValueError, match=f"lstm.*the {name} must have shape"):
            ours("lstm", [x[1:] if other == place else x for other, x in enumerate(tensors)])
    with pytest.raises(TypeError, match="the lengths"):
        ours("lstm", tensors, lengths=[1.5, 2, 3])
