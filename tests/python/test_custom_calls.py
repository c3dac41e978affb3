"""Custom ops with several results, attributes and effects."""

import ctypes
import json
import threading
from pathlib import Path

import pytest
import tarry

Function = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p, ctypes.c_int64)
seen: list[object] = []


def array(address: int, kind: type = ctypes.c_float) -> "ctypes._Pointer":
    return ctypes.cast(address, ctypes.POINTER(kind))


@Function
def scale_and_shift(pointers: "ctypes._Pointer", _result: int, count: int) -> int:
    x, scaled, shifted = (array(pointers[place]) for place in range(3))
    for place in range(count):
        scaled[place] = x[place] * array(pointers[3], ctypes.c_double)[0]
        shifted[place] = x[place] + array(pointers[4], ctypes.c_int64)[0]
    flag, axes = array(pointers[5], ctypes.c_int64), array(pointers[7], ctypes.c_int64)
    seen.append((flag[0], ctypes.string_at(pointers[6]), axes[1 : 1 + axes[0]]))
    return 0


@Function
def note_first(pointers: "ctypes._Pointer", _result: int, _count: int) -> int:
    seen.append(array(pointers[0])[0])
    return 5 if seen[-1] < 0 else 0


both = tarry.CustomOp("both", cpu=ctypes.cast(scale_and_shift, ctypes.c_void_p).value)
note = tarry.CustomOp("note", cpu=ctypes.cast(note_first, ctypes.c_void_p).value)
ATTRIBUTES = {"scale": 0.5, "shift": 10, "flag": True, "mode": "abc", "axes": [4, -5]}


@pytest.fixture(autouse=True)
def nothing_seen() -> None:
    seen.clear()


def test_several_results_and_attributes() -> None:
    x = tarry.asarray([2.0, 6.0])
    scaled, shifted = both.call(x[::-1], results=[(x.shape, x.dtype)] * 2, attributes=ATTRIBUTES)
    assert (shifted.tolist(), scaled.tolist()) == ([16, 12], [3, 1])
    assert seen == [(1, b"abc", [4, -5])]


@pytest.mark.parametrize(
    "options",
    [
        {"results": [(2,)]},
        {"results": [((2,), None)]},
        {"results": [], "attributes": {1: 1}},
        {"results": [], "attributes": {"a": 2**64}},
        {"results": [], "attributes": {"a": [0.5]}},
        {"results": [], "attributes": {"a": None}},
    ],
)
def test_bad_arguments_are_refused(options: dict) -> None:
    with pytest.raises(TypeError, match="CustomOp"):
        note.call(tarry.ones(1), **options)


def test_a_failed_effect_is_raised_once_by_wait() -> None:
    effect = tarry.Effect()
    for value in (1.0, -2.0, 3.0):
        note.call(tarry.asarray(value), results=[], effect=effect)
    with pytest.raises(ValueError, match="note: its function returned 5"):
        effect.wait()
    effect.wait()
    assert seen == [1, -2]


def test_each_replay_repeats_an_effect() -> None:
    effect = tarry.Effect()

    @tarry.capture
    def step(x: tarry.Tensor) -> tarry.Tensor:
        note.call(x * 2, results=[], effect=effect)
        return x + 1

    x = tarry.asarray(1.0)
    for _ in range(3):
        x = step(x)
    assert seen == [2, 4, 6]
    assert tarry.explain(step).text() == "a captured function with 1 recording\n"
    effect = tarry.Effect()
    note.call(x, results=[], effect=effect)
    step(x)
    assert seen[3:] == [4, 8]


def test_threads_share_an_effect() -> None:
    effect = tarry.Effect()

    def work(start: int) -> None:
        for step in range(20):
            note.call(tarry.asarray(float(start + step)), results=[], effect=effect)

    threads = [threading.Thread(target=work, args=(start,)) for start in (0, 20, 40)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    effect.wait()
    assert sorted(seen, key=lambda value: value // 20) == list(range(60))


def test_a_trace_keeps_a_call_whole(tmp_path: Path) -> None:
    x = tarry.asarray([2.0, 6.0])
    results = [(x.shape, x.dtype), (x.shape, x.dtype)]
    attributes = ATTRIBUTES | {"scale": float("inf")}
    with tarry.Profile() as profile:
        tarry.eval(both.call(x, results=results, attributes=attributes, effect=tarry.Effect())[1])
        tarry.eval(*tarry.topk(x, 1))
        effect = tarry.Effect()
        note.call(x, tarry.zeros(0), results=[((0, 3), tarry.int8)], effect=effect)
        effect.wait()
    profile.save_trace(tmp_path / "trace")
    loaded = tarry.Profile.load(tmp_path / "trace")
    assert loaded.report().json() == profile.report().json()
    assert 'both(%0, %1, scale=inf, shift=10, flag=true, mode="abc", axes=[4, -5], effect)' in (
        loaded.report(0).text()
    )
    assert len(json.loads(loaded.report(0, target="cuda:sm_90").json())["kernels"]) == 1
    assert loaded.compare(1, seconds=0).identical
    loaded.save_trace(tmp_path / "again")
    assert (tmp_path / "again").read_text().count("empty_") == 2

    whole = (tmp_path / "trace").read_text()
    for old, new, cause in [
        ('"results":3', '"results":4', "results do not follow"),
        ('"results":3', '"results":2', "result of no call"),
        ('"place":1', '"place":2', "impossible empty"),
        ('["values","bool",true]', '["values","bool",false]', "does not fit"),
        ('["values","bool",true]', '["value","bool",true]', "does not fit"),
        ('"name":"sort"', '"name":"fft"', "unknown"),
    ]:
        (tmp_path / "damaged").write_text(whole.replace(old, new, 1))
        with pytest.raises(OSError, match=cause):
            tarry.Profile.load(tmp_path / "damaged")
