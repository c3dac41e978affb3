#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "onnx/format/reader.h"
#include "onnx/interpreter/constants.h"
#include "onnx/interpreter/linker.h"
#include "onnx/interpreter/liveness.h"
#include "onnx/interpreter/narrowing.h"
#include "onnx/interpreter/stretches.h"
#include "tarry/creation.h"
#include "tarry/onnx.h"

namespace tarry::onnx {

struct Model::State {
  LinkedModel linked;
  std::map<std::string, std::string> metadata;
  Precision precision;
};

namespace {

constexpr std::array<std::string_view, 3> kPrecisionNames{"float32", "bfloat16", "int8"};

void require_known(Precision precision) {
  if (static_cast<std::size_t>(precision) >= kPrecisionNames.size())
    reject(ErrorKind::Value, "{} is no precision", static_cast<int>(precision));
}

Model make_model(ModelMessage message, const FileUse& use, Device device, Precision precision) {
  require_known(precision);
  auto state = std::make_shared<Model::State>(
      Model::State{link(message, use, device), std::move(message.metadata), precision});
  message = {};  // From here on, a weight is freed once nothing needs it.
  LinkedModel& linked = state->linked;
  const Call::Suspension nodes_have_their_own_names;
  find_liveness(linked);
  const Dequantizations dequantizations = find_dequantizations(linked);
  fold_constants(linked);
  narrow_products(linked, dequantizations, precision);
  find_liveness(linked);
  compute_constants(linked);
  prepare_operators(linked);
  find_liveness(linked);
  store_weights_in_panels(linked, use);
  make_stretches(linked.main);
  return Model(std::move(state));
}

/// The sizes that a file declares are only hints, so they are not checked.
Datum checked_tensor(const Tensor& tensor, const Port& port, Device device) {
  if (!tensor.defined()) reject(ErrorKind::Value, "the input {} is an undefined tensor", quote(port.name));
  if (port.dtype && tensor.dtype() != *port.dtype)
    reject(ErrorKind::Type, "the input {} is {}, and must be {}", quote(port.name), tensor.dtype(),
           *port.dtype);
  if (port.shape && !port.is_sequence && tensor.ndim() != std::ssize(*port.shape)) {
    reject(ErrorKind::Value, "the input {} has the shape {}, and must have {} axes", quote(port.name),
           tensor.shape(), port.shape->size());
  }
  return tensor.device() == device ? tensor : tensor.to_device(device);
}

Datum checked_input(const Value& value, const Port& port, Device device) {
  if (value.is_sequence() != port.is_sequence)
    reject(ErrorKind::Type, "the input {} must be a {}", quote(port.name),
           port.is_sequence ? "sequence" : "tensor");
  if (value.is_tensor()) return checked_tensor(value.tensor(), port, device);
  Data elements;
  for (const Tensor& element : value.sequence()) elements.push_back(checked_tensor(element, port, device));
  return Datum::sequence_of(std::move(elements));
}

void refuse_unknown_names(const Values& inputs, const std::vector<Port>& ports) {
  for (const auto& [name, value] : inputs) {
    if (std::ranges::find(ports, name, &Port::name) != ports.end()) continue;
    std::vector<std::string> names;
    for (const Port& port : ports) names.push_back(quote(port.name));
    reject(ErrorKind::Value, "the model has no input {}; it has [{}]", quote(name), fmt::join(names, ", "));
  }
}

LiveValues bind_inputs(const LinkedModel& model, const Values& inputs) {
  refuse_unknown_names(inputs, model.input_ports);
  LiveValues live;
  for (std::size_t place = 0; place < model.input_ports.size(); ++place) {
    const Port& port = model.input_ports[place];
    const auto given = inputs.find(port.name);
    const bool is_given = given != inputs.end() && !given->second.is_absent();
    if (!is_given && !port.is_optional) reject(ErrorKind::Value, "the input {} is missing", quote(port.name));
    set_value(model.main.inputs[place],
              is_given ? checked_input(given->second, port, model.device) : model.defaults[place], live);
  }
  return live;
}

/// A known tensor is copied from the host, which takes no kernel.
Tensor tensor_of(const Datum& datum, Device device) {
  const Numbers* const known = datum.numbers();
  return known != nullptr ? from_bytes(known->bytes(), known->shape, known->dtype, device) : datum.tensor();
}

Value value_of(const Datum& datum, Device device) {
  if (!datum.is_sequence()) return datum.is_tensor() ? tensor_of(datum, device) : Value();
  std::vector<Tensor> elements;
  for (const Datum& element : datum.elements()) {
    if (!element.is_tensor())
      reject(ErrorKind::Type, "a sequence that the model gives holds more than tensors");
    elements.push_back(tensor_of(element, device));
  }
  return elements;
}

Values run(const LinkedModel& model, LiveValues& live) {
  {
    const Call::Suspension nodes_have_their_own_names;
    run_in_stretches(model, model.main, live);
  }
  Values outputs;
  for (std::size_t place = 0; place < model.main.outputs.size(); ++place) {
    const Datum& output = value_at(model.main.outputs[place], live, model);
    outputs[model.main.output_ports[place].name] = value_of(output, model.device);
  }
  return outputs;
}

}  // namespace

std::string_view to_string(Precision precision) {
  return kPrecisionNames.at(static_cast<std::size_t>(precision));
}

Precision parse_precision(std::string_view name, CallSite site) {
  const auto place = std::ranges::find(kPrecisionNames, name) - kPrecisionNames.begin();
  if (place == std::ssize(kPrecisionNames)) {
    fail(site.named("onnx.load"), ErrorKind::Value, "the precision must be one of {}, not {:?}",
         fmt::join(kPrecisionNames, ", "), name);
  }
  return static_cast<Precision>(place);
}

const Tensor& Value::tensor(CallSite site) const {
  if (!is_tensor())
    fail(site.named("onnx.Value"), ErrorKind::Type, "it is {}, and no tensor",
         is_absent() ? "absent" : "a sequence");
  return std::get<Tensor>(held_);
}

const std::vector<Tensor>& Value::sequence(CallSite site) const {
  if (!is_sequence())
    fail(site.named("onnx.Value"), ErrorKind::Type, "it is {}, and no sequence",
         is_absent() ? "absent" : "a tensor");
  return std::get<std::vector<Tensor>>(held_);
}

const std::vector<Port>& Model::inputs() const { return state_->linked.input_ports; }
const std::vector<Port>& Model::outputs() const { return state_->linked.main.output_ports; }
const std::map<std::string, std::string>& Model::metadata() const { return state_->metadata; }
Device Model::device() const { return state_->linked.device; }
Precision Model::precision() const { return state_->precision; }

Values Model::operator()(const Values& inputs, CallSite site) const {
  const Call call(site, "onnx.Model");
  LiveValues live = bind_inputs(state_->linked, inputs);
  return run(state_->linked, live);
}

// NOLINTNEXTLINE(cppcoreguidelines-rvalue-reference-param-not-moved): its values move, and may come back.
Values Model::operator()(Values&& inputs, CallSite site) const {
  const Call call(site, "onnx.Model");
  const LinkedModel& model = state_->linked;
  LiveValues live = bind_inputs(model, inputs);
  // Only a tensor that the model uses as it is can be overwritten.
  std::vector<std::pair<Value*, Slot>> taken;
  for (std::size_t place = 0; place < model.input_ports.size(); ++place) {
    const auto given = inputs.find(model.input_ports[place].name);
    if (given != inputs.end() && given->second.is_tensor() && given->second.tensor().device() == model.device)
      taken.emplace_back(&given->second, model.main.inputs[place]);
  }
  for (const auto& [value, slot] : taken) *value = {};
  try {
    return run(model, live);
  } catch (...) {
    for (const auto& [value, slot] : taken) *value = value_of(value_at(slot, live, model), model.device);
    throw;
  }
}

Model load(const std::string& path, const LoadOptions& options, CallSite site) {
  return load(path, Precision::Float32, options, site);
}

Model load(std::span<const std::byte> bytes, const LoadOptions& options, CallSite site) {
  return load(bytes, Precision::Float32, options, site);
}

Model load(const std::string& path, Precision precision, const LoadOptions& options, CallSite site) {
  const Call call(site, "onnx.load");
  const FileUse use{path, Call::site()};
  return make_model(read_model(InputFile(use, options)), use, options.device, precision);
}

Model load(std::span<const std::byte> bytes, Precision precision, const LoadOptions& options, CallSite site) {
  const Call call(site, "onnx.load");
  const FileUse use{"the model", Call::site()};
  return make_model(read_model(bytes, use, options), use, options.device, precision);
}

}  // namespace tarry::onnx
