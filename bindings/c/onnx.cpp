// ONNX models, and the sequences that they take and give.

#include "tarry/onnx.h"

#include <algorithm>

#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

namespace {

/// The result points at the strings of `port`.
tarry_onnx_port describe(const onnx::Port& port) {
  tarry_onnx_port result{.name = port.name.c_str(),
                         .dtype = port.dtype ? static_cast<tarry_dtype>(*port.dtype) : -1,
                         .shape = {-1, {}},
                         .size_names = {},
                         .is_sequence = port.is_sequence,
                         .is_optional = port.is_optional};
  if (!port.shape || std::ssize(*port.shape) > kMaxRank) return result;
  result.shape.rank = static_cast<std::int32_t>(port.shape->size());
  for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
    const onnx::Dimension& dimension = (*port.shape)[axis];
    const auto* const name = std::get_if<std::string>(&dimension);
    result.shape.sizes[axis] = name != nullptr ? -1 : std::get<std::int64_t>(dimension);
    if (name != nullptr && !name->empty()) result.size_names[axis] = name->c_str();
  }
  return result;
}

std::vector<tarry_onnx_port> describe(const std::vector<onnx::Port>& ports) {
  std::vector<tarry_onnx_port> all;
  all.reserve(ports.size());
  for (const onnx::Port& port : ports) all.push_back(describe(port));
  return all;
}

const std::vector<Tensor>& sequence_in(tarry_in x) {
  const auto* const sequence = std::get_if<std::vector<Tensor>>(&required(x)->value);
  if (sequence == nullptr) refuse("it takes a sequence here", ErrorKind::Type);
  return *sequence;
}

onnx::Value value_in(tarry_in x) {
  if (x == nullptr) return {};
  if (std::holds_alternative<std::vector<Tensor>>(x->value)) return sequence_in(x);
  return tensor(x);
}

onnx::Values values_in(const tarry_in* inputs, const char* const* names, size_t count) {
  onnx::Values given;
  for (std::size_t place = 0; place < count; ++place) {
    const char* const name = required(required(names)[place]);
    if (!given.emplace(name, value_in(required(inputs)[place])).second)
      refuse(fmt::format("the input {:?} is given twice", name));
  }
  return given;
}

tarry_tensor handle_to(const onnx::Value& value) {
  if (value.is_absent()) return {};
  return value.is_tensor() ? tarry_tensor{value.tensor()} : tarry_tensor{value.sequence()};
}

void check_outputs(const onnx::Model& model, std::span<tarry_tensor*> outputs, const char* const* names) {
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    const std::string_view name = required(required(names)[place]);
    if (std::ranges::count(model.outputs(), name, &onnx::Port::name) == 0)
      refuse(fmt::format("the model has no output {:?}", name));
    if (outputs[place] != nullptr && std::ranges::count(outputs, outputs[place]) > 1)
      refuse(fmt::format("the handle for {:?} is another output's too", name));
  }
}

void store(tarry_out out, const onnx::Value& value) {
  if (value.is_absent()) {
    tarry_free(std::exchange(*out, nullptr));
    return;
  }
  if (*out == nullptr) *out = new tarry_tensor;
  **out = handle_to(value);
}

}  // namespace

struct tarry_onnx_model {
  onnx::Model model;
  std::vector<tarry_onnx_port> inputs = describe(model.inputs());
  std::vector<tarry_onnx_port> outputs = describe(model.outputs());
};

tarry_status tarry_onnx_load(tarry_onnx_model** out, const char* path) {
  return produce(out, [&] { return onnx::load(required(path), {}, kNoSite); });
}

tarry_status tarry_onnx_load_mapped(tarry_onnx_model** out, const char* path) {
  return produce(out, [&] { return onnx::load(required(path), {.copy = false}, kNoSite); });
}

tarry_status tarry_onnx_load_bytes(tarry_onnx_model** out, const void* data, size_t bytes) {
  return produce(out, [&] {
    return onnx::load(std::span(static_cast<const std::byte*>(required(data)), bytes), {}, kNoSite);
  });
}

tarry_status tarry_onnx_load_with_precision(tarry_onnx_model** out, const char* path,
                                            tarry_onnx_precision precision) {
  static_assert(TARRY_PRECISION_BFLOAT16 == static_cast<int>(onnx::Precision::BFloat16) &&
                TARRY_PRECISION_INT8 == static_cast<int>(onnx::Precision::Int8));
  return produce(out, [&] {
    if (precision < TARRY_PRECISION_FLOAT32 || precision > TARRY_PRECISION_INT8)
      refuse(fmt::format("{} is no precision", precision));
    return onnx::load(required(path), static_cast<onnx::Precision>(precision), {}, kNoSite);
  });
}

void tarry_onnx_free(tarry_onnx_model* model) { delete model; }

const tarry_onnx_port* tarry_onnx_input(const tarry_onnx_model* model, size_t index) {
  return model != nullptr && index < model->inputs.size() ? &model->inputs[index] : nullptr;
}

const tarry_onnx_port* tarry_onnx_output(const tarry_onnx_model* model, size_t index) {
  return model != nullptr && index < model->outputs.size() ? &model->outputs[index] : nullptr;
}

const char* tarry_onnx_metadata(const tarry_onnx_model* model, const char* key) {
  if (model == nullptr || key == nullptr) return nullptr;
  for (const auto& [known, text] : model->model.metadata()) {
    if (known == key) return text.c_str();
  }
  return nullptr;
}

tarry_status tarry_onnx_run(tarry_tensor** outputs, const char* const* output_names, size_t output_count,
                            const tarry_onnx_model* model, const tarry_in* inputs,
                            const char* const* input_names, size_t input_count) {
  return guarded([&] {
    const std::span results(required(outputs), output_count);
    check_outputs(required(model)->model, results, output_names);

    onnx::Values given = values_in(inputs, input_names, input_count);
    std::vector<std::pair<tarry_tensor*, const char*>> state;
    for (std::size_t place = 0; place < input_count; ++place) {
      const auto result = std::ranges::find(results, inputs[place]);
      if (inputs[place] != nullptr && result != results.end())
        state.emplace_back(*result, input_names[place]);
    }
    // State lets go of its value, so that the call has the only handle to it.
    for (const auto& [handle, name] : state) handle->value = Tensor();

    onnx::Values found;
    try {
      found = model->model(std::move(given), kNoSite);
    } catch (...) {
      // NOLINTNEXTLINE(bugprone-use-after-move): a call that throws leaves its inputs.
      for (const auto& [handle, name] : state) handle->value = handle_to(given.at(name)).value;
      throw;
    }
    for (std::size_t place = 0; place < output_count; ++place)
      store(&results[place], found.at(output_names[place]));
  });
}

tarry_status tarry_onnx_compare(tarry_onnx_error* errors, size_t error_count, double times[2],
                                const tarry_onnx_model* model, const tarry_onnx_model* reference,
                                const tarry_in* inputs, const char* const* input_names, size_t input_count,
                                double seconds) {
  return guarded([&] {
    const std::span results(required(errors), error_count);
    const std::span both_times(required(times), 2);
    if (error_count != required(reference)->outputs.size())
      refuse(fmt::format("the reference has {} outputs, not {}", reference->outputs.size(), error_count));
    const onnx::ModelComparison found =
        onnx::compare(required(model)->model, reference->model, values_in(inputs, input_names, input_count),
                      seconds, kNoSite);
    std::ranges::transform(found.outputs, results.begin(), [](const onnx::OutputError& error) {
      return tarry_onnx_error{error.relative, error.largest};
    });
    both_times[0] = found.seconds;
    both_times[1] = found.reference_seconds;
  });
}

tarry_status tarry_sequence(tarry_out out, const tarry_in* list, size_t count) {
  return produce(out, [&] { return tensors(list, count); });
}

tarry_status tarry_sequence_length(size_t* out, tarry_in sequence) {
  return guarded([&] { *required(out) = sequence_in(sequence).size(); });
}

tarry_status tarry_sequence_at(tarry_out out, tarry_in sequence, size_t index) {
  return produce(out, [&] {
    const std::vector<Tensor>& elements = sequence_in(sequence);
    if (index >= elements.size())
      refuse(fmt::format("index {} is past a sequence of {}", index, elements.size()), ErrorKind::Index);
    return elements[index];
  });
}
