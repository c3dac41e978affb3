// Gives `onnx::load` damaged models, and calls those that load. Each step must work or throw an error.
// Any small .onnx file in the folder "corpus" is a seed, such as the standard's cases.

#include "tarry/onnx.h"

#include <algorithm>
#include <string_view>

#include "tarry/control.h"
#include "tarry/creation.h"
#include "tests/fuzz/attempt.h"

namespace {

using namespace tarry;

constexpr std::int64_t kMostElements = 4096;
constexpr std::int64_t kMostBytes = 64 << 20;

/// Ones, in the declared shape. It is absent if that is large.
onnx::Value input_for(const onnx::Port& port) {
  Shape shape;
  for (const onnx::Dimension& dimension : port.shape.value_or(std::vector<onnx::Dimension>())) {
    const auto* const size = std::get_if<std::int64_t>(&dimension);
    shape.push_back(size != nullptr ? std::min(*size, kMostElements + 1) : 2);
    if (shape.elements() > kMostElements) return {};
  }
  const Tensor tensor = ones(shape, port.dtype.value_or(DType::Float32));
  return port.is_sequence ? onnx::Value(std::vector{tensor, tensor}) : onnx::Value(tensor);
}

void call(const onnx::Model& model) {
  onnx::Values inputs;
  for (const onnx::Port& port : model.inputs()) {
    if (!port.is_optional) inputs[port.name] = input_for(port);
  }
  for (const auto& [name, output] : model(inputs)) {
    if (output.is_tensor()) eval(output.tensor());
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  set_memory_limit(kMostBytes);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view bytes(data, size);
  attempt([&] {
    const onnx::Model model = onnx::load(std::as_bytes(std::span(bytes)));
    // A loop may rightly go on for ever.
    if (bytes.find("Loop") == std::string_view::npos) call(model);
  });
  return 0;
}
