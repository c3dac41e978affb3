"""Kokoro in stages, since its whole waveform is no measure of an engine.

The model rounds its durations, takes the sine of phases that reach thousands of radians, and takes the angle
of bins that are real. Such an angle is pi or -pi by the sign of the transform's rounding error, and -pi where
there is none, as in Tarry. ONNX Runtime's own waveform changes by 40% when 1e-7 is added to the style.

So the graph is cut before each such step, and each stage starts from the same values in both engines: those
of the float model on ONNX Runtime.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from engines import Engine, onnxruntime_engine
from folders import model_file, sample_files

Arrays = dict[str, Any]

# What each stage gives. The last stage gives the model's own output.
CUTS = {
    "durations": "/encoder/Div_output_0",
    "pitch": "/decoder/decoder/Unsqueeze_output_0",
    "source": "/decoder/decoder/generator/Reshape_3_output_0",
    "spectrum": "/decoder/decoder/generator/Concat_3_output_0",
}
STAGES = ["waveform", *CUTS]


def run(engine: Engine, folder: Path, samples: list[Arrays]) -> list[Arrays]:
    """What each stage gives. Where the samples have a stage's name, the next stage reads that instead."""
    model = onnx.load(model_file(folder))
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, CUTS.values()))
    replaced = {CUTS[stage]: stage for stage in CUTS if stage in samples[0]}
    for stage in replaced.values():
        model.graph.input.append(onnx.helper.make_tensor_value_info(stage, onnx.TensorProto.FLOAT, None))
    for node in model.graph.node:
        node.input[:] = [replaced.get(name, name) for name in node.input]
    with tempfile.TemporaryDirectory() as scratch:
        path = model_file(Path(scratch))
        onnx.save(model, path)
        call = engine(path)
        return [dict(zip(STAGES, call(sample), strict=True)) for sample in samples]


def staged_samples(float_folder: Path) -> list[Arrays]:
    samples = [dict(np.load(file)) for file in sample_files(float_folder)]
    results = run(onnxruntime_engine(), float_folder, samples)
    return [
        sample | {stage: result[stage] for stage in CUTS}
        for sample, result in zip(samples, results, strict=True)
    ]


def as_points(spectrum: Any) -> Any:
    """Magnitudes and angles as real and imaginary parts, in which an angle of pi equals one of -pi."""
    magnitude, angle = np.split(spectrum, 2, axis=1)
    return np.stack([magnitude * np.cos(angle), magnitude * np.sin(angle)])


def stage_outputs(engine: Engine, folder: Path, samples: list[Arrays]) -> dict[str, list[Any]]:
    """For each stage, its result on each of the staged samples."""
    results = run(engine, folder, samples)
    outputs = {stage: [result[stage] for result in results] for stage in [*CUTS, "waveform"]}
    return outputs | {"spectrum": list(map(as_points, outputs["spectrum"]))}
