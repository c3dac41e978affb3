"""What looking costs: opening a large graph's report, and running under a profile, a trace or a check."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import tarry
from playwright.sync_api import Browser, sync_playwright

OPS = 5000


def layers() -> tarry.Report:
    x, weights = tarry.asarray([[0.5] * 64] * 64), tarry.asarray([[0.25] * 64] * 64)
    for layer in range(OPS // 20):
        with tarry.name_scope(f"layer {layer}"):
            x = x + tarry.nn.softmax(tarry.nn.gelu_tanh(x @ weights))
    return tarry.explain(x)


def tangle() -> tarry.Report:
    """Nothing repeats, and each op takes its operands from anywhere among the last thirty."""
    generator = random.Random(0)
    values = [tarry.asarray([[0.5] * 64] * 64)]
    for _ in range(OPS):
        other = generator.choice(values[-30:])
        if generator.random() < 0.02:
            other = tarry.sum(other, axis=generator.randrange(2), keepdims=True)
        values.append(generator.choice([tarry.add, tarry.multiply, tarry.maximum])(values[-1], other))
    del values[:-1]
    return tarry.explain(values)


def unfused_tangle() -> tarry.Report:
    tarry.set_fusion(False)
    report = tangle()
    tarry.set_fusion(True)
    return report


def seconds_to_open(browser: Browser, path: Path) -> float:
    """From asking for the page until what is on the screen has been laid out and painted."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    start = time.perf_counter()
    page.goto(path.as_uri())
    for _ in range(3):
        page.evaluate("new Promise(requestAnimationFrame)")
    seconds = time.perf_counter() - start
    assert page.locator(".kernel").count() > 0
    page.close()
    return seconds


def time_pages(folder: Path) -> None:
    graphs: list[Callable[[], tarry.Report]] = [layers, tangle, unfused_tangle]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for graph in graphs:
            report, path = graph(), folder / f"{graph.__name__}.html"
            report.save(path)
            facts = json.loads(report.json())
            seconds = statistics.median(seconds_to_open(browser, path) for _ in range(3))
            print(
                f"{graph.__name__:<15} {len(facts['ops'])} ops in {len(facts['kernels'])} kernels, "
                f"{path.stat().st_size / 1e6:.1f} MB: opens in {seconds:.2f} s"
            )


def time_flush(name: str) -> None:
    x = tarry.asarray([0.5] * 16)
    best = min(timeit.repeat(lambda: tarry.eval(tarry.tanh(x * x + 1)), number=500, repeat=20))
    print(f"a flush of three small ops, {name}: {best / 500 * 1e6:.1f} us", flush=True)


def time_flushes(folder: Path) -> None:
    time_flush("unwatched")
    with tarry.Profile():
        time_flush("in a profile")
    watchers = {"TARRY_TRACE": str(folder / "trace"), "TARRY_CHECK_NAN": "1", "TARRY_CHECK_FUSION": "1"}
    for name, value in watchers.items():
        subprocess.run([sys.executable, __file__, f"with {name}"], env=os.environ | {name: value}, check=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        time_flush(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            time_flushes(Path(temporary))
            time_pages(Path(temporary))
