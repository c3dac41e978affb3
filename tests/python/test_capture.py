import collections
import dataclasses
import gc
import weakref

import numpy as np
import pytest
import tarry


def recordings(function):
    return int(tarry.explain(function).text().split()[4])


def vector(*values):
    return tarry.asarray(values, tarry.float32)


def test_nests_go_in_and_out():
    pair = collections.namedtuple("pair", "low high")
    f = tarry.capture(lambda x, d, *, k: {"y": [x * d["w"][0] + k, None], "p": pair(x, 3)})
    results = [f(vector(step, 1), {"w": (np.float32([2, step]),)}, k=0.5) for step in range(3)]
    assert [result["y"][0].tolist() for result in results] == [[0.5, 0.5], [2.5, 1.5], [4.5, 2.5]]
    assert (results[2]["y"][1], results[2]["p"].low.tolist(), results[2]["p"].high) == (None, [2, 1], 3)
    assert recordings(f) == 1


def test_whatever_differs_records_again():
    f = tarry.capture(lambda *args, **kwargs: (repr(kwargs), [type(each) for each in args]))
    x = vector(1)
    others = [
        0,
        False,
        0.0,
        -0.0,
        np.float32(0),
        np.float32(-0.0),
        None,
        "",
        "a",
        2**70,
        (),
        [],
        {},
        tarry.int8,
    ]
    uses = [((), {"a": each}) for each in others] + [
        ((x, 1), {}),
        ((1, x), {}),
        (((x,), x), {}),
        (((x, x),), {}),
    ]
    for args, kwargs in [*uses, ((), {"b": 0})] * 2:
        assert f(*args, **kwargs) == (repr(kwargs), [type(each) for each in args])
    assert recordings(f) == len(uses) + 1


def test_the_result_may_nest_by_shape():
    f = tarry.capture(lambda x: tarry.unstack(x + 1))
    for length in (2, 3, 2, 3):
        assert [row.item() for row in f(tarry.arange(length))] == list(range(1, length + 1))


def test_a_write_reaches_the_argument():
    def step(state, x):
        state["total"] += x
        state["total"][0] = 0

    f = tarry.capture(step)
    state = {"total": vector(1, 1)}
    for _ in range(3):
        assert f(state, vector(5, 2)) is None
    assert (state["total"].tolist(), recordings(f)) == ([0, 7], 1)
    f(state, state["total"])
    assert state["total"].tolist() == [0, 14]


def test_what_cannot_be_replayed_is_refused():
    with pytest.raises(ValueError, match="changed a list or dict"):
        tarry.capture(lambda items: items.append(1))([np.ones(1)])
    with pytest.raises(ValueError, match="another library's array"):
        tarry.capture(lambda x: x.__iadd__(1))(np.ones(1))
    with pytest.raises(ValueError, match="inside a captured function"):
        tarry.capture(lambda x: (x + 1).item())(vector(1))
    assert (vector(1) + 1).item() == 2


def test_a_function_that_keeps_a_tensor_runs_each_time():
    box = dataclasses.make_dataclass("Box", ["value"])
    for wrapped in (lambda x: x * 2, lambda x: x):
        f = tarry.capture(lambda x, wrapped=wrapped: box(wrapped(x)))
        assert [f(vector(step)).value.item() for step in range(3)] == [wrapped(step) for step in range(3)]


def test_gradients_pass_through():
    w = tarry.asarray([2.0], requires_grad=True)
    f = tarry.capture(lambda x: x * w)
    with tarry.no_grad():
        assert not f(vector(3)).requires_grad
    f(vector(3)).backward()
    assert w.grad.tolist() == [3]


def test_random_values_are_fresh():
    f = tarry.capture(lambda: tarry.random.uniform(shape=2))
    assert len({tuple(f().tolist()) for _ in range(4)}) == 4


def test_a_method_is_captured_for_each_object():
    class Scale:
        def __init__(self, by):
            self.by = vector(by)

        @tarry.capture
        def apply(self, x):
            """Scales."""
            return x * self.by

    assert [Scale(by).apply(vector(2)).item() for by in (3, 4, 5)] == [6, 8, 10]
    assert (Scale.apply.__name__, Scale.apply.__doc__) == ("apply", "Scales.")


def test_a_cycle_is_collected():
    class Model:
        def __init__(self):
            self.run = tarry.capture(lambda x: x + len(vars(self)))

    model = Model()
    model.run(vector(1))
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
