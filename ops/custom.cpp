#include "tarry/custom.h"

#include <map>
#include <mutex>

#include "graph/fail.h"
#include "kernels/cuda/launch/compiler.h"
#include "kernels/routine.h"
#include "runtime/cuda/executor.h"
#include "streams/node.h"
#include "streams/record.h"
#include "tarry/creation.h"
#include "tarry/gradients.h"

namespace tarry {

class CustomOp::Definition final : public Routine {
 public:
  Definition(std::string name, CustomFunction cpu, std::variant<CustomFunction, CudaKernel> cuda)
      : name(std::move(name)), cpu_(std::move(cpu)), cuda_(std::move(cuda)) {}

  bool runs_on(Device device) const {
    const auto* const function = device == Device::cpu() ? &cpu_ : std::get_if<CustomFunction>(&cuda_);
    return function == nullptr || *function;
  }

  bool can_fail() const override { return true; }

  void run(Executor& executor, std::span<const DenseTensor> operands,
           const DenseTensor& result) const override {
    const auto view = [&](const DenseTensor& tensor) {
      return MemoryView{tensor.data, tensor.dtype, tensor.shape, dense_strides(tensor.shape),
                        executor.device()};
    };
    std::vector<MemoryView> views;
    for (const DenseTensor& operand : operands) views.push_back(view(operand));
    try {
      if (executor.device() == Device::cpu()) return cpu_({views, view(result)});
      auto& gpu = cuda::StreamExecutor::of(executor);
      if (const auto* kernel = std::get_if<CudaKernel>(&cuda_))
        return launch(*kernel, {views, view(result)}, gpu);
      const cuda::StreamExecutor::Scope scope(gpu);
      std::get<CustomFunction>(cuda_)({views, view(result), scope.stream});
    } catch (const std::exception&) {
      throw;
    } catch (...) {
      throw Error(ErrorKind::Value, "it threw something that is no std::exception");
    }
  }

  const std::string name;

 private:
  void launch(const CudaKernel& kernel, const CustomCall& call, cuda::StreamExecutor& executor) const {
    const CudaKernel::Launch launch = kernel.launch(call);
    std::vector<std::int64_t> words;
    for (const MemoryView& operand : call.operands)
      words.push_back(std::bit_cast<std::int64_t>(operand.data));
    words.push_back(std::bit_cast<std::int64_t>(call.result.data));
    words.insert(words.end(), launch.arguments.begin(), launch.arguments.end());
    const auto extent = [](const auto& sizes) {
      return cuda::Geometry::Extent{sizes[0], sizes[1], sizes[2]};
    };
    executor.launch({module_on(executor.gpu(), kernel).function(kernel.name, launch.shared_bytes),
                     {extent(launch.grid), extent(launch.block), launch.shared_bytes},
                     std::move(words)});
  }

  const cuda::DeviceModule& module_on(const cuda::Gpu& gpu, const CudaKernel& kernel) const {
    const std::lock_guard lock(mutex_);
    auto& module = modules_[gpu.device.index];
    if (!module) module = cuda::module_for(gpu, kernel.source);
    return *module;
  }

  const CustomFunction cpu_;
  const std::variant<CustomFunction, CudaKernel> cuda_;
  mutable std::mutex mutex_;
  mutable std::map<int, std::shared_ptr<const cuda::DeviceModule>> modules_;
};

CustomOp::CustomOp(std::string name, CustomFunction cpu, std::variant<CustomFunction, CudaKernel> cuda)
    : definition_(new Definition(std::move(name), std::move(cpu), std::move(cuda))) {}

Tensor CustomOp::operator()(List<Tensor> operands, const Shape& shape, DType dtype, CallSite site) const {
  site = site.named(definition_->name.c_str());
  if (operands.empty()) fail(site, ErrorKind::Value, "needs at least one operand");
  const Device device = Handle::node(operands.front(), site).device;
  if (!definition_->runs_on(device)) fail(site, ErrorKind::Device, "it has no code for {}", device);
  Tensor nothing = zeros(shape, dtype, device, site);  // Checks the shape.
  for (const Tensor& operand : operands) {
    if (operand.requires_grad() && grad_enabled()) {
      fail(site, ErrorKind::Value, "it has no gradient, and an operand requires one; detach it");
    }
    if (Handle::node(operand, site).bytes() == 0 && shape.elements() > 0) {
      fail(site, ErrorKind::Value, "an operand of shape {} is empty", operand.shape());
    }
  }
  if (shape.elements() == 0) return nothing;
  const Tensor result = record_call(*definition_, operands, shape, dtype, site);
  // The caller's code may write any byte for true. A kernel on the CPU loads that as 1.
  return dtype == DType::Bool && device == Device::cpu() ? record_copy(result, site) : result;
}

}  // namespace tarry
