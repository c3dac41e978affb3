"""Whether the results are right: the test suites, compute-sanitizer and GPT-2."""

import array
import json
import os
import re
import shutil
from functools import partial

from session import BUNDLE, program

RANDOM_PROGRAMS = "random programs agree*"


def check(session, name, command, variables=None):
    output = session.run(name, command, variables)
    if output is not None:
        session.say("passed", name, output.strip().splitlines()[-1])


def test_cases(session, suite):
    """The start of each name, as a filter. Catch2 lists names two spaces in, and wraps the long ones."""
    left_out = "~[.]~[cpu]~[simulator]" + ("~[large]" if session.simulated else "")
    # Catch2 2 exits with the number that it listed.
    listing = session.run(f"listing {suite}", [program(suite), "--list-tests", left_out], any_code=True)
    cases = re.findall(r"^  (\S.*)$", listing or "", re.MULTILINE)
    if not cases:
        session.say("FAILED", suite, "it lists no test")
    return cases


def test_jobs(session):
    """Compiling takes most of the time, and a process compiles little at once, so each case is a job."""
    for suite in json.loads((BUNDLE / "suites.json").read_text()):
        for case in test_cases(session, suite):
            escaped = re.sub(r'[,\[\]~"\\]', r"\\\g<0>", case)
            yield partial(check, session, f"{suite}: {case}", [program(suite), f"{escaped}*"])
    products = [program("test_cuda"), "[products]~[simulator]"]
    yield partial(check, session, "products without cuBLASLt", products, {"TARRY_CUBLASLT": "off"})
    for first in range(0, 20 if session.simulated else 320, 20):
        seeds = {"TARRY_RANDOM_SEED": str(first), "TARRY_RANDOM_COUNT": "20"}
        yield partial(
            check, session, f"random programs from {first}", [program("test_random"), RANDOM_PROGRAMS], seeds
        )


def sanitizer_jobs(session):
    folders = [os.environ.get("PATH", ""), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"]
    sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if session.simulated:
        return session.say("not run", "compute-sanitizer", "it needs a GPU")
    if not sanitizer:
        return session.say("FAILED", "compute-sanitizer", "it is not on PATH")
    # Buffers of their exact size, and Tarry's own products, leave it the most to see.
    exact = {"TARRY_CUDA_POOL": "0", "TARRY_CUBLASLT": "off", "TARRY_RANDOM_COUNT": "20"}
    checked = [("memcheck", "random programs", [program("test_random"), RANDOM_PROGRAMS])]
    for tool in ("memcheck", "racecheck", "synccheck"):
        for file in ("forms_test", "products_test", "attention_test", "sort_test"):
            checked.append((tool, file, [program("test_cuda"), "-#", f"[#{file}]~[simulator]"]))
    for tool, name, command in checked:
        yield partial(
            check,
            session,
            f"{tool} of {name}",
            [sanitizer, "--tool", tool, "--error-exitcode", "9", *command],
            exact,
        )


def read_floats(path):
    contents = path.read_bytes()
    return array.array("f", contents[contents.index(b"\n", 10) + 1 :])


def check_gpt2(session, folder):
    name = "GPT-2" if folder else "GPT-2 on seeded weights"
    reports, logits = {}, {}
    for device in ("cpu", "cuda"):
        file = session.scratch / f"{device}.npy"
        tokens = ",".join(str(7 * place % 200) for place in range(1, 25))
        options = [
            "--device",
            device,
            "--tokens",
            tokens,
            "--count",
            "16",
            "--repeat",
            "1",
            "--output",
            str(file),
        ]
        output = session.run(f"GPT-2 {device}", [program("tarry_gpt2"), *filter(None, [folder]), *options])
        if output is None:
            return
        reports[device], logits[device] = json.loads(output), read_floats(file)
    limit = 1e-4 * max(map(abs, logits["cpu"]))
    errors = [abs(a - b) for a, b in zip(logits["cpu"], logits["cuda"], strict=True)]
    same_tokens = reports["cpu"]["tokens"] == reports["cuda"]["tokens"]
    detail = f"{'the same' if same_tokens else 'OTHER'} tokens as the CPU, logits within {max(errors):.1e}"
    if not session.simulated:
        detail += f", {reports['cuda']['decode_tokens_per_second']} tokens/s"
    session.say(
        "passed" if same_tokens and all(error <= limit for error in errors) else "FAILED", name, detail
    )
