"""Each engine, as a function from a model's file to a function from named arrays to a list of arrays.

An engine's library is imported when the engine is asked for, so that a timing can leave the import out. Given
inputs too, it may compile for their shapes alone.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

# Both peers report their use over the network unless they are told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

THREADS = len(os.sched_getaffinity(0))

Arrays = dict[str, Any]
Model = Callable[[Arrays], list[Any]]


class Engine(Protocol):
    def __call__(self, path: Path, only: Arrays | None = None, /) -> Model: ...


def tarry_engine() -> Engine:
    import tarry.onnx

    def load(path: Path, _only: Arrays | None = None) -> Model:
        model = tarry.onnx.load(path)
        return lambda inputs: [output.numpy() for output in model(inputs).values()]

    return load


def onnxruntime_engine() -> Engine:
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)

    def load(path: Path, _only: Arrays | None = None) -> Model:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)

    return load


def openvino_engine() -> Engine:
    import openvino

    core = openvino.Core()
    core.get_versions("CPU")  # This loads the plugin, which is an import too.

    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}

    def load(path: Path, only: Arrays | None = None) -> Model:
        source: Any = path
        if only is not None:
            source = core.read_model(path)
            source.reshape({name: list(array.shape) for name, array in only.items()})
        model = core.compile_model(source, "CPU", settings)
        return lambda inputs: list(
            model(inputs, share_inputs=True, share_outputs=only is not None).to_tuple()
        )

    return load


ENGINES = {"tarry": tarry_engine, "onnxruntime": onnxruntime_engine, "openvino": openvino_engine}
