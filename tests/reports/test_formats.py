import itertools
import json
import re
import subprocess
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tarry


def drawn(report):
    svg = subprocess.run(["dot", "-Tsvg"], input=report.dot(), capture_output=True, text=True, check=True)
    assert not svg.stderr
    return ElementTree.fromstring(svg.stdout)


@pytest.mark.parametrize(("target", "language"), [(None, "define "), ("cuda:sm_90", "__global__")])
def test_json_has_sources_and_reasons(layers, target, language):
    y = layers(2)
    flushes = tarry.stats().flushes
    report = json.loads(tarry.explain(y, target=target).json())
    assert tarry.stats().flushes == flushes
    assert language in report["kernels"][0]["source"]
    assert report["boundaries"]
    for boundary in report["boundaries"]:
        assert boundary["reason"]
        assert boundary["bytes"] > 0
        assert boundary["op"] in report["kernels"][boundary["writer"]]["writes"]
        assert all(boundary["op"] in report["kernels"][reader]["reads"] for reader in boundary["readers"])
    (tanh,) = (op for op in report["ops"] if op["call"] == "tanh" and op["scope"] == "layer 1")
    assert (tanh["dtype"], tanh["shape"]) == ("float32", [16, 32])
    assert tanh["file"].endswith("conftest.py")


def test_json_counts_what_a_run_moves(layers):
    y = layers(2)
    kernels = json.loads(tarry.explain(y).json())["kernels"]
    before = tarry.stats()
    tarry.eval(y)
    assert len(kernels) == tarry.stats().kernels_launched - before.kernels_launched
    assert sum(kernel["bytes"] for kernel in kernels) == tarry.stats().bytes_moved - before.bytes_moved


def test_json_is_the_same_each_time_and_diffs_by_line():
    def lines(number):
        return tarry.explain(tarry.sort(tarry.asarray([2.0, 1.0]) * number)).json().splitlines()

    assert lines(2) == lines(2)
    assert (
        sum(a != b for a, b in zip(lines(2), lines(3), strict=True)) == 3
    )  # The constant, its reader and their kernel.


def test_explain_takes_nests_streams_and_a_last_target():
    with tarry.Stream() as stream:
        x = tarry.asarray([1.0, 2.0])
        results = {"a": tarry.exp(x), "b": [tarry.sin(x)]}
    assert tarry.explain(results).json() == tarry.explain(stream).json()
    assert "on cuda:sm_90" in str(tarry.explain(results["a"], "cuda:sm_90"))
    assert "sin(%0)" in str(tarry.explain())
    with pytest.raises(TypeError, match="not int"):
        tarry.explain(3)


def test_dot_has_a_box_for_each_kernel(layers):
    report = tarry.explain(layers(2))
    titles = [title.text for title in drawn(report).findall(".//{*}g[@class='cluster']/{*}title")]
    assert sum("k" in title for title in titles) == len(json.loads(report.json())["kernels"])


def test_names_stay_text(awkward_report, awkward_name):
    assert json.loads(awkward_report.json())["ops"][-1]["scope"] == awkward_name
    shown = awkward_name.replace("\x1b", "\\x1b")
    assert shown in awkward_report.text()
    assert "\x1b" not in awkward_report.text()
    assert any(text.text.endswith(shown) for text in drawn(awkward_report).findall(".//{*}text"))


def test_save_goes_by_the_extension(layers, tmp_path):
    report = tarry.explain(layers(1))
    for extension, form in {
        "txt": report.text,
        "json": report.json,
        "dot": report.dot,
        "html": report.html,
    }.items():
        report.save(tmp_path / f"report.{extension}")
        assert (tmp_path / f"report.{extension}").read_text() == form()
    with pytest.raises(OSError, match="must end in"):
        report.save(tmp_path / "report.pdf")


def test_timeline_has_a_track_for_each_stream_and_nests(layers):
    with tarry.Profile() as profile, tarry.Stream():
        tarry.eval(layers(3) * 3)
        other = threading.Thread(target=lambda: tarry.eval(layers(2)))
        other.start()
        other.join()
    events = json.loads(profile.timeline())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    assert sum("compiler" not in name for name in tracks.values()) == 2
    spans = [event for event in events if event["ph"] == "X"]
    assert {span["cat"] for span in spans} == {"record", "flush", "plan", "compile", "run"}
    assert sum(span["cat"] == "run" for span in spans) == json.loads(profile.json())["totals"]["launches"]
    # Perfetto drops a slice that overlaps another without lying inside it.
    for track in tracks:
        bounds = [
            (round(1000 * span["ts"]), round(1000 * span["ts"]) + round(1000 * span["dur"]))
            for span in spans
            if span["tid"] == track
        ]
        for (start, end), (later_start, later_end) in itertools.combinations(bounds, 2):
            assert start <= later_start <= later_end
            assert later_start >= end or later_end <= end


def test_compare_takes_arguments_either_way_and_keeps_them():
    def step(state, rate):
        state["w"] -= rate * tarry.tanh(state["w"])
        return state

    state = {"w": tarry.asarray([1.0, 2.0])}
    for result in (tarry.compare(step, state, 0.1, seconds=0), tarry.compare(step, [state, 0.1], seconds=0)):
        assert result.identical
        assert (result.unfused.launches, result.fused.launches) == (3, 1)
        assert json.loads(result.json())["speedup"] == result.speedup
    assert state["w"].tolist() == [1.0, 2.0]
    with pytest.raises(ZeroDivisionError):
        tarry.compare(lambda: 1 / 0)
    assert tarry.fusion_enabled()


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "inspecting.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "timeline.json"}
