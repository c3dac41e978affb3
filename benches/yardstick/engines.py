"""One adapter for each engine, which turns a workload and its inputs into a call that can be timed."""

import functools
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from suite import Array, HostArray, Namespace, Workload, as_tuple

THREADS = len(os.sched_getaffinity(0))

# Returns when the outputs are finished.
Call = Callable[[], Sequence[Array]]


@functools.cache
def torch_namespace(device: str) -> Namespace:
    import torch

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)

    def reduction(op: Callable[..., Array]) -> Callable[..., Array]:
        return lambda x, axis=None, keepdims=False: op(x) if axis is None else op(x, axis, keepdims)

    same = ["abs", "exp", "log", "log1p", "sqrt", "tanh", "sin", "cos", "where", "reshape", "clip"]
    return SimpleNamespace(
        **{name: getattr(torch, name) for name in [*same, "maximum", "minimum", "float32"]},
        max=reduction(torch.amax),
        min=reduction(torch.amin),
        sum=reduction(torch.sum),
        mean=reduction(torch.mean),
        argmin=reduction(torch.argmin),
        permute_dims=torch.permute,
        arange=lambda *bounds: torch.arange(*bounds, device=device),
        astype=lambda x, dtype: x.to(dtype),
        concat=lambda parts, axis=0: torch.cat(parts, axis),
        cumulative_sum=lambda x, axis: torch.cumsum(x, axis),
        stack=lambda parts, axis=0: torch.stack(parts, axis),
        take=lambda x, indices, axis: torch.index_select(x, axis, indices),
    )


def torch_tensors(work: Workload, inputs: list[HostArray], device: str) -> list[Array]:
    import torch

    dtype = torch.bfloat16 if work.bfloat16 else None
    return [torch.from_numpy(x).to(device, dtype, copy=True) for x in inputs]


def torch_call(function: Callable[..., Any], tensors: list[Array], device: str) -> Call:
    import torch

    def call() -> list[Array]:
        outputs = [t.contiguous() for t in as_tuple(function(*tensors))]
        if device == "cuda":
            torch.cuda.synchronize()
        return outputs

    return call


def with_weights(work: Workload, weights: Sequence[Array], fed: Sequence[Array]) -> list[Array]:
    """All of a workload's inputs, in order."""
    inputs = list(fed)
    for place, weight in zip(work.weights, weights, strict=True):
        inputs.insert(place, weight)
    return inputs


def torch_module(work: Workload, tensors: list[Array], device: str) -> tuple[Any, list[Array]]:
    """A module that has the workload's weights as parameters, and the other inputs."""
    import torch

    xp = torch_namespace(device)

    class Model(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *fed: Array) -> Any:
            return work.run(xp, *with_weights(work, list(self.weights), fed))

    model = Model().eval()
    model.weights = torch.nn.ParameterList(torch.nn.Parameter(tensors[i], False) for i in work.weights)
    return model, [x for i, x in enumerate(tensors) if i not in work.weights]


def torch_eager(work: Workload, inputs: list[HostArray], device: str) -> Call:
    function = functools.partial(work.run, torch_namespace(device))
    return torch_call(function, torch_tensors(work, inputs, device), device)


def torch_builtin(work: Workload, inputs: list[HostArray], device: str) -> Call | None:
    import torch

    if not work.builtin:
        return None
    torch_namespace(device)
    function = functools.partial(work.builtin, torch.nn.functional)
    return torch_call(function, torch_tensors(work, inputs, device), device)


def torch_compile(work: Workload, inputs: list[HostArray], device: str) -> Call:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if device == "cpu" and not pick_vec_isa():
        raise RuntimeError("torch.compile would emit scalar code: put its matching C++ compiler on PATH")
    torch.compiler.reset()
    model, fed = torch_module(work, torch_tensors(work, inputs, device), device)
    options = {"guard_filter_fn": torch.compiler.skip_all_guards_unsafe}
    compiled = torch.compile(model.forward, dynamic=False, fullgraph=True, options=options)
    return torch_call(compiled, fed, device)


def jax_jit(work: Workload, inputs: list[HostArray], device: str) -> Call:
    import jax

    arrays = [jax.device_put(x.astype(jax.numpy.bfloat16) if work.bfloat16 else x) for x in inputs]
    compiled = jax.jit(lambda *a: as_tuple(work.run(jax.numpy, *a)))
    return lambda: [x.block_until_ready() for x in compiled(*arrays)]


def onnxruntime(work: Workload, inputs: list[HostArray], device: str) -> Call | None:
    import onnxruntime as ort
    import torch

    if work.bfloat16:
        return None
    model, fed = torch_module(work, [torch.from_numpy(x) for x in inputs], device)
    feed = {f"in{i}": x.numpy() for i, x in enumerate(fed)}
    exported = io.BytesIO()
    torch.onnx.export(model, tuple(fed), exported, input_names=list(feed), dynamo=False)
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = ort.InferenceSession(exported.getvalue(), options, providers=["CPUExecutionProvider"])
    outputs: list[HostArray] = session.run(None, feed)
    binding = session.io_binding()
    for name, x in feed.items():
        binding.bind_cpu_input(name, x)
    for meta, y in zip(session.get_outputs(), outputs, strict=True):
        y.fill(np.nan if y.dtype.kind == "f" else -1)
        binding.bind_output(meta.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def call(keep_alive: object = feed) -> list[HostArray]:
        session.run_with_iobinding(binding)
        return outputs

    return call


def mlx_compile(work: Workload, inputs: list[HostArray], device: str) -> Call:
    import mlx.core as mx

    xp = SimpleNamespace(**vars(mx) | {"cumulative_sum": mx.cumsum})
    arrays = [mx.array(x, mx.bfloat16 if work.bfloat16 else None) for x in inputs]
    compiled = mx.compile(lambda *a: as_tuple(work.run(xp, *a)))

    def call() -> list[Array]:
        outputs = [mx.contiguous(x) for x in compiled(*arrays)]
        mx.eval(outputs)
        return outputs

    return call


@functools.cache
def tarry_on(device: str) -> Namespace:
    """The module, with `device` made current for good."""
    import tarry

    if device != "cpu":
        tarry.Stream(device).__enter__()
    return tarry


def tarry_call(wrap: Callable[[Any], Any], work: Workload, inputs: list[HostArray], device: str) -> Call:
    tarry = tarry_on(device)
    dtype = tarry.bfloat16 if work.bfloat16 else None
    arrays = [tarry.asarray(x, dtype=dtype, device=device, copy=True) for x in inputs]
    tarry.eval(*arrays)
    function = wrap(lambda *a: tuple(map(tarry.contiguous, as_tuple(work.run(tarry, *a)))))

    def call() -> tuple[Array, ...]:
        outputs: tuple[Array, ...] = function(*arrays)
        tarry.eval(*outputs)
        return outputs

    return call


def tarry_lazy(work: Workload, inputs: list[HostArray], device: str) -> Call:
    """Records the whole workload again at every call: no annotation from the user."""
    return tarry_call(lambda function: function, work, inputs, device)


def tarry_capture(work: Workload, inputs: list[HostArray], device: str) -> Call:
    """Records once and replays, as the peers' compiled modes do."""
    return tarry_call(tarry_on(device).capture, work, inputs, device)


def read_torch(x: Array) -> HostArray:
    return np.asarray(x.float().cpu())


def read_by_cast(x: Array) -> HostArray:
    xp = x.__array_namespace__()
    return np.asarray(xp.astype(x, xp.float32))


def read_tarry(x: Array) -> HostArray:
    return read_by_cast(x.to_device("cpu"))


@dataclass(frozen=True)
class Engine:
    title: str
    # The modules that it needs, its own first.
    modules: tuple[str, ...]
    # Gives nothing for a workload that it has no way to run.
    prepare: Callable[[Workload, list[HostArray], str], Call | None]
    read: Callable[[Array], HostArray]
    devices: tuple[str, ...] = ("cpu", "cuda")


def by_name(*engines: Engine) -> dict[str, Engine]:
    return {engine.prepare.__name__: engine for engine in engines}


PEERS = by_name(
    Engine("torch.compile", ("torch",), torch_compile, read_torch),
    Engine("JAX", ("jax",), jax_jit, np.asarray),
    Engine("ONNX Runtime", ("onnxruntime", "onnx", "torch"), onnxruntime, np.asarray, ("cpu",)),
    Engine("PyTorch built-in", ("torch",), torch_builtin, read_torch),
    Engine("PyTorch eager", ("torch",), torch_eager, read_torch),
    Engine("MLX", ("mlx",), mlx_compile, read_by_cast, ("cpu",)),
)
OURS = by_name(
    Engine("Tarry", ("tarry",), tarry_lazy, read_tarry),
    Engine("Tarry, captured", ("tarry",), tarry_capture, read_tarry),
)
ENGINES = PEERS | OURS
