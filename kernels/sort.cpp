#include "kernels/sort.h"

#include "kernels/cuda/launch/sort.h"

namespace tarry {
namespace {

class Sort final : public Routine {
 public:
  explicit Sort(SortKind kind) : kind_(kind) {}

  void run(Executor& executor, std::span<const DenseTensor> operands,
           const DenseTensor& result) const override {
    switch (executor.device().kind) {
      case DeviceKind::Cpu: return sort_on_host(operands[0], result, kind_);
      case DeviceKind::Cuda:
        if (kind_.gives_values) throw Error(ErrorKind::Device, "this sort is for the CPU");
        return cuda::sort_on_device(executor, operands[0], result, kind_.descending);
    }
  }

 private:
  SortKind kind_;
};

}  // namespace

const Routine& sort_routine(SortKind kind) {
  static const Sort kRoutines[] = {Sort({false, false}), Sort({true, false}), Sort({false, true}),
                                   Sort({true, true})};
  return kRoutines[(kind.descending ? 1 : 0) + (kind.gives_values ? 2 : 0)];
}

}  // namespace tarry
