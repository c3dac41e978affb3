#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tarry/io.h"
#include "tarry/tensor.h"

// Runs ONNX models:
//
//     const onnx::Model model = onnx::load("model.onnx");
//     const Tensor logits = model({{"pixel_values", image}}).at("logits").tensor();

namespace tarry::onnx {

/// What a model takes or gives: a tensor, a sequence of tensors, or an optional that is absent.
class TARRY_API Value {
 public:
  Value() = default;
  Value(Tensor tensor) : held_(std::move(tensor)) {}
  Value(std::vector<Tensor> sequence) : held_(std::move(sequence)) {}

  bool is_absent() const { return std::holds_alternative<std::monostate>(held_); }
  bool is_tensor() const { return std::holds_alternative<Tensor>(held_); }
  bool is_sequence() const { return std::holds_alternative<std::vector<Tensor>>(held_); }

  // These throw if it is something else.
  const Tensor& tensor(CallSite site = CallSite()) const;
  const std::vector<Tensor>& sequence(CallSite site = CallSite()) const;

 private:
  std::variant<std::monostate, Tensor, std::vector<Tensor>> held_;
};

using Values = std::map<std::string, Value>;

/// A fixed size, or the name of one that may vary. The name is empty if the file gives none.
using Dimension = std::variant<std::int64_t, std::string>;

/// An input or an output, as the file declares it. For a sequence, `dtype` and `shape` are its tensors'.
struct Port {
  std::string name;
  std::optional<DType> dtype{};
  std::optional<std::vector<Dimension>> shape{};
  bool is_sequence = false;
  bool is_optional = false;  ///< It may be absent. An input with a default is optional too.
};

/// What a model's float32 products with constant weights are computed in: MatMul, Gemm, and Conv with one
/// group. Their sums stay in 32 bits, and everything else stays as the file has it.
enum class Precision : std::uint8_t {
  Float32,
  BFloat16,  ///< Both operands are rounded.
  /// Weights have a scale for each output. Activations get a range at each call, for each row or image.
  Int8,
};
/// "float32", "bfloat16" or "int8".
TARRY_API std::string_view to_string(Precision precision);
TARRY_API Precision parse_precision(std::string_view name, CallSite site = CallSite());

/// A loaded model. It serves any input shapes, and any number of threads at once. Copies share it.
class TARRY_API Model {
 public:
  struct State;
  /// For the library's own use.
  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// The file's `metadata_props`.
  const std::map<std::string, std::string>& metadata() const;
  Device device() const;
  Precision precision() const;

  /// Every output, by name. A call with the shapes of an earlier one replays its kernels.
  Values operator()(const Values& inputs, CallSite site = CallSite()) const;
  /// The same, but an input that has no other handle may be overwritten: move a KV cache in, and its next
  /// version is written in place. If the call throws, `inputs` keeps its values, unless the
  /// host's own heap has run out.
  Values operator()(Values&& inputs, CallSite site = CallSite()) const;

 private:
  std::shared_ptr<const State> state_;
};

/// Reads a model, with its external data, and computes its constants. If it needs operators or types that
/// Tarry lacks, the error lists them all.
TARRY_API Model load(const std::string& path, const LoadOptions& options = {}, CallSite site = CallSite());
/// The same from a file's contents, which are copied. Such a model can have no external data.
TARRY_API Model load(std::span<const std::byte> bytes, const LoadOptions& options = {},
                     CallSite site = CallSite());

// The same at a precision. The weights are converted here, once.
TARRY_API Model load(const std::string& path, Precision precision, const LoadOptions& options = {},
                     CallSite site = CallSite());
TARRY_API Model load(std::span<const std::byte> bytes, Precision precision, const LoadOptions& options = {},
                     CallSite site = CallSite());

/// How far an output is from the reference's. A sequence counts as all its elements. Both figures are
/// infinite if the shapes differ, or if an element differs that is not finite in both.
struct OutputError {
  std::string name;
  double relative = 0;  ///< The Euclidean norm of the difference, over that of the reference's output.
  double largest = 0;   ///< The largest difference of one element.
};

/// What a model gains and loses against another, on some inputs.
struct TARRY_API ModelComparison {
  std::vector<OutputError> outputs;  ///< In the reference's order.
  Precision precision = Precision::Float32;
  Precision reference_precision = Precision::Float32;
  // The medians of the warm calls.
  double seconds = 0;
  double reference_seconds = 0;

  double speedup() const { return reference_seconds / seconds; }
  std::string text() const;
  std::string json() const;
};

/// Calls both models, which are mostly one file at two precisions, in turns for about `seconds` in all. The
/// first call of each gets the same numbers from the global generator.
TARRY_API ModelComparison compare(const Model& model, const Model& reference, const Values& inputs,
                                  double seconds = 0.5, CallSite site = CallSite());

}  // namespace tarry::onnx
