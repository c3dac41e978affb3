#include "tests/support/samples.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "graph/dtype_traits.h"
#include "streams/storage.h"

namespace tarry::testing {

std::uint64_t Dice::roll() {
  std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
  mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
  mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
  return mixed ^ mixed >> 31;
}

Tensor from_bits(std::span<const std::uint64_t> bits, const Shape& shape, DType dtype) {
  const std::size_t width = size_of(dtype);
  std::vector<std::byte> bytes(bits.size() * width);
  for (std::size_t place = 0; place < bits.size(); ++place)
    std::memcpy(&bytes[place * width], &bits[place], width);
  return from_host(bytes, shape, dtype, default_device(), CallSite());
}

Tensor sample(const Shape& shape, DType dtype, Spread spread, std::source_location where) {
  if (dtype == DType::Bool) spread = {0, 1, spread.seed};
  if (is_unsigned(dtype)) spread.low = std::max(spread.low, 0.0);
  const bool whole = spread.whole || !is_float(dtype);
  Dice dice(Dice(spread.seed).roll() + std::uint64_t{where.line()} * 1000 + where.column());
  std::vector<std::uint64_t> bits(shape.elements());
  for (std::uint64_t& element : bits) {
    const double value = spread.low + dice.fraction() * (spread.high - spread.low + (whole ? 1 : 0));
    element = Scalar(whole ? std::floor(value) : value).bits_as(dtype);
  }
  return from_bits(bits, shape, dtype);
}

Tensor special_values(DType dtype) {
  const auto of = [&](Scalar value) { return value.bits_as(dtype); };
  const std::uint64_t top = of(highest(dtype));
  std::vector<std::uint64_t> bits{0, 1};
  if (is_integer(dtype)) {
    bits.insert(bits.end(), {2, 3, 7, of(bit_width(dtype) - 1), of(bit_width(dtype)), of(-1), of(-2), of(-9),
                             top - 1, top, top / 2 + 1, of(lowest(dtype)), of(lowest(dtype)) + 1});
  } else if (is_float(dtype)) {
    // The largest finite value lies just below infinity, and the least normal one is the exponent's last bit.
    bits.insert(bits.end(),
                {top, top - 1, top & -top, of(0.5), of(1), of(1.5), of(2.5), of(3), of(100), of(1.0 / 3)});
    for (std::size_t place = 0, positives = bits.size(); place < positives; ++place)
      bits.push_back(bits[place] | of(-0.0));
    bits.push_back(of(NAN));
  }
  return from_bits(bits, {std::ssize(bits)}, dtype);
}

}  // namespace tarry::testing
