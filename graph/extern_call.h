#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "tarry/attributes.h"

// An extern call runs code that is no loop program, such as a sort or the user's own function, on dense
// tensors. In a graph it is a `Call` op, which is also its first result, followed directly by a `Result` op
// for each further result, read or not:
//
//     %1 = sort(%0, descending=true, values=true, indices=true)   float32[5]
//     %2 = result(%1)                                             int64[5]
//
// A call with an effect has one more operand and one more result, each last: the token that the call before
// it gave, and the one that the next will take. So its order is a dependence like any other. A token is a
// one-byte tensor that no code reads or writes.

namespace tarry {

class ExternFunction;

inline constexpr DType kTokenDType = DType::UInt8;

/// What a call does, apart from the tensors that it works on.
struct ExternCall {
  /// An operand or a result with no elements, which a graph has no op for.
  struct Empty {
    int place;  ///< Among the operands or the results that the function sees.
    DType dtype;
    Shape shape;
  };

  const ExternFunction* function = nullptr;
  std::string_view name;  ///< It is never freed.
  std::vector<Attribute> attributes{};
  int result_count = 1;  ///< Its ops: the `Call` and each `Result`.
  bool has_effect = false;
  std::vector<Empty> empty_operands{};
  std::vector<Empty> empty_results{};
};

/// Appends words that are equal only for calls that do the same.
void append_key(const ExternCall& call, std::vector<std::uint32_t>& key);
bool operator==(const ExternCall& a, const ExternCall& b);

/// Its attributes and whether it has an effect, as they follow its operands: `axes=[0, 1]`, ..., `effect`.
std::vector<std::string> describe_attributes(const ExternCall& call);

/// The `Call` op of a `Call` or a `Result`.
inline OpId call_id(const Graph& graph, OpId id) {
  return graph.ops[id].kind == OpKind::Result ? graph.ops[id].operands[0] : id;
}
/// Whether the op is a result of a call with an effect, or the token that it gives.
bool comes_of_effect(const Graph& graph, OpId id);
bool is_token(const Graph& graph, OpId id);

/// A call in a plan. The step's buffers are its operands and then its results.
struct ExternStep {
  std::shared_ptr<const ExternCall> call;
  std::vector<int> ranks;     ///< Of the step's buffers. Its sizes are their shapes.
  std::vector<bool> is_read;  ///< Of the results.
  /// The gathers and scatters that must have had no bad index before an effect may happen.
  std::vector<OpId> lookups;
};

}  // namespace tarry
