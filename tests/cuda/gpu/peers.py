"""The yardstick's comparison with peers. It needs the Python module, which is built here for this Python."""

import importlib.util
import os
import sys
from functools import partial

from session import BUNDLE

YARDSTICK = BUNDLE / "yardstick"
PEERS = {"torch_compile": "torch", "torch_builtin": "torch", "jax_jit": "jax"}


def installed_peers(session):
    """No peer can run on the simulator, so a rehearsal checks and times Tarry alone."""
    return (
        []
        if session.simulated
        else [name for name, module in PEERS.items() if importlib.util.find_spec(module)]
    )


def build_module(session):
    build = str(session.scratch / "module")
    configure = ["cmake", "-S", str(BUNDLE / "module"), "-B", build, f"-DPython_EXECUTABLE={sys.executable}"]
    if session.run("configuring the module", configure, {"PYTHONPATH": str(BUNDLE / "module")}) is not None:
        cores = str(len(os.sched_getaffinity(0)))
        session.run(
            "building the module",
            ["cmake", "--build", build, "--target", "tarry_python", "--parallel", cores],
        )


def yardstick(session, name, engines, *options):
    command = [sys.executable, str(YARDSTICK / "run.py"), "--device", "cuda", "--engines", ",".join(engines)]
    command += ["--rounds", "1", "--peer-cache", str(session.scratch / "peers"), *options]
    return session.run(name, command, {"TARRY_BUILD": str(session.scratch / "module")})


def preparing_jobs(session):
    """What takes long and is not timed: the module, and torch.compile's builds."""
    if not importlib.util.find_spec("numpy"):
        return
    yield partial(build_module, session)
    if "torch_compile" in installed_peers(session):
        command = [sys.executable, "-c", "from workloads import WORKLOADS; print(*WORKLOADS)"]
        for name in (session.run("listing workloads", command, {"PYTHONPATH": str(YARDSTICK)}) or "").split():
            yield partial(yardstick, session, f"compiling {name}", ["torch_compile"], "--only", name)


def compare_with_peers(session):
    if not importlib.util.find_spec("numpy"):
        session.say("not run", "the comparison with peers", "this Python has no NumPy")
        return
    peers = installed_peers(session)
    options = [
        "--json",
        str(session.logs / "yardstick.json"),
        *(["--sizes", "small"] if session.simulated else []),
    ]
    if report := yardstick(session, "yardstick", [*peers, "tarry_lazy", "tarry_capture"], *options):
        session.say("passed", "the yardstick's outputs", f"beside {', '.join(peers) or 'no peer'}")
        print(report, flush=True)
