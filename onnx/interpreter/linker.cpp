#include "onnx/interpreter/linker.h"

#include <algorithm>
#include <queue>
#include <tuple>
#include <unordered_map>

#include <fmt/ranges.h>

#include "inspect/names.h"
#include "onnx/interpreter/support.h"

namespace tarry::onnx {
namespace {

// A function may call another twice, so a small file could otherwise grow without bound.
constexpr std::int64_t kMostLinkedItems = 4'000'000;
constexpr int kMostLinkedDepth = 64;
constexpr std::size_t kLongestNodeName = 512;

/// Since this version of the format, an input that has an initializer may be given all the same.
constexpr std::int64_t kFirstVersionWithDefaults = 4;

/// The names that a graph or a function's body defines.
struct Scope {
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, Slot> slots{};
};

/// The call of a function whose body is being linked. The main graph has an empty one.
struct Context {
  const Opsets* opsets = nullptr;
  std::vector<AttributeMessage> attributes{};  ///< The caller's, and then the defaults.
  std::string prefix{};                        ///< Of its nodes' names.
};

/// The node's attributes, with the values of those that refer to the caller's.
std::vector<AttributeMessage> resolve_attributes(const NodeMessage& node, const Context& context) {
  std::vector<AttributeMessage> resolved;
  for (const AttributeMessage& attribute : node.attributes) {
    const auto* const reference = std::get_if<AttributeReference>(&attribute.value);
    if (reference == nullptr) {
      resolved.push_back(attribute);
      continue;
    }
    const auto given = std::ranges::find(context.attributes, reference->name, &AttributeMessage::name);
    if (given != context.attributes.end()) resolved.push_back({attribute.name, given->value});
  }
  return resolved;
}

/// A node that has no name goes by its first output's.
std::string name_of(const NodeMessage& node, const Context& context) {
  const std::string& own = !node.name.empty() || node.outputs.empty() ? node.name : node.outputs.front();
  return (context.prefix + (own.empty() ? node.op_type : own)).substr(0, kLongestNodeName);
}

CallSite site_of(const std::string& node_name, const Operator& op) {
  return CallSite(inspect::intern(node_name), CallSite::kNamedPlace).named(inspect::intern(op.name));
}

class Linker {
 public:
  Linker(const ModelMessage& message, const FileUse& use, Device device)
      : message_(message), use_(use), lacks_(message.lacks), model_{device} {
    for (const FunctionMessage& function : message.functions)
      functions_[{function.domain, function.name, function.overload}] = &function;
  }

  LinkedModel run() && {
    Scope scope;
    link_main_inputs(scope);
    link_body(message_.graph, scope, {&message_.opsets}, model_.main);
    if (!lacks_.empty()) use_.fail("it needs what Tarry lacks: {}", fmt::join(lacks_, ", "));
    return std::move(model_);
  }

 private:
  void count_items(std::size_t items) {
    items_ += static_cast<std::int64_t>(items);
    if (items_ > kMostLinkedItems)
      use_.fail("with its functions inlined, it has over {} nodes, edges and attributes", kMostLinkedItems);
  }

  Slot define(Scope& scope, const std::string& name) {
    if (name.empty()) return kNoSlot;
    count_items(1);
    const auto slot = static_cast<Slot>(model_.constants.size());
    if (!scope.slots.emplace(name, slot).second) use_.fail("it defines the value {} twice", quote(name));
    model_.constants.emplace_back();
    return slot;
  }

  Slot find(const Scope& scope, const std::string& name, std::string_view reader) const {
    if (name.empty()) return kNoSlot;
    for (const Scope* each = &scope; each != nullptr; each = each->outer) {
      if (const auto found = each->slots.find(name); found != each->slots.end()) return found->second;
    }
    use_.fail("{} reads {}, which nothing defines", quote(reader), quote(name));
  }

  void link_main_inputs(Scope& scope) {
    std::unordered_map<std::string_view, const Datum*> initializers;
    for (const auto& [name, value] : message_.graph.initializers) initializers[name] = &value;
    for (Port port : message_.graph.inputs) {
      const auto initializer = initializers.find(port.name);
      const bool has_default = initializer != initializers.end();
      if (has_default && message_.ir_version < kFirstVersionWithDefaults) continue;
      port.is_optional = port.is_optional || has_default;
      model_.defaults.push_back(has_default ? *initializer->second : Datum());
      model_.input_ports.push_back(std::move(port));
    }
    for (const Port& port : model_.input_ports) model_.main.inputs.push_back(define(scope, port.name));
  }

  /// `scope` has the graph's inputs.
  void link_body(const GraphMessage& graph, Scope& scope, const Context& context, Block& block) {
    count_items(graph.outputs.size());
    for (const auto& [name, value] : graph.initializers) {
      if (name.empty() || scope.slots.contains(name)) continue;
      const Slot slot = define(scope, name);
      model_.constants[slot] = value;
    }
    link_nodes(graph.nodes, scope, context, block);
    for (const Port& port : graph.outputs) block.outputs.push_back(find(scope, port.name, "an output"));
    block.output_ports = graph.outputs;
    block.find_outer_reads();
    sort(block.instructions);
  }

  void link_nodes(const std::vector<NodeMessage>& nodes, Scope& scope, const Context& context, Block& block) {
    if (++depth_ > kMostLinkedDepth)
      use_.fail("its functions and subgraphs nest more than {} deep", kMostLinkedDepth);
    // The nodes may be in any order, so all their outputs are defined first.
    for (const NodeMessage& node : nodes) {
      for (const std::string& output : node.outputs) define(scope, output);
    }
    for (const NodeMessage& node : nodes) link_node(node, scope, context, block);
    --depth_;
  }

  void link_node(const NodeMessage& given, const Scope& scope, const Context& context, Block& block) {
    count_items(1 + given.inputs.size() + given.outputs.size() + given.attributes.size());
    const std::string name = name_of(given, context);
    Instruction instruction;
    for (const std::string& input : given.inputs) instruction.inputs.push_back(find(scope, input, name));
    for (const std::string& output : given.outputs) instruction.outputs.push_back(find(scope, output, name));
    NodeMessage node{.domain = given.domain,
                     .op_type = given.op_type,
                     .overload = given.overload,
                     .attributes = resolve_attributes(given, context)};
    if (const FunctionMessage* const function = function_for(node)) {
      inline_call(*function, instruction, {&function->opsets, std::move(node.attributes), name + "/"}, block);
      return;
    }

    instruction.description.opset = opset_of(node.domain, context);
    instruction.op = operator_for(node, instruction.description.opset, lacks_);
    if (instruction.op != nullptr) instruction.site = site_of(name, *instruction.op);
    for (auto& [attribute, value] : node.attributes) {
      const auto* const graph = std::get_if<std::shared_ptr<const GraphMessage>>(&value);
      if (graph == nullptr) continue;
      instruction.subgraphs.push_back(link_subgraph(attribute, **graph, scope, context));
      value = {};  // It would keep the subgraph's initializers alive after they were folded.
    }
    instruction.description.attributes = Attributes(std::move(node.attributes));
    note_lacking_options(instruction, lacks_);
    block.instructions.push_back(std::move(instruction));
  }

  Block link_subgraph(const std::string& attribute, const GraphMessage& graph, const Scope& outer,
                      const Context& context) {
    Block block{.attribute = attribute};
    Scope scope{&outer};
    for (const Port& port : graph.inputs) block.inputs.push_back(define(scope, port.name));
    link_body(graph, scope, context, block);
    return block;
  }

  /// A model's own function wins, but it cannot redefine the standard's operators.
  const FunctionMessage* function_for(const NodeMessage& node) const {
    const auto found = functions_.find({node.domain, node.op_type, node.overload});
    if (found == functions_.end()) return nullptr;
    return node.domain.empty() && find_operator("", node.op_type) != nullptr ? nullptr : found->second;
  }

  void inline_call(const FunctionMessage& function, const Instruction& call, Context context, Block& block) {
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size())
      use_.fail("a call of the function {} has too many inputs or outputs", quote(function.name));
    count_items(function.inputs.size() + function.defaults.size());
    context.attributes.insert(context.attributes.end(), function.defaults.begin(), function.defaults.end());
    Scope scope;
    for (std::size_t place = 0; place < function.inputs.size(); ++place)
      scope.slots[function.inputs[place]] = place < call.inputs.size() ? call.inputs[place] : kNoSlot;
    link_nodes(function.nodes, scope, context, block);

    const Operator& identity = *find_operator("", "Identity");
    for (std::size_t place = 0; place < call.outputs.size(); ++place) {
      block.instructions.push_back({.op = &identity,
                                    .site = site_of(context.prefix, identity),
                                    .inputs = {find(scope, function.outputs[place], function.name)},
                                    .outputs = {call.outputs[place]}});
    }
  }

  std::int64_t opset_of(const std::string& domain, const Context& context) const {
    for (const Opsets* const opsets : {context.opsets, &message_.opsets}) {
      if (const auto found = opsets->find(domain); found != opsets->end()) return found->second;
    }
    if (domain.empty()) use_.fail("it does not say which opset it uses");
    return 1;
  }

  /// Puts each instruction after those that it reads, and otherwise keeps the order.
  void sort(std::vector<Instruction>& instructions) const {
    std::unordered_map<Slot, std::size_t> writers;
    for (std::size_t place = 0; place < instructions.size(); ++place) {
      for (const Slot slot : instructions[place].outputs) writers[slot] = place;
    }
    std::vector<std::vector<std::size_t>> readers(instructions.size());
    std::vector<int> waits(instructions.size());
    std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
    for (std::size_t place = 0; place < instructions.size(); ++place) {
      for (const Slot slot : instructions[place].reads()) {
        const auto writer = writers.find(slot);
        if (writer == writers.end()) continue;
        readers[writer->second].push_back(place);
        ++waits[place];
      }
      if (waits[place] == 0) ready.push(place);
    }

    std::vector<Instruction> sorted;
    sorted.reserve(instructions.size());
    while (!ready.empty()) {
      const std::size_t next = ready.top();
      ready.pop();
      sorted.push_back(std::move(instructions[next]));
      for (const std::size_t reader : readers[next]) {
        if (--waits[reader] == 0) ready.push(reader);
      }
    }
    if (const auto stuck = std::ranges::find_if(waits, [](int count) { return count > 0; });
        stuck != waits.end())
      use_.fail("its nodes form a cycle, which leads to {}",
                quote(instructions[stuck - waits.begin()].site.file));
    instructions = std::move(sorted);
  }

  const ModelMessage& message_;
  const FileUse& use_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionMessage*>
      functions_;
  std::set<std::string> lacks_;
  LinkedModel model_;
  std::int64_t items_ = 0;
  int depth_ = 0;
};

}  // namespace

LinkedModel link(const ModelMessage& message, const FileUse& use, Device device) {
  return Linker(message, use, device).run();
}

}  // namespace tarry::onnx
