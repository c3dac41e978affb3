#include "common/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <fstream>

#include <nlohmann/json.hpp>

namespace examples {
namespace {

nlohmann::json read_json(const std::string& path) {
  std::ifstream file(path);
  if (!file.is_open()) throw std::runtime_error(fmt::format("'{}' cannot be opened", path));
  try {
    return nlohmann::json::parse(file);
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(fmt::format("'{}': {}", path, error.what()));
  }
}

Checkpoint::Settings read_config(const std::string& path) {
  const nlohmann::json config = read_json(path);
  if (!config.is_object()) throw std::runtime_error(fmt::format("'{}' is not a JSON object", path));
  Checkpoint::Settings settings;
  const nlohmann::json flat = config.flatten();
  for (const auto& [pointer, value] : flat.items()) {
    if (value.is_number()) settings[pointer.substr(1)] = value.get<double>();
    if (value.is_boolean()) settings[pointer.substr(1)] = value.get<bool>();
    if (value.is_string()) settings[pointer.substr(1)] = value.get<std::string>();
  }
  return settings;
}

std::optional<double> as_number(const tarry::MetadataValue& value) {
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::nullopt;
}

}  // namespace

Matrix joined(const std::vector<Matrix>& parts, const Tensor& order) {
  const auto format_of = [](const Matrix& part) {
    const auto* blocks = std::get_if<tarry::QuantizedTensor>(&part);
    return blocks != nullptr ? std::optional(blocks->format()) : std::nullopt;
  };
  auto format = format_of(parts.front());
  if (std::ranges::count(parts, format, format_of) < std::ssize(parts)) format.reset();
  std::vector<Tensor> rows;
  for (const Matrix& part : parts) {
    const auto* blocks = std::get_if<tarry::QuantizedTensor>(&part);
    rows.push_back(blocks == nullptr ? std::get<Tensor>(part)
                   : format          ? blocks->to_blocks()
                                     : dequantize(*blocks));
  }
  eval(rows);
  const Tensor all = order.defined() ? take(concat(rows), order, 0) : concat(rows);
  eval(all);
  return format ? Matrix(tarry::QuantizedTensor::from_blocks(all, *format)) : all;
}

Checkpoint::Checkpoint(const CheckpointOptions& options, Settings small)
    : options_(options), settings_(std::move(small)) {
  if (options.path.empty()) return;
  archive_ = tarry::load(options.path, {.copy = options.copy});
  const std::string folder = archive_->path.substr(0, archive_->path.rfind('/') + 1);
  settings_ = is_gguf() ? archive_->metadata : read_config(folder + "config.json");
}

const tarry::MetadataValue* Checkpoint::setting(const std::string& name) const {
  read_settings_.insert(name);
  const auto found = settings_.find(name);
  return found != settings_.end() ? &found->second : nullptr;
}

template <class T>
T Checkpoint::setting_as(const std::string& name, const T& otherwise, std::string_view kind) const {
  const tarry::MetadataValue* const value = setting(name);
  if (value == nullptr) return otherwise;
  if (!std::holds_alternative<T>(*value)) fail(fmt::format("the setting {} is not {}", name, kind));
  return std::get<T>(*value);
}

double Checkpoint::number(const std::string& name, std::optional<double> otherwise) const {
  const tarry::MetadataValue* const value = setting(name);
  const std::optional<double> number = value != nullptr ? as_number(*value) : otherwise;
  if (!number) fail(fmt::format("the setting {} is {}", name, value != nullptr ? "not a number" : "missing"));
  return *number;
}

std::int64_t Checkpoint::size(const std::string& name, std::optional<double> otherwise) const {
  const double value = number(name, otherwise);
  if (value >= 1 && value <= 1e9 && value == std::floor(value)) return static_cast<std::int64_t>(value);
  fail(fmt::format("the setting {} is {}, which is no size", name, value));
}

bool Checkpoint::flag(const std::string& name, bool otherwise) const {
  return setting_as(name, otherwise, "true or false");
}

std::string Checkpoint::text(const std::string& name, const std::string& otherwise) const {
  return setting_as(name, otherwise, "text");
}

void Checkpoint::require(const std::string& name, const tarry::MetadataValue& supported) const {
  const tarry::MetadataValue* const value = setting(name);
  if (value == nullptr || *value == supported) return;
  if (as_number(supported) && as_number(*value) == as_number(supported)) return;
  fail(fmt::format("this example does not support the model's {}", name));
}

std::int64_t Checkpoint::rows(const std::string& name) const {
  const auto shape_of = [](const auto& weight) -> Shape { return weight.shape(); };
  const Shape shape = std::visit(shape_of, archive_.value()[name]);
  if (shape.rank() == 0) fail(fmt::format("{} has no rows", name));
  return shape[0];
}

Tensor Checkpoint::floats(const std::string& name, const Shape& shape) const {
  Tensor weight = astype(stored(name, shape), tarry::DType::Float32);
  eval(weight);
  return weight;
}

Matrix Checkpoint::matrix(const std::string& name, const Shape& shape) const {
  read_weights_.insert(name);
  if (archive_ && archive_->quantized.contains(name)) {
    check_shape(name, archive_->quantized.at(name).shape(), shape);
    return archive_->quantized.at(name);
  }
  if (!options_.format) return plain_matrix(name, shape);
  const Tensor bytes = quantize(stored(name, shape), *options_.format).to_blocks();
  return tarry::QuantizedTensor::from_blocks(bytes, *options_.format);
}

Tensor Checkpoint::plain_matrix(const std::string& name, const Shape& shape) const {
  if (options_.format) fail(fmt::format("{} cannot be quantised", name));
  Tensor weight = stored(name, shape);
  if (options_.dtype) weight = astype(weight, *options_.dtype);
  eval(weight);
  return weight;
}

void Checkpoint::refuse_unread_settings(const std::string& prefix,
                                        const std::set<std::string>& harmless) const {
  for (const auto& [name, value] : settings_) {
    if (name.starts_with(prefix) && !read_settings_.contains(name) &&
        !harmless.contains(name.substr(prefix.size())))
      fail(fmt::format("this example does not support the model's {}", name));
  }
}

void Checkpoint::refuse_unread_weights(std::string_view harmless) const {
  if (!archive_) return;
  const auto check = [&](const std::string& name) {
    if (!read_weights_.contains(name) && !name.ends_with(harmless))
      fail(fmt::format("this example has no use for the model's tensor {}", name));
  };
  for (const auto& [name, tensor] : archive_->tensors) check(name);
  for (const auto& [name, blocks] : archive_->quantized) check(name);
}

Tensor Checkpoint::stored(const std::string& name, const Shape& shape) const {
  read_weights_.insert(name);
  if (archive_) {
    check_shape(name, archive_->at(name).shape(), shape);
    return archive_->at(name);
  }
  // Gains and variances lie about 1, and the rest is scaled so that a layer keeps its input's size.
  const bool is_gain = shape.rank() == 1 && !name.ends_with("bias") && !name.ends_with("mean");
  const double reach = shape.rank() == 1 ? 0.2 : std::sqrt(3.0 * shape[0] / shape.elements());
  const double middle = is_gain ? 1 : 0;
  const Tensor flat = tarry::random::uniform(middle - reach, middle + reach, {shape.elements()},
                                             {.device = tarry::Device::cpu(), .generator = generator_});
  eval(flat);
  return reshape(flat.to_device(tarry::default_device()), shape);
}

void Checkpoint::check_shape(const std::string& name, const Shape& found, const Shape& wanted) const {
  if (found != wanted)
    fail(fmt::format("{} has shape {}, but the settings call for {}", name, found, wanted));
}

void Checkpoint::fail(const std::string& problem) const {
  throw std::runtime_error(archive_ ? fmt::format("'{}': {}", options_.path, problem) : problem);
}

}  // namespace examples
