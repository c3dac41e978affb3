"""What the operations are given."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Size:
    matrix: tuple[int, int]
    product_columns: int
    image: tuple[int, int, int, int]
    heads: tuple[int, int, int, int]


SIZES = {
    "small": Size((12, 20), 8, (1, 4, 7, 9), (1, 2, 6, 16)),
    "large": Size((1000, 1100), 120, (4, 24, 104, 110), (2, 12, 300, 64)),
}


def make_inputs(size: str, dtype: str) -> Arrays:
    """The inputs of `dtype` are float32 here if it is bfloat16, which holds them exactly."""
    generator = np.random.default_rng(0)
    sizes = SIZES[size]
    rows, columns = shape = sizes.matrix
    batch, channels, height, width = sizes.image

    def typed(values: NDArray[Any], scale: float = 1) -> NDArray[Any]:
        if dtype == "int32":
            return np.asarray(values * scale, np.int32)
        floats = values.astype(np.float32)
        if dtype == "bfloat16":
            floats.view(np.uint32)[...] &= 0xFFFF0000
        return floats

    def normal(*shape: int) -> NDArray[Any]:
        return typed(generator.standard_normal(shape, np.float32), 1000)

    return {
        "x": normal(*shape),
        "y": normal(*shape),
        "positive": typed(generator.uniform(1, 4, shape), 2),
        "unit": typed(generator.uniform(-0.95, 0.95, shape)),
        "signs": typed(generator.choice([-1, 1], shape)),
        "row": normal(columns),
        "column": normal(rows),
        "flat": normal(rows * columns),
        "ascending": np.sort(normal(10 * columns)),
        "matrix": typed(generator.standard_normal((columns, sizes.product_columns)), 10),
        "image": normal(*sizes.image),
        "filters": normal(channels, channels, 3, 3),
        "signal": normal(batch, channels, height * width),
        "taps": normal(channels, channels, 3),
        "heads": normal(*sizes.heads),
        "mask": generator.random(shape) < 0.5,
        "rare": generator.random(shape) < 1 / rows,
        "places": generator.integers(0, min(shape), rows),
        "counts": generator.integers(0, 3, rows),
        "bins": generator.integers(0, rows, rows * columns),
        "order": generator.integers(0, min(shape), shape),
    }
