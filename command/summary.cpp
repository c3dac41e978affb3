#include "summary.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include <fmt/ranges.h>
#include <tarry/creation.h>
#include <tarry/format.h>

#include "model_call.h"

namespace tarry::command {
namespace {

constexpr std::int64_t kMostListed = 8;

template <class Number>
std::string text_of(Number number) {
  if constexpr (std::is_floating_point_v<Number>) return fmt::format("{:.5g}", number);
  return fmt::to_string(number);
}

Shape index_at(std::int64_t place, Shape shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis)
    place /= std::exchange(shape[axis], place % shape[axis]);
  return shape;
}

template <class Number>
std::string summary_as(const Tensor& tensor) {
  const std::vector<Number> numbers =
      astype(tensor, dtype_of<Number>, unplaced()).template to_vector<Number>(unplaced());
  if (std::ssize(numbers) <= kMostListed) {
    std::vector<std::string> texts;
    for (const Number number : numbers) texts.push_back(text_of(number));
    return fmt::format("[{}]", fmt::join(texts, ", "));
  }

  const Number* least = nullptr;
  const Number* most = nullptr;
  double sum = 0;
  std::int64_t nans = 0;
  for (const Number& number : numbers) {
    if (std::isnan(number)) {
      ++nans;
      continue;
    }
    if (least == nullptr || number < *least) least = &number;
    if (most == nullptr || number > *most) most = &number;
    sum += static_cast<double>(number);
  }
  if (least == nullptr) return "all NaN";
  const std::string nan_text = nans > 0 ? fmt::format(", and {} NaN", nans) : "";
  if (*least == *most) return fmt::format("all {}{}", text_of(*least), nan_text);
  return fmt::format("mean {}, min {}, max {} at {}{}",
                     text_of(sum / static_cast<double>(std::ssize(numbers) - nans)), text_of(*least),
                     text_of(*most), index_at(most - numbers.data(), tensor.shape()), nan_text);
}

}  // namespace

std::string summary_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::Float64) return summary_as<double>(tensor);
  if (tensor.dtype() == DType::UInt64) return summary_as<std::uint64_t>(tensor);
  return is_float(tensor.dtype()) ? summary_as<float>(tensor) : summary_as<std::int64_t>(tensor);
}

}  // namespace tarry::command
