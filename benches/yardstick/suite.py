"""What a workload is. A suite is a module that lists some in `WORKLOADS`."""

import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Each engine has its own array type and its own namespace of array API functions.
Array = Any
Namespace = Any
HostArray: TypeAlias = NDArray[Any]
Shapes = list[tuple[int, ...]]

SIZES = ("small", "medium", "large")


@dataclass(frozen=True)
class Workload:
    group: str
    run: Callable[..., Any]
    sizes: dict[str, Shapes]
    # The same job through PyTorch's own hand-tuned operators. It is given `torch.nn.functional` first.
    builtin: Callable[..., Any] | None = None
    # The inputs that an engine may treat as constant.
    weights: tuple[int, ...] = ()
    # Inputs are standard normal, unless a function here makes something else of one.
    made: Mapping[int, Callable[[HostArray], HostArray]] = field(default_factory=dict)
    # The multiplications and additions of its matrix products, from the inputs' shapes.
    flops: Callable[..., int] | None = None
    # Whether engines hold the inputs as bfloat16.
    bfloat16: bool = False

    @property
    def tolerance(self) -> float:
        """The largest error allowed in an output, as a share of its largest magnitude."""
        return 2**-6 if self.bfloat16 else 1e-4


class Suite(dict[str, Workload]):
    def add(self, group: str, sizes: dict[str, Shapes], **details: Any) -> Callable[[Any], None]:
        """A decorator that lists a function as a workload."""
        return lambda run: self.update({run.__name__: Workload(group, run, sizes, **details)})


def sized(shapes: Callable[..., Shapes], *dimensions: tuple[int, ...]) -> dict[str, Shapes]:
    return {size: shapes(*chosen) for size, chosen in zip(SIZES, dimensions, strict=True)}


def as_tuple(result: Any) -> tuple[Array, ...]:
    return result if isinstance(result, tuple) else (result,)


@dataclass(frozen=True)
class Case:
    """A workload at one size."""

    name: str
    work: Workload
    shapes: Shapes

    @property
    def input_elements(self) -> int:
        return sum(map(math.prod, self.shapes))

    def inputs(self, noise: HostArray) -> list[HostArray]:
        """Fresh arrays, cut from the start of a vector of standard normal values."""
        arrays = []
        for place, shape in enumerate(self.shapes):
            values, noise = np.split(noise, [math.prod(shape)])
            array = np.array(values).reshape(shape)
            if self.work.bfloat16:
                array.view(np.uint32)[...] &= 0xFFFF0000
            arrays.append(self.work.made[place](array) if place in self.work.made else array)
        return arrays


def cases_of(suite: str) -> dict[str, Case]:
    workloads: Suite = importlib.import_module(suite).WORKLOADS
    return {
        f"{name}/{size}": Case(f"{name}/{size}", work, shapes)
        for name, work in workloads.items()
        for size, shapes in work.sizes.items()
    }
