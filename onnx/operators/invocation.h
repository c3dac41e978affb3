#pragma once

#include <any>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/datum.h"
#include "onnx/format/messages.h"
#include "ops/call.h"

namespace tarry::onnx {

/// A node's attributes. One of the wrong type is an error, as is a missing one that has no default.
class Attributes {
 public:
  Attributes() = default;
  explicit Attributes(std::vector<AttributeMessage> list) : list_(std::move(list)) {}

  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(std::string_view name, std::optional<double> otherwise = {}) const;
  std::string_view text(std::string_view name, std::optional<std::string_view> otherwise = {}) const;
  /// The place of a text among `choices`, which must have it. The first is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// A number of `TensorProto.DataType`. 0, which is "undefined", counts as missing.
  DType dtype(std::string_view name, std::optional<DType> otherwise = {}) const;
  const Datum& tensor(std::string_view name) const;

  // A missing list is empty.
  std::span<const std::int64_t> integers(std::string_view name) const;
  std::span<const float> reals(std::string_view name) const;
  std::span<const std::string> texts(std::string_view name) const;

 private:
  const AttributeValue* find(std::string_view name) const;
  template <class T>
  const T* get(std::string_view name, const char* kind, bool is_required) const;

  std::vector<AttributeMessage> list_;
};

/// One run of one node: all that its operator sees. The operator records with Tarry's public calls, and
/// refuses bad input with `reject`. Either way errors and reports name the node.
///
/// An operator usually runs inside a capture, so it must not read a tensor back by itself. It asks `numbers`
/// for a small input, and calls `leave_capture` before anything else that reads or flushes. Both may unwind
/// the operator and run it again from its start.
class Invocation {
 public:
  /// What the node says, which is the same in every run.
  struct Description {
    std::int64_t opset = 0;  ///< The version of the operator's domain.
    Attributes attributes;
    std::vector<bool> wanted;  ///< For each output, whether anything reads it.
    std::any prepared;         ///< What the operator's `prepare` gave.
  };

  Invocation(const Description& node, std::span<const Datum* const> inputs, Device device)
      : attributes(node.attributes), node_(node), inputs_(inputs), device_(device) {}
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;

  const Attributes& attributes;
  std::int64_t opset() const { return node_.opset; }
  /// Where a tensor that is made from nothing belongs.
  Device device() const { return device_; }
  int output_count() const { return static_cast<int>(node_.wanted.size()); }
  bool wants(int output) const { return output < output_count() && node_.wanted[output]; }
  /// Null unless `prepare` gave a `T`.
  template <class T>
  const T* prepared() const {
    return std::any_cast<T>(&node_.prepared);
  }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has(int input) const { return !datum(input).is_absent(); }
  /// Absent if the node leaves it out.
  const Datum& datum(int input) const;
  /// The input must be a tensor.
  Tensor tensor(int input) const;
  const Shape& shape(int input) const { return tensor_datum(input).shape(); }
  /// Undefined if the node leaves it out.
  Tensor optional_tensor(int input) const { return has(input) ? tensor(input) : Tensor(); }
  /// Every input.
  std::vector<Tensor> tensors() const;
  /// The input must be a sequence.
  const Data& sequence(int input) const;

  // A tensor's elements. If it is not known, it is read back, which ends the captured stretch. So use these
  // only for what decides a shape or a branch.
  const Numbers& numbers(int input);
  std::vector<std::int64_t> integers(int input);
  std::vector<double> reals(int input);
  /// The input must have one element.
  Scalar number(int input);
  /// For a list that later opsets moved from an attribute to an input, such as Squeeze's axes. It is empty if
  /// the node has neither.
  std::vector<std::int64_t> integers(int input, std::string_view attribute);
  /// The only element of a known input. It never reads back.
  std::optional<Scalar> known_number(int input) const;

  /// Makes the node run between captured stretches, where it may read tensors back and flush.
  virtual void leave_capture() = 0;
  /// Runs the graph that an attribute holds, which also sees the names round this node.
  virtual Data run_graph(std::string_view attribute, Data inputs) = 0;
  /// What that graph declares of its outputs.
  virtual std::span<const Port> graph_outputs(std::string_view attribute) const = 0;

 protected:
  ~Invocation() = default;
  /// The elements of an input that is not known. They last as long as this.
  virtual const Numbers& read_back(int input) = 0;

 private:
  const Datum& tensor_datum(int input) const;

  const Description& node_;
  std::span<const Datum* const> inputs_;
  Device device_;
};

}  // namespace tarry::onnx
