#include "common/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <fstream>

#include <nlohmann/json.hpp>

namespace examples {
namespace {

Checkpoint::Settings read_config(const std::string& path) {
  std::ifstream file(path);
  const auto config = nlohmann::json::parse(file, nullptr, /*allow_exceptions=*/false);
  if (!config.is_object()) {
    throw std::runtime_error(
        fmt::format("'{}' {}", path, file.is_open() ? "is not a JSON object" : "cannot be opened"));
  }
  Checkpoint::Settings settings;
  const nlohmann::json flat = config.flatten();
  for (const auto& [pointer, value] : flat.items()) {
    if (value.is_number()) settings[pointer.substr(1)] = value.get<double>();
    if (value.is_boolean()) settings[pointer.substr(1)] = value.get<bool>();
    if (value.is_string()) settings[pointer.substr(1)] = value.get<std::string>();
  }
  return settings;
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

double Checkpoint::number(const std::string& name, std::optional<double> otherwise) const {
  const auto found = settings_.find(name);
  if (found == settings_.end() && otherwise) return *otherwise;
  if (found == settings_.end()) fail(fmt::format("the setting {} is missing", name));
  if (const auto* whole = std::get_if<std::int64_t>(&found->second)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&found->second)) return *real;
  fail(fmt::format("the setting {} is not a number", name));
}

std::int64_t Checkpoint::size(const std::string& name, std::optional<double> otherwise) const {
  const double value = number(name, otherwise);
  if (value >= 1 && value <= 1e9 && value == std::floor(value)) return static_cast<std::int64_t>(value);
  fail(fmt::format("the setting {} is {}, which is no size", name, value));
}

void Checkpoint::require(const std::string& name, const tarry::MetadataValue& supported) const {
  if (has_setting(name) && settings_.at(name) != supported) {
    fail(fmt::format("this example does not support the model's {}", name));
  }
}

Tensor Checkpoint::floats(const std::string& name, const Shape& shape) const {
  Tensor weight = astype(stored(name, shape), tarry::DType::Float32);
  eval(weight);
  return weight;
}

Matrix Checkpoint::matrix(const std::string& name, const Shape& shape) const {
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

Tensor Checkpoint::stored(const std::string& name, const Shape& shape) const {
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
