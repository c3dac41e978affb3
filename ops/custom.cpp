#include "tarry/custom.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "graph/fail.h"
#include "kernels/cuda/launch/compiler.h"
#include "kernels/extern_function.h"
#include "runtime/cuda/executor.h"
#include "streams/node.h"
#include "streams/record.h"
#include "streams/record_call.h"
#include "tarry/creation.h"
#include "tarry/gradients.h"

namespace tarry {
namespace {

std::vector<MemoryView> views_of(std::span<const DenseTensor> tensors, Device device) {
  std::vector<MemoryView> views;
  for (const DenseTensor& tensor : tensors)
    views.push_back({tensor.data, tensor.dtype, tensor.shape, dense_strides(tensor.shape), device});
  return views;
}

void check_attributes(const std::vector<Attribute>& attributes, const CallSite& site) {
  for (const Attribute& each : attributes) {
    if (std::ranges::count(attributes, each.name, &Attribute::name) > 1)
      fail(site, ErrorKind::Value, "it is given the attribute '{}' twice", each.name);
  }
}

}  // namespace

class CustomOp::Definition final : public ExternFunction {
 public:
  Definition(std::string name, CustomFunction cpu, std::variant<CustomFunction, CudaKernel> cuda)
      : ExternFunction(std::move(name)), cpu_(std::move(cpu)), cuda_(std::move(cuda)) {}

  bool runs_on(Device device) const {
    const auto* const function = device == Device::cpu() ? &cpu_ : std::get_if<CustomFunction>(&cuda_);
    return function == nullptr || *function;
  }

  bool can_fail() const override { return true; }

  void run(Executor& executor, const ExternArguments& arguments) const override {
    const std::vector<MemoryView> operands = views_of(arguments.operands, executor.device());
    const std::vector<MemoryView> results = views_of(arguments.results, executor.device());
    CustomCall call{.operands = operands,
                    .result = results.empty() ? MemoryView{nullptr, DType::UInt8, {0}, {1}, executor.device()}
                                              : results.front(),
                    .results = results,
                    .attributes = arguments.attributes};
    try {
      if (executor.device() == Device::cpu()) return cpu_(call);
      auto& gpu = cuda::StreamExecutor::of(executor);
      if (const auto* kernel = std::get_if<CudaKernel>(&cuda_)) return launch(*kernel, call, gpu);
      const cuda::StreamExecutor::Scope scope(gpu);
      call.cuda_stream = scope.stream;
      std::get<CustomFunction>(cuda_)(call);
    } catch (const std::exception&) {
      throw;
    } catch (...) {
      throw Error(ErrorKind::Value, "it threw something that is no std::exception");
    }
  }

 private:
  void launch(const CudaKernel& kernel, const CustomCall& call, cuda::StreamExecutor& executor) const {
    const CudaKernel::Launch launch = kernel.launch(call);
    std::vector<std::int64_t> words;
    for (const MemoryView& operand : call.operands)
      words.push_back(std::bit_cast<std::int64_t>(operand.data));
    for (const MemoryView& result : call.results) words.push_back(std::bit_cast<std::int64_t>(result.data));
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
  for (const Tensor& operand : operands) {
    if (Handle::node(operand, site).bytes() == 0 && std::ranges::count(shape, 0) == 0)
      fail(site, ErrorKind::Value, "an operand of shape {} is empty", operand.shape());
  }
  return std::move(call(operands, {{shape, dtype}}, {}, site).front());
}

std::vector<Tensor> CustomOp::call(List<Tensor> operands, List<TensorType> results, CallOptions options,
                                   CallSite site) const {
  site = site.named(definition_->name.c_str());
  const Device device = operands.empty() ? default_device() : Handle::node(operands.front(), site).device;
  if (!definition_->runs_on(device)) fail(site, ErrorKind::Device, "it has no code for {}", device);
  for (const auto& [shape, dtype] : results) zeros(shape, dtype, device, site);  // Checks them.
  check_attributes(options.attributes, site);
  if (grad_enabled() && std::ranges::any_of(operands, &Tensor::requires_grad))
    fail(site, ErrorKind::Value, "it has no gradient, and an operand requires one; detach it");

  std::vector<Tensor> tensors = record_call(*definition_, operands, results, std::move(options), site);
  // The caller's code may write any byte for true. A kernel on the CPU loads that as 1.
  for (Tensor& tensor : tensors) {
    if (tensor.dtype() == DType::Bool && device == Device::cpu()) tensor = record_copy(tensor, site);
  }
  return tensors;
}

}  // namespace tarry
