"""Gathers the built programs that check Tarry on a GPU, with the libraries they need, and runs or packs them.

Other options go to the bundle's own script: see run.py.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
BUILD = Path(os.environ.get("TARRY_BUILD", ROOT / "build"))
NAME = "tarry-gpu"
LARGEST_BUNDLE = 60_000_000

SUITES = ["test_ops", "test_cuda", "test_faults", "test_embedding"]
PROGRAMS = [*SUITES, "test_random", "cuda_measure", "tarry_gpt2"]
# These must be the other machine's own, and at least as new as this one's.
SYSTEM_LIBRARIES = re.compile(r"(libc|libm|libdl|libpthread|librt|libstdc\+\+|libgcc_s)\.so")


def built(name):
    for folder in ("bin", "tests", "tests/cuda"):
        if (BUILD / folder / name).is_file():
            return BUILD / folder / name
    sys.exit(f"{name} is not built in {BUILD}: use ./dev gpu")


def libraries_of(program, environment=None):
    listing = subprocess.check_output(["ldd", program], text=True, env=environment)
    found = re.findall(r"^\s*(\S+) => (.+?)(?: \(0x\w+\))?$", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not SYSTEM_LIBRARIES.match(name)}


def gather_programs(bundle):
    libraries = {}
    for folder in ("bin", "lib"):
        (bundle / folder).mkdir(parents=True)
    for name in PROGRAMS:
        subprocess.run(["strip", built(name), "-o", bundle / "bin" / name], check=True)
        libraries |= libraries_of(built(name))
    for name, path in libraries.items():
        subprocess.run(["strip", path, "-o", bundle / "lib" / name], check=True)
    (bundle / "suites.json").write_text(json.dumps(SUITES))


def gather_module_sources(module):
    """A built module would fit only this machine's Python."""
    cache = dict(re.findall(r"^(\w+):\w+=(.+)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
    if "nanobind_DIR" not in cache:
        sys.exit(f"the Python module is not configured in {BUILD}: use ./dev gpu")
    headers = subprocess.check_output(["pkg-config", "--variable=includedir", "fmt"], text=True).strip()
    copy_folder(Path(cache["nanobind_DIR"]).parent, module / "nanobind")
    copy_folder(ROOT / "bindings/python", module / "bindings")
    copy_folder(ROOT / "include", module / "include")
    copy_folder(Path(headers) / "fmt", module / "include/fmt")
    project = (HERE / "module.cmake").read_text().replace("@version@", cache["CMAKE_PROJECT_VERSION"])
    (module / "CMakeLists.txt").write_text(project)


def copy_folder(source, to):
    shutil.copytree(source, to, ignore=shutil.ignore_patterns("__pycache__"))


def gather(bundle):
    gather_programs(bundle)
    gather_module_sources(bundle / "module")
    copy_folder(ROOT / "benches/yardstick", bundle / "yardstick")
    for script in HERE.glob("*.py"):
        if script.name != "bundle.py":
            shutil.copy(script, bundle / ("dev" if script.name == "run.py" else script.name))


def pack(bundle, archive):
    # Every program has its own copy of LLVM, and a window that spans two of them stores it about once.
    archive.parent.mkdir(parents=True, exist_ok=True)
    compressor = "xz --threads=1 --lzma2=preset=1,dict=128MiB"
    subprocess.run(["tar", "-I", compressor, "-cf", archive, "-C", bundle.parent, NAME], check=True)
    size = archive.stat().st_size
    print(f"{archive}: {size / 1e6:.1f} MB", flush=True)
    if size > LARGEST_BUNDLE:
        sys.exit(f"that is over the limit of {LARGEST_BUNDLE / 1e6:.0f} MB")


def rehearse(archive, folder, options):
    """Unpacks it elsewhere, checks that it needs no other library, and runs it on the simulator."""
    folder.mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    bundle = folder / NAME
    for program in (bundle / "bin").iterdir():
        for path in libraries_of(program, os.environ | {"LD_LIBRARY_PATH": str(bundle / "lib")}).values():
            if path.parent != bundle / "lib":
                sys.exit(f"{program.name} needs {path}, which is not in the bundle")
    return subprocess.run([BUILD / "tests/cuda/simulated", "./dev", *options], cwd=bundle).returncode


def main():
    parser = argparse.ArgumentParser(prog="./dev gpu", description=__doc__)
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--bundle", action="store_true", help=f"write dist/{NAME}.tar.xz, for another machine"
    )
    action.add_argument("--rehearse", action="store_true", help="pack, unpack and run it on the simulator")
    chosen, others = parser.parse_known_args()
    if chosen.bundle and others:
        parser.error(f"--bundle takes no other options, but got {' '.join(others)}")
    options = ["gpu", "--logs", str(BUILD / "gpu-logs"), *others]

    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch) / NAME
        gather(bundle)
        if chosen.bundle:
            pack(bundle, ROOT / "dist" / f"{NAME}.tar.xz")
            print(f"On the other machine: tar -xf {NAME}.tar.xz && cd {NAME} && ./dev gpu")
            return 0
        if chosen.rehearse:
            pack(bundle, Path(scratch) / "bundle.tar.xz")
            return rehearse(Path(scratch) / "bundle.tar.xz", Path(scratch) / "elsewhere", options)
        return subprocess.run([bundle / "dev", *options]).returncode


if __name__ == "__main__":
    sys.exit(main())
