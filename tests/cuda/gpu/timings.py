"""Bandwidth, the cost of a launch, and the demo's workloads beside torch.compile."""

import importlib.util
import json
import sys

from session import BUNDLE, program

BANDWIDTH_TARGET = 0.85
LAUNCH_TARGET = 3e-6


def measure(session, *options):
    output = session.run(" ".join(["cuda_measure", *options]), [program("cuda_measure"), *options])
    return [json.loads(line) for line in (output or "").splitlines()]


def time_torch(session):
    """Seconds by workload. Its compiles are cached, so a first call can be made while other work goes on."""
    if not importlib.util.find_spec("torch"):
        return {}
    cases = measure(session, "--list", *(["--small"] if session.simulated else []))
    command = [sys.executable, str(BUNDLE / "torch_demo.py"), "cpu" if session.simulated else "cuda"]
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(session.scratch / "demo")}
    output = session.run("torch.compile", command, cache, json.dumps(cases))
    return json.loads(output.splitlines()[-1]) if output else {}


def run_timings(session):
    def judge(met, name, detail):
        session.say("ran" if session.simulated or met is None else "met" if met else "MISSED", name, detail)

    lines = measure(session, *(["--small"] if session.simulated else []))
    torch_seconds = time_torch(session)
    if not torch_seconds:
        session.say("not run", "the demo under torch.compile", "it needs a Python with a working torch")
    for line in lines:
        if line["kind"] == "bandwidth":
            share = line["bytes_per_second"] / line["copy"]
            detail = (
                f"{line['bytes_per_second'] / 1e9:.0f} GB/s, {share:.0%} of a copy's {line['copy'] / 1e9:.0f}"
            )
            judge(share >= BANDWIDTH_TARGET if line["has_target"] else None, line["name"], detail)
        elif line["kind"] == "launch":
            judge(
                line["seconds"] <= LAUNCH_TARGET,
                "cached launch",
                f"{line['seconds'] * 1e6:.2f} us on the host",
            )
        elif line["kind"] == "demo":
            detail = f"{line['seconds'] * 1e6:.1f} us"
            if theirs := torch_seconds.get(line["name"]):
                detail += f", torch.compile {theirs * 1e6:.1f} us: {theirs / line['seconds']:.2f}x"
            judge(None, line["name"], detail)
