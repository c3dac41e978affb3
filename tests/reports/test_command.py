import json
import re
import shutil


def test_which_line_made_the_slowest_kernel(command, gpt2_trace):
    slowest = json.loads(command("show", gpt2_trace, "--json"))["kernels"][0]
    place = re.match(r"(\S+):(\d+) .*made the slowest kernel", command("slowest", gpt2_trace))
    assert slowest["file"].endswith(place[1])
    assert slowest["line"] == int(place[2])


def test_why_two_ops_are_in_different_kernels(command, gpt2_trace):
    answer = command("why-split", gpt2_trace, "layer 1/attention matmul", "layer 1/mlp gelu_tanh")
    assert len(set(re.findall(r"is in kernel (\d+)", answer))) == 2
    assert re.search(r"goes through memory to kernels? [\d, ]+ \(.*B\): \w+", answer)


def test_why_a_step_compiled(command, gpt2_trace):
    flushes = json.loads(command("show", gpt2_trace, "--json"))["flushes"]
    planned = [flush for flush in flushes if "plan_reason" in flush]
    assert command("why-compiled", gpt2_trace).count("needed a new plan") == len(planned) > 1
    for flush in planned:
        assert flush["plan_reason"] in command("why-compiled", gpt2_trace, "--flush", flush["id"])
    assert "had a plan already" in command("why-compiled", gpt2_trace, "--flush", -1)


def test_reports(command, gpt2_trace, tmp_path):
    for form in ("json", "dot", "html"):
        command("report", gpt2_trace, "-o", tmp_path / f"report.{form}")
        assert (tmp_path / f"report.{form}").read_text() == command("report", gpt2_trace, "--format", form)
    assert "nn::gelu_tanh(" in (tmp_path / "report.html").read_text()
    assert "__global__" in command("report", gpt2_trace, "--target", "cuda:sm_90", "--sources")
    assert json.loads(command("timeline", gpt2_trace))["traceEvents"]


def test_bench(command, gpt2_trace):
    comparisons = json.loads(command("bench", gpt2_trace, "--seconds", 0, "--json"))["comparisons"]
    flushes = json.loads(command("show", gpt2_trace, "--json"))["flushes"]
    for comparison in comparisons:
        assert comparison["agree"]
        flush = int(re.match(r"flush (\d+)", comparison["name"])[1])
        assert comparison["fused"]["launches"] == flushes[flush]["launches"]
    assert any(each["unfused"]["launches"] > 2 * each["fused"]["launches"] for each in comparisons)


def test_the_trace_is_never_replaced(command, gpt2_trace, tmp_path):
    trace = shutil.copy(gpt2_trace, tmp_path / "trace.json")
    command("bench", trace, "--seconds", 0, "--flush", -1, TARRY_TRACE=str(trace))
    assert "replace the trace" in command("timeline", trace, "-o", trace, status=1)
    assert trace.read_bytes() == gpt2_trace.read_bytes()


def test_info(command, tmp_path):
    info = json.loads(command("info", "--json", TARRY_CACHE_DIR=str(tmp_path), TARRY_THREADS="3"))
    assert info["devices"][0]["name"] == "cpu"
    assert info["instruction_set"] in info["instruction_sets"]
    assert (info["threads"], info["cache"]["state"]) == (3, "in use")
    tmp_path.chmod(0o777)
    assert "other users can write" in command("info", TARRY_CACHE_DIR=str(tmp_path))


def test_mistakes_are_named(command, gpt2_trace, tmp_path):
    assert "No such file" in command("show", tmp_path / "none", status=1)
    assert "not a regular file" in command("show", tmp_path, status=1)
    assert "is not a command" in command(gpt2_trace, status=1)
    assert "no flush 999" in command("report", gpt2_trace, "--flush", 999, status=1)
    assert "tpu" in command("report", gpt2_trace, "--target", "tpu", status=1)
