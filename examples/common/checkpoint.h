#pragma once

#include <map>
#include <optional>
#include <set>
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
  /// What to convert matrices of floats to. By default they stay as they are.
  std::optional<tarry::DType> dtype;
  std::optional<tarry::BlockFormat> format;
  bool copy = true;  ///< As in `tarry::LoadOptions`.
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
  bool flag(const std::string& name, bool otherwise) const;
  std::string text(const std::string& name, const std::string& otherwise) const;
  /// Refuses a model whose setting is there and is not `supported`.
  void require(const std::string& name, const tarry::MetadataValue& supported) const;
  /// The size of a weight's first axis.
  std::int64_t rows(const std::string& name) const;

  // These refuse a weight of another shape.
  /// As float32.
  Tensor floats(const std::string& name, const Shape& shape) const;
  /// As `matrix`, but never blocks.
  Tensor plain_matrix(const std::string& name, const Shape& shape) const;
  Matrix matrix(const std::string& name, const Shape& shape) const;

  // What a model has not asked for would be left out of its function. These refuse that by name.
  /// Of the settings that start with `prefix`, but for those that go on with one of `harmless`.
  void refuse_unread_settings(const std::string& prefix, const std::set<std::string>& harmless = {}) const;
  /// But for those that end with `harmless`.
  void refuse_unread_weights(std::string_view harmless) const;
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  /// Null if it is missing.
  const tarry::MetadataValue* setting(const std::string& name) const;
  template <class T>
  T setting_as(const std::string& name, const T& otherwise, std::string_view kind) const;
  Tensor stored(const std::string& name, const Shape& shape) const;
  void check_shape(const std::string& name, const Shape& found, const Shape& wanted) const;

  CheckpointOptions options_;
  Settings settings_;
  std::optional<tarry::Archive> archive_;
  mutable std::set<std::string> read_settings_, read_weights_;
  tarry::random::Generator generator_{0};
};

}  // namespace examples
