// The user's own machine code as an op. It runs under a stream's lock, where Python code could not use or
// even drop a tensor, so it is not a Python function.

#include "tarry/custom.h"

#include <bit>
#include <map>

#include <fmt/core.h>

#include "casters.h"

namespace tarry::python {
namespace {

CustomFunction on_cpu(std::uintptr_t address) {
  if (address == 0) return nullptr;
  using Function = int (*)(const void* const* operands, void* result, std::int64_t count);
  return [function = std::bit_cast<Function>(address)](const CustomCall& call) {
    std::vector<const void*> operands;
    for (const MemoryView& operand : call.operands) operands.push_back(operand.data);
    if (const int status = function(operands.data(), call.result.data, call.result.shape.elements()))
      throw Error(ErrorKind::Value, fmt::format("its function returned {}", status));
  };
}

CudaKernel::Launch thread_per_element(const CustomCall& call) {
  constexpr std::int64_t kBlock = 256;
  const std::int64_t count = call.result.shape.elements();
  return {.grid = {(count + kBlock - 1) / kBlock, 1, 1}, .block = {kBlock, 1, 1}, .arguments = {count}};
}

/// The library keeps each definition for good, so an op that is made again is the one made before.
void construct(CustomOp* self, const std::string& name, std::uintptr_t cpu,
               const std::optional<std::string>& cuda) {
  static auto& known =
      *new std::map<std::tuple<std::string, std::uintptr_t, std::optional<std::string>>, CustomOp>;
  std::variant<CustomFunction, CudaKernel> on_cuda;
  if (cuda) on_cuda = CudaKernel{*cuda, name, thread_per_element};
  new (self)
      CustomOp(known.try_emplace({name, cpu, cuda}, name, on_cpu(cpu), std::move(on_cuda)).first->second);
}

Tensor record(const CustomOp& self, const nb::args& arguments, const std::optional<Shape>& shape,
              std::optional<DType> dtype) {
  // Machine code counts on each operand's dtype, so a list's does not depend on its neighbours.
  std::vector<Tensor> operands;
  for (const nb::handle each : arguments) {
    if (!from_python(each.ptr(), operands.emplace_back()))
      refuse_type(here().named("CustomOp"), "tensors", each.ptr());
  }
  if (operands.empty()) refuse(PyExc_TypeError, here().named("CustomOp"), "needs at least one operand");
  return self(operands, shape.value_or(operands[0].shape()), dtype.value_or(operands[0].dtype()), here());
}

}  // namespace

void define_custom(nb::module_& module) {
  nb::class_<CustomOp>(module, "CustomOp", "Your own code as a recorded op, on dense operands.")
      .def("__init__", construct, "name"_a, nb::kw_only(), "cpu"_a = 0, "cuda"_a = nb::none(),
           "`cpu` is the address of `int f(const void* const* operands, void* result, int64_t count)`, which "
           "returns 0 unless it fails.\n\n"
           "`cuda` is the source of `extern \"C\" __global__ void name(operands..., result, long long "
           "count)`, "
           "which gets at least one thread for each of the result's `count` elements.")
      .def("__call__", record, "operands"_a, "shape"_a = nb::none(), "dtype"_a = nb::none(),
           "The result has by default the shape and dtype of the first operand.");
}

}  // namespace tarry::python
