#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <tarry/tarry.h>

namespace examples {

using tarry::Shape;
using tarry::Tensor;
namespace nn = tarry::nn;

/// A matrix of floats of any width, or of blocks.
using Matrix = std::variant<Tensor, tarry::QuantizedTensor>;

/// One matrix with the rows of these, in `order` if there is one, since one product is quicker than several
/// small ones. It is a copy, and is of blocks if they all are, in one format.
Matrix joined(const std::vector<Matrix>& parts, const Tensor& order = {});

struct CheckpointOptions {
  /// A Hugging Face model's folder, or a GGUF file. With none, the model is small and its weights are seeded.
  std::string path;
  /// What to convert matrices of floats to. By default they stay as they are, and so stay mapped.
  std::optional<tarry::DType> dtype;
  std::optional<tarry::BlockFormat> format;
  bool copy = false;
};

/// A model's settings and weights, by name. The weights are on the default device, and computed.
class Checkpoint {
 public:
  /// Nested settings have names such as "depths/0".
  using Settings = std::map<std::string, tarry::MetadataValue>;

  /// `small` describes the model that is made up when there is no path.
  Checkpoint(const CheckpointOptions& options, Settings small);

  bool is_gguf() const { return archive_ && archive_->metadata.contains("general.architecture"); }
  bool has_setting(const std::string& name) const { return settings_.contains(name); }
  bool has_weight(const std::string& name) const { return archive_ && archive_->contains(name); }

  double number(const std::string& name, std::optional<double> otherwise = {}) const;
  /// At least 1.
  std::int64_t size(const std::string& name, std::optional<double> otherwise = {}) const;
  /// Refuses a model whose setting is there and is not `supported`.
  void require(const std::string& name, const tarry::MetadataValue& supported) const;

  // These refuse a weight of another shape.
  /// As float32.
  Tensor floats(const std::string& name, const Shape& shape) const;
  /// As `matrix`, but never blocks.
  Tensor plain_matrix(const std::string& name, const Shape& shape) const;
  Matrix matrix(const std::string& name, const Shape& shape) const;

 private:
  Tensor stored(const std::string& name, const Shape& shape) const;
  void check_shape(const std::string& name, const Shape& found, const Shape& wanted) const;
  [[noreturn]] void fail(const std::string& problem) const;

  CheckpointOptions options_;
  Settings settings_;
  std::optional<tarry::Archive> archive_;
  tarry::random::Generator generator_{0};
};

}  // namespace examples
