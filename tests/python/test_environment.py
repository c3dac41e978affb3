"""What schedulers and other libraries set for a process: threads, affinity and address space."""

import os
import subprocess
import sys
import textwrap

import pytest

CPUS = len(os.sched_getaffinity(0))


def output_of(program, **settings):
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("TARRY_THREADS", "OMP_NUM_THREADS")
    }
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(
        command, env=inherited | settings, capture_output=True, text=True, timeout=600, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def threads_with(**settings):
    return int(output_of("import tarry; print(tarry.threads())", **settings)[0])


def test_omp_num_threads_is_followed_unless_tarry_threads_is_set():
    assert threads_with(OMP_NUM_THREADS="1") == 1
    assert threads_with(OMP_NUM_THREADS="5,2") == 5
    assert threads_with(OMP_NUM_THREADS="1", TARRY_THREADS="3") == 3
    assert threads_with(OMP_NUM_THREADS="many") == threads_with()


@pytest.mark.skipif(CPUS < 2, reason="binding changes nothing on one CPU")
def test_openmp_binding_the_main_thread_leaves_tarry_all_its_cpus():
    program = f"""
        import ctypes, os, pathlib, time
        ctypes.CDLL("libgomp.so.1")  # As importing torch does.
        import tarry
        print(len(os.sched_getaffinity(0)), tarry.threads())
        tarry.set_threads(2)
        tarry.eval(tarry.arange(1 << 22) * 2)
        tasks = pathlib.Path("/proc/self/task").iterdir()
        worker = next(int(task.name) for task in tasks if (task / "comm").read_text().strip() == "tarry")
        for _ in range(500):  # A worker that wakes leaves its caller's core out for a moment.
            if (cpus := len(os.sched_getaffinity(worker))) == {CPUS}:
                break
            time.sleep(0.01)
        print(cpus)
    """
    assert output_of(program, OMP_PROC_BIND="true") == ["1", str(threads_with()), str(CPUS)]


@pytest.mark.skipif("san" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer maps memory of its own")
@pytest.mark.parametrize("spare_mebibytes", [30, 70, 100, 140, 210, 340, 600])
def test_eight_threads_compute_or_raise_when_address_space_is_short(spare_mebibytes):
    program = f"""
        import resource, tarry
        pages = int(open("/proc/self/statm").read().split()[0])
        limit = pages * resource.getpagesize() + ({spare_mebibytes} << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            rows = [tarry.reshape(tarry.arange(300_000.0), (-1, 10 * n)) for n in range(1, 7)]
            folds = [tarry.max, tarry.min, tarry.argmax, tarry.logsumexp, tarry.std, tarry.argsort]
            results = [fold(tarry.sin(x), axis=-1) for fold, x in zip(folds, rows)]
            tarry.eval(results)
            print("computed" if tarry.sort(-tarry.arange(300_000))[0].item() == -299_999 else "wrong")
        except MemoryError:
            print("refused")
    """
    [outcome] = output_of(program, TARRY_THREADS="8", TARRY_CACHE_DIR="")
    assert outcome == "computed" or (outcome == "refused" and spare_mebibytes < 140)
