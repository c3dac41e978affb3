// The user's own machine code as an op. It runs under a stream's lock, where Python code could not use or
// even drop a tensor, so it is not a Python function.

#include "tarry/custom.h"

#include <algorithm>
#include <bit>
#include <map>

#include <fmt/core.h>
#include <nanobind/stl/vector.h>

#include "casters.h"

namespace tarry::python {
namespace {

/// The elements of the first result, or with none of the first operand.
std::int64_t count_of(const CustomCall& call) {
  const std::span tensors = call.results.empty() ? call.operands : call.results;
  return tensors.empty() ? 0 : tensors.front().shape.elements();
}

/// Appends an attribute as 64-bit words: a number is one, and a list has its length first. Gives false for
/// text, which is no words.
bool append_words(const Attribute::Value& value, std::vector<std::int64_t>& words) {
  if (const auto* const flag = std::get_if<bool>(&value)) words.push_back(*flag ? 1 : 0);
  if (const auto* const integer = std::get_if<std::int64_t>(&value)) words.push_back(*integer);
  if (const auto* const number = std::get_if<double>(&value))
    words.push_back(std::bit_cast<std::int64_t>(*number));
  if (const auto* const list = std::get_if<std::vector<std::int64_t>>(&value)) {
    words.push_back(std::ssize(*list));
    words.insert(words.end(), list->begin(), list->end());
  }
  return !std::holds_alternative<std::string>(value);
}

CustomFunction on_cpu(std::uintptr_t address) {
  if (address == 0) return nullptr;
  using Function = int (*)(const void* const* pointers, void* result, std::int64_t count);
  return [function = std::bit_cast<Function>(address)](const CustomCall& call) {
    std::vector<const void*> pointers;
    for (const MemoryView& operand : call.operands) pointers.push_back(operand.data);
    for (const MemoryView& result : call.results) pointers.push_back(result.data);
    std::vector<std::vector<std::int64_t>> words(call.attributes.size());
    for (auto own = words.begin(); const auto& [name, value] : call.attributes) {
      pointers.push_back(append_words(value, *own) ? static_cast<const void*>(own->data())
                                                   : std::get<std::string>(value).c_str());
      ++own;
    }
    if (const int status = function(pointers.data(), call.result.data, count_of(call)))
      throw Error(ErrorKind::Value, fmt::format("its function returned {}", status));
  };
}

CudaKernel::Launch thread_per_element(const CustomCall& call) {
  constexpr std::int64_t kBlock = 256;
  const std::int64_t count = count_of(call);
  CudaKernel::Launch launch{.grid = {std::max<std::int64_t>(1, (count + kBlock - 1) / kBlock), 1, 1},
                            .block = {kBlock, 1, 1},
                            .arguments = {count}};
  for (const auto& [name, value] : call.attributes) {
    if (!append_words(value, launch.arguments))
      throw Error(ErrorKind::Type, fmt::format("a CUDA kernel cannot take the text '{}'", name));
  }
  return launch;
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

std::vector<Tensor> operands_from(const nb::args& arguments) {
  // Machine code counts on each operand's dtype, so a list's does not depend on its neighbours.
  std::vector<Tensor> operands;
  for (const nb::handle each : arguments) {
    if (!from_python(each.ptr(), operands.emplace_back()))
      refuse_type(here().named("CustomOp"), "tensors", each.ptr());
  }
  return operands;
}

Attribute::Value attribute_from(nb::handle value) {
  if (PyBool_Check(value.ptr())) return value.is(Py_True);
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (std::string text; PyUnicode_Check(value.ptr()) && nb::try_cast(value, text)) return text;
  if (std::int64_t integer = 0; PyIndex_Check(value.ptr()) && nb::try_cast(value, integer)) return integer;
  if (std::vector<std::int64_t> list;
      (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) && nb::try_cast(value, list))
    return list;
  refuse_type(here().named("CustomOp"),
              "attributes that are a bool, an int64, a float, a str or a list of ints", value.ptr());
}

TensorType type_from(nb::handle pair) {
  TensorType type{};
  if (!PyTuple_Check(pair.ptr()) || nb::len(pair) != 2 ||
      !from_python(PyTuple_GET_ITEM(pair.ptr(), 0), type.shape) ||
      !from_python(PyTuple_GET_ITEM(pair.ptr(), 1), type.dtype))
    refuse_type(here().named("CustomOp"), "a tuple of a shape and a dtype for each result", pair.ptr());
  return type;
}

auto record_call(const CustomOp& self, const nb::args& arguments,
                 const nb::typed<nb::sequence, nb::tuple>& results, const std::optional<nb::dict>& attributes,
                 const std::optional<Effect>& effect) {
  std::vector<TensorType> types;
  for (const nb::handle each : results) types.push_back(type_from(each));
  CallOptions options{.effect = effect};
  for (const auto& [key, value] : attributes.value_or(nb::dict())) {
    std::string name;
    if (!nb::try_cast(key, name))
      refuse_type(here().named("CustomOp"), "a str as an attribute's name", key.ptr());
    options.attributes.push_back({std::move(name), attribute_from(value)});
  }
  return tuple_of(self.call(operands_from(arguments), types, std::move(options), here()));
}

Tensor record(const CustomOp& self, const nb::args& arguments, const std::optional<Shape>& shape,
              std::optional<DType> dtype) {
  const std::vector<Tensor> operands = operands_from(arguments);
  if (operands.empty()) refuse(PyExc_TypeError, here().named("CustomOp"), "needs at least one operand");
  return self(operands, shape.value_or(operands[0].shape()), dtype.value_or(operands[0].dtype()), here());
}

}  // namespace

void define_custom(nb::module_& module) {
  nb::class_<Effect>(module, "Effect",
                     "An effect token. Custom calls that share one run once each, in the order recorded.")
      .def(nb::init<>())
      .def(
          "wait", [](const Effect& self) { self.wait(here()); },
          "Runs its calls so far. If one has failed it raises that error, once, and later calls run again.");
  nb::class_<CustomOp>(module, "CustomOp", "Your own code as a recorded op, on dense operands.")
      .def("__init__", construct, "name"_a, nb::kw_only(), "cpu"_a = 0, "cuda"_a = nb::none(),
           "`cpu` is the address of `int f(const void* const* operands, void* result, int64_t count)`, which "
           "returns 0 unless it fails.\n\n"
           "`cuda` is the source of `extern \"C\" __global__ void name(operands..., result, long long "
           "count)`, "
           "which gets at least one thread for each of the result's `count` elements.")
      .def("__call__", record, "operands"_a, "shape"_a = nb::none(), "dtype"_a = nb::none(),
           "The result has by default the shape and dtype of the first operand.")
      .def("call", record_call, "operands"_a, "results"_a, "attributes"_a = nb::none(),
           "effect"_a = nb::none(),
           "One run that gives a tensor for each `(shape, dtype)` of `results`.\n\n"
           "On the CPU, the function's first argument goes on after the operands: a pointer to each result, "
           "and "
           "then one to each attribute. A CUDA kernel takes `(operands..., results..., count, "
           "attributes...)`.");
}

}  // namespace tarry::python
