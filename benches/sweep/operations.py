"""Every public operation, as each library spells it.

An expression sees its library as `xp`, the layers of neural networks as `nn`, `axis`, `dtype`, `shape`,
and the inputs of `inputs.py`. `in_cpp.cpp` and `in_c.cpp` have them under the same names.
"""

from dataclasses import dataclass

ANY = ("float32", "bfloat16", "int32")
FLOATS = ("float32", "bfloat16")
INTEGERS = ("int32",)
# For operations whose inputs have dtypes of their own.
ONCE = ("float32",)

SAME = "the same as Tarry's"


@dataclass(frozen=True)
class Operation:
    name: str
    dtypes: tuple[str, ...]
    # By library. One that lacks the operation has no entry.
    expressions: dict[str, str]
    # A view moves no data in some peer. Random values, and what a file holds, are not compared.
    view: bool
    compared: bool


OPERATIONS: dict[str, Operation] = {}


def add(
    name: str,
    dtypes: tuple[str, ...],
    tarry: str,
    numpy: str | None = SAME,
    torch: str | None = SAME,
    *,
    view: bool = False,
    compared: bool = True,
) -> None:
    spelled = {"tarry": tarry, "numpy": numpy, "torch": torch}
    expressions = {library: tarry if text == SAME else text for library, text in spelled.items() if text}
    OPERATIONS[name] = Operation(name, dtypes, expressions, view, compared)


def add_each(names: str, dtypes: tuple[str, ...], arguments: str, *, view: bool = False) -> None:
    """Functions that differ between libraries at most in name: `ours:PyTorch's`."""
    for name, _, in_torch in (pair.partition(":") for pair in names.split()):
        add(name, dtypes, f"xp.{name}({arguments})", SAME, f"xp.{in_torch or name}({arguments})", view=view)


# Single elements
add_each("abs negative sign square", ANY, "x")
add_each("conj positive real", ANY, "x", view=True)
add_each("asinh atan cos cosh exp exp2 expm1 sin sinh tanh", FLOATS, "x")
add_each("ceil floor round trunc isfinite isinf isnan signbit", FLOATS, "x")
add_each("acosh log log10 log1p log2 reciprocal sqrt", FLOATS, "positive")
add_each("acos asin atanh tan", FLOATS, "unit")
add_each("bitwise_invert:bitwise_not", INTEGERS, "x")
add_each("logical_not", ONCE, "mask")
add("cbrt", FLOATS, "xp.cbrt(positive)", SAME, "positive ** (1 / 3)")
add("erf", FLOATS, "xp.erf(x)", None)
add("erfc", FLOATS, "xp.erfc(x)", None)
add("exp10", FLOATS, "xp.exp10(x)", "10**x", "10**x")
add("rsqrt", FLOATS, "xp.rsqrt(positive)", "1 / xp.sqrt(positive)")

# Pairs of elements
add_each("add subtract multiply maximum minimum", ANY, "x, y")
add_each("equal:eq not_equal less less_equal greater greater_equal", ANY, "x, y")
add_each("divide floor_divide remainder", ANY, "x, positive")
add_each("atan2 copysign hypot logaddexp nextafter", FLOATS, "x, y")
add_each("bitwise_and bitwise_or bitwise_xor", INTEGERS, "x, y")
add_each("bitwise_left_shift bitwise_right_shift", INTEGERS, "x, positive")
add_each("logical_and logical_or logical_xor", ONCE, "mask, rare")
add_each("pow", ANY, "positive, positive")
add_each("where", ANY, "mask, x, y")
add_each("clip", ANY, "x, -1, 1")
add_each("isclose allclose", ANY, "x, y")
add("add a number", ANY, "x + 2")
add("add a row", ANY, "x + row")
add("pow 3", ANY, "x**3")
add("pow 0.5", FLOATS, "positive**0.5")
add("fma", ANY, "xp.fma(x, y, positive)", "x * y + positive", "xp.addcmul(positive, x, y)")

# Reductions and scans
add_each("sum max:amax min:amin argmax argmin count_nonzero", ANY, "x, axis")
add_each("mean nansum", FLOATS, "x, axis")
add_each("prod", ANY, "signs, axis")
add_each("all any", ONCE, "rare, axis")
add_each("cumulative_sum:cumsum", ANY, "x, axis=axis")
add_each("cumulative_prod:cumprod", ANY, "signs, axis=axis")
add_each("diff", ANY, "x, axis=axis")
add_each("var std", FLOATS, "x, axis, correction=1")
add("sum of all", ANY, "xp.sum(x)")
add("max of all", ANY, "xp.max(x)")
add("argmax of all", ANY, "xp.argmax(x)")
add("logsumexp", FLOATS, "xp.logsumexp(x, axis)", None)
add("norm", FLOATS, "xp.norm(x, 2, axis)", "xp.linalg.norm(x, 2, axis)", "xp.linalg.vector_norm(x, 2, axis)")
add("cummax", ANY, "xp.cummax(x, axis)", "xp.maximum.accumulate(x, axis)", "xp.cummax(x, axis).values")
add("cummin", ANY, "xp.cummin(x, axis)", "xp.minimum.accumulate(x, axis)", "xp.cummin(x, axis).values")
add("sum_to_shape", ANY, "xp.sum_to_shape(x, shape[1:])", "x.sum(0)", "x.sum_to_size(shape[1:])")

# Products
add_each("matmul", ANY, "x, matrix")
add_each("tensordot", ANY, "x, matrix, 1")
add_each("einsum", ANY, "'ij,ij->i', x, y")
add_each("outer", ANY, "column, row")
add("matmul by a vector", ANY, "x @ row")
add("vecdot", FLOATS, "xp.vecdot(x, y, axis=axis)", SAME, "xp.linalg.vecdot(x, y, dim=axis)")
add("trace", ANY, "xp.trace(x)", SAME, "x.diagonal().sum()")

# Making and converting
add_each("zeros ones", ANY, "shape, dtype=dtype")
add_each("zeros_like ones_like", ANY, "x")
add_each("full", ANY, "shape, 3, dtype=dtype")
add_each("full_like", ANY, "x, 3")
add_each("eye", ANY, "*shape, dtype=dtype")
add_each("tril triu", ANY, "x")
add("empty", ANY, "xp.empty(shape, dtype=dtype)", view=True, compared=False)
add("empty_like", ANY, "xp.empty_like(x)", view=True, compared=False)
add("arange", ANY, "xp.arange(shape[0] * shape[1], dtype=dtype)")
add("linspace", FLOATS, "xp.linspace(0, 1, shape[0] * shape[1], dtype=dtype)")
add("meshgrid", ANY, "xp.meshgrid(column, row, indexing='ij')", view=True)
add("one_hot", ONCE, "xp.one_hot(places, shape[0])", None, "nn.one_hot(places, shape[0])")
add("astype", ANY, "xp.astype(x, xp.int16)", SAME, "x.to(xp.int16)")
add("astype float16", ANY, "xp.astype(x, xp.float16)", SAME, "x.to(xp.float16)")
add("bitcast", ONCE, "xp.bitcast(x, xp.int32)", "x.view(xp.int32)", "x.view(xp.int32)", view=True)
add("copy", ANY, "xp.copy(x)", "x.copy()", "x.clone(memory_format=xp.contiguous_format)")
add("contiguous", ANY, "xp.contiguous(x)", "xp.ascontiguousarray(x)", "x.contiguous()", view=True)

# Views
add_each("reshape", ANY, "x, shape[::-1]", view=True)
add_each("broadcast_to", ANY, "row, shape", view=True)
add_each("broadcast_arrays:broadcast_tensors", ANY, "x, row", view=True)
add_each("permute_dims:permute", ANY, "x, (1, 0)", view=True)
add_each("moveaxis", ANY, "x, 0, 1", view=True)
add_each("expand_dims:unsqueeze", ANY, "x, 1", view=True)
add_each("squeeze fliplr flipud diagonal", ANY, "x", view=True)
add_each("flip", ANY, "x, (axis,)", view=True)
add_each("hsplit vsplit", ANY, "x, 2", view=True)
add_each("dsplit", ANY, "heads, 2", view=True)
add("broadcast_like", ANY, "xp.broadcast_like(row, x)", None, "row.expand_as(x)", view=True)
add("flatten", ANY, "xp.flatten(x)", "x.ravel()", view=True)
add("swap_axes", ANY, "xp.swap_axes(x, 0, 1)", "x.swapaxes(0, 1)", "x.swapaxes(0, 1)", view=True)
add(
    "permute_inverse", ANY, "xp.permute_inverse(x, (1, 0))", "x.transpose(1, 0)", "x.permute(1, 0)", view=True
)
add("matrix_transpose", ANY, "x.mT", view=True)
add("reverse_axes", ANY, "x.T", view=True)
add("slice", ANY, "x[1:-1, ::2]", view=True)
add("split", ANY, "xp.split(x, 2, axis)", SAME, "xp.tensor_split(x, 2, axis)", view=True)
add("chunk", ANY, "xp.chunk(x, 4, axis)", "xp.array_split(x, 4, axis)", view=True)
add("unstack", ANY, "xp.unstack(x, axis=axis)", SAME, "xp.unbind(x, axis)", view=True)
add("unfold", ANY, "xp.unfold(x, 1, 4, 2)", None, "x.unfold(1, 4, 2)", view=True)
add("detach", FLOATS, "xp.detach(x)", None, view=True)

# Joining, repeating and padding
add_each("concat stack", ANY, "(x, y), axis=axis")
add_each("hstack vstack dstack", ANY, "(x, y)")
add_each("roll", ANY, "x, 3, axis")
add_each("tile", ANY, "x, (1, 2)")
add_each("repeat:repeat_interleave", ANY, "x, 2, axis")
add("repeat each", ANY, "xp.repeat(x, counts, 0)", SAME, "xp.repeat_interleave(x, counts, 0)")
add("repeat_dim", ANY, "xp.repeat_dim(x, 0, 2)", "xp.tile(x, (2, 1))", "x.repeat(2, 1)")
add("pad", ANY, "xp.pad(x, 2)", SAME, "nn.pad(x, (2,) * 4)")
add("pad reflect", FLOATS, "xp.pad(x, 2, 'reflect')", SAME, "nn.pad(x[None], (2,) * 4, 'reflect')[0]")
add("pad edge", FLOATS, "xp.pad(x, 2, 'edge')", SAME, "nn.pad(x[None], (2,) * 4, 'replicate')[0]")
add(
    "fold",
    ONCE,
    "xp.fold(x, 0, 0, 2)",
    None,
    "nn.fold(x.T, (1, 2 * shape[0] + shape[1] - 2), (1, shape[1]), stride=2)[0, 0]",
)
add("trim_zeros", ANY, "xp.trim_zeros(flat)", SAME, None)

# Indexing and sorting
add("take", ANY, "xp.take(x, places, axis)", SAME, "xp.index_select(x, axis, places)")
add("take_along_axis", ANY, "xp.take_along_axis(x, order, axis)", SAME, "xp.gather(x, axis, order)")
add("index by two tensors", ANY, "x[order, order]")
add("index by a mask", ANY, "x[mask]")
add(
    "slice_assign",
    ANY,
    "written(xp.copy(x), (slice(1, -1), slice(0, None, 2)), 1)",
    SAME,
    "written(x.clone(), (slice(1, -1), slice(0, None, 2)), 1)",
)
add("assign by a mask", ANY, "written(xp.copy(x), mask, 1)", SAME, "x.masked_fill(mask, 1)")
add("scatter", ANY, "xp.scatter(x, order, y, axis)", None, "xp.scatter(x, axis, order, y)")
add("scatter add", ANY, "xp.scatter(x, order, y, axis, 'add')", None, "xp.scatter_add(x, axis, order, y)")
add(
    "scatter max",
    ANY,
    "xp.scatter(x, order, y, axis, 'max')",
    None,
    "xp.scatter_reduce(x, axis, order, y, 'amax')",
)
add("index_add", ANY, "xp.index_add(x, places, y, 0)", None, "xp.index_add(x, 0, places, y)")
add("bincount", ONCE, "xp.bincount(bins)")
add("nonzero", ONCE, "xp.nonzero(mask)", SAME, "xp.nonzero(mask, as_tuple=True)")
add("sort", ANY, "xp.sort(x, axis)", SAME, "xp.sort(x, axis).values")
add("sort of all", ANY, "xp.sort(flat)", SAME, "xp.sort(flat).values")
add("argsort", ANY, "xp.argsort(x, axis, stable=True)", SAME, "xp.argsort(x, dim=axis, stable=True)")
add("topk", ANY, "xp.topk(x, 5, axis).values", None)
add("searchsorted", ANY, "xp.searchsorted(ascending, x)")
add("unique_values", ANY, "xp.unique_values(x)", "xp.unique(x)", "xp.unique(x)")
add(
    "unique_counts",
    ANY,
    "xp.unique_counts(x)",
    "xp.unique(x, return_counts=True)",
    "xp.unique(x, return_counts=True)",
)
add("unique_inverse", ANY, "xp.unique_inverse(x)", SAME, "xp.unique(x, return_inverse=True)")
add("unique_all", ANY, "xp.unique_all(x)", SAME, None)

# Layers
for name in ["relu", "leaky_relu", "elu", "selu", "gelu", "silu", "sigmoid", "softplus", "mish"]:
    add(name, FLOATS, f"nn.{name}(x)", "xp.maximum(x, 0)" if name == "relu" else None)
add("gelu_tanh", FLOATS, "nn.gelu_tanh(x)", None, "nn.gelu(x, approximate='tanh')")
add("hard_swish", FLOATS, "nn.hard_swish(x)", None, "nn.hardswish(x)")
add("softmax", FLOATS, "nn.softmax(x, axis)", None)
add("log_softmax", FLOATS, "nn.log_softmax(x, axis)", None)
add("layer_norm", FLOATS, "nn.layer_norm(x, row, row)", None, "nn.layer_norm(x, shape[1:], row, row)")
add("rms_norm", FLOATS, "nn.rms_norm(x, row)", None, "nn.rms_norm(x, shape[1:], row, 1e-6)")
add("group_norm", FLOATS, "nn.group_norm(image, 2)", None)
add("batch_norm", FLOATS, "nn.batch_norm(image)", None, "nn.batch_norm(image, None, None, training=True)")
add("linear", FLOATS, "nn.linear(x, matrix.mT)", None)
add("embedding", ANY, "nn.embedding(places, x)", "x[places]")
add("rope", FLOATS, "nn.rope(heads)", None, "rope(heads)")
add(
    "attention",
    FLOATS,
    "nn.attention(heads, heads, heads)",
    None,
    "nn.scaled_dot_product_attention(heads, heads, heads)",
)
add(
    "attention causal",
    FLOATS,
    "nn.attention(heads, heads, heads, causal=True)",
    None,
    "nn.scaled_dot_product_attention(heads, heads, heads, is_causal=True)",
)
add("conv1d", FLOATS, "nn.conv1d(signal, taps)", None)
add("conv2d", FLOATS, "nn.conv2d(image, filters, padding=1)", None)
for pool in ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"]:
    add(f"{pool}1d", FLOATS, f"nn.{pool}1d(signal, 3)", None)
    add(f"{pool}2d", FLOATS, f"nn.{pool}2d(image, 3)", None)
add("cross_entropy", FLOATS, "nn.cross_entropy(x, places)", None)
add("dropout", FLOATS, "nn.dropout(x, 0.1)", None, compared=False)

# Gradients: the forward and the backward pass together, seeded with the magnitude of the result
for name, arguments, ours, in_torch in [
    ("tanh", "x", "xp.tanh(a)", SAME),
    ("max", "x", "xp.max(a, 1)", "xp.amax(a, 1)"),
    ("slice", "x", "a[1:-1, ::2]", SAME),
    ("sort", "x", "xp.sort(a)", "xp.sort(a, stable=True).values"),
    ("cumulative_sum", "x", "xp.cumulative_sum(a, 1)", "xp.cumsum(a, 1)"),
    ("matmul", "x, matrix", "a @ b", SAME),
    ("embedding", "x", "nn.embedding(places, a)", SAME),
    ("gelu", "x", "nn.gelu(a)", SAME),
    ("softmax", "x", "nn.softmax(a, -1)", SAME),
    ("layer_norm", "x, row", "nn.layer_norm(a, b)", "nn.layer_norm(a, b.shape, b)"),
    ("batch_norm", "image", "nn.batch_norm(a)", "nn.batch_norm(a, None, None, training=True)"),
    ("cross_entropy", "x", "nn.cross_entropy(a, places)", SAME),
    ("attention", "heads", "nn.attention(a, a, a)", "nn.scaled_dot_product_attention(a, a, a)"),
    ("conv1d", "signal, taps", "nn.conv1d(a, b)", SAME),
    ("conv2d", "image, filters", "nn.conv2d(a, b, padding=1)", SAME),
    ("conv2d by 2", "image, filters", "nn.conv2d(a, b, stride=2)", SAME),
    ("max_pool2d", "image", "nn.max_pool2d(a, 3, 2, 1)", SAME),
    ("avg_pool2d", "image", "nn.avg_pool2d(a, 2)", SAME),
]:
    form = f"backward(lambda a, b=None: {{}}, {arguments})".format
    add(f"gradient of {name}", ONCE, form(ours), None, form(ours if in_torch == SAME else in_torch))

# Random values
for name, dtypes, ours, in_numpy, in_torch in [
    ("uniform", FLOATS, "0, 1, shape, dtype=dtype", "random(shape, dtype)", "rand(shape, dtype=dtype)"),
    (
        "normal",
        FLOATS,
        "0, 1, shape, dtype=dtype",
        "standard_normal(shape, dtype)",
        "randn(shape, dtype=dtype)",
    ),
    (
        "randint",
        INTEGERS,
        "0, 99, shape, dtype=dtype",
        "integers(0, 99, shape, dtype)",
        "randint(99, shape, dtype=dtype)",
    ),
    ("bernoulli", ONCE, "0.3, shape", "random(shape, dtype) < 0.3", "rand(shape) < 0.3"),
    ("exponential", ONCE, "1, shape", "standard_exponential(shape, dtype)", "empty(shape).exponential_()"),
    ("gumbel", ONCE, "shape", "gumbel(size=shape)", "empty(shape).exponential_().log_().neg_()"),
    ("categorical", FLOATS, "x", "gumbel(x).argmax(-1)", "multinomial(x.softmax(-1), 1)"),
]:
    add(name, dtypes, f"xp.random.{name}({ours})", f"generator.{in_numpy}", f"xp.{in_torch}", compared=False)

# In and out
add("asarray", ONCE, "xp.asarray(host)", "xp.array(host)", "xp.tensor(host)")
add("asarray of lists", ONCE, "xp.asarray(lists)", "xp.array(lists, dtype)", "xp.tensor(lists)")
add("from_dlpack", ONCE, "xp.from_dlpack(host, copy=False)", view=True)
add("read", ("float32", "int32"), "numpy.array(x, order='C')", SAME, "x.numpy().copy()")
add("tolist", ANY, "x.tolist()")
add("item", ANY, "x[1, 1].item()", view=True)
add("save npy", ("float32", "int32"), "xp.save(npy, x)", SAME, None, compared=False)
add("load npy", ("float32", "int32"), "xp.load(npy, copy=True)['arr_0']", "xp.load(npy)", None)
add(
    "save safetensors",
    ANY,
    "xp.save(weights, {'x': x})",
    None,
    "safetensors.save_file({'x': x.contiguous()}, weights)",
    compared=False,
)
add("load safetensors", ANY, "xp.load(weights, copy=False)['x']", None, "safetensors.load_file(weights)['x']")
