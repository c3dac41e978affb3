#include "onnx/interpreter/node_run.h"

#include <algorithm>
#include <forward_list>
#include <stdexcept>

#include "onnx/interpreter/host_evaluation.h"

namespace tarry::onnx {
namespace {

class NodeRun final : public Invocation {
 public:
  NodeRun(const Instruction& instruction, std::span<const Datum* const> inputs, const LiveValues& live,
          const Setting& setting)
      : Invocation(instruction.description, inputs, setting.model.device),
        instruction_(instruction),
        live_(live),
        setting_(setting) {}

  void leave_capture() override {
    if (setting_.is_in_stretch) throw StretchEnd{};
  }

  Data run_graph(std::string_view attribute, Data inputs) override {
    const Block& block = subgraph(attribute);
    if (inputs.size() != block.inputs.size())
      reject(ErrorKind::Value, "its {} takes {} inputs, and gets {}", attribute, block.inputs.size(),
             inputs.size());
    LiveValues inner;
    for (std::size_t place = 0; place < inputs.size(); ++place)
      set_value(block.inputs[place], std::exchange(inputs[place], {}), inner);
    for (const Slot slot : block.outer_reads) {
      if (const auto found = live_.find(slot); found != live_.end()) inner.insert(*found);
    }

    const Call::Suspension own_names;
    setting_.run_block(setting_.model, block, inner);
    Data outputs;
    for (const Slot slot : block.outputs) outputs.push_back(value_at(slot, inner, setting_.model));
    return outputs;
  }

  std::span<const Port> graph_outputs(std::string_view attribute) const override {
    return subgraph(attribute).output_ports;
  }

 private:
  const Numbers& read_back(int input) override {
    if (setting_.is_in_stretch) throw StretchEnd{instruction_.inputs[input]};
    return read_.emplace_front(Numbers::read(tensor(input)));
  }

  const Block& subgraph(std::string_view attribute) const {
    const auto found = std::ranges::find(instruction_.subgraphs, attribute, &Block::attribute);
    if (found == instruction_.subgraphs.end())
      reject(ErrorKind::Value, "it needs a graph as its attribute '{}'", attribute);
    return *found;
  }

  const Instruction& instruction_;
  const LiveValues& live_;
  const Setting& setting_;
  std::forward_list<Numbers> read_;
};

/// Calls `work` with the node and its inputs. Whatever it records or throws has the node's name.
auto as_node(const Instruction& instruction, const LiveValues& live, const Setting& setting, auto work) {
  const Call call(instruction.site, instruction.site.op);
  try {
    std::vector<const Datum*> inputs;
    inputs.reserve(instruction.inputs.size());
    for (const Slot slot : instruction.inputs) inputs.push_back(&value_at(slot, live, setting.model));
    NodeRun node(instruction, inputs, live, setting);
    return work(node, inputs);
  } catch (const Error& error) {
    // A few errors, such as that of a `Shape` with too many axes, know of no call.
    if (std::string_view(error.what()).find(" (at ") != std::string_view::npos) throw;
    throw error_at(instruction.site, error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    throw error_at(instruction.site, ErrorKind::Memory, "out of memory");
  } catch (const std::length_error&) {
    throw error_at(instruction.site, ErrorKind::Memory, "out of memory");
  }
}

}  // namespace

Data run_node(const Instruction& instruction, const LiveValues& live, const Setting& setting) {
  return as_node(instruction, live, setting, [&](NodeRun& node, std::span<const Datum* const> inputs) {
    Data outputs = instruction.op->run(node);
    for (int place = static_cast<int>(outputs.size()); place < node.output_count(); ++place) {
      if (node.wants(place)) reject(ErrorKind::Value, "it has no output {}", place);
    }
    outputs.resize(node.output_count());
    if (instruction.op->is_random) return outputs;
    for (Datum& output : outputs) work_out_on_host(output, inputs);
    return outputs;
  });
}

Prepared prepare_node(const Instruction& instruction, const LinkedModel& model) {
  return as_node(instruction, {}, {model}, [&](NodeRun& node, std::span<const Datum* const> /*inputs*/) {
    return instruction.op->prepare(node);
  });
}

}  // namespace tarry::onnx
