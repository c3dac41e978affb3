#include "precision.h"

namespace tarry::python {

std::optional<DType> convert_together(std::span<Argument* const> arguments, Integers integers) {
  const auto is_plain = [](const Argument* each) { return each != nullptr && each->plain != nullptr; };
  if (std::ranges::none_of(arguments, is_plain)) return std::nullopt;

  Neighbours neighbours;
  for (const Argument* each : arguments) {
    if (each != nullptr && each->value.tensor.defined()) neighbours.add(each->value.tensor);
  }
  if (integers == Integers::Stay) neighbours.integer.reset();
  std::optional<DType> narrow;
  if (neighbours.real && size_of(*neighbours.real) == 2)
    narrow = std::exchange(neighbours.real, DType::Float32);

  const CallSite site = here().named("asarray");
  bool widened = false;
  for (Argument* each : arguments) {
    if (!is_plain(each)) continue;
    Tensor& tensor = each->value.tensor;
    tensor = import_array(each->plain, {.beside = neighbours}, site);
    if (narrow && integers == Integers::Follow && is_integer(tensor.dtype()))
      tensor = astype(tensor, DType::Float32, site);
    widened |= is_float(tensor.dtype());
  }
  return widened ? narrow : std::nullopt;
}

}  // namespace tarry::python
