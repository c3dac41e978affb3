import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tarry


def stored(*shape):
    x = tarry.random.normal(0, 1, shape)
    tarry.eval(x)
    return x


def schedules(*tensors, target=None):
    return [
        kernel["schedule"] for kernel in json.loads(tarry.explain(*tensors, target=target).json())["kernels"]
    ]


@pytest.mark.parametrize("target", [None, "cuda:sm_90"])
def test_loops_are_shown_only_when_asked_for_and_run_nothing(target):
    y = tarry.nn.softmax(stored(512, 256))
    before = tarry.stats()
    report = tarry.explain(y, target=target)
    assert "for i0" not in report.text()
    text = report.text(loops=True)
    assert "strategy: loops; loop order i0, i1; vectorised along i1" in text
    assert "n0 = 512, n1 = 256" in text
    assert "for i1 < n1 (vectorised):" in text
    assert (tarry.stats().flushes, tarry.stats().kernels_compiled) == (
        before.flushes,
        before.kernels_compiled,
    )


def test_a_slow_and_a_fast_depthwise_convolution_look_different():
    *padding, slow = schedules(
        tarry.nn.conv2d(stored(1, 32, 56, 56), stored(32, 1, 3, 3), padding=1, groups=32)
    )
    image, weights = stored(58, 58, 32), stored(3, 3, 32)
    (fast,) = schedules(
        sum(image[i : i + 56, j : j + 56] * weights[i, j] for i in range(3) for j in range(3))
    )
    assert padding
    assert "scalar loads" in [buffer["access"] for buffer in slow["buffers"]]
    assert all(buffer["access"].startswith("contiguous") for buffer in fast["buffers"])
    assert "depthwise microkernel" in [refusal["strategy"] for refusal in slow["refused"]]
    assert not fast["refused"]


def test_a_buffer_shows_its_layout():
    conv2d = tarry.nn.conv2d
    y = conv2d(tarry.nn.relu(conv2d(stored(1, 32, 28, 28), stored(64, 32, 3, 3))), stored(32, 64, 3, 3))
    first, *_, last = schedules(y)
    layouts = [buffer["layout"] for buffer in last["buffers"]]
    assert "GEMM" in last["strategies"]
    assert layouts[-1] == "row-major"
    assert any(layout.endswith(" last") for layout in layouts)
    assert first["buffers"][0]["layout"] == "row-major"


def test_a_slow_loop_says_why():
    (scatter,) = schedules(tarry.index_add(stored(256), tarry.asarray([1, 2] * 500), stored(1000)))
    assert [refusal["strategy"] for refusal in scatter["refused"]] == ["vectors"]
    assert "in order" in scatter["refused"][0]["reason"]
    assert not scatter["vector_axes"]


def test_a_trace_keeps_the_loops_that_ran(command, tmp_path):
    y = tarry.sum(stored(4096, 512), axis=0)
    planned = schedules(y)
    with tarry.Profile() as profile:
        tarry.eval(y)
    profile.save_trace(tmp_path / "trace")
    again = json.loads(tarry.Profile.load(tmp_path / "trace").report().json())
    assert [kernel["schedule"] for kernel in again["kernels"]] == planned
    assert "strategy: loops, split-K, unroll-and-jam" in command("report", tmp_path / "trace", "--loops")


def test_a_trace_without_loops_gets_them_by_planning_again():
    profile = tarry.Profile.load(Path(__file__).with_name("version1.trace"))
    assert "the trace has no loops" in profile.report(0).text(loops=True)
    assert "vectorised" in profile.report(0, target="cpu").text(loops=True)


def test_the_architecture_page_shows_what_the_passes_print(tmp_path):
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    walk = page[page.index("## One program") : page.index("## Folders")]
    (tmp_path / "model.py").write_text(walk.split("```python\n")[1].split("```")[0])
    environment = os.environ | {"TARRY_PRINT_PASSES": "1"}
    run = subprocess.run(
        [sys.executable, "model.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    shown = [block.split("```")[0] for block in walk.split("```text\n")[1:]]
    assert len(shown) >= 5
    for block in shown:
        assert block in run.stdout + run.stderr
