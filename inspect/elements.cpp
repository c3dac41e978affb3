#include "inspect/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "graph/fail.h"
#include "inspect/wording.h"

namespace tarry::inspect {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// A value that is all but zero is what is left of larger terms, and carries their rounding.
constexpr double kLeastMagnitude = 0.01;

template <class Word>
bool has_word_with(const std::vector<std::byte>& bytes, std::uint64_t mask) {
  bool found = false;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, &bytes[at], sizeof(Word));
    found |= (word & mask) == mask;
  }
  return found;
}

}  // namespace

std::uint64_t Elements::bits(std::int64_t index) const {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * size_of(dtype)], size_of(dtype));
  return bits;
}

double Elements::number(std::int64_t index) const {
  return Scalar::from_bits(bits(index), dtype).to_double();
}
std::string Elements::text(std::int64_t index) const { return number_text(bits(index), dtype); }

Shape Elements::position(std::int64_t index) const {
  Shape position = shape;
  for (int dim = shape.rank() - 1; dim >= 0; index /= shape[dim--]) position[dim] = index % shape[dim];
  return position;
}

std::int64_t Elements::index_of(const Shape& position) const {
  std::int64_t index = 0;
  for (int dim = 0; dim < shape.rank(); ++dim)
    index = index * shape[dim] + position[position.rank() - shape.rank() + dim] % shape[dim];
  return index;
}

bool Elements::is_finite() const {
  if (!is_float(dtype)) return true;
  const std::uint64_t exponent = Scalar(kInfinity).bits_as(dtype);
  return !(size_of(dtype) == 2   ? has_word_with<std::uint16_t>(bytes, exponent)
           : size_of(dtype) == 4 ? has_word_with<std::uint32_t>(bytes, exponent)
                                 : has_word_with<std::uint64_t>(bytes, exponent));
}

void Elements::move_back_from_last(int dim) {
  const std::vector<std::byte> given = bytes;
  std::int64_t inner = 1;
  for (int later = dim + 1; later < shape.rank(); ++later) inner *= shape[later];
  const std::int64_t size = shape[dim];
  for (std::int64_t index = 0, count = shape.elements(); index < count; ++index) {
    const std::int64_t from = (index / inner / size * inner + index % inner) * size + index / inner % size;
    std::memcpy(&bytes[index * size_of(dtype)], &given[from * size_of(dtype)], size_of(dtype));
  }
}

Difference::Difference(const Elements& fused, const Elements& unfused) {
  if (fused.bytes == unfused.bytes) return;
  double magnitude = kLeastMagnitude;
  double widest = -1;
  std::int64_t worst = -1;
  for (std::int64_t index = 0, count = fused.shape.elements(); index < count; ++index) {
    const double reference = unfused.number(index);
    if (std::isfinite(reference)) magnitude = std::max(magnitude, std::abs(reference));
    if (fused.bits(index) == unfused.bits(index)) continue;
    const double value = fused.number(index);
    if (std::isnan(value) && std::isnan(reference)) continue;
    const bool is_measurable = is_float(fused.dtype) && std::isfinite(value) && std::isfinite(reference);
    const double gap = is_measurable ? std::abs(value - reference) : kInfinity;
    if (gap > widest) worst = index;
    widest = std::max(widest, gap);
  }
  if (worst < 0) return;
  error = widest / magnitude;
  text = fmt::format("{} fused and {} unfused, at {} of {}{}", fused.text(worst), unfused.text(worst),
                     fused.position(worst), fused.dtype, fused.shape);
}

double tolerance_for(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 4e-2;
    case DType::Float16: return 5e-3;
    case DType::Float32: return 1e-4;
    case DType::Float64: return 1e-10;
    default: return 0;
  }
}

}  // namespace tarry::inspect
