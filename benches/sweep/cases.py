"""An operation on particular inputs: listing, checking and timing such cases."""

import dis
import itertools
import statistics
import timeit
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from inputs import SIZES, make_inputs
from libraries import Names, as_arrays
from operations import ANY, Operation

RANKS = {name: array.ndim for name, array in make_inputs("small", "float32").items()}
# Results that are plain Python or NumPy, and leave nothing to evaluate.
READ_BACK = ("allclose", "item", "read", "save npy", "save safetensors", "tolist")


class Setting(NamedTuple):
    size: str
    dtype: str
    transposed: bool


SETTINGS = [Setting(*each) for each in itertools.product(SIZES, ANY, (False, True))]


def names_in(expression: str) -> list[str]:
    """The variables, in the order in which they are read."""
    steps = dis.get_instructions(compile(expression, "", "eval"))
    return [step.argval for step in steps if step.opname == "LOAD_NAME"]


@dataclass(frozen=True)
class Case:
    operation: Operation
    setting: Setting
    axis: int | None

    def __str__(self) -> str:
        size, dtype, transposed = self.setting
        details = [size, dtype, "transposed" * transposed, "" if self.axis is None else f"axis {self.axis}"]
        return ", ".join(filter(None, [self.operation.name, *details]))

    @property
    def operands(self) -> list[str]:
        return [name for name in names_in(self.operation.expressions["tarry"]) if name in RANKS]

    @property
    def peers(self) -> list[str]:
        lacking = ("tarry", "numpy") if self.setting.dtype == "bfloat16" else ("tarry",)
        return [library for library in self.operation.expressions if library not in lacking]

    def run(self, library: str, names: Names) -> Any:
        return eval(self.operation.expressions[library], names | {"axis": self.axis})

    def seconds(self, library: str, names: Names, budget: float) -> float:
        """The median time of a call, over batches that fill the budget."""
        statement = self.operation.expressions[library]
        if library == "tarry" and self.operation.name not in READ_BACK:
            statement = f"evaluate({statement})"
        timer = timeit.Timer(statement, globals=names | {"axis": self.axis})
        once = min(timer.repeat(2 if library == "tarry" else 1, 1))
        if once > budget:
            return min(once, timer.timeit(1)) if once < 5 * budget else once
        calls = max(1, int(budget / 7 / timer.timeit(1)))
        times = timer.repeat(3, calls)
        while sum(times) < budget:
            times.append(timer.timeit(calls))
        return statistics.median(times) / calls


def cases_of(operations: Iterable[Operation], setting: Setting) -> list[Case]:
    cases = [
        Case(operation, setting, axis)
        for operation in operations
        if setting.dtype in operation.dtypes
        for axis in ((0, -1) if "axis" in names_in(operation.expressions["tarry"]) else (None,))
    ]
    return [
        case
        for case in cases
        if case.peers and (not setting.transposed or any(RANKS[name] > 1 for name in case.operands))
    ]


def disagreement(ours: Any, theirs: Any, dtype: str) -> str | None:
    """Errors count as a share of the largest magnitude, since a sum's own may be near 0."""
    tolerance = {"float32": 1e-4, "bfloat16": 2**-5}.get(dtype, 1e-7)
    for a, b in itertools.zip_longest(as_arrays(ours), as_arrays(theirs)):
        if a is None or b is None or a.shape != b.shape:
            return f"shapes {np.shape(a)} and {np.shape(b)}"
        error = np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1e-30)
        if not error <= tolerance:
            return f"an error of {error:.2g}"
    return None
