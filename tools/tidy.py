"""Runs clang-tidy on a build's sources, and skips those that have passed before with the same contents.

Usage: tidy.py BUILD_FOLDER [SOURCE_OR_FOLDER...]
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"  # It skips system headers, and so takes a tenth of the time of version 19.
ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tarry-tidy"


def output_of(*command: str, folder: Path | str = ROOT) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


@functools.cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def configuration(folder: Path) -> str:
    return output_of(TIDY, "--version") + output_of(TIDY, "--dump-config", folder=folder)


def key_of(entry: dict[str, str]) -> str:
    """A digest of all that decides the findings: the checks, the flags, and every file that is included."""
    command = shlex.split(entry["command"])
    del command[command.index("-o") : command.index("-o") + 2]
    rule = output_of(*command, "-M", folder=entry["directory"])
    included = [Path(entry["directory"], path) for path in shlex.split(rule.replace("\\\n", ""))[1:]]
    source = Path(entry["file"])
    parts = [configuration(source.parent), *command, *map(file_digest, [source, *included])]
    return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def passes(build: str, entry: dict[str, str]) -> bool:
    stamp = PASSED / key_of(entry)
    if stamp.exists():
        return True
    run = subprocess.run(
        [TIDY, "--quiet", "-p", build, entry["file"]], capture_output=True, text=True, check=False
    )
    if run.returncode != 0:
        print(run.stdout or run.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main(build: str, *chosen: str) -> int:
    def is_wanted(source: Path) -> bool:
        generated = source.is_relative_to(ROOT / "build") or source.is_relative_to(Path(build).resolve())
        return not generated and any(source.is_relative_to(ROOT / path) for path in chosen or ["."])

    entries = json.loads(Path(build, "compile_commands.json").read_text())
    sources = {entry["file"]: entry for entry in entries if is_wanted(Path(entry["file"]).resolve())}
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(functools.partial(passes, build), sources.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources pass")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
