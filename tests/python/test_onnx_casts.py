"""Cast, CastLike, BitCast, the linear quantisation operators and the packed formats."""

import ml_dtypes
import numpy as np
import pytest
import tarry
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnx_models import assert_same, build, check, load, one_node, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = {"rtol": 0, "atol": 0}
CODEBOOK_FORMATS = ("gguf:iq1", "gguf:iq2", "gguf:iq3")


def normal(*shape, scale=1):
    return (np.random.default_rng(0).standard_normal(shape) * scale).astype(np.float32)


def codes(below, *shape):
    return np.random.default_rng(0).integers(0, below, shape).astype(np.uint8)


def type_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("to", ["float8_e4m3fn", "float8_e5m2", "float8_e5m2fnuz", "float6_e3m2fn"])
def test_cast_of_every_float16(to, saturate):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    check(*one_node("Cast", x, to=type_of(to), saturate=saturate), **EXACT)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_cast_to_powers_of_two(mode):
    attributes = {"to": TensorProto.FLOAT8E8M0, "round_mode": mode}
    x = np.array([2.0**-127, 1.5 * 2.0**-127, 0.3, 1, 1.0001, 1.4999, 1.5, 3, 2.0**127, np.nan], np.float32)
    # The reference differs from the standard's table for these.
    beyond = np.array([0, 1e-42, 3e38, np.inf], np.float32)
    for saturate, ends in ((1, [0, 0, 254, 254]), (0, [255] * 4)):
        check(*one_node("Cast", x, saturate=saturate, **attributes), **EXACT)
        (found,) = run(*one_node("Cast", beyond, saturate=saturate, **attributes))
        assert found.view(np.uint8).tolist() == ends


@pytest.mark.parametrize("source", ["float8_e4m3fn", "int4", "bool", "int64"])
@pytest.mark.parametrize("to", ["float8_e5m2", "int2", "bool", "bfloat16"])
def test_cast_like_between_kinds(source, to):
    x = np.array([0, 1, -2, 3, 7], np.float32).astype(source)
    (found,) = run(*one_node("CastLike", x, np.zeros(0, to)))
    whole = x.astype(np.int64)
    assert_same(found, (x.astype(np.float32) if source.startswith("float") else whole).astype(to), **EXACT)


def test_casts_of_shapes_launch_nothing():
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("Cast", ["shape"], ["rounded"], to=TensorProto.BFLOAT16),
        helper.make_node("Cast", ["rounded"], ["y"], to=TensorProto.INT64),
    ]
    feeds = {"x": normal(3, 257)}
    model = load(build(nodes, feeds))
    before = tarry.stats().kernels_launched
    assert model(feeds)["y"].tolist() == [3, 256]
    assert tarry.stats().kernels_launched == before


def test_bit_cast():
    x = np.arange(16, dtype=np.uint8).view(ml_dtypes.int4)
    assert_same(run(*one_node("BitCast", x, to=TensorProto.FLOAT4E2M1)), [x.view(ml_dtypes.float4_e2m1fn)])
    assert_same(run(*one_node("BitCast", codes(2, 5), to=TensorProto.BOOL)), [codes(2, 5).view(bool)])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int4", "uint2", "float6_e2m3fn"])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((), {}), ((7,), {"axis": -2}), ((2, 3, 5), {"axis": 1, "block_size": 3})],
    ids=["tensor", "axis", "ragged blocks"],
)
def test_quantize_and_dequantize(dtype, shape, attributes):
    x = normal(2, 7, 5, scale=4)
    scale = np.asarray(0.1 + np.abs(normal(*shape)))
    zero_point = codes(3, *shape).astype(dtype)
    model, feeds = one_node("QuantizeLinear", x, scale, zero_point, **attributes)
    check(model, feeds, **EXACT)
    check(*one_node("DequantizeLinear", *run(model, feeds), scale, zero_point, **attributes), **EXACT)


def test_quantize_rounds_ties_to_even_before_the_zero_point():
    x = np.array([0.5, 1.5, 2.5, -0.5, 1e10, -np.inf], np.float32)
    (found,) = run(*one_node("QuantizeLinear", x, np.float32(1), np.uint8(1), opset=10))
    assert found.tolist() == [1, 3, 3, 1, 255, 0]


def test_precision_and_scales_that_are_powers_of_two():
    x = np.array([2049, 4099], np.float32)
    to_int16 = {"output_dtype": TensorProto.INT16}
    for precision, expected in ((TensorProto.FLOAT, [2049, 4099]), (TensorProto.FLOAT16, [2048, 4100])):
        (found,) = run(*one_node("QuantizeLinear", x, np.float32(1), precision=precision, **to_int16))
        assert found.tolist() == expected
    scale = np.array(4, ml_dtypes.float8_e8m0fnu)
    (quants,) = run(*one_node("QuantizeLinear", x, scale, **to_int16))
    (found,) = run(*one_node("DequantizeLinear", quants, scale, output_dtype=TensorProto.FLOAT16))
    assert_same(found, np.array([2048, 4100], np.float16), **EXACT)


@pytest.mark.parametrize("x", [normal(3, 50), np.abs(normal(9)), np.zeros(4, np.float32)])
def test_dynamic_quantize(x):
    check(*one_node("DynamicQuantizeLinear", x, outputs=3), **EXACT)


def test_empty_tensors():
    x = normal(0, 4)
    assert [each.tolist() for each in run(*one_node("DynamicQuantizeLinear", x, outputs=3))] == [[], 1, 0]
    (quants,) = run(*one_node("QuantizeLinear", x, x, axis=0, block_size=2, output_dtype=TensorProto.INT4))
    assert_same(quants, x.astype(ml_dtypes.int4))


def test_a_quantize_dequantize_pair_is_one_kernel_for_any_length():
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    constants = {"scale": np.float32(0.1), "zero": np.zeros((), ml_dtypes.float8_e4m3fn)}
    model = load(build(nodes, {"x": normal(1)}, constants=constants))
    model({"x": normal(300)})["y"].numpy()
    before = tarry.stats()
    model({"x": normal(333)})["y"].numpy()
    after = tarry.stats()
    assert (
        after.kernels_launched - before.kernels_launched,
        after.kernels_compiled - before.kernels_compiled,
    ) == (1, 0)


def test_constant_weights_are_dequantised_at_load():
    quants, scales = codes(16, 64, 8).astype(ml_dtypes.uint4), normal(2, 8)
    node = helper.make_node("DequantizeLinear", ["quants", "scales"], ["y"], axis=0, block_size=32)
    model = load(build([node], {}, constants={"quants": quants, "scales": scales}))
    before = tarry.stats().kernels_launched
    assert_same(model({})["y"].numpy(), quants.astype(np.float32) * scales.repeat(32, 0), **EXACT)
    assert tarry.stats().kernels_launched == before


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    "grouping",
    [{"bits": 1}, {"bits": 7}, {"radix": 3, "group_size": 39}, {"radix": 255, "group_size": 7}],
    ids=str,
)
def test_pack_and_unpack(grouping, word):
    x = codes(grouping.get("radix") or 2 ** grouping["bits"], 2, 101, 3)
    model, feeds = one_node("Pack", x, axis=1, output_type=word, **grouping)
    check(model, feeds)
    assert_same(run(*one_node("Unpack", *run(model, feeds), 101, axis=-2, **grouping)), [x])


@pytest.mark.parametrize("name", [name for name in GGUF_FORMATS if not name.startswith(CODEBOOK_FORMATS)])
def test_dequantize_packed(name):
    values, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = codes(256, 300 * size)
    model, feeds = one_node("DequantizePacked", x, format=name, shape=[100, 3 * values])
    assert_same(run(model, feeds), ReferenceEvaluator(model).run(None, feeds), **EXACT)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "cause"),
    [
        ("BitCast", [codes(9, 2)], {"to": TensorProto.INT4}, "different widths"),
        ("Cast", [normal(2)], {"to": TensorProto.FLOAT8E8M0, "round_mode": "odd"}, "round_mode"),
        ("QuantizeLinear", [normal(2, 3), normal(2)], {}, "does not fit axis 1"),
        ("QuantizeLinear", [normal(2, 3), normal(3)], {"axis": 2}, "axis 2 is out of range"),
        ("QuantizeLinear", [normal(2, 8), normal(2, 3)], {"block_size": 4}, r"shape \[2, 2\]"),
        ("QuantizeLinear", [normal(2, 8), normal(2, 3)], {"block_size": -1}, "block_size"),
        ("QuantizeLinear", [normal(2), normal(1), codes(9, 1)], {"output_dtype": 3}, "zero point is uint8"),
        ("DequantizeLinear", [codes(9, 2), normal(1)], {"output_dtype": 3}, "float dtype"),
        ("Pack", [codes(2, 4)], {"bits": 9}, "from 1 to 8"),
        ("Pack", [codes(2, 4)], {"bits": 1, "radix": 2}, "either bits"),
        ("Pack", [codes(2, 4)], {"radix": 2, "group_size": 2**62}, "do not fit"),
        ("Unpack", [codes(2, 4), 3], {"bits": 4}, "take 2 words, not 4"),
        ("Unpack", [codes(2, 4), 2**63 - 1], {"bits": 4}, "too many"),
        ("DequantizePacked", [codes(9, 17)], {"format": "gguf:q4_0", "shape": [32]}, "18 uint8"),
        ("DequantizePacked", [codes(9, 18)], {"format": "gguf:q4_0", "shape": [32, 1]}, "multiple of 32"),
    ],
)
def test_bad_nodes_are_refused(op, operands, attributes, cause):
    with pytest.raises((TypeError, ValueError, IndexError), match=cause):
        run(*one_node(op, *operands, **attributes))


def test_a_codebook_format_is_refused_at_load():
    model, _ = one_node("DequantizePacked", codes(9, 50), format="gguf:iq1_s", shape=[256])
    with pytest.raises(OSError, match='lacks: DequantizePacked with the format "gguf:iq1_s"'):
        load(model)
