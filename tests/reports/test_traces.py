import json
import os
import random
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import tarry

STORED = Path(__file__).with_name("version1.trace")


def run_python(code, **environment):
    command = [sys.executable, "-c", f"import os, tarry\n{code}"]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def test_a_trace_keeps_callers_and_their_text(tmp_path):
    program = tmp_path / "model.py"
    program.write_text("f = lambda: tarry.ones(2) * 2\ng = lambda: f()  # middle\ntarry.eval(g())\n")
    run = f"exec(compile(open({str(program)!r}).read(), {str(program)!r}, 'exec'))"
    run_python(run, TARRY_TRACE=tmp_path / "default")
    run_python(run, TARRY_TRACE=tmp_path / "deeper", TARRY_CALLER_DEPTH=2)
    program.unlink()
    assert tarry.Profile.load(tmp_path / "default").kernels()[0].callers == [(str(program), 2)]
    tarry.Profile.load(tmp_path / "deeper").save_trace(tmp_path / "again")
    again = tarry.Profile.load(tmp_path / "again")
    assert again.kernels()[0].callers == [(str(program), 2), (str(program), 3)]
    assert "f()  # middle" in again.report().html()


def test_version_1_opens_whole():
    profile = tarry.Profile.load(STORED)
    flushes = json.loads(profile.json())["flushes"]
    assert [flush.get("plan_reason") for flush in flushes] == ["these ops are new", None]
    for flush, rows in enumerate([6, 5]):
        report = json.loads(profile.report(flush).json())
        assert len({op["kind"] for op in report["ops"]}) == 13
        (scan,) = (op for op in report["ops"] if op["kind"] == "scan")
        assert (scan["shape"], scan["file"], scan["line"], scan["scope"]) == (
            [rows, 8],
            "model.py",
            8,
            "step",
        )
        assert all(kernel["seconds"] > 0 for kernel in report["kernels"])
        assert profile.compare(flush, seconds=0).agree
    assert "tarry.cumulative_sum(" in profile.report().html()
    assert "__global__" in profile.report(target="cuda:sm_90").text(sources=True)


def test_the_calls_and_bundles_of_version_1_open_whole(tmp_path):
    profile = tarry.Profile.load(STORED.with_name("version1_calls.trace"))
    calls = [
        [op["expression"] for op in json.loads(profile.report(flush).json())["ops"] if op["kind"] == "call"]
        for flush in range(2)
    ]
    assert [re.sub(r"%\d+, ", "", call) for call in calls[0]] == [
        "true_places(%0)",
        "sort(descending=false, values=false, indices=true)",
        "sort(descending=true, values=false, indices=true)",
        "sort(descending=false, values=true, indices=false)",
        "sort(descending=true, values=true, indices=false)",
    ]
    assert calls[1] == ["custom(%7, %4, %5, %0, %1, %2)"]
    assert profile.compare(0, seconds=0).identical
    with pytest.raises(ValueError, match="code is not in a trace"):
        profile.compare(1, seconds=0)
    assert len(json.loads(profile.report(1, target="cpu").json())["kernels"]) == 1

    profile.save_trace(tmp_path / "trace")
    assert tarry.Profile.load(tmp_path / "trace").report().html() == profile.report().html()


def test_a_saved_trace_gives_the_same_reports(layers, tmp_path):
    with tarry.Profile() as profile:
        for count in (2, 2, 3):
            float(layers(count))
    profile.save_trace(tmp_path / "trace")
    loaded = tarry.Profile.load(tmp_path / "trace")
    assert (loaded.json(), loaded.timeline()) == (profile.json(), profile.timeline())
    assert loaded.report().html() == profile.report().html()


def test_a_trace_has_no_weights_and_outlives_a_kill(tmp_path):
    code = "tarry.eval(tarry.asarray([1234.5 + at for at in range(99)]) * 2); os.kill(os.getpid(), 9)"
    assert run_python(code, TARRY_TRACE=tmp_path / "trace").returncode == -9
    assert "multiply(%0, 2)" in tarry.Profile.load(tmp_path / "trace").report().text()
    for spelling in (b"1234.5", str(struct.unpack("I", struct.pack("f", 1234.5))[0]).encode()):
        assert spelling not in (tmp_path / "trace").read_bytes()


def test_each_process_has_a_trace_of_its_own(tmp_path):
    code = """
import subprocess, sys
x = tarry.asarray([1.0, 2.0])
tarry.eval(tarry.exp(x))
if os.fork() == 0:
    tarry.eval(tarry.sin(x))
    os._exit(0)
os.wait()
subprocess.run([sys.executable, "-c", "import tarry; tarry.eval(tarry.cos(tarry.asarray([1.0])))"])
tarry.eval(tarry.log(x))
"""
    assert run_python(code, TARRY_TRACE=tmp_path / "trace").returncode == 0
    titles = [
        sorted(kernel.title for kernel in tarry.Profile.load(path).kernels())
        for path in sorted(tmp_path.iterdir())
    ]
    assert (titles[0], sorted(titles[1:])) == (["exp", "log"], [["cos"], ["sin"]])


def test_a_trace_that_cannot_be_written_harms_no_result(tmp_path):
    done = run_python("print(float(tarry.asarray(2.0) * 3))", TARRY_TRACE=tmp_path / "missing" / "trace")
    assert done.stdout == "6.0\n"
    assert re.fullmatch(r"TARRY_TRACE: .*No such file or directory; tracing stops\n", done.stderr)


def test_the_checks_need_only_a_variable():
    code = "print(float(tarry.sum(tarry.log(tarry.asarray([1.0, -2.0])))))"
    assert run_python(code).stdout == "nan\n"
    assert run_python(code, TARRY_CHECK_FUSION=1).stdout == "nan\n"
    assert (
        "log(-2) is nan, at [1] of float32[2] (at <string>:2)" in run_python(code, TARRY_CHECK_NAN=1).stderr
    )
    assert "TARRY_CHECK_NAN is 'maybe'" in run_python(code, TARRY_CHECK_NAN="maybe").stderr


def load(contents, folder):
    (folder / "trace").write_bytes(contents)
    return tarry.Profile.load(folder / "trace")


def test_every_truncation_is_named(tmp_path):
    whole = STORED.read_bytes()
    line_ends = [match.end() for match in re.finditer(b"\n", whole)][:-1]
    for length in [*range(1, 100), *range(100, len(whole) - 1, 499), *line_ends, len(whole) - 2]:
        with pytest.raises(OSError, match="truncated"):
            load(whole[:length], tmp_path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n", "not a Tarry trace"),
        (b'{"weights": 1}', "not a Tarry trace"),
        (b"[" * 100000, "not a Tarry trace"),
        (b'{"traceEvents": [\n]}', "timeline"),
        (b'{"format":"tarry-trace","version":3}', "version 3"),
    ],
    ids=range(6),
)
def test_a_foreign_file_is_named(contents, cause, tmp_path):
    with pytest.raises(OSError, match=cause):
        load(contents, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"kind":"scan"', b'"kind":"scam"', '"kind" is "scam"'),
        (b'"start":[1,0]', b'"start":[9,0]', "shape that does not fit"),
        (b'"graph":0', b'"graph":7', '"graph" is 7'),
        (b'"record":"source"', b'"record""source"', "not JSON"),
    ],
)
def test_damage_is_named_with_its_line(old, new, cause, tmp_path):
    with pytest.raises(OSError, match=rf"damaged at line \d+: .*{cause}"):
        load(STORED.read_bytes().replace(old, new, 1), tmp_path)


def test_a_trace_with_any_number_changed_is_refused_or_works(tmp_path):
    whole = STORED.read_bytes()
    numbers = list(re.compile(rb"(?<=[:,\[])-?\d+(?=[,\]}])").finditer(whole, whole.index(b'{"boundaries"')))
    generator = random.Random(0)
    opened = 0
    for number in generator.sample(numbers, 300):
        other = generator.choice([-1, 0, 1, 2, 7, 40, 2**31, 2**62, 2**64])
        try:
            profile = load(whole[: number.start()] + str(other).encode() + whole[number.end() :], tmp_path)
        except OSError:
            continue
        opened += 1
        report = profile.report()
        assert all([profile.text(), profile.timeline(), profile.why_compiled(), report.text(), report.dot()])
        assert json.loads(profile.report(target="cpu").json())["kernels"]
    assert 0 < opened < 300


def test_a_trace_reads_the_same_after_windows_has_had_it(tmp_path):
    whole = STORED.read_bytes()
    assert (
        load(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n"), tmp_path).json() == load(whole, tmp_path).json()
    )
