"""The names that each library's expressions see."""

import functools
import importlib
import os
from pathlib import Path
from typing import Any

import numpy as np
from inputs import Arrays

Names = dict[str, Any]


def written(x: Any, subscript: Any, value: Any) -> Any:
    x[subscript] = value
    return x


def backward(xp: Any, function: Any, *inputs: Any) -> Any:
    leaves = [x.detach() for x in inputs]
    for leaf in leaves:
        leaf.requires_grad = True
    result = function(*leaves)
    result.backward(abs(result.detach()))
    return [leaf.grad for leaf in leaves]


def stored(array: Any, transposed: bool) -> Any:
    """The array as memory will hold it."""
    return np.ascontiguousarray(array.mT) if transposed and array.ndim > 1 else array


def viewed(array: Any, transposed: bool) -> Any:
    return array.mT if transposed and array.ndim > 1 else array


def numpy_names(inputs: Arrays, dtype: str, transposed: bool) -> Names:
    arrays = {name: viewed(stored(array, transposed), transposed) for name, array in inputs.items()}
    return arrays | {"xp": np, "dtype": np.dtype(dtype), "generator": np.random.default_rng(0)}


def torch_rope(x: Any) -> Any:
    torch = importlib.import_module("torch")
    tokens, features = x.shape[-2:]
    frequencies = 10000 ** (-torch.arange(0, features, 2, dtype=torch.float32) / features)
    angles = torch.outer(torch.arange(tokens), frequencies)
    first, second = x.chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat((first * cos - second * sin, second * cos + first * sin), -1).to(x.dtype)


def torch_names(inputs: Arrays, dtype: str, transposed: bool) -> Names:
    import safetensors.torch
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    names = {"xp": torch, "nn": torch.nn.functional, "dtype": getattr(torch, dtype)}
    for name, array in inputs.items():
        tensor = torch.tensor(
            stored(array, transposed), dtype=names["dtype"] if array.dtype.kind == "f" else None
        )
        names[name] = viewed(tensor, transposed)
    return names | {"safetensors": safetensors.torch, "rope": torch_rope}


def tarry_names(inputs: Arrays, dtype: str, transposed: bool) -> Names:
    import tarry

    tensors = {
        name: tarry.asarray(stored(array, transposed), dtype if array.dtype.kind == "f" else None)
        for name, array in inputs.items()
    }
    tarry.eval(tensors)  # Before the views, or a cast would be stored in their order.
    tensors = {name: viewed(tensor, transposed) for name, tensor in tensors.items()}
    tarry.eval(tensors)
    return tensors | {"xp": tarry, "nn": tarry.nn, "dtype": getattr(tarry, dtype), "evaluate": tarry.eval}


NAMES = {"numpy": numpy_names, "torch": torch_names, "tarry": tarry_names}


def names_of(library: str, inputs: Arrays, dtype: str, transposed: bool, scratch: Path) -> Names:
    x = inputs["x"]
    names = NAMES[library](inputs, dtype, transposed)
    return names | {
        "backward": functools.partial(backward, names["xp"]),
        "shape": x.shape,
        "host": x,
        "lists": x.tolist(),
        "npy": str(scratch / f"{library}.npy"),
        "weights": str(scratch / f"{library}.safetensors"),
        "numpy": np,
        "written": written,
    }


def as_arrays(result: Any) -> list[Any]:
    """Each part of any library's result, as float64."""
    if isinstance(result, tuple) or (isinstance(result, list) and not isinstance(result[0], list)):
        return [array for part in result for array in as_arrays(part)]
    if hasattr(result, "double"):
        result = result.detach().double().numpy()
    elif hasattr(result, "to_device"):
        result = result.astype(result.__array_namespace__().float64)
        result = result.detach() if hasattr(result, "detach") else result
    return [np.asarray(result, np.float64)]
