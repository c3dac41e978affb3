#include "kernels/sort.h"

#include "kernels/cuda/sort.h"

namespace tarry {
namespace {

class Sort final : public Routine {
 public:
  explicit Sort(bool descending) : descending_(descending) {}

  void run(Executor& executor, std::span<const DenseTensor> operands,
           const DenseTensor& result) const override {
    switch (executor.device().kind) {
      case DeviceKind::Cpu: return sort_on_host(operands[0], result, descending_);
      case DeviceKind::Cuda: return cuda::sort_on_device(executor, operands[0], result, descending_);
    }
  }

 private:
  bool descending_;
};

}  // namespace

const Routine& sort_routine(bool descending) {
  static const Sort kRoutines[] = {Sort(false), Sort(true)};
  return kRoutines[descending ? 1 : 0];
}

}  // namespace tarry
