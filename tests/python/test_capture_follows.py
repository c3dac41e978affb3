"""A captured function follows what it reads from outside, and runs each time if a replay would differ."""

import collections
import contextvars
import copy
import dataclasses
import enum
import functools
import gc
import itertools
import math
import pickle
import random
import sys
import time
import types
import weakref

import numpy as np
import pytest
import tarry
from tarry import asarray, capture

ONE = asarray([1.0])
SCALE = 2.0


def recordings(function):
    """How many it has. It must never have run as a plain function."""
    text = tarry.explain(function).text()
    assert "plain" not in text
    return int(text.split()[4])


class Model:
    def __init__(self):
        self.w, self.training, self.losses = asarray([1.0]), True, []

    @capture
    def f(self, x):
        return x * self.w * (2 if self.training else 1)


def test_a_method_follows_its_object():
    Model.f = capture(Model.f.__wrapped__)
    m = Model()
    assert m.f(ONE).item() == 2
    m.w += 4
    assert m.f(ONE).item() == 10
    m.w = asarray([7.0])
    m.losses.append(0.5)
    assert (m.f(ONE).item(), Model().f(ONE).item(), recordings(m.f)) == (14, 2, 1)
    m.training = False
    assert (m.f(ONE).item(), recordings(m.f)) == (7, 2)


def test_a_strided_argument_is_read_by_its_strides():
    x = asarray([[0.0, 1], [2, 3]])
    assert capture(abs)(x.mT).tolist() == [[0, 2], [1, 3]]
    assert capture(tarry.sum)(tarry.broadcast_to(asarray([1.0] * 1000), (20000, 1000))).item() == 2e7


def scaled(x):
    return x * SCALE


def test_globals_are_followed_through_helpers(monkeypatch):
    f = capture(lambda x: scaled(x) + math.sqrt(4))
    assert [f(ONE).item(), f(ONE).item(), recordings(f)] == [4, 4, 1]
    monkeypatch.setitem(globals(), "SCALE", asarray([5.0]))
    assert f(ONE).item() == 7
    monkeypatch.setitem(globals(), "scaled", lambda x: -x)
    assert f(ONE).item() == 1


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def __call__(self):
        return self.value


@dataclasses.dataclass
class Record:
    value: object

    @property
    def shown(self):
        return self.value


class Attributes(dict):
    def __getattr__(self, name):
        return self[name]


def holders():
    """Ways to hold a value: what holds it, how it is read, and how it is replaced."""

    def set_value(holder, value):
        holder.value = value

    def with_value(holder, value):
        set_value(holder, value)
        return holder

    def set_item(key):
        return lambda holder, value: holder.__setitem__(key, value)

    yield "list", lambda v: [v], lambda h: h[0], set_item(0)
    yield "dict", lambda v: {"k": v}, lambda h: next(iter(h.values())), set_item("k")
    yield "ordered", lambda v: collections.OrderedDict(k=v), lambda h: h["k"], set_item("k")
    yield "deque", lambda v: collections.deque([v]), lambda h: h[-1], set_item(0)
    yield "subclass", lambda v: Attributes(k=v), lambda h: h.k, set_item("k")
    yield "slots", Slotted, lambda h: h(), set_value
    yield "property", Record, lambda h: h.shown, set_value
    yield "getattr", Record, lambda h: getattr(h, "val" + "ue"[:]), set_value
    yield "fields", Record, lambda h: dataclasses.replace(h).value, set_value
    yield "namespace", lambda v: types.SimpleNamespace(value=v), lambda h: h.value, set_value
    yield "function", lambda v: with_value(lambda: None, v), lambda h: h.value, set_value
    yield "class", lambda v: type("Holder", (), {"value": v}), lambda h: h().value, set_value
    yield (
        "partial",
        lambda v: functools.partial(lambda r: r.value, Record(v)),
        lambda h: h(),
        lambda h, value: set_value(h.args[0], value),
    )


@pytest.mark.parametrize(
    ("make", "read", "replace"), [pytest.param(*rest, id=name) for name, *rest in holders()]
)
@pytest.mark.parametrize("kind", [float, lambda number: asarray([float(number)])], ids=["number", "tensor"])
def test_values_are_followed_through_any_holder(make, read, replace, kind):
    holder = make(kind(2))
    closed, passed = capture(lambda x: x * read(holder)), capture(lambda x, h: x * read(h))
    for value in (2, 2, 3, 3, 2):
        replace(holder, kind(value))
        assert closed(ONE).item() == passed(ONE, holder).item() == value
    assert recordings(closed) == recordings(passed) == (2 if kind is float else 1)


def test_arrays_enums_cells_and_new_attributes_are_followed():
    mode = enum.Enum("mode", "ADD SUBTRACT")
    config, table, offset = Record(mode.ADD), np.float32([1]), 0

    @capture
    def f(x):
        y = x + table if config.value is mode.ADD else x - table
        return y * getattr(config, "gain", np.prod([1])) + offset

    assert f(ONE).item() == 2
    table[0] = 3
    assert f(ONE).item() == 4
    config.value = mode.SUBTRACT
    assert f(ONE).item() == -2
    config.gain = 10
    assert f(ONE).item() == -20
    offset = 1
    assert (f(ONE).item(), f(ONE).item(), recordings(f)) == (-19, -19, 5)


def effects():
    log, counter, state = [], itertools.count(), Record(0)
    source, numpy_source = random.Random(1), np.random.default_rng(1)

    variable = contextvars.ContextVar("variable", default=0)

    def count(x):
        state.value += 1
        return x * state.value

    yield "`log`", lambda x: (log.append(1), x * len(log))[1]
    yield "`value`", count
    yield "`variable`", lambda x: (variable.set(variable.get() + 1), x * variable.get())[1]
    yield "`counter`", lambda x: x * next(counter)
    yield "`source`", lambda x: x * source.random()
    yield "`numpy_source`", lambda x: x * numpy_source.random()
    yield "numpy.random", lambda x: x * np.random.rand()
    yield "`random`", lambda x: x * random.random()
    yield "`perf_counter_ns`", lambda x: asarray(time.perf_counter_ns()) + x.shape[0]


@pytest.mark.parametrize(("reason", "function"), list(effects()))
def test_a_function_with_effects_runs_each_time_and_says_why(reason, function):
    f, messages = capture(function), []
    tarry.set_log_callback(lambda _, message: messages.append(message), "info")
    try:
        results = [f(ONE) for _ in range(6)]
    finally:
        tarry.set_log_callback(None)
    for text in (tarry.explain(f).text(), tarry.explain(results[-1]).text(), "".join(messages)):
        assert reason in text
    assert len({result.item() for result in results}) == 6


def test_a_table_that_is_filled_on_first_use_is_then_replayed():
    tables = {}

    @capture
    def f(x):
        if "t" not in tables:
            tables["t"] = tarry.arange(2.0)
        return x + tables["t"]

    assert [f(ONE).tolist() for _ in range(5)] == [[1, 2]] * 5
    assert "with 1 recording" in tarry.explain(f).text()


def test_a_training_step_writes_its_parameters():
    def run(wrap):
        w, moment = asarray([1.0, 2.0], requires_grad=True), tarry.zeros(2)
        state = types.SimpleNamespace(w=w, moment=moment)

        def step(x):
            loss = tarry.sum((state.w * x) ** 2)
            loss.backward()
            with tarry.no_grad():
                state.moment += state.w.grad
                state.w -= 0.01 * state.moment
            state.w.grad = None
            return loss.detach()

        step = wrap(step)
        return step, [step(ONE * place).item() for place in range(5)], w.tolist(), w.requires_grad

    step, *captured = run(capture)
    assert captured == list(run(lambda f: f)[1:])
    assert recordings(step) == 1


@pytest.mark.parametrize("is_argument", [True, False])
def test_a_decoding_step_writes_its_cache_in_place(is_argument):
    cache = [asarray(np.zeros((2, 16, 4), np.float32)) for _ in range(2)]
    table = asarray(np.arange(40, dtype=np.float32).reshape(10, 4))

    def step(token, position, sides):
        row = tarry.nn.embedding(token, table)
        for side in sides or cache:
            side[:, position] = row
        return tarry.sum((sides or cache)[0])

    f, sides, before = capture(step), cache if is_argument else None, tarry.stats().copies_forced
    totals = [f(asarray([place]), asarray([place]), sides).item() for place in range(3)]
    assert (totals, tarry.stats().copies_forced - before, recordings(f)) == ([12, 56, 132], 0, 1)
    for token, position in [(10, 0), (0, 16)]:
        with pytest.raises(IndexError):
            f(asarray([token]), asarray([position]), sides)
    assert tarry.sum(cache[1]).item() == 132


def test_results_and_arguments_alias_as_the_plain_functions_do():
    @capture
    def f(x):
        x += 1
        y = x * 2
        return x, x[0], y, y.T, y

    x = tarry.zeros((2, 2))
    for call in range(3):
        same, row, y, turned, again = f(x)
        row[1] = 0
        turned[1, 0] = -1
        assert same is x
        assert again is y
        assert y[0].tolist() == [2 * call + 2, -1]
        del row
    assert (x.tolist(), recordings(f)) == ([[3, 0], [3, 3]], 1)


def test_arguments_that_alias_are_written_as_the_plain_function_writes_them():
    def f(a, b):
        a += 1
        b += a

    captured = capture(f)
    x, expected = tarry.zeros((2, 2)), np.zeros((2, 2))
    captured(tarry.zeros(2), tarry.zeros(2))
    for pick in [lambda x: (x[0], x[1]), lambda x: (x[:, 0], x[::-1, 0]), lambda x: (x[0],) * 2] * 2:
        f(*pick(expected))
        captured(*pick(x))
        assert x.tolist() == expected.tolist()


def test_the_identity_of_a_tensor_is_followed():
    known, other = asarray([1.0]), asarray([1.0])
    rates = {known: 2.0}
    f = capture(lambda a, b: a * rates.get(a, 3.0) * (10 if a is b else 1))
    pairs = [(other, ONE), (known, ONE), (other, other), (known, known)]
    assert [f(*pair).item() for pair in pairs * 2] == [3, 2, 30, 20] * 2
    assert recordings(f) == 4


def test_a_list_among_the_arguments_is_changed_at_each_call():
    items, f = [], capture(lambda given: given.append(given.pop() + 1 if given else 0))
    for _ in range(5):
        f(items)
    assert items == [4]


def test_views_that_need_no_op_are_followed():
    state = {}
    f = capture(lambda x: tarry.bitcast(state["w"], tarry.uint8) + tarry.unstack(x)[99])
    for value in (1, 2):
        state["w"] = asarray(np.int8([value]))
        assert f(asarray(np.full(100, value, np.uint8))).item() == 2 * value
    assert recordings(f) == 1


def test_a_generator_made_inside_gives_the_same_values():
    f = capture(lambda seed: tarry.random.uniform(0, 1, (), generator=tarry.random.Generator(seed)))
    assert len({f(7).item() for _ in range(3)}) == 1
    assert f(8).item() != f(7).item()


def test_an_empty_batch_is_assigned_under_a_mask():
    def clear(x):
        x[x > 0] = 0
        return x

    assert capture(clear)(tarry.zeros((0, 3))).shape == (0, 3)


def test_dropped_models_are_not_kept():
    gc.collect()
    before = tarry.stats().bytes_live
    for _ in range(30):
        m = Model()
        m.w = asarray(np.ones(1 << 18, np.float32))
        m.f(ONE)
    alive = weakref.ref(m)
    del m
    assert alive() is None
    assert tarry.stats().bytes_live - before < 1 << 20


def test_a_local_class_with_a_captured_method_is_collected():
    class Local:
        @capture
        def f(self, x):
            return x + 1

    Local().f(ONE)
    alive = weakref.ref(Local)
    del Local
    gc.collect()
    assert alive() is None


def test_a_profiler_is_left_running():
    def profiler(*_):
        pass

    sys.setprofile(profiler)
    try:
        capture(lambda x: x + 1)(ONE)
        assert sys.getprofile() is profiler
    finally:
        sys.setprofile(None)


@capture
def decorated(x):
    return x + 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_captured_functions_and_generators_are_copied(duplicate):
    assert duplicate(decorated) is decorated
    assert duplicate(capture(scaled))(ONE).item() == 2
    assert duplicate(Model().f)(ONE).item() == 2
    generator = tarry.random.Generator(3)
    tarry.random.uniform(shape=5, generator=generator)
    copied = duplicate(generator)
    assert (
        len({tuple(tarry.random.uniform(shape=2, generator=each).tolist()) for each in (generator, copied)})
        == 1
    )
