// The caller's own ops, with their attributes and effects.

#include <algorithm>

#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

struct tarry_custom_op {
  CustomOp op;
  bool sees_one_result;  ///< It was made from a `tarry_custom_function`.
};
struct tarry_effect {
  Effect effect;
};

namespace {

template <class T>
std::span<const T> list_of(const T* items, std::size_t count) {
  return {count > 0 ? required(items) : items, count};
}

Attribute::Value value_of(const tarry_attribute& attribute) {
  switch (attribute.type) {
    case TARRY_ATTRIBUTE_BOOL: return attribute.integer != 0;
    case TARRY_ATTRIBUTE_INT: return attribute.integer;
    case TARRY_ATTRIBUTE_FLOAT: return attribute.number;
    case TARRY_ATTRIBUTE_TEXT: return required(attribute.text);
    case TARRY_ATTRIBUTE_INTS: {
      const std::span integers = list_of(attribute.integers, attribute.count);
      return std::vector(integers.begin(), integers.end());
    }
    default: refuse(fmt::format("{} is no type of attribute", attribute.type));
  }
}

/// It points into the attribute.
struct AttributeToC {
  using Result = tarry_attribute;
  Result operator()(bool value) const { return {name, TARRY_ATTRIBUTE_BOOL, value ? 1 : 0}; }
  Result operator()(std::int64_t value) const { return {name, TARRY_ATTRIBUTE_INT, value}; }
  Result operator()(double value) const {
    return {.name = name, .type = TARRY_ATTRIBUTE_FLOAT, .number = value};
  }
  Result operator()(const std::string& value) const {
    return {.name = name, .type = TARRY_ATTRIBUTE_TEXT, .text = value.c_str()};
  }
  Result operator()(const std::vector<std::int64_t>& value) const {
    return {.name = name, .type = TARRY_ATTRIBUTE_INTS, .integers = value.data(), .count = value.size()};
  }

  const char* name;
};

std::vector<tarry_memory> memories_of(std::span<const MemoryView> views) {
  std::vector<tarry_memory> memories;
  for (const MemoryView& view : views) memories.push_back(to_c(view));
  return memories;
}

void throw_if_any(const char* problem) {
  if (problem != nullptr) throw Error(ErrorKind::Value, problem);
}

CustomFunction calling(tarry_custom_function function, void* user) {
  if (function == nullptr) return {};
  return [=](const CustomCall& call) {
    const tarry_memory result = to_c(call.result);
    const std::vector<tarry_memory> operands = memories_of(call.operands);
    throw_if_any(function(&result, operands.data(), operands.size(), call.cuda_stream, user));
  };
}

CustomFunction calling(tarry_call_function function, void* user) {
  if (function == nullptr) return {};
  return [=](const CustomCall& call) {
    const std::vector<tarry_memory> results = memories_of(call.results);
    const std::vector<tarry_memory> operands = memories_of(call.operands);
    std::vector<tarry_attribute> attributes;
    for (const auto& [name, value] : call.attributes)
      attributes.push_back(std::visit(AttributeToC{name.c_str()}, value));
    const tarry_call given{results.data(),    results.size(),    operands.data(), operands.size(),
                           attributes.data(), attributes.size(), call.cuda_stream};
    throw_if_any(function(&given, user));
  };
}

CallOptions options_of(const tarry_call_options* given) {
  CallOptions options;
  if (given == nullptr) return options;
  for (const tarry_attribute& attribute : list_of(given->attributes, given->attribute_count))
    options.attributes.push_back({required(attribute.name), value_of(attribute)});
  if (given->effect != nullptr) options.effect = given->effect->effect;
  return options;
}

}  // namespace

tarry_status tarry_custom_op_new(const tarry_custom_op** out, const char* name, tarry_custom_function cpu,
                                 tarry_custom_function cuda, void* user) {
  return guarded([&] {
    auto& result = *required(out);
    result = new tarry_custom_op{{required(name), calling(cpu, user), calling(cuda, user)}, true};
  });
}

tarry_status tarry_custom_op_define(const tarry_custom_op** out, const char* name, tarry_call_function cpu,
                                    tarry_call_function cuda, void* user) {
  return guarded([&] {
    auto& result = *required(out);
    result = new tarry_custom_op{{required(name), calling(cpu, user), calling(cuda, user)}, false};
  });
}

tarry_status tarry_custom(tarry_out out, const tarry_custom_op* op, const tarry_in* operands, size_t count,
                          tarry_shape shape, tarry_dtype dtype) {
  return produce(out, [&] {
    return required(op)->op(tensors(operands, count), from_c(shape), from_c_dtype(dtype), kNoSite);
  });
}

tarry_status tarry_custom_call(tarry_tensor** results, const tarry_type* types, size_t result_count,
                               const tarry_custom_op* op, const tarry_in* operands, size_t operand_count,
                               const tarry_call_options* options) {
  return guarded([&] {
    if (required(op)->sees_one_result && result_count != 1)
      refuse("an op from tarry_custom_op_new has one result; use tarry_custom_op_define");
    if (result_count > 0) required(results);
    // Whatever can fail comes before the call, which may have an effect.
    std::vector<TensorType> wanted;
    std::vector<std::unique_ptr<tarry_tensor>> made;
    for (const auto& [shape, dtype] : list_of(types, result_count)) {
      wanted.push_back({from_c(shape), from_c_dtype(dtype)});
      made.push_back(std::make_unique<tarry_tensor>());
    }
    std::vector<Tensor> given =
        op->op.call(tensors(operands, operand_count), wanted, options_of(options), kNoSite);
    for (std::size_t place = 0; place < result_count; ++place) {
      if (results[place] == nullptr) results[place] = made[place].release();
      *results[place] = {std::move(given[place])};
    }
  });
}

tarry_status tarry_effect_new(tarry_effect** out) {
  return produce(out, [] { return Effect(); });
}

tarry_status tarry_effect_wait(const tarry_effect* effect) {
  return guarded([&] { required(effect)->effect.wait(kNoSite); });
}

void tarry_effect_free(tarry_effect* effect) { delete effect; }
