#include "seeded_input.h"

#include <stdexcept>

#include <fmt/core.h>
#include <tarry/creation.h>
#include <tarry/elementwise.h>
#include <tarry/random.h>
#include <tarry/shaping.h>

#include "model_call.h"
#include "output.h"

namespace tarry::command {
namespace {

/// An input with no more is a setting, such as a speed or a count, for which 1 is safest.
constexpr std::int64_t kMostSettings = 4;

/// In any dtype.
Tensor seeded_values(const std::string& name, const Shape& shape, DType dtype, InputShapes& shapes) {
  const CallSite site = unplaced();
  const Device device = default_device();
  const auto all = [&](Scalar value) { return full(shape, value, {}, device, site); };

  if (mentions(name, {"mask"})) return all(1);
  if (mentions(name, {"use_cache"})) return all(shapes.cached_tokens() > 0);
  if (is_integer(dtype)) {
    if (mentions(name, {"token_type", "segment"})) return all(0);
    if (mentions(name, {"position"}) && shape.rank() > 0) {
      const Tensor steps = arange(shape.back(), {}, 1, {}, device, site);
      return broadcast_to(add(steps, shapes.cached_tokens(), site), shape, site);
    }
    if (mentions(name, {"len"}) && shape.rank() <= 1 && shapes.new_tokens() > 0)
      return all(shapes.new_tokens());
  }
  if (shape.rank() == 0 || (shape.rank() == 1 && shape[0] <= kMostSettings)) return all(1);
  if (is_float(dtype)) return random::normal(0, 1, shape, {}, site);
  // Bytes are pixels. Other integers may be indices, into a table of any size.
  return random::randint(0, dtype == DType::UInt8 ? 256 : 2, shape, {}, site);
}

}  // namespace

Tensor seeded_input(const onnx::Port& port, InputShapes& shapes) {
  if (!port.dtype) {
    throw std::invalid_argument(
        fmt::format("the model declares no type for input {}; give it --input", shown(port.name)));
  }
  const Tensor values = seeded_values(port.name, shapes.shape_of(port), *port.dtype, shapes);
  return contiguous(astype(values, *port.dtype, unplaced()), unplaced());
}

}  // namespace tarry::command
