"""Branches, loops, sequences and optionals."""

import numpy as np
import pytest
import tarry
from onnx_models import assert_same, check, load, parse, run
from test_processes import LONG_RUN, output_of

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 8


def counted(model, feeds):
    """The plans built, the kernels compiled or loaded, and the flushes."""
    before = tarry.stats()
    tarry.eval(*model(feeds).values())
    after = tarry.stats()
    kernels = after.kernels_compiled + after.kernels_loaded - before.kernels_compiled - before.kernels_loaded
    return after.plans_built - before.plans_built, kernels, after.flushes - before.flushes


def test_branches_differ_in_rank():
    model = load(
        parse("""g (bool c, float[2,3,4] x) => (y) {
            z = If(c) <then_branch = t () => (a) { a = ReduceSum<keepdims=0>(x) },
                       else_branch = e () => (b) { b = Neg(x) }>
            y = Abs(z) }""")
    )
    for condition in (True, False, True):
        assert_same(model({"c": np.array(condition), "x": X})["y"].numpy(), X.sum() if condition else X)


def test_a_branch_on_a_shape_stays_in_the_replay():
    model = load(
        parse("""g (float[a,3,4] x) => (y) <int64 most = {12}> {
            size = Size(x)
            c = Greater(size, most)
            y = If(c) <then_branch = t () => (a) { a = Exp(x) },
                       else_branch = e () => (b) { b = Neg(x) }> }""")
    )
    assert_same(model({"x": X})["y"].numpy(), np.exp(X))
    assert_same(model({"x": X[:1]})["y"].numpy(), -X[:1])
    assert counted(model, {"x": X}) == (0, 0, 1)


def doubling(count="n", condition="c"):
    """Doubles `x` and adds the trip's number, while the sum is below 100. It also counts down from 7."""
    return parse(f"""g (int64 n, bool c, float[3] x) => (y, left, rows) <int64 seven = {{7}}> {{
        y, left, rows = Loop({count}, {condition}, x, seven) <body =
          b (int64 i, bool going, float[3] v, int64 k) => (bool more, float[3] w, int64 fewer, float[3] row)
            <float limit = {{100}}, int64 one = {{1}}> {{
            step = Cast<to=1>(i)
            w = Sum(v, v, step)
            total = ReduceSum<keepdims=0>(w)
            more = Less(total, limit)
            fewer = Sub(k, one)
            row = Neg(w) }}> }}""")


@pytest.mark.parametrize(
    ("inputs", "count", "condition", "trips"),
    [
        (("n", "c"), 3, True, 3),
        (("n", "c"), 1, True, 1),
        (("n", "c"), 2**62, True, 5),
        (("n", "c"), 0, True, 0),
        (("n", "c"), -1, True, 0),
        (("n", "c"), 3, False, 0),
        (('""', "c"), 0, True, 5),
        (("n", '""'), 8, False, 8),
    ],
)
def test_what_ends_a_loop(inputs, count, condition, trips):
    versions = [np.array([0, 1, 2], np.float32)]
    for trip in range(trips):
        versions.append(versions[-1] * 2 + trip)
    found = run(doubling(*inputs), {"n": np.array(count), "c": np.array(condition), "x": versions[0]})
    assert_same(found, [versions[-1], np.array(7 - trips), -np.stack(versions)[1:]])


def test_more_trips_plan_and_compile_nothing():
    model = load(doubling())
    feeds = {"c": np.array(True), "x": np.full(3, -1, np.float32)}
    counted(model, {**feeds, "n": np.array(6)})
    assert counted(model, {**feeds, "n": np.array(40)})[:2] == (0, 0)


def test_ctrl_c_twice_stops_an_endless_loop():
    contents = doubling(condition='""').SerializeToString()
    program = f"""
model = tarry.onnx.load({contents!r})
press(1000)
try:
    model(dict(n=tarry.asarray(2**62), c=tarry.asarray(True), x=tarry.ones(3)))
except KeyboardInterrupt:
    finished.set()
    print("stopped")
"""
    assert output_of(LONG_RUN + program) == ["stopped"]


def test_a_loop_carries_a_sequence_and_a_growing_tensor():
    model = parse("""g (int64 n, bool c, float[2,3,4] x) => (parts, grown, joined) {
        none = SequenceEmpty()
        parts, grown = Loop(n, c, none, x) <body = b (i, going, s, v) => (more, t, w) {
            more = Identity(going)
            part = Gather<axis=2>(x, i)
            t = SequenceInsert(s, part)
            w = Concat<axis=0>(v, x) }>
        joined = ConcatFromSequence<axis=-1, new_axis=1>(parts) }""")
    found = run(model, {"n": np.array(3), "c": np.array(True), "x": X})
    assert_same(found, [[X[..., i] for i in range(3)], np.tile(X, (4, 1, 1)), X[..., :3]])


def test_a_scan_output_must_keep_its_shape():
    model = parse("""g (int64 n) => (y) <int64 zero = {0}, int64 one = {1}> {
        y = Loop(n, "") <body = b (i, c) => (d, row) { d = Identity(c) row = Range(zero, i, one) }> }""")
    with pytest.raises(ValueError, match=r"scan output of its body was int64 \[0\], and is then int64 \[1\]"):
        run(model, {"n": np.array(2)})


BODY = "body = b (total, row) => (next, out) { next = Add(total, row) out = Identity(next) }"


def running_sum(attributes="num_scan_inputs=1"):
    return parse(
        f"g (float[a,b] s, float[c,d,e] x) => (last, y) {{ last, y = Scan(s, x) <{attributes}, {BODY}> }}"
    )


@pytest.mark.parametrize("length", [0, 1, 3])
def test_scan_axes_and_directions(length):
    model = running_sum(
        "num_scan_inputs=1, scan_input_axes=[-2], scan_input_directions=[1],"
        "scan_output_axes=[2], scan_output_directions=[1]"
    )
    x = X[:, :length]
    sums = 1 + np.cumsum(x[:, ::-1], axis=1)[:, ::-1]
    assert_same(run(model, {"s": np.ones((2, 4), np.float32), "x": x}), [1 + x.sum(1), sums.swapaxes(1, 2)])


def test_a_longer_scan_plans_and_compiles_nothing():
    model = load(running_sum())
    counted(model, {"s": X[0], "x": np.tile(X, (3, 1, 1))})
    assert counted(model, {"s": X[0], "x": np.tile(X, (20, 1, 1))})[:2] == (0, 0)


def test_a_scan_has_gradients_and_runs_inside_a_capture():
    model = load(running_sum())
    gradient = tarry.grad(lambda x: model({"s": X[0], "x": x})["y"].sum())
    expected = np.stack([np.full((3, 4), 2, np.float32), np.ones((3, 4), np.float32)])
    assert_same(gradient(tarry.asarray(X)).numpy(), expected)
    captured = tarry.capture(lambda x: model({"s": X[0], "x": x})["y"])
    for x in (X, -X):
        assert_same(captured(tarry.asarray(x)).numpy(), X[0] + np.cumsum(x, axis=0))


@pytest.mark.parametrize("lengths", [[3, 1], [0, 2], []])
def test_the_scan_of_opset_8(lengths):
    model = parse(
        f"""g (int64[a] n, float[a,4] s, float[a,3,4] x) => (last, y) {{
        last, y = Scan(n, s, x) <num_scan_inputs=1, directions=[1], {BODY}> }}""",
        opset=8,
    )
    x = X[: len(lengths)]
    first = np.ones_like(x[:, 0])
    last, sums = first.copy(), np.zeros_like(x)
    for index, length in enumerate(lengths):
        sums[index, :length] = 1 + np.cumsum(x[index, :length][::-1], axis=0)
        last[index] += x[index, :length].sum(0)
    assert_same(run(model, {"n": np.array(lengths, np.int64), "s": first, "x": x}), [last, sums])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("num_scan_inputs=0", "num_scan_inputs"),
        ("num_scan_inputs=3", "num_scan_inputs"),
        ("num_scan_inputs=2", "lengths 3 and 2"),
        ("num_scan_inputs=1, scan_input_axes=[3]", "axis 3"),
        ("num_scan_inputs=1, scan_output_axes=[0, 1]", "scan_output_axes"),
        ("num_scan_inputs=1, scan_input_directions=[2]", "direction"),
    ],
)
def test_bad_scans(attributes, message):
    with pytest.raises((ValueError, IndexError), match=message):
        run(running_sum(attributes), {"s": X[0], "x": X})


EDITS = parse("""g (float[2,3,4] x, int64 size, int64 at) => (erased, inserted, element, length) {
    parts = SplitToSequence<axis=-1>(x, size)
    erased = SequenceErase(parts, at)
    inserted = SequenceInsert(parts, x, at)
    element = SequenceAt(parts, at)
    length = SequenceLength(erased) }""")


@pytest.mark.parametrize(("size", "at"), [(1, 2), (3, -1), (9, 0)])
def test_edits_of_a_sequence(size, at):
    parts = np.split(X, range(size, 4, size), axis=-1)
    place = at % len(parts)
    erased, inserted = parts[:place] + parts[place + 1 :], [*parts[:place], X, *parts[place:]]
    found = run(EDITS, {"x": X, "size": np.array(size), "at": np.array(at)})
    assert_same(found, [erased, inserted, parts[at], np.array(len(erased))])


@pytest.mark.parametrize(
    ("size", "at", "message"), [(0, 0, "size of a part"), (2, 2, "position 2"), (2, -3, "-3")]
)
def test_bad_edits(size, at, message):
    with pytest.raises((ValueError, IndexError), match=message):
        run(EDITS, {"x": X, "size": np.array(size), "at": np.array(at)})


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceEmpty() y = SequenceErase(s)", "empty"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis=0>(s)", "empty"),
        ("n = Shape(x) y = SequenceConstruct(x, n)", "cannot hold"),
        ("n = Shape(x) y = SplitToSequence(x, n)", "add up to 9"),
        ("y = SequenceLength(x)", "must be a sequence"),
        ("o = Optional() y = OptionalGetElement(o)", "no element"),
    ],
)
def test_bad_containers(nodes, message):
    with pytest.raises((ValueError, IndexError, TypeError), match=message):
        run(parse(f"g (float[2,3,4] x) => (y) {{ {nodes} }}"), {"x": X})


def test_a_map_over_tensors_of_several_shapes():
    model = parse("""g (float[2,3,4] x, float k) => (y) <int64[3] sizes = {1, 0, 3}> {
        parts = SplitToSequence<axis=2>(x, sizes)
        scaled = SequenceMap(parts, k) <body = b (part, by) => (z) { z = Mul(part, by) }>
        y = ConcatFromSequence<axis=2>(scaled) }""")
    check(model, {"x": X, "k": np.array(3, np.float32)})
