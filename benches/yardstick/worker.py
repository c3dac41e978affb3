"""One engine's process: checks and times it on some cases."""

import importlib
import importlib.metadata
import json
import sys
from pathlib import Path

import references
from engines import ENGINES, OURS, Call, tarry_on
from processes import reply
from suite import Case, cases_of
from timing import median_seconds, seconds


def require_launches(call: Call, device: str) -> None:
    """A repeated call must do the work again, and not remember its answer."""
    stats = tarry_on(device).stats
    before = stats().kernels_launched
    call()
    if stats().kernels_launched == before:
        raise RuntimeError("a repeated call launched nothing")


def measure(name: str, case: Case, device: str, scratch: Path) -> None:
    engine = ENGINES[name]
    call = engine.prepare(case.work, references.inputs_of(scratch, case), device)
    if not call:
        return

    def error() -> float:
        return references.relative_error(scratch, case, [engine.read(x) for x in call()])

    first = seconds(call)
    error_before = error()
    time = median_seconds(call)
    if name in OURS:
        require_launches(call, device)
    reply(case=case.name, first=first, time=time, error=max(error_before, error()))


def main(engine: str, suite: str, cases: list[str], device: str, scratch: str) -> None:
    module = ENGINES[engine].modules[0]
    version = getattr(importlib.import_module(module), "__version__", None)
    reply(module=module, version=version or importlib.metadata.version(module))
    for name in cases:
        try:
            measure(engine, cases_of(suite)[name], device, Path(scratch))
        except Exception as error:
            reply(case=name, failure=f"{error!r:.200}")


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
