#include "onnx/weight_panels.h"

#include <algorithm>
#include <vector>

#include "graph/rounding.h"
#include "io/file.h"
#include "kernels/backend.h"
#include "onnx/tuning.h"
#include "ops/composing.h"
#include "runtime/thread_pool.h"
#include "tarry/memory.h"

namespace tarry::onnx {
namespace {

std::int64_t panel_columns(Device device) { return backend_for(device).target().panel_columns; }

int panel_group(const Tensor& weight) {
  const DType left = weight.dtype() == DType::Int8 ? DType::UInt8 : weight.dtype();
  return backend_for(weight.device()).target().panel_group(left, weight.dtype());
}

/// The offset of each step of K, from the first element of its column.
std::vector<std::int64_t> k_offsets(const MemoryView& weight, const Shape& order) {
  std::vector<std::int64_t> offsets{0};
  for (int place = 1; place < order.rank(); ++place) {
    const int dim = static_cast<int>(order[place]);
    std::vector<std::int64_t> finer;
    finer.reserve(offsets.size() * weight.shape[dim]);
    for (const std::int64_t outer : offsets) {
      for (std::int64_t index = 0; index < weight.shape[dim]; ++index)
        finer.push_back(outer + index * weight.strides[dim]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

/// The host does this, since a kernel for each kind of weight would take longer to compile than this to run.
template <class Element>
void fill_panels(const MemoryView& weight, const Shape& order, std::int64_t width, int group,
                 std::byte* panels) {
  const std::int64_t columns = weight.shape[static_cast<int>(order[0])];
  const std::int64_t step = weight.strides[static_cast<int>(order[0])];
  const std::vector<std::int64_t> offsets = k_offsets(weight, order);
  const std::int64_t k = std::ssize(offsets);
  const std::int64_t k_blocks = divide_up(k, kRearrangedSteps);
  const std::int64_t panel_count = divide_up(columns, width);
  parallel_for(k_blocks * panel_count, [&](std::int64_t task, int /*thread*/) {
    // Consecutive tasks follow the source's memory.
    const std::int64_t first = (step == 1 ? task % panel_count : task / k_blocks) * width;
    const std::int64_t from_k = (step == 1 ? task / panel_count : task % k_blocks) * kRearrangedSteps;
    const std::int64_t to_k = std::min(k, from_k + kRearrangedSteps);
    const std::int64_t count = std::min(width, columns - first);
    const Element* const from = static_cast<const Element*>(weight.data) + first * step;
    Element* const to = reinterpret_cast<Element*>(panels) + first * k;
    if (count < width) std::fill(to + from_k * width, to + to_k * width, Element());
    if (step == 1 && group == 1) {
      for (std::int64_t row = from_k; row < to_k; ++row)
        std::copy_n(from + offsets[row], count, to + row * width);
      return;
    }
    const std::int64_t in_group = group - 1;
    for (std::int64_t column = 0; column < count; ++column) {
      for (std::int64_t row = from_k; row < to_k; ++row)
        to[(row & ~in_group) * width + column * group + (row & in_group)] =
            from[column * step + offsets[row]];
    }
  });
}

}  // namespace

bool WeightPanels::suits(const Tensor& weight, const Shape& order) {
  const std::int64_t width = panel_columns(weight.device());
  const int group = panel_group(weight);
  if (group == 0 || weight.ndim() != order.rank()) return false;
  const std::int64_t innermost = weight.shape(static_cast<int>(order.back()));
  return (group == 1 || (innermost > group && innermost % group == 0)) &&
         weight.size() >= kLeastPanelledElements && weight.shape(static_cast<int>(order[0])) > width;
}

WeightPanels::WeightPanels(const Tensor& weight, const Shape& order, const FileUse& use)
    : shape_(weight.shape()), order_(order) {
  const std::int64_t width = panel_columns(weight.device());
  Shape stored;
  for (const std::int64_t dim : order) stored.push_back(shape_[static_cast<int>(dim)]);
  stored[0] = divide_up(stored[0], width);
  const int group = panel_group(weight);
  stored[stored.rank() - 1] /= group;
  stored.push_back(width);
  if (group > 1) stored.push_back(group);
  const int size = size_of(weight.dtype());
  const auto fill = size == 4   ? fill_panels<float>
                    : size == 2 ? fill_panels<std::uint16_t>
                                : fill_panels<std::int8_t>;
  const ExportedMemory source = export_read_only(weight, use.site);
  panels_ = use.filled_tensor(stored, weight.dtype(), weight.device(), [&](std::span<std::byte> bytes) {
    fill(source, order, width, group, bytes.data());
  });
}

Tensor WeightPanels::tensor() const {
  Shape dims;  // Of the panels, in the weight's order.
  for (int dim = 0; dim < shape_.rank(); ++dim) {
    dims.push_back(std::ranges::find(order_, dim) - order_.begin());
    if (dim == order_[0]) dims.push_back(order_.rank());
    if (dim == order_.back() && panels_.ndim() > order_.rank() + 1) dims.push_back(order_.rank() + 1);
  }
  const int columns = static_cast<int>(order_[0]);
  Shape whole = shape_;
  whole[columns] = panels_.shape(0) * panels_.shape(order_.rank());
  return range_of(reshape(arrange(panels_, dims), whole), columns, 0, shape_[columns]);
}

}  // namespace tarry::onnx
