"""What recording an op costs from Python, with the interpreter's own time and that of dropping the op."""

import os
import statistics
import sys
import timeit
from pathlib import Path

sys.path.append(str(Path(os.environ.get("TARRY_BUILD") or Path(__file__).parents[1] / "build") / "python"))

import tarry

CHAIN = 1000
STATEMENTS = [
    "y = y + x",
    "y = y * 0.5",
    "y = tarry.exp(y)",
    "y = tarry.maximum(y, x)",
    "y = tarry.where(mask, y, x)",
    "y += x",
    "y = y.mT",
    "y = y[::-1]",
    "y = tarry.reshape(y, (16, 16))",
    "y = tarry.sum(y, axis=1, keepdims=True)",
    "y = y @ x",
]


def nanoseconds(statement: str, names: dict[str, object]) -> float:
    chain = f"y = tarry.copy(x)\nfor _ in range({CHAIN}): {statement}\ndel y"
    return statistics.median(timeit.repeat(chain, globals=names, number=1, repeat=51)) / CHAIN * 1e9


def main() -> None:
    x = tarry.random.normal(shape=(16, 16))
    names = {"tarry": tarry, "x": x, "mask": x > 0, "step": tarry.capture(lambda x: x + 1)}
    tarry.eval(x, names["mask"])
    for statement in [*STATEMENTS, "tarry.eval(x + 1)", "step(x)"]:
        print(f"{statement:42}{nanoseconds(statement, names):6.0f} ns")


if __name__ == "__main__":
    main()
