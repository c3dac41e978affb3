"""The ONNX standard's own cases for its operators, each at its own tolerance.

They run on TARRY_TEST_DEVICE. With TARRY_ONNX_STRIDE=n, only every nth case runs.
"""

import os
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_models import assert_same, load, to_numpy

# By the start of a case's name, what the refusal must name.
REFUSED = {
    "equal_string": "STRING",
    "regex_full_match": "RegexFullMatch",
    "string_concat": "StringConcat",
    "string_split": "StringSplit",
    "strnormalizer": "StringNormalizer",
    "image_decoder": "ImageDecoder",
    "adagrad": "Adagrad",
    "adam": "Adam",
    "momentum": "Momentum",
    "nesterov_momentum": "Momentum",
    "ai_onnx_ml_array_feature_extractor": "ArrayFeatureExtractor",
    "ai_onnx_ml_binarizer": "Binarizer",
    "ai_onnx_ml_label_encoder": "LabelEncoder",
    "ai_onnx_ml_tree_ensemble": "TreeEnsemble",
}

# These spell LogSoftmax out as log(sum(exp(...))), with a sum of 1 and a term too small to change it. They
# expect the term back, which no engine can give if it rounds each op to its dtype.
LOST_TO_ROUNDING = re.compile(r"logsoftmax_small_.*_expanded(_ver18)?")

# These expect the rounding error of NumPy's float32 transform: 1.9e-7 where the true value is 0, to within
# 1e-7. They are compared with its float64 transform instead, at the same tolerance.
EXPECT_NOISE = ("dft_inverse", "dft_inverse_opset19")

# The standard fixes no generator, so only their dtypes and shapes can be compared.
RANDOM = re.compile(r"bernoulli.*|training_dropout(_default)?(_mask)?")

with warnings.catch_warnings(action="ignore"):
    CASES = {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}

CHOSEN = sorted(CASES)[:: int(os.environ.get("TARRY_ONNX_STRIDE", "1"))]
DEVICE = os.environ.get("TARRY_TEST_DEVICE", "cpu")


def lacking(name):
    return next((what for start, what in REFUSED.items() if name.startswith(start)), None)


def as_arrays(value):
    if isinstance(value, list | tuple):
        return list(map(as_arrays, value))
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def runs(case):
    """Tarry's outputs and the expected ones, for each set of inputs."""
    model = load(case.model, device=DEVICE)
    names = [port.name for port in case.model.graph.input]
    for inputs, expected in case.data_sets:
        feeds = dict(zip(names, as_arrays(inputs), strict=True))
        yield to_numpy(list(model(feeds).values())), as_arrays(expected)


def check(case):
    for found, expected in runs(case):
        for one, other in zip(found, expected, strict=True):
            # The standard's own runner allows bfloat16 two steps.
            is_bfloat16 = isinstance(other, np.ndarray) and other.dtype.name == "bfloat16"
            assert_same(one, other, max(case.rtol, 2**-6) if is_bfloat16 else case.rtol, case.atol)


def test_the_exceptions_are_few():
    assert len(CASES) == 2228
    assert sum(lacking(name) is not None for name in CASES) == 46
    assert sum(LOST_TO_ROUNDING.fullmatch(name) is not None for name in CASES) == 18
    assert sum(RANDOM.fullmatch(name) is not None for name in CASES) == 10


@pytest.mark.parametrize("name", CHOSEN)
def test_case(name):
    case = CASES[name]
    if what := lacking(name):
        with pytest.raises(OSError, match=f"Tarry lacks: .*{what}"):
            load(case.model)
    elif LOST_TO_ROUNDING.fullmatch(name):
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            check(case)
    elif name in EXPECT_NOISE:
        [([found], _)] = runs(case)
        signal = as_arrays(case.data_sets[0][0][0]).astype(np.float64).view(np.complex128)
        exact = np.fft.ifft(signal, axis=1).view(np.float64)
        assert_same(found, exact.astype(np.float32), case.rtol, case.atol)
    elif RANDOM.fullmatch(name):
        for found, expected in runs(case):
            assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    else:
        check(case)
