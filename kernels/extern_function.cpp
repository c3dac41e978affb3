#include "kernels/extern_function.h"

#include <bit>
#include <vector>

namespace tarry {
namespace {

class ExternKernel final : public Kernel {
 public:
  explicit ExternKernel(const Step& step) : step_(step.call), dtypes_(step.program.buffers) {}

  void launch(Executor& executor, const Launch& launch) override {
    const std::size_t first_result = dtypes_.size() - step_.is_read.size();
    const std::int64_t* sizes = launch.arguments + dtypes_.size();
    tensors_.clear();
    for (std::size_t slot = 0; slot < dtypes_.size(); ++slot) {
      tensors_.push_back({std::bit_cast<std::byte*>(launch.arguments[slot]), dtypes_[slot],
                          Shape(std::span(sizes, step_.ranks[slot])),
                          slot < first_result || step_.is_read[slot - first_result]});
      sizes += step_.ranks[slot];
    }
    step_.call->function->run(executor, arrange_arguments(*step_.call, tensors_));
  }

 private:
  const ExternStep& step_;
  std::span<const DType> dtypes_;
  std::vector<DenseTensor> tensors_;
};

}  // namespace

ExternArguments arrange_arguments(const ExternCall& call, std::vector<DenseTensor>& tensors) {
  std::ptrdiff_t operand_count = std::ssize(tensors) - call.result_count;
  if (call.has_effect) {
    tensors.pop_back();
    tensors.erase(tensors.begin() + --operand_count);
  }
  for (const auto& [place, dtype, shape] : call.empty_operands)
    tensors.insert(tensors.begin() + place, {nullptr, dtype, shape});
  operand_count += std::ssize(call.empty_operands);
  for (const auto& [place, dtype, shape] : call.empty_results)
    tensors.insert(tensors.begin() + operand_count + place, {nullptr, dtype, shape});
  const std::span all(tensors);
  return {all.first(operand_count), all.subspan(operand_count), call.attributes};
}

std::unique_ptr<Kernel> prepare_extern(const Step& step) { return std::make_unique<ExternKernel>(step); }

}  // namespace tarry
