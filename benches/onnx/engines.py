"""Each engine, as a function from a model's file to a function from named arrays to a list of arrays.

An engine's library is imported when the engine is asked for, so that a timing can leave the import out.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Both peers report their use over the network unless they are told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

Model = Callable[[dict[str, Any]], list[Any]]
Engine = Callable[[Path], Model]


def tarry_engine() -> Engine:
    import tarry.onnx

    def load(path: Path) -> Model:
        model = tarry.onnx.load(path)
        return lambda inputs: [output.numpy() for output in model(inputs).values()]

    return load


def onnxruntime_engine() -> Engine:
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)

    def load(path: Path) -> Model:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)

    return load


def openvino_engine() -> Engine:
    import openvino

    core = openvino.Core()
    core.get_versions("CPU")  # This loads the plugin, which is an import too.

    def load(path: Path) -> Model:
        model = core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return lambda inputs: list(model(inputs).to_tuple())

    return load


ENGINES = {"tarry": tarry_engine, "onnxruntime": onnxruntime_engine, "openvino": openvino_engine}
