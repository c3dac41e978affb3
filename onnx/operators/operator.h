#pragma once

#include <any>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/operators/invocation.h"

namespace tarry::onnx {

/// An operator's outputs, in order: `return x;` or `return {values, indices};`. Those that nothing wants may
/// be absent, or left off the end.
struct Outputs : Data {
  Outputs(Tensor only) : Data{std::move(only)} {}
  Outputs(Datum only) : Data{std::move(only)} {}
  Outputs(std::initializer_list<Datum> several) : Data(several) {}
  Outputs(Data several) : Data(std::move(several)) {}
  Outputs(const std::vector<Tensor>& several) : Data(several.begin(), several.end()) {}
};

/// Work on a node's weights that is done once, at load.
struct Prepared {
  std::any value{};             ///< Its tensors must have been computed.
  std::vector<int> replaced{};  ///< Inputs that `run` no longer needs. They are absent there, and are freed.
  Tensor weight{};  ///< If it is defined, the constant that takes the place of the operator's `weight_input`.
};

/// What a node says, before any of its values exist.
struct Outline {
  const Attributes& attributes;
  std::vector<bool> inputs;  ///< Whether each is there.
  std::vector<bool> outputs;

  bool has(std::size_t input) const { return input < inputs.size() && inputs[input]; }
  bool gives(std::size_t output) const { return output < outputs.size() && outputs[output]; }
};

/// A row of the table of operators. One function serves every opset.
struct Operator {
  std::string_view name;
  Outputs (*run)(Invocation&);
  std::string_view domain{};
  /// Runs at load, outside any capture. The inputs that are not constants are absent. A node that is folded
  /// runs without it.
  Prepared (*prepare)(Invocation&) = nullptr;
  /// It gives other values at each run, so it is never folded.
  bool is_random = false;
  /// What Tarry lacks of a node's options, as in "a quantised cache", or nothing. It refuses the model at
  /// load.
  std::string (*lacks)(const Outline&) = nullptr;
  /// If it has a product's weight: the order of its dimensions, as `WeightPanels` takes it, or else none.
  Shape (*weight_order)(const Attributes&, int rank) = nullptr;
  int weight_input = 1;
};

// Values of `weight_order`.
Shape order_of_matrix(const Attributes& attributes, int rank);
Shape order_of_filters(const Attributes& attributes, int rank);

inline constexpr std::string_view kMicrosoft = "com.microsoft";

/// Null if Tarry lacks it.
const Operator* find_operator(std::string_view domain, std::string_view name);

// Each file of this folder defines one function, `std::span<const Operator> <family>_operators()`, which
// gives its rows of the table. table.cpp lists the families.

}  // namespace tarry::onnx
