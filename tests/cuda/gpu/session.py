"""Runs a bundle's programs, keeps their output, and counts what failed."""

import os
import subprocess
import sys
import time
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent


def program(name):
    return str(BUNDLE / "bin" / name)


class Session:
    def __init__(self, logs, scratch, limit):
        self.logs = logs
        self.scratch = scratch
        self.limit = limit
        self.start = time.monotonic()
        self.simulated = False
        self.failures = []
        self.environment = {
            "TARRY_CACHE_DIR": str(scratch / "kernels"),
            **os.environ,
            "TARRY_TEST_DEVICE": "cuda",
        }

    def elapsed(self):
        return time.monotonic() - self.start

    def say(self, verdict, name, detail=""):
        print(f"{self.elapsed():4.0f} s  {verdict:8}{name}  {detail}".rstrip(), flush=True)
        if verdict == "FAILED":
            self.failures.append(name)

    def run(self, name, command, variables=None, given="", any_code=False):
        """The command's standard output, or None if it failed."""
        environment = self.environment | (variables or {})
        if command[0] != sys.executable and command[0] != "cmake":
            folders = [str(BUNDLE / "lib"), os.environ.get("LD_LIBRARY_PATH")]
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        left = None if self.simulated else max(self.limit - self.elapsed(), 1)
        try:
            done = subprocess.run(
                command,
                input=given,
                capture_output=True,
                text=True,
                env=environment,
                timeout=left,
                check=False,
            )
        except (subprocess.TimeoutExpired, OSError) as error:
            self.say("FAILED", name, str(error) if isinstance(error, OSError) else "out of time")
            return None
        log = self.logs / ("".join(letter if letter.isalnum() else "-" for letter in name) + ".log")
        log.write_text(done.stdout + done.stderr)
        if done.returncode != 0 and not any_code:
            self.say("FAILED", name, f"exit code {done.returncode}, in {log}")
            print("\n".join((done.stdout + done.stderr).splitlines()[-25:]), flush=True)
            return None
        return done.stdout
