#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tarry/onnx.h>

namespace tarry::command {

/// Whether a name has any of these words in it, in either case. A file does not say what its inputs mean, so
/// the command goes by the names that exporters give them.
bool mentions(std::string name, std::initializer_list<std::string_view> words);

/// The shapes of a model's inputs: as they are set, and else likely ones. A named dimension has one size.
class InputShapes {
 public:
  InputShapes(const std::vector<onnx::Port>& ports, const std::string& model_path);

  // Set all that is known before asking for any shape.
  void set_dimension(const std::string& name, std::int64_t size);
  void set_shape(const onnx::Port& port, const Shape& shape);
  bool is_set(const onnx::Port& port) const { return shapes_.contains(port.name); }

  Shape shape_of(const onnx::Port& port);
  /// The tokens that the model is given, and those in its KV cache. Each is 0 if it takes none.
  std::int64_t new_tokens();
  std::int64_t cached_tokens();

 private:
  std::int64_t size_of_axis(const onnx::Port& port, int axis);
  std::optional<std::int64_t> evaluate(const std::string& formula);
  std::int64_t likely_size(const onnx::Port& port, int axis, const std::string& name);

  const std::vector<onnx::Port>& ports_;
  std::int64_t head_size_;
  const onnx::Port* tokens_ = nullptr;
  const onnx::Port* cache_ = nullptr;
  std::map<std::string, Shape> shapes_;
  std::map<std::string, std::int64_t> dimensions_;
};

}  // namespace tarry::command
