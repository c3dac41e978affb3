#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tarry/onnx.h"

namespace tarry::testing {

/// Writes an ONNX model of opset 21:
///
///     ModelWriter().input("x", {"rows", 4}).node("Relu", {"x"}, "y").output("y").load();
class ModelWriter {
 public:
  using Attribute = std::variant<std::int64_t, std::vector<std::int64_t>>;

  ModelWriter& input(const std::string& name, const std::vector<onnx::Dimension>& shape,
                     DType dtype = DType::Float32);
  ModelWriter& constant(const std::string& name, const Tensor& value);
  ModelWriter& integers(const std::string& name, const std::vector<std::int64_t>& values);
  /// The node is named `make_<output>`.
  ModelWriter& node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output,
                    const std::map<std::string, Attribute>& attributes = {});
  ModelWriter& output(const std::string& name);

  std::string contents() const;
  onnx::Model load() const;

 private:
  std::string graph_;
};

}  // namespace tarry::testing
