// Pack and Unpack. A row of small codes is cut into groups. Each group is one number, whose digits are its
// codes, and those numbers lie end to end in a stream of bits, lowest first.

#include <bit>

#include "graph/rounding.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/indexing.h"

namespace tarry::onnx {
namespace {

constexpr std::int64_t kMostCodeBits = 8;

struct Grouping {
  explicit Grouping(const Attributes& attributes) {
    if (attributes.has("bits")) {
      if (attributes.has("radix") || attributes.has("group_size"))
        reject(ErrorKind::Value, "it takes either bits, or radix and group_size");
      const std::int64_t code_bits = attributes.integer("bits");
      if (code_bits < 1 || code_bits > kMostCodeBits)
        reject(ErrorKind::Value, "bits must be from 1 to {}, not {}", kMostCodeBits, code_bits);
      radix = std::int64_t{1} << code_bits;
    } else {
      radix = attributes.integer("radix");
      size = attributes.integer("group_size");
    }
    if (radix < 2 || radix > 1 << kMostCodeBits)
      reject(ErrorKind::Value, "radix must be from 2 to {}, not {}", 1 << kMostCodeBits, radix);
    require_at_least(size, 1, "group_size");
    std::int64_t numbers = 1;
    for (std::int64_t digit = 0; digit < size; ++digit) {
      if (__builtin_mul_overflow(numbers, radix, &numbers))
        reject(ErrorKind::Value, "{} digits of radix {} do not fit in int64", size, radix);
    }
    bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(numbers - 1)));
  }

  std::int64_t groups(std::int64_t codes) const { return divide_up(codes, size); }
  std::int64_t words(std::int64_t codes, DType word) const {
    return divide_up(groups(codes) * bits, bit_width(word));
  }
  /// What each digit of a group is worth.
  Tensor place_values(Device device) const { return pow(radix, primitive::iota(size, device)); }

  std::int64_t radix = 0;
  std::int64_t size = 1;
  int bits = 0;  ///< Of a group.
};

void require_word(DType dtype) {
  if (dtype != DType::UInt8 && dtype != DType::UInt32)
    reject(ErrorKind::Type, "its words must be uint8 or uint32, not {}", dtype);
}

/// Reads each row of `from`-bit fields as `count` fields of `to` bits. Bits past a row's end are 0.
Tensor recut(const Tensor& fields, int from, int to, std::int64_t count) {
  const std::int64_t overlapping = to / from + 2;
  const Tensor padded = pad(fields, {{0, overlapping}});
  const Tensor starts = add_dims(primitive::iota(count, fields.device()), 0, 1) * to;
  const Tensor sources = quotient(starts, from) + primitive::iota(overlapping, fields.device());
  const Tensor shifts = sources * from - starts;
  const Tensor parts = take(padded, sources, 1);
  return sum(parts << maximum(shifts, 0) >> maximum(-shifts, 0), 2) & (~std::uint64_t{0} >> (64 - to));
}

/// Applies `function` to an int64 matrix of the rows along the node's axis. It may change their length.
Tensor along_rows(const Invocation& node, DType dtype, const auto& function) {
  const Tensor x = node.tensor(0);
  const int dim = dim_of(node.attributes.integer("axis", -1), x.shape());
  const Tensor moved = moveaxis(x, dim, -1);
  const std::int64_t rows = count_over(moved.shape(), DimSet::below(x.ndim() - 1));
  const Tensor result = function(astype(reshape(moved, {rows, x.shape(dim)}), DType::Int64));
  Shape shape = moved.shape();
  shape[x.ndim() - 1] = result.shape(1);
  return moveaxis(reshape(astype(result, dtype), shape), -1, dim);
}

Outputs pack(Invocation& node) {
  const Grouping grouping(node.attributes);
  const DType word = node.attributes.dtype("output_type", DType::UInt8);
  require_word(word);
  if (const DType dtype = node.tensor(0).dtype(); dtype != DType::UInt8)
    reject(ErrorKind::Type, "its codes must be uint8, not {}", dtype);
  return along_rows(node, word, [&](const Tensor& codes) {
    const std::int64_t count = codes.shape(1);
    const std::int64_t groups = grouping.groups(count);
    const Tensor digits =
        split_dim(pad(codes, {{0, groups * grouping.size - count}}), 1, groups, grouping.size);
    const Tensor numbers = sum(digits * grouping.place_values(codes.device()), 2);
    return recut(numbers, grouping.bits, bit_width(word), grouping.words(count, word));
  });
}

Outputs unpack(Invocation& node) {
  const Grouping grouping(node.attributes);
  const DType word = node.tensor(0).dtype();
  require_word(word);
  const std::int64_t count = node.number(1).to_int64();
  require_at_least(count, 0, "count");
  check_shape({count});
  return along_rows(node, DType::UInt8, [&](const Tensor& words) {
    if (const std::int64_t needed = grouping.words(count, word); words.shape(1) != needed)
      reject(ErrorKind::Value, "{} codes take {} words, not {}", count, needed, words.shape(1));
    const Tensor numbers = recut(words, bit_width(word), grouping.bits, grouping.groups(count));
    const Tensor digits =
        quotient(add_dims(numbers, 0, 1), grouping.place_values(words.device())) % grouping.radix;
    return range_of(flatten(digits, 1), 1, 0, count);
  });
}

}  // namespace

std::span<const Operator> packing_operators() {
  static constexpr Operator kRows[] = {
      {"Pack", pack},
      {"Unpack", unpack},
  };
  return kRows;
}

}  // namespace tarry::onnx
