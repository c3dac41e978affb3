"""The attention operators, their rotary embeddings and their caches."""

import numpy as np
import onnx_models
import pytest
import tarry
from onnx import helper
from onnx_models import assert_same, build, check, load, one_node

MICROSOFT = "com.microsoft"
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def microsoft(op, *operands, **options):
    return onnx_models.run(*one_node(op, *operands, domain=MICROSOFT, **options))


def split(x, heads):
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def merge(x):
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


def attend(q, k, v, bias=0.0, scale=None, softcap=None, sinks=None):
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1).astype(np.float64) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * (scale or q.shape[3] ** -0.5)
    weights = np.exp((softcap * np.tanh(scores / softcap) if softcap else scores) + bias)
    total = weights.sum(3, keepdims=True) + (0 if sinks is None else np.exp(sinks)[:, None, None])
    return (weights / total @ v).astype(q.dtype)


def hide(is_seen, penalty=-np.inf):
    return np.where(is_seen, 0, penalty)


def turn(x, cosines, sines, interleaved=False):
    pairs = cosines.shape[-1]
    a, b = (np.s_[..., 0 : 2 * pairs : 2], np.s_[..., 1 : 2 * pairs : 2])
    if not interleaved:
        a, b = np.s_[..., :pairs], np.s_[..., pairs : 2 * pairs]
    y = x.copy()
    y[a], y[b] = x[a] * cosines - x[b] * sines, x[a] * sines + x[b] * cosines
    return y


def tables(positions, pairs):
    angles = normal(positions, pairs)
    return np.cos(angles), np.sin(angles)


def counters_during(work):
    before = tarry.stats()
    work()
    after = tarry.stats()
    names = ["kernels_launched", "kernels_compiled", "plans_built", "copies_forced", "flushes", "bytes_moved"]
    return {name: getattr(after, name) - getattr(before, name) for name in names}


def kernels_of(work):
    return counters_during(lambda: tarry.eval(work()))["kernels_launched"]


def stored(feeds):
    tensors = {name: tarry.asarray(x) for name, x in feeds.items()}
    tarry.eval(*tensors.values())
    return tensors


@pytest.mark.parametrize("groups", [4, 2])
@pytest.mark.parametrize("options", [{}, {"is_causal": 1}, {"left_window_size": 9}, {"softcap": 5.0}])
def test_attention_is_one_kernel_as_ours_is(groups, options):
    model, feeds = one_node("Attention", normal(1, 4, 512, 16), *normal(2, 1, groups, 512, 16), **options)
    check(model, feeds, atol=1e-5)
    loaded, tensors = load(model), stored(feeds)
    assert kernels_of(lambda: tarry.nn.attention(*tensors.values())) == 1
    assert kernels_of(lambda: loaded(tensors)["y0"]) == 1


@pytest.mark.parametrize(("batch", "queries"), [(0, 3), (2, 0)])
def test_attention_of_nothing(batch, queries):
    model, feeds = one_node(
        "Attention", normal(batch, 4, queries, 8), *normal(2, batch, 2, 5, 8), is_causal=1
    )
    assert onnx_models.run(model, feeds)[0].shape == (batch, 4, queries, 8)


def test_scores_before_the_cap_are_not_capped():
    q, k, v = normal(3, 1, 2, 3, 4)
    scores = onnx_models.run(*one_node("Attention", q, k, v, outputs=4, softcap=0.5))[3]
    assert_same(scores, q @ k.swapaxes(2, 3) / 2)


@pytest.mark.parametrize("mask", [None, normal(3, 6)])
def test_the_padding_of_a_cache_may_hold_nan(mask):
    q, (k, v) = normal(2, 2, 3, 8), normal(2, 2, 2, 6, 8)
    model, feeds = one_node("Attention", q, k, v, mask, None, None, np.array([4, 5]), is_causal=1)
    expected = onnx_models.ReferenceEvaluator(model).run(None, feeds)
    k[:, :, 5] = v[:, :, 5] = np.nan
    assert_same(onnx_models.run(model, feeds), expected)


@pytest.mark.parametrize(
    ("shapes", "attributes", "message"),
    [
        ([(1, 3, 8)] * 3, {"q_num_heads": 3, "kv_num_heads": 1}, "does not split into 3 heads"),
        ([(1, 3, 8)] * 3, {"q_num_heads": 0, "kv_num_heads": 1}, "does not split into 0 heads"),
        ([(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "do not fit"),
        ([(1, 2, 2, 4), (1, 0, 2, 4), (1, 0, 2, 4)], {}, "do not fit"),
        ([(2, 4)] * 3, {}, "heads are apart"),
        ([(1, 1, 2, 4)] * 3 + [(3, 2)], {}, "broadcast"),
        ([(1, 1, 2, 4)] * 3, {"left_window_size": -2}, "left_window_size"),
        ([(1, 1, 2, 4)] * 3, {"qk_matmul_output_mode": 4}, "qk_matmul_output_mode"),
    ],
)
def test_attention_refuses(shapes, attributes, message):
    with pytest.raises(ValueError, match=message):
        onnx_models.run(*one_node("Attention", *(normal(*shape) for shape in shapes), **attributes))


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter_writes_a_donated_cache_in_place(mode):
    expected = normal(2, 3, 64, 8)
    model, feeds = one_node("TensorScatter", expected, normal(2, 3, 2, 8), np.array([0, 0]), mode=mode)
    loaded, state = load(model), stored(feeds)
    for first in [5, 62] if mode == "linear" else [5, 63, 200]:
        state["x2"] = np.array([first, 1])
        counters = counters_during(lambda: loaded(state, state={"y0": "x0"}))
        assert counters["copies_forced"] == 0
        assert counters["bytes_moved"] < 2 * expected.nbytes
        expected[0, :, first % 64], expected[0, :, (first + 1) % 64] = feeds["x1"][0].swapaxes(0, 1)
        expected[1, :, 1:3] = feeds["x1"][1]
    assert_same(state["x0"].numpy(), expected)
    assert counters_during(lambda: loaded(state))["copies_forced"] == 1


@pytest.mark.parametrize("first", [-1, 3])
def test_a_write_out_of_range_keeps_the_cache(first):
    model, feeds = one_node("TensorScatter", normal(1, 4, 2), normal(1, 2, 2), np.array([first]))
    state = stored(feeds)
    with pytest.raises(IndexError):
        load(model)(state, state={"y0": "x0"})
    assert_same(state["x0"].numpy(), feeds["x0"])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("pairs", [4, 2])
def test_microsoft_rotary_embedding(interleaved, pairs):
    x, (cosines, sines) = normal(2, 3, 16), tables(9, pairs)
    options = {"interleaved": interleaved} | (
        {"num_heads": 2, "rotary_embedding_dim": 4} if pairs == 2 else {}
    )
    each = rng.integers(0, 9, (2, 3))
    for given, positions in [(each, each), (np.array([5]), np.array([[5, 6, 7]]))]:
        expected = turn(split(x, 2), cosines[positions][:, None], sines[positions][:, None], interleaved)
        assert_same(microsoft("RotaryEmbedding", x, given, cosines, sines, **options), [merge(expected)])
        assert_same(microsoft("RotaryEmbedding", split(x, 2), given, cosines, sines, **options), [expected])


class Sequences:
    """Random tokens, and what causal attention with 4 heads in 2 groups gives for them all at once."""

    def __init__(self, batch, length, rotary=None, window=None, **options):
        self.q, self.k, self.v = normal(batch, length, 64), *normal(2, batch, length, 32)
        self.tables = tables(64, rotary["pairs"]) if rotary else (None, None)
        q, self.keys, self.values = split(self.q, 4), split(self.k, 2), split(self.v, 2)
        if rotary:
            angles = [table[:length] for table in self.tables]
            q, self.keys = (turn(x, *angles, rotary["interleaved"]) for x in (q, self.keys))
        distance = np.arange(length)[:, None] - np.arange(length)
        is_seen = (distance >= 0) & (distance < (window or length))
        self.output = merge(attend(q, self.keys, self.values, hide(is_seen), **options))


@pytest.mark.parametrize("capacity", [0, 12])
@pytest.mark.parametrize(
    ("attributes", "meaning"),
    [
        ({}, {}),
        ({"do_rotary": 1}, {"rotary": {"pairs": 8, "interleaved": False}}),
        ({"do_rotary": 1, "rotary_interleaved": 1}, {"rotary": {"pairs": 8, "interleaved": True}}),
        ({"local_window_size": 3}, {"window": 3}),
        ({"softcap": 1.5, "scale": 0.5}, {"softcap": 1.5, "scale": 0.5}),
        ({"smooth_softmax": 1}, {"sinks": np.zeros(4)}),
        ({}, {"sinks": normal(4)}),
    ],
)
def test_group_query_attention_in_steps(capacity, attributes, meaning):
    tokens = Sequences(1, 8, **meaning)
    keys = values = np.full((1, 2, capacity, 16), np.nan, np.float32)
    sinks = None if attributes else meaning.get("sinks")
    for start, end in [(0, 4), (4, 7), (7, 8)]:
        new = [x[:, start:end] for x in (tokens.q, tokens.k, tokens.v)]
        if capacity:
            new = [np.concatenate(new, 2), None, None]
        rest = [np.int32([end - 1]), np.int32(end), *tokens.tables, None, None, sinks]
        options = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2} | attributes
        y, keys, values = microsoft("GroupQueryAttention", *new, keys, values, *rest, **options)
        assert_same(y, tokens.output[:, start:end], atol=1e-5)
        assert keys.shape[2] == (capacity or end)
    assert_same([keys[:, :, :8], values[:, :, :8]], [tokens.keys, tokens.values])


def test_group_query_attention_on_a_ragged_batch():
    tokens = Sequences(2, 6, rotary={"pairs": 8, "interleaved": False})
    last = np.int32([2, 5])
    at_last = np.s_[[0, 1], last, None]
    keys, values = tokens.keys[:, :, :5].copy(), tokens.values[:, :, :5].copy()
    keys[0, :, 2:] = values[0, :, 2:] = np.nan
    new = [x[at_last] for x in (tokens.q, tokens.k, tokens.v)]
    rest = [last, np.array(6, np.int32), *tokens.tables]
    options = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    y, keys, _ = microsoft("GroupQueryAttention", *new, keys, values, *rest, **options)
    assert_same([y, keys[0, :, :3], keys[1]], [tokens.output[at_last], tokens.keys[0, :, :3], tokens.keys[1]])


def test_group_query_attention_with_positions_and_a_bias():
    q, (k, v), (cosines, sines) = normal(1, 1, 64), normal(2, 1, 1, 32), tables(9, 8)
    (keys, values), bias = normal(2, 1, 2, 3, 16), normal(1, 4, 1, 4)
    rest = [np.int32([3]), np.int32(4), cosines, sines, np.array([[7]]), bias]
    options = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    found = microsoft("GroupQueryAttention", q, k, v, keys, values, *rest, **options)
    keys = np.concatenate([keys, turn(split(k, 2), cosines[7], sines[7])], 2)
    values = np.concatenate([values, split(v, 2)], 2)
    y = attend(turn(split(q, 4), cosines[7], sines[7]), keys, values, bias)
    assert_same(found, [merge(y), keys, values])


def decoder(tokens, capacity):
    """As exporters write it, with the lengths worked out from a mask. Gives the model and its feeds."""
    inputs = ["q", "k", "v", "keys", "values", "last", "total", "cosines", "sines"]
    options = {"domain": MICROSOFT, "num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    nodes = [
        helper.make_node("ReduceSum", ["mask", "one"], ["lengths"], keepdims=0),
        helper.make_node("Sub", ["lengths", "one"], ["wide_last"]),
        helper.make_node("Cast", ["wide_last"], ["last"], to=6),
        helper.make_node("Shape", ["mask"], ["wide_total"], start=1),
        helper.make_node("Cast", ["wide_total"], ["total"], to=6),
        helper.make_node("GroupQueryAttention", inputs, ["y", "next_keys", "next_values"], **options),
    ]
    cache = np.full((1, 2, capacity, 16), np.nan, np.float32)
    feeds = {
        "q": tokens.q,
        "k": tokens.k,
        "v": tokens.v,
        "keys": cache,
        "values": cache,
        "mask": np.array([[1]]),
    }
    constants = {"one": [1], "cosines": tokens.tables[0], "sines": tokens.tables[1]}
    return load(build(nodes, feeds, ["y", "next_keys", "next_values"], constants)), stored(feeds)


CACHE = {"next_keys": "keys", "next_values": "values"}


@pytest.mark.parametrize(("capacity", "mask_grows"), [(0, True), (32, True), (32, False)])
def test_decoding_plans_nothing_and_copies_no_shared_cache(capacity, mask_grows):
    tokens = Sequences(1, 24, rotary={"pairs": 8, "interleaved": False})
    model, feeds = decoder(tokens, capacity)
    outputs = []
    for start, end in [(0, 18), *((place, place + 1) for place in range(18, 24))]:
        feeds.update({name: getattr(tokens, name)[:, start:end] for name in "qkv"})
        feeds["mask"] = np.int64([np.arange(end if mask_grows else capacity) < end])
        counters = counters_during(lambda: outputs.append(model(feeds, state=CACHE)["y"].numpy()))
        if start > 18:
            assert counters["plans_built"] == counters["kernels_compiled"] == 0
            assert counters["flushes"] == 1
            assert counters["kernels_launched"] <= (8 if capacity else 10)
            assert counters["copies_forced"] == 0
    assert_same(np.concatenate(outputs, 1), tokens.output, atol=1e-5)


@pytest.mark.parametrize(
    ("last", "total", "attributes", "error", "message"),
    [
        (4, 4, {}, IndexError, "index 4 is out of range"),
        (0, 0, {}, ValueError, "total_sequence_length"),
        (0, 2**31 - 1, {}, ValueError, "total_sequence_length"),
        (3, 4, {"sliding_window_cache": 1}, OSError, "lacks: GroupQueryAttention with sliding_window_cache"),
        (
            3,
            4,
            {"k_quant_type": "PER_TENSOR"},
            OSError,
            "lacks: GroupQueryAttention with a quantised KV cache",
        ),
    ],
)
def test_group_query_attention_refuses(last, total, attributes, error, message):
    operands = [normal(1, 1, 24), None, None, *normal(2, 1, 1, 8, 8), np.int32([last]), np.int32(total)]
    with pytest.raises(error, match=message):
        microsoft("GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1, **attributes)


PLACES = np.arange(5)
EACH_QUERY = rng.integers(0, 2, (2, 5, 5), np.int32) | np.eye(5, dtype=np.int32)
PADDING_MASKS = [
    (None, True),
    (np.int32([3, 5]), np.array([3, 5]).reshape(2, 1, 1, 1) > PLACES),
    (np.int32([4, 5, 1, 2]), np.array([[0, 1, 1, 1, 0], [0, 0, 1, 1, 1]])[:, None, None]),
    (EACH_QUERY[:, 0], EACH_QUERY[:, None, :1]),
    (EACH_QUERY, EACH_QUERY[:, None]),
]


@pytest.mark.parametrize(("mask", "is_seen"), PADDING_MASKS)
def test_microsoft_attention_with_each_mask(mask, is_seen):
    x, weight, bias, added = normal(2, 5, 6), normal(6, 20) / 3, normal(20), normal(1, 2, 5, 5)
    q, k, v = (split(part, 2) for part in np.split(x @ weight + bias, [8, 16], 2))
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 4], "mask_filter_value": -3.0}
    found = microsoft("Attention", x, weight, bias, mask, None, added, **options)
    assert_same(found, [merge(attend(q, k, v, added + hide(is_seen, -3)))], atol=1e-5)


def test_microsoft_attention_with_a_past():
    x, weight, bias, past = normal(2, 3, 6), normal(6, 24) / 3, normal(24), normal(2, 2, 2, 4, 4)
    q, *new = (split(part, 2) for part in np.split(x @ weight + bias, 3, 2))
    present = np.concatenate([past, new], 3)
    found = microsoft("Attention", x, weight, bias, None, past, outputs=2, num_heads=2, unidirectional=1)
    assert_same(found, [merge(attend(q, *present, hide(np.tri(3, 7, 4)))), present], atol=1e-5)


def test_quantised_attention():
    x, weight = rng.integers(0, 256, (2, 5, 8), np.uint8), rng.integers(-60, 60, (8, 24), np.int8)
    bias, scales, (mask, is_seen) = (
        normal(24),
        rng.uniform(0.005, 0.01, 24).astype(np.float32),
        PADDING_MASKS[1],
    )
    projected = (x - np.float32(120)) / 100 @ (weight * scales) + bias
    operands = [x, memoryview(weight), bias, np.float32(0.01), scales, mask, np.uint8(120)]
    expected = attend(*(split(part, 2) for part in np.split(projected, 3, 2)), hide(is_seen))
    assert_same(microsoft("QAttention", *operands, num_heads=2), [merge(expected)], atol=1e-5)


def test_multi_head_attention_with_a_past():
    (q, k, v), bias, (keys, values) = normal(3, 2, 3, 8), normal(3, 8), normal(2, 2, 2, 2, 4)
    (mask, is_seen), options = PADDING_MASKS[3], {"outputs": 3, "num_heads": 2, "unidirectional": 1}
    found = microsoft("MultiHeadAttention", q, k, v, bias.ravel(), mask, None, keys, values, **options)
    q, k, v = (split(x + own, 2) for x, own in zip((q, k, v), bias, strict=True))
    keys, values = np.concatenate([keys, k], 2), np.concatenate([values, v], 2)
    y = attend(q, keys, values, hide(is_seen) + hide(np.tri(3, 5, 2)))
    assert_same(found, [merge(y), keys, values], atol=1e-5)


@pytest.mark.parametrize("layout", ["by head", "packed kv", "packed qkv"])
def test_multi_head_attention_in_each_layout(layout):
    q, k, v = packed = normal(3, 2, 2, 5, 4)
    packed = packed.transpose(1, 3, 2, 0, 4)
    operands = {
        "by head": [merge(q), k, v],
        "packed kv": [merge(q), packed[:, :, :, 1:]],
        "packed qkv": [packed],
    }
    found = microsoft("MultiHeadAttention", *operands[layout], num_heads=2, scale=0.25)
    assert_same(found, [merge(attend(q, k, v, scale=0.25))])


def test_unidirectional_cross_attention_is_refused():
    with pytest.raises(ValueError, match="a new key for each query"):
        microsoft("MultiHeadAttention", normal(1, 3, 8), *normal(2, 1, 5, 8), num_heads=2, unidirectional=1)
