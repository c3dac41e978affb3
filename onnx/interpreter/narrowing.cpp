#include "onnx/interpreter/narrowing.h"

#include <limits>
#include <optional>

#include "onnx/operators/narrow_products.h"
#include "onnx/operators/quantization.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

/// The most products of two differences of quants that an int32 can always sum.
constexpr std::int64_t kMostTerms = std::numeric_limits<std::int32_t>::max() / (255 * 255);

Slot input_of(const Instruction& instruction, int place) {
  return place < std::ssize(instruction.inputs) ? instruction.inputs[place] : kNoSlot;
}

void add_dequantizations(const Block& block, Dequantizations& found) {
  for (const Instruction& each : block.instructions) {
    for (const Block& subgraph : each.subgraphs) add_dequantizations(subgraph, found);
    if (each.op->name != "DequantizeLinear") continue;
    found.emplace(each.outputs.front(), Dequantization{input_of(each, 0), input_of(each, 1),
                                                       input_of(each, 2), each.description.attributes});
  }
}

/// A node that has a narrow form.
struct Product {
  Slot activations;
  Slot weight;
  Slot bias;
  bool is_convolution;
  int output_axis;  ///< Of the weight.
};

class Narrower {
 public:
  Narrower(LinkedModel& model, const Dequantizations& dequantizations, Precision precision)
      : model_(model), dequantizations_(dequantizations), precision_(precision) {}

  void narrow(Block& block) {
    Rewritten rewritten;
    for (Instruction& instruction : block.instructions) {
      for (Block& subgraph : instruction.subgraphs) narrow(subgraph);
      narrow(instruction, rewritten);
      rewritten.instructions.push_back(std::move(instruction));
    }
    block.instructions = std::move(rewritten.instructions);
  }

 private:
  struct Rewritten {
    std::vector<Instruction> instructions;
    /// Products that read one value, as attention's three projections do, share its narrow form.
    std::map<std::pair<Slot, const Operator*>, std::vector<Slot>> activations;
  };

  void narrow(Instruction& instruction, Rewritten& block) {
    const Operator* const narrow_form = narrow_form_of(*instruction.op);
    if (narrow_form == nullptr || std::ssize(instruction.outputs) != 1 || instruction.outputs[0] == kNoSlot)
      return;
    const Call call(instruction.site, instruction.site.op);
    const std::optional<Product> product = product_of(instruction);
    if (!product) return;
    std::vector<Slot> inputs = inputs_from_file(*product);
    if (inputs.empty()) inputs = inputs_at_precision(*product, instruction, block);
    if (inputs.empty()) return;
    instruction.op = narrow_form;
    instruction.inputs = std::move(inputs);
  }

  /// Null unless it is a constant tensor.
  const Datum* constant(Slot slot) const {
    return slot != kNoSlot && model_.constants[slot].is_tensor() ? &model_.constants[slot] : nullptr;
  }

  Slot add_slot(Datum value = {}) {
    model_.constants.push_back(std::move(value));
    return static_cast<Slot>(model_.constants.size() - 1);
  }

  std::optional<Product> product_of(const Instruction& instruction) const {
    const Attributes& attributes = instruction.description.attributes;
    const bool is_convolution = instruction.op->name == "Conv";
    const bool is_gemm = instruction.op->name == "Gemm";
    const Product product{input_of(instruction, 0), input_of(instruction, 1), input_of(instruction, 2),
                          is_convolution, is_convolution || (is_gemm && attributes.flag("transB")) ? 0 : 1};
    const Datum* const weight = constant(product.weight);
    if (weight == nullptr || weight->dtype() != DType::Float32 || weight->shape().elements() == 0) return {};
    const bool fits = is_convolution ? weight->shape().rank() > 2 : weight->shape().rank() == 2;
    return fits && !(is_gemm && attributes.flag("transA")) ? std::optional(product) : std::nullopt;
  }

  bool has_short_sums(const Product& product) const {
    const Shape& shape = constant(product.weight)->shape();
    return shape.elements() / shape[product.output_axis] <= kMostTerms;
  }

  /// What made a value, if that is 8-bit quants with one scale and zero point, or one for each index of
  /// `axis`. Activations' quants are no constant, so their zero point must tell their dtype.
  const Dequantization* dequantization_of(Slot value, std::optional<int> axis) const {
    const auto found = dequantizations_.find(value);
    if (found == dequantizations_.end()) return nullptr;
    const auto& [quants, scale, zero_point, attributes] = found->second;
    const Datum* const typed = constant(axis ? quants : zero_point);
    if (typed == nullptr || (typed->dtype() != DType::Int8 && typed->dtype() != DType::UInt8)) return nullptr;
    const auto fits = [&, &attributes = attributes](Slot parameter, DType dtype) {
      const Datum* const numbers = constant(parameter);
      if (numbers == nullptr || numbers->dtype() != dtype) return false;
      if (numbers->shape().elements() == 1) return true;
      const std::int64_t along = attributes.integer("axis", 1);
      return axis && attributes.integer("block_size", 0) == 0 &&
             (along == *axis || along + typed->shape().rank() == *axis);
    };
    const bool is_plain = fits(scale, DType::Float32) &&
                          (zero_point == kNoSlot || fits(zero_point, typed->dtype())) &&
                          attributes.dtype("output_dtype", DType::Float32) == DType::Float32;
    return is_plain ? &found->second : nullptr;
  }

  // These give the inputs of a product's narrow form, or none if it stays as it is.

  std::vector<Slot> inputs_from_file(const Product& product) const {
    const Dequantization* const x = dequantization_of(product.activations, std::nullopt);
    const Dequantization* const weight = dequantization_of(product.weight, product.output_axis);
    if (x == nullptr || weight == nullptr || !has_short_sums(product)) return {};
    return {x->quants,     weight->quants, product.bias,      x->scale,
            x->zero_point, weight->scale,  weight->zero_point};
  }

  std::vector<Slot> inputs_at_precision(const Product& product, const Instruction& instruction,
                                        Rewritten& block) {
    // A convolution in groups has too few channels for a dot instruction to repay the conversion.
    if (precision_ == Precision::Float32 || instruction.description.attributes.integer("group", 1) != 1)
      return {};
    if (precision_ == Precision::BFloat16) {
      const Slot x = narrow_activations(product, kRoundToBFloat16, 1, instruction, block)[0];
      return {x, narrow_weight(product)[0], product.bias};
    }
    if (!has_short_sums(product)) return {};
    const Operator& quantize = product.is_convolution ? kQuantizeEachImage : kQuantizeEachRow;
    const std::vector<Slot>& x = narrow_activations(product, quantize, 3, instruction, block);
    const std::vector<Slot>& weight = narrow_weight(product);
    return {x[0], weight[0], product.bias, x[1], x[2], weight[1], kNoSlot};
  }

  const std::vector<Slot>& narrow_activations(const Product& product, const Operator& op, int outputs,
                                              const Instruction& reader, Rewritten& block) {
    std::vector<Slot>& slots = block.activations[{product.activations, &op}];
    if (!slots.empty()) return slots;
    while (std::ssize(slots) < outputs) slots.push_back(add_slot());
    block.instructions.push_back(
        {.op = &op, .site = reader.site, .inputs = {product.activations}, .outputs = slots});
    return slots;
  }

  /// The values, and for int8 a scale for each output.
  const std::vector<Slot>& narrow_weight(const Product& product) {
    std::vector<Slot>& slots = weights_[{product.weight, product.output_axis}];
    if (!slots.empty()) return slots;
    const Tensor weight = constant(product.weight)->tensor();
    if (precision_ == Precision::BFloat16) return slots = {add_slot(astype(weight, DType::BFloat16))};
    const DimSet k = DimSet::below(weight.ndim()) - DimSet::of(product.output_axis);
    const auto [quants, scales] = quantize_symmetrically(weight, k);
    return slots = {add_slot(quants), add_slot(drop_dims(scales, k))};
  }

  LinkedModel& model_;
  const Dequantizations& dequantizations_;
  Precision precision_;
  std::map<std::pair<Slot, int>, std::vector<Slot>> weights_;
};

}  // namespace

Dequantizations find_dequantizations(const LinkedModel& model) {
  Dequantizations found;
  add_dequantizations(model.main, found);
  found.erase(kNoSlot);
  return found;
}

void narrow_products(LinkedModel& model, const Dequantizations& dequantizations, Precision precision) {
  Narrower(model, dequantizations, precision).narrow(model.main);
}

}  // namespace tarry::onnx
