#include "kernels/routine.h"

#include <bit>
#include <vector>

namespace tarry {
namespace {

class RoutineKernel final : public Kernel {
 public:
  explicit RoutineKernel(const Step& step) : step_(step), tensors_(step.call.ranks.size()) {}

  void launch(Executor& executor, const Launch& launch) override {
    const std::int64_t* sizes = launch.arguments + tensors_.size();
    for (std::size_t slot = 0; slot < tensors_.size(); ++slot) {
      tensors_[slot] = {std::bit_cast<std::byte*>(launch.arguments[slot]), step_.program.buffers[slot],
                        Shape(std::span(sizes, step_.call.ranks[slot]))};
      sizes += step_.call.ranks[slot];
    }
    step_.call.routine->run(executor, std::span(tensors_).first(tensors_.size() - 1), tensors_.back());
  }

 private:
  const Step& step_;
  std::vector<DenseTensor> tensors_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_routine(const Step& step) { return std::make_unique<RoutineKernel>(step); }

}  // namespace tarry
