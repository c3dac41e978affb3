"""Starts each engine in a process of its own, with its best settings."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from machine import BUILD

HERE = Path(__file__).resolve().parent
REPLY = "REPLY "

# Tarry runs on its defaults.
PEER_SETTINGS = {
    # A malloc that keeps its huge pages, or page faults would hide the speed of the peers' kernels.
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
    ":glibc.malloc.hugetlb=1:glibc.malloc.arena_max=1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}

TORCH_ONLY_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def environment(engine: str, device: str, scratch: Path, kept: Path | None = None) -> dict[str, str]:
    if engine.startswith("tarry"):
        search = filter(None, [os.environ.get("PYTHONPATH"), str(BUILD / "python")])
        return {"TARRY_CACHE_DIR": str(scratch / engine), "PYTHONPATH": os.pathsep.join(search)}
    caches = {"TORCHINDUCTOR_CACHE_DIR": str((kept or scratch) / engine)}
    # PyTorch is faster with its threads pinned. The others would inherit the main thread's one core.
    pinning = {"OMP_PROC_BIND": str(engine.startswith("torch")).lower()}
    return PEER_SETTINGS | caches | pinning | {"JAX_PLATFORMS": device}


def only_avx2(engine: str) -> dict[str, str]:
    """The variables that hold an engine to AVX2."""
    if engine.startswith("tarry"):
        return {"TARRY_CPU": "avx2"}
    # PyTorch starts a compiler, whose own handler of faults would defeat the preloaded library.
    if engine.startswith("torch"):
        return TORCH_ONLY_AVX2
    return {"LD_PRELOAD": str((BUILD / "bin" / "libtarry_only_avx2.so").resolve(strict=True))}


def replies(script: str, job: dict[str, Any], variables: dict[str, str]) -> Iterator[Any]:
    """Runs a script of this folder on a job, and yields what it passes to `reply`."""
    command = [sys.executable, "-W", "ignore", str(HERE / script), json.dumps(job)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, check=False)
    if done.returncode:
        print(f"{job['engine']} ended with code {done.returncode}: {done.stderr[-300:]}", file=sys.stderr)
    for line in done.stdout.splitlines():
        if line.startswith(REPLY):
            yield json.loads(line.removeprefix(REPLY))


def reply(**fields: Any) -> None:
    print(REPLY + json.dumps(fields), flush=True)
