"""The operators that carry a state along a sequence.

The standard's reference ignores most attributes of RNN, GRU and LSTM, so its equations are written out here.
"""

import numpy as np
import pytest
import tarry
from onnx_models import assert_same, check, load, one_node, run

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SIZE = 5


def sample(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def operands(op, steps=4, directions=2):
    width = GATES[op] * SIZE
    weights = [sample(directions, *shape) for shape in [(width, 3), (width, SIZE), (2 * width,)]]
    state = sample(directions, 2, SIZE)
    given = [sample(steps, 2, 3), *weights, np.array([steps // 2, steps], np.int32), state]
    return [*given, -state, sample(directions, 3 * SIZE)] if op == "LSTM" else given


def rnn_step(x, h, c, r, rb, p, functions, bound):
    return functions[0](bound(x + r @ h + rb)), c


def gru_step(x, h, c, r, rb, p, functions, bound, linear_before_reset=0):
    update, reset, _ = np.split(functions[0](bound(x + r @ h + rb)), 3)
    x, r, rb = x[-SIZE:], r[-SIZE:], rb[-SIZE:]
    recalled = reset * (r @ h + rb) if linear_before_reset else r @ (reset * h) + rb
    return (1 - update) * functions[1](bound(x + recalled)) + update * h, c


def lstm_step(x, h, c, r, rb, p, functions, bound, input_forget=0):
    gate, candidate, output = functions
    (i, o, f, g), (pi, po, pf) = np.split(x + r @ h + rb, 4), np.split(p, 3)
    i = gate(bound(i + pi * c))
    c = (1 - i if input_forget else gate(bound(f + pf * c))) * c + i * candidate(bound(g))
    return gate(bound(o + po * c)) * output(c), c


def expected(op, given, functions, clip=np.inf, **attributes):
    """For both directions, one sequence and one step at a time."""
    x, w, r, b, lengths, h, c, p = given if op == "LSTM" else [*given, given[5], given[5]]
    step = {"RNN": rnn_step, "GRU": gru_step, "LSTM": lstm_step}[op]
    y, h, c = np.zeros((len(x), *h.shape), x.dtype), h.copy(), c.copy()
    for d, n in np.ndindex(h.shape[:2]):
        wb, rb = np.split(b[d], 2)
        for t in range(lengths[n])[:: -1 if d else 1]:
            seen = w[d] @ x[t, n] + wb, h[d, n], c[d, n], r[d], rb, p[d]
            h[d, n], c[d, n] = step(*seen, functions[d], lambda v: np.clip(v, -clip, clip), **attributes)
            y[t, d, n] = h[d, n]
    return [y, h, c] if op == "LSTM" else [y, h]


def bidirectional(op, given, **attributes):
    return one_node(op, *given, outputs=3 if op == "LSTM" else 2, direction="bidirectional", **attributes)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"clip": 0.5}),
        ("GRU", {"clip": 0.75}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"clip": 0.25}),
        ("LSTM", {"input_forget": 1}),
    ],
    ids=str,
)
def test_every_input_in_both_layouts(op, attributes):
    given = operands(op)
    functions = [np.tanh] if op == "RNN" else [sigmoid, np.tanh, np.tanh]
    y, *states = expected(op, given, [functions] * 2, **attributes)
    assert_same(run(*bidirectional(op, given, **attributes)), [y, *states])

    swapped = [x.swapaxes(0, 1) if place in (0, 5, 6) else x for place, x in enumerate(given)]
    found = run(*bidirectional(op, swapped, layout=1, **attributes))
    assert_same(found, [y.transpose(2, 0, 1, 3), *(x.swapaxes(0, 1) for x in states)])


def test_activations_take_only_the_parameters_that_they_use():
    names = ["HardSigmoid", "Softsign", "LeakyRelu", "ScaledTanh", "affine", "Elu"]
    functions = [
        [lambda x: np.clip(0.25 * x + 0.5, 0, 1), lambda x: x / (1 + abs(x)), lambda x: np.maximum(x, x / 8)],
        [lambda x: 0.5 * np.tanh(2 * x), lambda x: 0.75 * x, lambda x: np.where(x > 0, x, np.expm1(x))],
    ]
    given = operands("LSTM")
    parameters = {"activation_alpha": [0.25, 0.125, 0.5, 0.75], "activation_beta": [0.5, 2.0]}
    found = run(*bidirectional("LSTM", given, activations=names, **parameters))
    assert_same(found, expected("LSTM", given, functions))

    functions = [[lambda x: np.where(x >= 1, x, 0)], [lambda x: np.log1p(np.exp(x))]]
    found = run(*bidirectional("RNN", operands("RNN"), activations=["ThresholdedRelu", "Softplus"]))
    assert_same(found, expected("RNN", operands("RNN"), functions))


@pytest.mark.parametrize("steps", [0, 1])
def test_short_sequences(steps):
    given = operands("GRU", steps)
    assert_same(run(*bidirectional("GRU", given)), expected("GRU", given, [[sigmoid, np.tanh]] * 2))


def test_a_single_step_is_one_replay_and_a_new_length_compiles_nothing():
    model = load(bidirectional("LSTM", operands("LSTM"))[0])

    def counted(steps, *names):
        feeds = bidirectional("LSTM", operands("LSTM", steps))[1]
        before = tarry.stats()
        tarry.eval(*model(feeds).values())
        return sum(getattr(tarry.stats(), name) - getattr(before, name) for name in names)

    assert counted(1, "flushes") == 1
    counted(57)
    assert counted(64, "kernels_compiled", "kernels_loaded", "plans_built") == 0


@pytest.mark.parametrize(("columns", "are_constants"), [((), True), ((4 * SIZE,), False)])
def test_a_quantised_lstm_is_that_of_its_decoded_weights(columns, are_constants):
    given = operands("LSTM")
    codes = [(x.swapaxes(1, 2) * 100).astype(np.int8) for x in given[1:3]]
    scale, zero = abs(sample(2, *columns)) / 100, (sample(2, *columns) * 20).astype(np.int8)
    decoded = [(x.swapaxes(1, 2) - zero.reshape(2, -1, 1)) * scale.reshape(2, -1, 1) for x in codes]
    operand = memoryview if are_constants else np.asarray
    quantised = [given[0], *map(operand, codes), *given[3:], *map(operand, [scale, zero, scale, zero])]
    node = one_node(
        "DynamicQuantizeLSTM", *quantised, outputs=3, direction="bidirectional", domain="com.microsoft"
    )
    functions = [[sigmoid, np.tanh, np.tanh]] * 2
    assert_same(run(*node), expected("LSTM", [given[0], *decoded, *given[3:]], functions))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"direction": "forward"}, "W has shape"),
        ({"direction": "sideways"}, "direction"),
        ({"hidden_size": 7}, "hidden_size"),
        ({"activations": ["Tanh"]}, "1 activations"),
        ({"activations": ["Tanh", "Tanh", "Tanh", "Swish"]}, "Swish"),
        ({"clip": -1.0}, "clip"),
    ],
)
def test_bad_attributes(attributes, message):
    with pytest.raises(ValueError, match=message):
        run(*one_node("GRU", *operands("GRU"), **{"direction": "bidirectional", **attributes}))


@pytest.mark.parametrize("place", range(1, 8))
def test_inputs_of_the_wrong_shape(place):
    for spoil in (lambda x: x[..., 1:], lambda x: x[0, ...]):
        given = [spoil(x) if other == place else x for other, x in enumerate(operands("LSTM"))]
        with pytest.raises(ValueError, match="shape"):
            run(*bidirectional("LSTM", given))


def linear_attention(tokens, dtype=np.float32, **attributes):
    query, key, value, decay, beta = (sample(2, tokens, width, dtype=dtype) for width in (12, 6, 8, 2, 1))
    given = query, key, value, sample(2, 2, 3, 4), -abs(decay), beta
    return one_node(
        "LinearAttention", *given, outputs=3, **{"q_num_heads": 4, "kv_num_heads": 2, **attributes}
    )


def test_linear_attention_keeps_a_float32_state():
    check(*linear_attention(9, np.float16), rtol=2**-10)


def test_more_tokens_compile_nothing():
    model = load(linear_attention(9)[0])
    for tokens in (9, 14):
        before = tarry.stats()
        tarry.eval(*model(linear_attention(tokens)[1]).values())
    after = tarry.stats()
    assert (after.kernels_compiled, after.kernels_loaded) == (before.kernels_compiled, before.kernels_loaded)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"kv_num_heads": 0}, "key heads"),
        ({"v_num_heads": 4}, "value heads"),
        ({"q_num_heads": 2}, "differ in width"),
        ({"q_num_heads": 8}, "multiple of 8"),
        ({"update_rule": "gated"}, "no beta"),
    ],
)
def test_bad_linear_attention(attributes, message):
    with pytest.raises(ValueError, match=message):
        run(*linear_attention(2, **attributes))


def test_a_causal_convolution_goes_on_from_its_state():
    def convolve(x, state):
        return run(*one_node("CausalConvWithState", x, sample(3, 1, 3), None, state, outputs=2, dilation=2))

    x = sample(2, 3, 7)
    first, state = convolve(x[..., :3], None)
    second, state = convolve(x[..., 3:], state)
    assert_same([np.concatenate([first, second], -1), state], convolve(x, None))
    with pytest.raises(ValueError, match="past state"):
        convolve(x, x)
