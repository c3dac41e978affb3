// com.microsoft's operators on weights of 2, 4 or 8 bits, which have a scale for each block.

#include <algorithm>
#include <bit>

#include "graph/rounding.h"
#include "onnx/operators/operator.h"
#include "onnx/operators/quantization.h"
#include "ops/composing.h"
#include "ops/quantized.h"
#include "ops/spare_dims.h"
#include "tarry/indexing.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

int bits_of(const Invocation& node) {
  const std::int64_t bits = node.attributes.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    reject(ErrorKind::Value, "its bits must be 2, 4 or 8, not {}", bits);
  return static_cast<int>(bits);
}

/// The zero point of unsigned quants that have none of their own.
int midpoint(int bits) { return 1 << (bits - 1); }

/// Gives each quant along the last axis a byte of its own. The first is in the low bits.
Tensor unpack_bits(const Tensor& bytes, int bits) {
  if (bytes.dtype() != DType::UInt8)
    reject(ErrorKind::Type, "packed quants are uint8, not {}", bytes.dtype());
  if (bits == 8) return bytes;
  const Tensor shifts = astype(primitive::iota(8 / bits, bytes.device()) * bits, DType::UInt8);
  return flatten((add_dims(bytes, 0, 1) >> shifts) & ((1 << bits) - 1), -2, -1);
}

/// The weight of a MatMulNBits: a row of blocks for each output.
class BlockWeight {
 public:
  explicit BlockWeight(const Invocation& node)
      : bits(bits_of(node)),
        outputs(node.attributes.integer("N")),
        inputs(node.attributes.integer("K")),
        block_size(node.attributes.integer("block_size")),
        node_(node) {
    if (block_size < 16 || !std::has_single_bit(static_cast<std::uint64_t>(block_size)))
      reject(ErrorKind::Value, "its block_size must be a power of 2 from 16 up, not {}", block_size);
    require_at_least(inputs, 1, "K");
    require_at_least(outputs, 1, "N");
    check_shape({outputs, add_sizes(inputs, block_size)});
    blocks = divide_up(inputs, block_size);
  }

  /// `[outputs, blocks * block_size]`, less the midpoint.
  Tensor centred_quants() const {
    const Tensor quants = unpack_bits(matrix(1, blocks * block_size / 8 * bits, "B"), bits);
    return bitcast(quants - midpoint(bits), DType::Int8);
  }
  /// `[outputs, blocks]`.
  Tensor scales() const {
    require_float(node_.tensor(2).dtype());
    return matrix(2, blocks, "scales");
  }
  /// `[outputs, blocks]`, less the midpoint, as float32. Undefined if the node has none.
  Tensor centred_zero_points() const {
    if (!node_.has(3)) return {};
    const Tensor points =
        is_float(node_.tensor(3).dtype())
            ? matrix(3, blocks, "zero_points")
            : range_of(unpack_bits(matrix(3, divide_up(blocks * bits, 8), "zero_points"), bits), 1, 0,
                       blocks);
    return astype(points, DType::Float32) - midpoint(bits);
  }

  int bits;
  std::int64_t outputs;
  std::int64_t inputs;
  std::int64_t block_size;
  std::int64_t blocks = 0;

 private:
  Tensor matrix(int input, std::int64_t columns, const char* name) const {
    const Tensor x = node_.tensor(input);
    const Shape shape{outputs, columns};
    if (x.size() != shape.elements())
      reject(ErrorKind::Value, "its {} has the shape {}, and must have the elements of {}", name, x.shape(),
             shape);
    return x.shape() == shape ? x : reshape(x, shape);
  }

  const Invocation& node_;
};

/// A weight in a block format that has microkernels. Its scales keep their dtype.
struct Repacked {
  QuantizedTensor blocks;
  Tensor offsets;  ///< Undefined unless the zero points are constants.
};

/// The formats have no zero points. This is what one takes from each value of its block, if there are any.
Tensor offsets_of(const BlockWeight& weight) {
  const Tensor zero_points = weight.centred_zero_points();
  return zero_points.defined() ? zero_points * weight.scales() : Tensor();
}

Prepared repack(Invocation& node) {
  const BlockWeight weight(node);
  if (!node.has(1) || !node.has(2) || node.has(4) || weight.block_size < kBlockValues) return {};
  const Tensor quants = weight.centred_quants();
  const Repacked repacked{from_quants(quants, repeat(weight.scales(), weight.block_size / kBlockValues, 1),
                                      weight.bits == 8 ? BlockFormat::Q8_0 : BlockFormat::Q4_0),
                          offsets_of(weight)};
  eval(repacked.blocks.codes(), repacked.blocks.scales());
  if (repacked.offsets.defined()) eval(repacked.offsets);
  return {repacked, {1}};
}

/// As Q8_0, but with float32 scales, which have the activations' whole range.
QuantizedTensor in_8_bits(const Tensor& x) {
  const Tensor blocks = split_dim(x, x.ndim() - 1, x.shape(-1) / kBlockValues, kBlockValues);
  const auto [quants, scales] = quantize_symmetrically(blocks, last_dims(blocks, 1));
  return from_quants(flatten(quants, -2, -1), squeeze(scales, -1), BlockFormat::Q8_0);
}

/// Whether the file lets the activations be rounded to 8 bits. No gradient would pass through that.
bool takes_8_bits(const Invocation& node, const Tensor& x) {
  constexpr std::int64_t kInt8Level = 4;
  return node.attributes.integer("accuracy_level", 0) == kInt8Level && !tracks(x) &&
         has_spare_dims(x.ndim(), 3);
}

/// `x` is float32, and so is the result.
Tensor times_repacked(const Invocation& node, const Tensor& x, const BlockWeight& weight,
                      const Repacked& repacked) {
  if (node.has(4)) reject(ErrorKind::Value, "its g_idx must be a constant if its weight is");
  const std::int64_t padding = weight.blocks * weight.block_size - weight.inputs;
  const Tensor whole_blocks = padding > 0 ? pad(x, {{.after = padding}}) : x;
  Tensor y = takes_8_bits(node, x) ? nn::linear(in_8_bits(whole_blocks), repacked.blocks)
                                   : nn::linear(whole_blocks, repacked.blocks);
  if (!node.has(3)) return y;
  const Tensor block_sums = sum(split_dim(whole_blocks, x.ndim() - 1, weight.blocks, weight.block_size), -1);
  return y - nn::linear(block_sums, repacked.offsets.defined() ? repacked.offsets : offsets_of(weight));
}

/// The same for a weight that is decoded at each run.
Tensor times_decoded(const Invocation& node, const Tensor& x, const BlockWeight& weight) {
  const auto for_each_input = [&](const Tensor& by_block) {
    if (!by_block.defined()) return by_block;
    if (!node.has(4)) return range_of(repeat(by_block, weight.block_size, 1), 1, 0, weight.inputs);
    require_rank(node.tensor(4), 1, "g_idx");
    require_at_least(node.tensor(4).size(), weight.inputs, "the length of g_idx");
    return take(by_block, from_start_only(range_of(node.tensor(4), 0, 0, weight.inputs)), 1);
  };
  const Tensor quants = range_of(weight.centred_quants(), 1, 0, weight.inputs);
  const Tensor scales = for_each_input(weight.scales());
  return nn::linear(x, dequantize_linear(quants, scales, for_each_input(weight.centred_zero_points())));
}

Outputs matmul_n_bits(Invocation& node) {
  const BlockWeight weight(node);
  const Tensor given = node.tensor(0);
  require_float(given.dtype());
  if (given.ndim() == 0 || given.shape(-1) != weight.inputs)
    reject(ErrorKind::Value, "an input of shape {} does not fit a K of {}", given.shape(), weight.inputs);
  const Tensor x = astype(given, DType::Float32);
  const auto* const repacked = node.prepared<Repacked>();
  const Tensor y =
      repacked != nullptr ? times_repacked(node, x, weight, *repacked) : times_decoded(node, x, weight);
  return narrow(node.has(5) ? y + broadcast_to(node.tensor(5), {weight.outputs}) : y, given);
}

Outputs gather_block_quantized(Invocation& node) {
  const Tensor data = node.tensor(0);
  const Tensor indices = node.tensor(1);
  const Tensor scales = node.tensor(2);
  require_integer(indices, "the indices");
  require_float(scales.dtype());
  require_rank(scales, data.ndim(), "the scales");
  const int gathered = dim_of(node.attributes.integer("gather_axis", 0), data.shape());
  const int blocked = dim_of(node.attributes.integer("quantize_axis", 1), data.shape());
  const int last = data.ndim() - 1;
  const bool is_bytes = data.dtype() == DType::UInt8;
  const int bits = is_bytes ? bits_of(node) : 8;
  if (bits < 8 && gathered == last)
    reject(ErrorKind::Value, "it cannot gather along the axis that is packed");

  Shape shape = data.shape();
  shape[last] *= 8 / bits;
  const std::int64_t given = node.attributes.integer("block_size", 128);
  require_at_least(given, 0, "block_size");
  const std::int64_t whole = std::max<std::int64_t>(shape[blocked], 1);
  const std::int64_t block_size = given == 0 ? whole : std::min(given, whole);
  Shape blocks = shape;
  blocks[blocked] = divide_up(shape[blocked], block_size);

  // An index out of range gives zeros.
  const std::int64_t size = shape[gathered];
  const Tensor flat = astype(flatten(indices), DType::Int64);
  const Tensor from_start = where(flat < 0, flat + size, flat);
  const Tensor places = clip(from_start, 0, std::max<std::int64_t>(size - 1, 0));
  const auto rows_of = [&](const Tensor& x, const Tensor& rows) { return take(x, rows, gathered); };
  const Tensor quants = is_bytes ? unpack_bits(rows_of(data, places), bits) : rows_of(data, places);
  const auto for_each_quant = [&](const Tensor& by_block) {
    const Tensor all = broadcast_to(by_block, blocks);
    if (gathered == blocked) return rows_of(all, quotient(places, block_size));
    return spread(rows_of(all, places), quants.shape(), blocked, block_size);
  };

  Tensor zero_points;
  if (node.has(3)) {
    zero_points = node.tensor(3);
    require_rank(zero_points, data.ndim(), "the zero points");
    zero_points =
        for_each_quant(is_bytes ? slice(unpack_bits(zero_points, bits), last, 0, blocks[last]) : zero_points);
  } else if (is_bytes) {
    zero_points = full({}, midpoint(bits), DType::Float32, node.device());
  }
  const Tensor values = dequantize_linear(quants, for_each_quant(scales), zero_points);
  const Tensor found = where(add_dims(places == from_start, 0, last - gathered), values, 0);
  return primitive::reshape(narrow(found, scales), shape_of_take(shape, indices.shape(), gathered));
}

std::string lacking_option(const Outline& node) {
  return node.attributes.flag("weight_prepacked") ? "weight_prepacked" : "";
}

}  // namespace

std::span<const Operator> block_quantized_operators() {
  static constexpr Operator kRows[] = {
      {"GatherBlockQuantized", gather_block_quantized, kMicrosoft},
      {.name = "MatMulNBits",
       .run = matmul_n_bits,
       .domain = kMicrosoft,
       .prepare = repack,
       .lacks = lacking_option},
  };
  return kRows;
}

}  // namespace tarry::onnx
