#include <tarry/tarry.h>

#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

void check_like_host(const Tensor& x, const std::function<Tensor(const Tensor&)>& order) {
  CHECK((values(order(x)) == values(order(x.to_device(Device::cpu())))));
}

TEST_CASE("the device sorts the hard cases of every dtype as the host does") {
  for (const DType dtype : kAllDTypes) {
    for (const bool descending : {false, true}) {
      INFO(to_string(dtype) << (descending ? " descending" : ""));
      check_like_host(stored(tile(special_values(dtype), {3})),
                      [&](const Tensor& x) { return argsort(x, -1, descending); });
    }
  }
}

TEST_CASE("sorts are stable within a block and across merges") {
  for (const Shape& shape : {Shape{5, 1}, Shape{700, 3}, Shape{3, 1024}, Shape{2, 1025}, Shape{2, 5000}}) {
    INFO(to_string(shape));
    const Tensor x = sample(shape, DType::Int16, {.low = -40, .high = 40});
    check_like_host(x, [](const Tensor& rows) { return argsort(rows); });
    for (const std::int64_t k : {1, 50, 1025, 3000}) {
      if (k <= shape.back()) check_like_host(x, [&](const Tensor& rows) { return topk(rows, k).indices; });
    }
  }
}

}  // namespace
}  // namespace tarry::testing
