import os
import subprocess
from pathlib import Path

import pytest
import tarry

PROGRAMS = Path(os.environ.get("TARRY_BUILD", "build")).resolve() / "bin"


@pytest.fixture(scope="session")
def command():
    """Runs `tarry`, checks its status, and gives what it printed: its errors, if it was to fail."""

    def run(*arguments, status=0, **environment):
        done = subprocess.run(
            [PROGRAMS / "tarry", *map(str, arguments)],
            capture_output=True,
            text=True,
            env=os.environ | environment,
        )
        assert done.returncode == status, done.stderr
        return done.stdout if status == 0 else done.stderr

    return run


@pytest.fixture(scope="session")
def gpt2_trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("gpt2") / "gpt2.trace"
    environment = os.environ | {"TARRY_TRACE": str(path)}
    subprocess.run(
        [PROGRAMS / "tarry_gpt2", "--count", "4"], env=environment, check=True, capture_output=True
    )
    return path


@pytest.fixture
def layers():
    """Records a model of some layers, and gives its result."""

    def record(count):
        x, weights = tarry.asarray([[0.5] * 32] * 16), tarry.asarray([[0.25] * 32] * 32)
        for layer in range(count):
            with tarry.name_scope(f"layer {layer}"):
                hidden = tarry.tanh(x @ weights)
                x = tarry.sort(hidden + x)
        return tarry.sum(x)

    return record


@pytest.fixture
def awkward_name():
    return '</script><img src=x onerror="window.ran=1"> <!-- \\N "&lt; {a|b} \u00e9\u4e2d \x1b[31m'


@pytest.fixture
def awkward_report(awkward_name, tmp_path):
    """The name is a scope, and is in a file's name and in its line."""
    path = tmp_path / (awkward_name.replace("/", "") + ".py")
    path.write_text(f"y = tarry.sort(tarry.exp(tarry.asarray([1.0, 2.0])))  # {awkward_name}\n")
    names = {"tarry": tarry}
    with tarry.name_scope(awkward_name):
        exec(compile(path.read_text(), str(path), "exec"), names)
    return tarry.explain(names["y"])
