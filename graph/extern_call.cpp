#include "graph/extern_call.h"

#include <bit>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tarry {
namespace {

/// Every list starts with its length, so no two calls have the same words.
struct KeyWriter {
  void operator()(bool value) { key.push_back(value ? 1 : 0); }
  void operator()(std::int64_t value) {
    key.push_back(static_cast<std::uint32_t>(value));
    key.push_back(static_cast<std::uint32_t>(value >> 32));
  }
  void operator()(double value) { (*this)(std::bit_cast<std::int64_t>(value)); }
  void operator()(const std::string& text) {
    count(text.size());
    key.insert(key.end(), text.begin(), text.end());
  }
  void operator()(std::span<const std::int64_t> numbers) {
    count(numbers.size());
    for (const std::int64_t number : numbers) (*this)(number);
  }
  void operator()(const std::vector<ExternCall::Empty>& empties) {
    count(empties.size());
    for (const auto& [place, dtype, shape] : empties) {
      count(place);
      count(static_cast<std::size_t>(dtype));
      (*this)(std::span(shape.begin(), shape.end()));
    }
  }
  void count(std::size_t number) { key.push_back(static_cast<std::uint32_t>(number)); }

  std::vector<std::uint32_t>& key;
};

struct ValueText {
  std::string operator()(const std::string& text) const { return fmt::format("\"{}\"", text); }
  std::string operator()(const std::vector<std::int64_t>& numbers) const {
    return fmt::format("[{}]", fmt::join(numbers, ", "));
  }
  std::string operator()(auto number) const { return fmt::to_string(number); }
};

}  // namespace

void append_key(const ExternCall& call, std::vector<std::uint32_t>& key) {
  KeyWriter write{key};
  write(std::bit_cast<std::int64_t>(call.function));
  write.count(call.result_count);
  write(call.has_effect);
  write(call.empty_operands);
  write(call.empty_results);
  write.count(call.attributes.size());
  for (const auto& [name, value] : call.attributes) {
    write(name);
    write.count(value.index());
    std::visit(write, value);
  }
}

bool operator==(const ExternCall& a, const ExternCall& b) {
  std::vector<std::uint32_t> first;
  std::vector<std::uint32_t> second;
  append_key(a, first);
  append_key(b, second);
  return first == second;
}

std::vector<std::string> describe_attributes(const ExternCall& call) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : call.attributes)
    texts.push_back(fmt::format("{}={}", name, std::visit(ValueText(), value)));
  if (call.has_effect) texts.emplace_back("effect");
  return texts;
}

bool comes_of_effect(const Graph& graph, OpId id) {
  return is_extern(graph.ops[id].kind) && graph.ops[call_id(graph, id)].call->has_effect;
}

bool is_token(const Graph& graph, OpId id) {
  const OpId call = call_id(graph, id);
  return comes_of_effect(graph, id) && id == call + graph.ops[call].call->result_count - 1;
}

}  // namespace tarry
