#include "kernels/true_places.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tarry {
namespace {

/// A bit for each of up to 64 bools.
std::uint64_t bits_of(const std::byte* bools, std::int64_t count) {
  std::array<std::uint64_t, 8> words{};
  count == 64 ? std::memcpy(words.data(), bools, 64) : std::memcpy(words.data(), bools, count);
  std::uint64_t bits = 0;
  // The product moves the low bit of each byte to the top one.
  for (int word = 0; word < 8; ++word) bits |= (words[word] * 0x0102040810204080) >> 56 << (8 * word);
  return bits;
}

class TruePlaces final : public ExternFunction {
 public:
  TruePlaces() : ExternFunction("true_places") {}

  void run(Executor& executor, const ExternArguments& call) const override {
    if (executor.device() != Device::cpu()) throw Error(ErrorKind::Device, "this search is for the CPU");
    const DenseTensor& mask = call.operands[0];
    const DenseTensor& result = call.results[0];
    const std::int64_t size = mask.shape.elements();
    auto* next = reinterpret_cast<std::int64_t*>(result.data);
    auto* const end = next + result.shape.elements();
    for (std::int64_t first = 0; first < size; first += 64) {
      std::uint64_t bits = bits_of(mask.data + first, std::min<std::int64_t>(64, size - first));
      for (; bits != 0 && next < end; bits &= bits - 1) *next++ = first + std::countr_zero(bits);
    }
    std::fill(next, end, 0);  // Borrowed memory may have changed since it was counted.
  }

  bool accepts(const ExternArguments& call) const override {
    return call.operands.size() == 1 && call.results.size() == 1 && call.operands[0].dtype == DType::Bool &&
           call.results[0].dtype == DType::Int64;
  }
};

}  // namespace

const ExternFunction& true_places_function() {
  static const TruePlaces function;
  return function;
}

}  // namespace tarry
