#pragma once

#include <string>
#include <vector>

#include <tarry/onnx.h>
#include <tarry/stream.h>

#include "arguments.h"

namespace tarry::command {

/// The model that the arguments name, on their device, with its inputs computed.
class ModelCall {
 public:
  explicit ModelCall(const Arguments& arguments);

  const onnx::Model& model() const { return model_; }
  const onnx::Values& inputs() const { return inputs_; }
  double load_seconds() const { return load_seconds_; }

  /// Calls the model, and computes its outputs.
  onnx::Values run() const;

 private:
  StreamScope scope_;
  double load_seconds_ = 0;
  onnx::Model model_;
  onnx::Values inputs_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// In the order of `ports`. The tensors of a sequence are named "name.0", "name.1" and so on.
std::vector<NamedTensor> named_tensors(const std::vector<onnx::Port>& ports, const onnx::Values& values);
std::vector<Tensor> tensors_of(const std::vector<onnx::Port>& ports, const onnx::Values& values);

/// The call site of what the command does, whose own lines mean nothing to its user.
inline CallSite unplaced() { return CallSite("", 0); }

}  // namespace tarry::command
