#include "inspect/trace_calls.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "inspect/names.h"
#include "kernels/sort.h"
#include "kernels/true_places.h"

namespace tarry::inspect {
namespace {

using Json = nlohmann::json;

/// In the order of `Attribute::Value`.
constexpr std::array<std::string_view, std::variant_size_v<Attribute::Value>> kAttributeTypes{
    "bool", "int", "float", "text", "ints"};

/// The library's own, which a trace finds by their names.
auto built_in_functions() { return std::array{&sort_function(), &true_places_function()}; }

/// Takes the place of a custom op, whose code only its own program has.
class AbsentFunction final : public ExternFunction {
 public:
  AbsentFunction() : ExternFunction("custom") {}
  void run(Executor& /*executor*/, const ExternArguments& /*arguments*/) const override {
    throw Error(ErrorKind::Value, "it is a custom op, whose code is not in a trace");
  }
};

const ExternFunction* function_of(const Field& op) {
  static const AbsentFunction absent;
  if (op.flag("custom")) return &absent;
  const auto name = [](int place) { return std::string_view(built_in_functions()[place]->name); };
  return built_in_functions()[op["name"].choice(std::ssize(built_in_functions()), name)];
}

Json encode(const Attribute& attribute) {
  // JSON has no NaN or infinity, so a float is written as its bits, as a constant is.
  const auto* const number = std::get_if<double>(&attribute.value);
  return Json::array({attribute.name, kAttributeTypes[attribute.value.index()],
                      number != nullptr
                          ? Json(std::bit_cast<std::uint64_t>(*number))
                          : std::visit([](const auto& value) { return Json(value); }, attribute.value)});
}

Attribute::Value decode_value(const Field& type, const Field& value) {
  switch (type.choice(kAttributeTypes.size(), [](int place) { return kAttributeTypes[place]; })) {
    case 0: return value.boolean();
    case 1: return value.integer();
    case 2: return std::bit_cast<double>(value.bits());
    case 3: return value.text();
    default: {
      std::vector<std::int64_t> numbers;
      for (const Field& item : value.items()) numbers.push_back(item.integer());
      return numbers;
    }
  }
}

void encode_empties(const std::vector<ExternCall::Empty>& empties, const char* key, Json& op) {
  for (const auto& [place, dtype, shape] : empties) {
    op[key].push_back(
        {{"place", place}, {"dtype", to_string(dtype)}, {"shape", std::vector(shape.begin(), shape.end())}});
  }
}

std::vector<ExternCall::Empty> decode_empties(const Field& op, const char* key) {
  std::vector<ExternCall::Empty> empties;
  if (!op.has(key)) return empties;
  for (const Field& item : op[key].items()) {
    empties.push_back({item["place"].index(std::numeric_limits<int>::max()), item["dtype"].dtype(),
                       item["shape"].per_axis(0)});
  }
  return empties;
}

/// Whether they can be inserted, one by one, among `count` tensors.
bool fit_among(const std::vector<ExternCall::Empty>& empties, int count) {
  int previous = -1;
  return std::ranges::all_of(empties, [&](const ExternCall::Empty& each) {
    return each.place > std::exchange(previous, each.place) && each.place <= count++ &&
           byte_size(each.shape, each.dtype) == 0;
  });
}

bool is_accepted(const Graph& graph, OpId id) try {
  const GraphOp& op = graph.ops[id];
  std::vector<DenseTensor> tensors;
  const auto add = [&](OpId each) {
    tensors.push_back({nullptr, graph.ops[each].dtype, graph.ops[each].shape});
  };
  std::ranges::for_each(op.operands, add);
  for (int place = 0; place < op.call->result_count; ++place) add(id + place);
  return op.call->function->accepts(arrange_arguments(*op.call, tensors));
} catch (const Error&) {
  return false;  // It lacks an attribute.
}

/// Removes the operands of a version 1 call or bundle. So a damaged file cannot use a bundle twice.
std::vector<int> take_operands(Json& op, std::size_t id) {
  std::vector<int> operands;
  for (const Field& item : Field(op, "ops")["operands"].items(1, kMaxOperands))
    operands.push_back(item.index(id));
  op.erase("operands");
  return operands;
}

/// Version 1 named a `routine`, which for a sort said its attributes too.
void name_function(Json& op) {
  static constexpr std::array<std::string_view, 6> kRoutines{
      "sort", "descending sort", "sort of values", "descending sort of values", "true places", "custom"};
  const std::string_view routine = kRoutines[Field(op, "ops")["routine"].choice(
      kRoutines.size(), [](int place) { return kRoutines[place]; })];
  if (routine == "custom") {
    op.update({{"name", routine}, {"custom", true}});
  } else if (routine == "true places") {
    encode_call({&true_places_function(), true_places_function().name}, op);
  } else {
    const bool values = routine.ends_with("values");
    const SortOptions options{routine.starts_with("descending"), values, !values};
    encode_call({&sort_function(), sort_function().name, options.to_attributes()}, op);
  }
}

}  // namespace

void encode_call(const ExternCall& call, Json& op) {
  op["name"] = call.name;
  if (std::ranges::count(built_in_functions(), call.function) == 0) op["custom"] = true;
  for (const Attribute& attribute : call.attributes) op["attributes"].push_back(encode(attribute));
  if (call.result_count > 1) op["results"] = call.result_count;
  if (call.has_effect) op["effect"] = true;
  encode_empties(call.empty_operands, "empty_operands", op);
  encode_empties(call.empty_results, "empty_results", op);
}

std::shared_ptr<const ExternCall> decode_call(const Field& op) {
  ExternCall call{.function = function_of(op),
                  .name = intern(op["name"].text()),
                  .has_effect = op.flag("effect"),
                  .empty_operands = decode_empties(op, "empty_operands"),
                  .empty_results = decode_empties(op, "empty_results")};
  if (op.has("results"))
    call.result_count = static_cast<int>(op["results"].number(1, std::numeric_limits<int>::max()));
  for (const Field& attribute : op.has("attributes") ? op["attributes"].items() : std::vector<Field>()) {
    const std::vector<Field> parts = attribute.items(3, 3);
    call.attributes.push_back({parts[0].text(), decode_value(parts[1], parts[2])});
  }
  return std::make_shared<const ExternCall>(std::move(call));
}

const char* problem_with_call(const Graph& graph, OpId id) {
  const OpId first = call_id(graph, id);
  const GraphOp& op = graph.ops[first];
  if (op.kind != OpKind::Call || id - first >= op.call->result_count) return "is a result of no call";
  if (id != first) return nullptr;

  const ExternCall& call = *op.call;
  for (std::int64_t result = id + 1; result < std::int64_t{id} + call.result_count; ++result) {
    if (result == std::ssize(graph.ops) || call_id(graph, static_cast<OpId>(result)) != id)
      return "is a call that its results do not follow";
  }
  const int tokens = call.has_effect ? 1 : 0;
  if (op.arity < tokens) return "has an effect, and no token";
  if (!fit_among(call.empty_operands, op.arity - tokens) ||
      !fit_among(call.empty_results, call.result_count - tokens))
    return "has impossible empty tensors";
  return is_accepted(graph, id) ? nullptr : "is a sort or search that does not fit its operand";
}

Json upgrade_calls(Json ops) {
  const std::vector<Field> fields = Field(ops, "ops").items(1);
  std::vector<bool> is_bundle;
  for (const Field& op : fields) is_bundle.push_back(op["kind"].text() == "bundle");
  for (std::size_t id = 0; id < fields.size(); ++id) {
    if (fields[id]["kind"].text() != "call") continue;
    // An op had three operands at most. A call's last could be a bundle of more, and so could a bundle's.
    std::vector<int> operands = take_operands(ops[id], id);
    while (is_bundle[operands.back()]) {
      const int bundle = operands.back();
      operands.pop_back();
      std::ranges::copy(take_operands(ops[bundle], bundle), std::back_inserter(operands));
      // A constant that nothing uses holds its place, since kernels and messages refer to ops by number.
      ops[bundle].update({{"kind", "constant"}, {"bits", 0U}});
    }
    ops[id]["operands"] = operands;
    name_function(ops[id]);
  }
  return ops;
}

}  // namespace tarry::inspect
