#include "kernels/sort.h"

#include <algorithm>

#include "kernels/cuda/launch/sort.h"

namespace tarry {
namespace {

class Sort final : public ExternFunction {
 public:
  Sort() : ExternFunction("sort") {}

  void run(Executor& executor, const ExternArguments& call) const override {
    const SortOptions options = SortOptions::from(call.attributes);
    const DenseTensor& rows = call.operands[0];
    switch (executor.device().kind) {
      case DeviceKind::Cpu: {
        const bool wants_values = options.values && (call.results.front().is_read || !options.indices);
        return sort_on_host(rows, wants_values ? &call.results.front() : nullptr,
                            options.indices ? &call.results.back() : nullptr, options.descending);
      }
      case DeviceKind::Cuda:
        if (options.values) throw Error(ErrorKind::Device, "this sort is for the CPU");
        return cuda::sort_on_device(executor, rows, call.results[0], options.descending);
    }
  }

  bool accepts(const ExternArguments& call) const override {
    const SortOptions options = SortOptions::from(call.attributes);
    const int result_count = (options.values ? 1 : 0) + (options.indices ? 1 : 0);
    if (call.operands.size() != 1 || result_count == 0 || std::ssize(call.results) != result_count)
      return false;
    const DenseTensor& rows = call.operands[0];
    const DenseTensor& first = call.results.front();
    const DenseTensor& last = call.results.back();
    if (rows.shape.rank() == 0 || rows.shape.rank() != last.shape.rank() || last.shape.elements() == 0)
      return false;
    if (is_storage_only(rows.dtype)) return false;
    Shape kept = rows.shape;
    if (options.indices) kept[kept.rank() - 1] = std::min(kept.back(), last.shape.back());
    return first.shape == kept && last.shape == kept && (!options.values || first.dtype == rows.dtype) &&
           (!options.indices || last.dtype == DType::Int64);
  }
};

}  // namespace

std::vector<Attribute> SortOptions::to_attributes() const {
  return {{"descending", descending}, {"values", values}, {"indices", indices}};
}

SortOptions SortOptions::from(std::span<const Attribute> attributes) {
  return {attribute<bool>(attributes, "descending"), attribute<bool>(attributes, "values"),
          attribute<bool>(attributes, "indices")};
}

const ExternFunction& sort_function() {
  static const Sort function;
  return function;
}

}  // namespace tarry
