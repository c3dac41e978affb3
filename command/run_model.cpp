// `tarry run` and `tarry bench`, of a model.

#include <algorithm>
#include <optional>
#include <stdexcept>

#include <tarry/compare.h>
#include <tarry/format.h>
#include <tarry/io.h>

#include "actions.h"
#include "model_call.h"
#include "output.h"
#include "summary.h"

namespace tarry::command {
namespace {

/// A line for each, under a heading.
std::string listing(std::string_view heading, const std::vector<NamedTensor>& tensors) {
  const auto type_of = [](const Tensor& tensor) {
    return fmt::format("{}{}", tensor.dtype(), tensor.shape());
  };
  std::size_t name_width = 0;
  std::size_t type_width = 0;
  for (const auto& [name, tensor] : tensors) {
    name_width = std::max(name_width, shown(name).size());
    type_width = std::max(type_width, type_of(tensor).size());
  }
  std::string text = tensors.empty() ? "" : fmt::format("{}\n", heading);
  for (const auto& [name, tensor] : tensors) {
    text += fmt::format("  {:{}}  {:{}}  {}\n", shown(name), name_width, type_of(tensor), type_width,
                        summary_of(tensor));
  }
  return text;
}

void save_outputs(const Arguments& arguments, const std::vector<NamedTensor>& outputs) {
  refuse_to_replace_file(arguments);
  NamedTensors tensors;
  for (const auto& [name, tensor] : outputs) {
    if (!tensors.emplace(name, tensor).second)
      throw std::invalid_argument(fmt::format("two outputs would be saved as {}", shown(name)));
  }
  save(arguments.output, tensors, {}, unplaced());
}

/// Nothing if the model is float32 itself.
std::optional<onnx::ModelComparison> against_float32(const ModelCall& call, const Arguments& arguments,
                                                     double seconds) {
  if (call.model().precision() == onnx::Precision::Float32) return std::nullopt;
  const onnx::Model reference = onnx::load(arguments.file, LoadOptions(), unplaced());
  return onnx::compare(call.model(), reference, call.inputs(), seconds, unplaced());
}

void print_bench(const ModelCall& call, const Arguments& arguments, std::string_view key,
                 const auto& comparison) {
  if (arguments.json) {
    print(fmt::format("{{\"load_seconds\": {}, \"{}\": {}}}\n", call.load_seconds(), key, comparison.json()));
  } else {
    print(fmt::format("{}loaded in {:.1f} ms\n{}",
                      listing("inputs", named_tensors(call.model().inputs(), call.inputs())),
                      1e3 * call.load_seconds(), comparison.text()));
  }
}

}  // namespace

int run_model(const Arguments& arguments) {
  const ModelCall call(arguments);
  // They are printed first, since they may be why the call fails.
  print(listing("inputs", named_tensors(call.model().inputs(), call.inputs())));
  const std::vector<NamedTensor> outputs = named_tensors(call.model().outputs(), call.run());
  print(listing("outputs", outputs));
  if (!arguments.output.empty()) save_outputs(arguments, outputs);
  if (const auto comparison = against_float32(call, arguments, 0)) print(comparison->text());
  return 0;
}

int bench_model(const Arguments& arguments) {
  if (arguments.flush) throw std::invalid_argument("--flush is for a trace; a model is timed whole");
  const ModelCall call(arguments);
  if (const auto comparison = against_float32(call, arguments, arguments.comparing.seconds)) {
    print_bench(call, arguments, "against_float32", *comparison);
    return 0;
  }
  const onnx::Model& model = call.model();
  const ComparedFunction record = [&](const std::vector<Tensor>& /*inputs*/) {
    return tensors_of(model.outputs(), model(call.inputs(), unplaced()));
  };
  Comparison comparison = compare(record, tensors_of(model.inputs(), call.inputs()), arguments.comparing);
  comparison.name = arguments.file;
  print_bench(call, arguments, "comparison", comparison);
  return comparison.agree ? 0 : 1;
}

}  // namespace tarry::command
