#include "onnx/operators/delegation.h"

#include "onnx/operators/operator.h"

namespace tarry::onnx {
namespace {

class Delegate final : public Invocation {
 public:
  Delegate(const Description& node, std::span<const Datum* const> inputs, Invocation& wrapper)
      : Invocation(node, inputs, wrapper.device()), wrapper_(wrapper) {}

  void leave_capture() override { wrapper_.leave_capture(); }
  Data run_graph(std::string_view attribute, Data inputs) override {
    return wrapper_.run_graph(attribute, std::move(inputs));
  }
  std::span<const Port> graph_outputs(std::string_view attribute) const override {
    return wrapper_.graph_outputs(attribute);
  }

 private:
  const Numbers& read_back(int input) override {
    reject(ErrorKind::Value, "the input {} of the operator that it wraps must be a constant", input);
  }

  Invocation& wrapper_;
};

}  // namespace

Tensor run_standard(std::string_view name, const Data& inputs, Attributes attributes, Invocation& wrapper,
                    std::int64_t opset) {
  const Operator* const wrapped = find_operator("", name);
  if (wrapped == nullptr) reject(ErrorKind::Value, "Tarry lacks the operator {}, which it needs", name);
  std::vector<const Datum*> pointers;
  pointers.reserve(inputs.size());
  for (const Datum& input : inputs) pointers.push_back(&input);
  const Invocation::Description node{.opset = opset, .attributes = std::move(attributes), .wanted = {true}};
  Delegate delegate(node, pointers, wrapper);
  return wrapped->run(delegate).front().tensor();
}

}  // namespace tarry::onnx
