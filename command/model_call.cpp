#include "model_call.h"

#include <chrono>

#include <fmt/core.h>
#include <tarry/random.h>

#include "model_inputs.h"

namespace tarry::command {
namespace {

onnx::Model timed_load(const Arguments& arguments, double& seconds) {
  const auto start = std::chrono::steady_clock::now();
  onnx::Model model =
      onnx::load(arguments.file, onnx::parse_precision(arguments.precision, unplaced()), {}, unplaced());
  seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return model;
}

}  // namespace

ModelCall::ModelCall(const Arguments& arguments)
    : scope_(Stream(Device::parse(arguments.device))), model_(timed_load(arguments, load_seconds_)) {
  random::seed(arguments.seed);
  inputs_ = choose_inputs(model_.inputs(), arguments);
  eval(tensors_of(model_.inputs(), inputs_));
}

onnx::Values ModelCall::run() const {
  onnx::Values outputs = model_(inputs_, unplaced());
  eval(tensors_of(model_.outputs(), outputs));
  return outputs;
}

std::vector<NamedTensor> named_tensors(const std::vector<onnx::Port>& ports, const onnx::Values& values) {
  std::vector<NamedTensor> tensors;
  for (const onnx::Port& port : ports) {
    const auto found = values.find(port.name);
    if (found == values.end()) continue;
    const onnx::Value& value = found->second;
    if (value.is_tensor()) tensors.push_back({port.name, value.tensor()});
    if (!value.is_sequence()) continue;
    for (int place = 0; const Tensor& element : value.sequence())
      tensors.push_back({fmt::format("{}.{}", port.name, place++), element});
  }
  return tensors;
}

std::vector<Tensor> tensors_of(const std::vector<onnx::Port>& ports, const onnx::Values& values) {
  std::vector<Tensor> tensors;
  for (const NamedTensor& each : named_tensors(ports, values)) tensors.push_back(each.tensor);
  return tensors;
}

}  // namespace tarry::command
