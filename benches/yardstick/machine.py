"""What the figures were measured on."""

import importlib.util
import json
import os
import platform
import re
import subprocess
from pathlib import Path

from engines import ENGINES, OURS, THREADS

BUILD = Path(os.environ.get("TARRY_BUILD") or Path(__file__).resolve().parents[2] / "build")


def available_engines(device: str) -> list[str]:
    """Tarry, and the peers that are installed."""
    return [
        name
        for name, engine in ENGINES.items()
        if name in OURS or (device in engine.devices and all(map(importlib.util.find_spec, engine.modules)))
    ]


def has_avx512() -> bool:
    return "avx512f" in Path("/proc/cpuinfo").read_text()


def hardware(device: str, only_avx2: bool = False) -> str:
    if device == "cuda":
        query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        try:
            return subprocess.check_output(query, text=True).strip().replace(", ", ", driver ")
        except (OSError, subprocess.CalledProcessError):
            return "a CUDA device that nvidia-smi does not know"
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in cpu:
        return f"{THREADS} {platform.machine()} cores"
    vectors = "AVX-512" if has_avx512() else "AVX2" if "avx2" in cpu["flags"] else "SSE"
    if only_avx2 and has_avx512():
        vectors = "held to AVX2"
    details = f"family {cpu['cpu family']}, model {cpu['model']}, {vectors}"
    return f"{THREADS} cores of {cpu['model name']} ({details})"


def limits(device: str, only_avx2: bool) -> dict[str, float]:
    """The CPU's bandwidth and multiply-add rate, if the program that measures them is built."""
    program = BUILD / "bin" / ("tarry_limits_avx2" if only_avx2 else "tarry_limits")
    if device != "cpu" or not program.exists():
        return {}
    return dict(json.loads(subprocess.check_output([program], env=os.environ | {"OMP_PROC_BIND": "true"})))
