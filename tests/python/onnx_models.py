"""Small ONNX models for tests, and their results on Tarry and on the standard's reference."""

import numpy as np
import onnx
import tarry
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

NEWEST_OPSET = onnx.defs.onnx_opset_version()


def opsets(opset):
    return [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]


def parse(graph, opset=NEWEST_OPSET):
    """A model from a graph in ONNX's text, as in `g (float[n] x) => (y) { y = Relu(x) }`."""
    return helper.make_model(onnx.parser.parse_graph(graph), opset_imports=opsets(opset))


def build(nodes, feeds, outputs=("y",), constants=None, opset=NEWEST_OPSET):
    """A model whose inputs have the names, dtypes and ranks of `feeds`, and any sizes."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
        for name, x in feeds.items()
    ]
    weights = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "g", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), weights
    )
    return helper.make_model(graph, opset_imports=opsets(opset))


def one_node(op, *operands, outputs=1, opset=NEWEST_OPSET, **attributes):
    """A model and its feeds. An array is an input, None is left out, and anything else is a constant."""
    names = ["" if x is None else f"x{place}" for place, x in enumerate(operands)]
    given = {name: x for name, x in zip(names, operands, strict=True) if name}
    feeds = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
    constants = {name: x for name, x in given.items() if name not in feeds}
    results = [f"y{place}" for place in range(outputs)]
    return build(
        [helper.make_node(op, names, results, **attributes)], feeds, results, constants, opset
    ), feeds


def load(model, **options):
    return tarry.onnx.load(model.SerializeToString(), **options)


def to_numpy(value):
    if isinstance(value, list):
        return list(map(to_numpy, value))
    return None if value is None else value.numpy()


def run(model, feeds):
    """Tarry's outputs, as a list of arrays."""
    return to_numpy(list(load(model)(feeds).values()))


def result(op, *operands, **attributes):
    """Tarry's first output for `one_node`."""
    return run(*one_node(op, *operands, **attributes))[0]


def assert_same(found, expected, rtol=1e-5, atol=1e-6):
    """For arrays, None, and lists of them. Dtypes, shapes, integers and bools must be equal."""
    if isinstance(expected, list | tuple):
        assert isinstance(found, list)
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, rtol, atol)
    elif expected is None:
        assert found is None
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if "float" in expected.dtype.name:
            np.testing.assert_allclose(found.astype(np.float64), expected.astype(np.float64), rtol, atol)
        else:
            np.testing.assert_array_equal(found, expected)


def check(model, feeds, **tolerances):
    """Compares Tarry with the reference, as in `check(*one_node("Add", x, y))`."""
    assert_same(run(model, feeds), ReferenceEvaluator(model).run(None, feeds), **tolerances)
