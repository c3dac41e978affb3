#!/usr/bin/env python3
"""Runs a bundle's tests, compute-sanitizer, GPT-2 and timings on this machine's first GPU.

In a bundle this file is `dev`. It needs only the standard library; torch.compile is timed if torch is there.
"""

import argparse
import array
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
BANDWIDTH_TARGET = 0.85
LAUNCH_TARGET = 3e-6
# The seconds from the start by which each stage must be over, so that the whole stays under 8 minutes.
DEADLINES = {"tests": 290, "GPT-2": 320, "timings": 465}


class Session:
    def __init__(self, logs, scratch):
        self.logs = logs
        self.scratch = scratch
        self.start = time.monotonic()
        self.simulated = False
        self.failures = []
        self.environment = {"TARRY_CACHE_DIR": str(scratch / "kernels"), **os.environ, "TARRY_TEST_DEVICE": "cuda"}

    def say(self, verdict, name, detail=""):
        print(f"{time.monotonic() - self.start:4.0f} s  {verdict:8}{name}  {detail}".rstrip(), flush=True)
        if verdict == "FAILED":
            self.failures.append(name)

    def cannot_run(self, name, reason):
        """On a GPU, a part that is left out fails the run."""
        self.say("not run" if self.simulated else "FAILED", name, reason)

    def run(self, stage, name, command, variables=None, given=""):
        """The command's standard output, or None if it failed."""
        left = None if self.simulated else max(DEADLINES[stage] - (time.monotonic() - self.start), 1)
        environment = self.environment | (variables or {})
        if command[0] != sys.executable:
            folders = [str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH")]
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        try:
            done = subprocess.run(command, input=given, capture_output=True, text=True, env=environment, timeout=left)
        except subprocess.TimeoutExpired:
            self.say("FAILED", name, "out of time")
            return None
        log = self.logs / f"{name.replace(' ', '-')}.log"
        log.write_text(done.stdout + done.stderr)
        if done.returncode != 0:
            self.say("FAILED", name, f"exit code {done.returncode}, in {log}")
            print("\n".join((done.stdout + done.stderr).splitlines()[-25:]), flush=True)
            return None
        return done.stdout


def program(name):
    return str(BUNDLE / "bin" / name)


def test_jobs(session):
    """Compiling takes most of the time and a process compiles on one core, so there is a job for each file."""
    left_out = "~[cpu]~[simulator]" + ("~[large]" if session.simulated else "")
    jobs = []
    for suite, files in json.loads((BUNDLE / "suites.json").read_text()).items():
        for file in files:
            jobs.append((f"{suite} {file}", [program(f"test_{suite}"), "-#", f"[#{file}]{left_out}"], {}))
    jobs.append(("products without cuBLASLt", [program("test_cuda"), f"[products]{left_out}"], {"TARRY_CUBLASLT": "off"}))
    for first in range(0, 50 if session.simulated else 400, 25):
        seeds = {"TARRY_RANDOM_SEED": str(first), "TARRY_RANDOM_COUNT": "25"}
        jobs.append((f"random programs from {first}", [program("test_random"), "random programs*"], seeds))
    return jobs


def sanitizer_jobs(session):
    folders = [os.environ.get("PATH", ""), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"]
    sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if session.simulated or not sanitizer:
        session.cannot_run("compute-sanitizer", "it needs a GPU" if session.simulated else "it is not on PATH")
        return []
    kernels = [program("test_cuda"), "-#", "[#forms_test],[#sort_test],[products]~[simulator]"]
    exact = {"TARRY_CUDA_POOL": "0", "TARRY_CUBLASLT": "off", "TARRY_RANDOM_COUNT": "20"}
    checks = [
        ("memcheck", "kernel forms", kernels),
        ("racecheck", "kernel forms", kernels),
        ("synccheck", "kernel forms", kernels),
        ("memcheck", "random programs", [program("test_random"), "random programs*"]),
    ]
    return [
        (f"{tool} of {name}", [sanitizer, "--tool", tool, "--error-exitcode", "9", *command], exact)
        for tool, name, command in checks
    ]


def run_tests(session):
    def run(job):
        name, command, variables = job
        output = session.run("tests", name, command, variables)
        if output is not None:
            session.say("passed", name, output.strip().splitlines()[-1])

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(run, sanitizer_jobs(session) + test_jobs(session)))


def read_floats(path):
    contents = path.read_bytes()
    return array.array("f", contents[contents.index(b"\n", 10) + 1 :])


def run_gpt2(session, folder):
    name = "GPT-2" if folder else "GPT-2 on seeded weights"
    reports, logits = {}, {}
    for device in ("cpu", "cuda"):
        file = session.scratch / f"{device}.npy"
        tokens = ",".join(str(7 * place % 200) for place in range(1, 25))
        options = ["--device", device, "--tokens", tokens, "--count", "16", "--repeat", "1", "--output", str(file)]
        output = session.run("GPT-2", f"GPT-2 {device}", [program("tarry_gpt2"), *filter(None, [folder]), *options])
        if output is None:
            return
        reports[device], logits[device] = json.loads(output), read_floats(file)
    limit = 1e-4 * max(map(abs, logits["cpu"]))
    errors = [abs(a - b) for a, b in zip(logits["cpu"], logits["cuda"], strict=True)]
    same_tokens = reports["cpu"]["tokens"] == reports["cuda"]["tokens"]
    detail = f"{'the same' if same_tokens else 'OTHER'} tokens as the CPU, logits within {max(errors):.1e}"
    if not session.simulated:
        detail += f", {reports['cuda']['decode_tokens_per_second']} tokens/s"
    session.say("passed" if same_tokens and all(error <= limit for error in errors) else "FAILED", name, detail)


def report_timings(session, lines, torch_seconds):
    def judge(met, name, detail):
        session.say("ran" if session.simulated or met is None else "met" if met else "MISSED", name, detail)

    for line in lines:
        if line["kind"] == "bandwidth":
            share = line["bytes_per_second"] / line["copy"]
            detail = f"{line['bytes_per_second'] / 1e9:.0f} GB/s, {share:.0%} of a copy's {line['copy'] / 1e9:.0f}"
            judge(share >= BANDWIDTH_TARGET if line["has_target"] else None, line["name"], detail)
        elif line["kind"] == "launch":
            judge(line["seconds"] <= LAUNCH_TARGET, "cached launch", f"{line['seconds'] * 1e6:.2f} us on the host")
        elif line["kind"] == "demo":
            detail = f"{line['seconds'] * 1e6:.1f} us"
            if theirs := torch_seconds.get(line["name"]):
                detail += f", torch.compile {theirs * 1e6:.1f} us: {theirs / line['seconds']:.2f}x"
            judge(None, line["name"], detail)


def run_timings(session):
    output = session.run("timings", "timings", [program("cuda_measure"), *(["--small"] if session.simulated else [])])
    if output is None:
        return
    lines = [json.loads(line) for line in output.splitlines()]
    theirs = None
    if importlib.util.find_spec("torch"):
        command = [sys.executable, str(BUNDLE / "torch_demo.py"), "cpu" if session.simulated else "cuda"]
        cases = json.dumps([line for line in lines if line["kind"] == "demo"])
        theirs = session.run("timings", "torch.compile", command, given=cases)
    else:
        session.say("not run", "torch.compile", "this Python has no torch")
    report_timings(session, lines, json.loads(theirs.splitlines()[-1]) if theirs else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=["gpu"])
    parser.add_argument("--gpt2", metavar="FOLDER", help="GPT-2's weights; without them, small seeded ones")
    parser.add_argument("--logs", type=Path, default=BUNDLE / "logs", help="a folder for each job's output")
    parser.add_argument("--only", choices=DEADLINES, help="run one stage")
    options = parser.parse_args()
    options.logs.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        session = Session(options.logs, Path(scratch))
        found = session.run("tests", "finding a GPU", [program("cuda_measure"), "--device"])
        if found is None:
            return 1
        device = json.loads(found)
        session.simulated = device["name"].startswith("Simulated")
        print(f"Device: {device['name']} (sm_{device['capability']})")
        if session.simulated:
            print("This is a rehearsal on the simulator, and no GPU. Its timings mean nothing.")
        stages = {"tests": run_tests, "GPT-2": lambda session: run_gpt2(session, options.gpt2), "timings": run_timings}
        for name, stage in stages.items():
            if options.only in (None, name):
                stage(session)
    print(f"Failed: {', '.join(session.failures)}" if session.failures else "Nothing failed.")
    return 1 if session.failures else 0


if __name__ == "__main__":
    sys.exit(main())
