#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "fusion/forms/forms.h"

// Finds the steps that tile fusion can join. A row chain starts at a GEMM. Each later step is the only reader
// of the result before it, and needs only row r of that result for its own row r.
//
//     s = q @ k.mT;  p = softmax(s, -1);  y = p @ v      a chain of three
//     s = q @ k.mT;  p = softmax(s, -2);  y = p @ v      none: each row of p needs all the rows of s

namespace tarry::fusion {

/// What stands in a strategy's way, as `Refusal::reason`. Empty if nothing does.
using Obstacle = std::optional<std::string_view>;

struct Link {
  int step;
  std::vector<AxisId> row_axes;  ///< As `Stage::row_axes`.
  Size row_length{};             ///< Of its result, in elements, if that is passed on.
};

struct RowChain {
  std::vector<Link> links;
  Obstacle end{};  ///< Why it has no more links, unless it has all that were asked for.
};

class RowChainFinder {
 public:
  /// It goes on reading `steps`, in which those that have been joined are empty or have stages.
  RowChainFinder(const std::vector<Step>& steps, const Dataflow& flow, const std::vector<OpForm>& forms,
                 const Target& target);

  /// The chain that starts at a GEMM step. If it would not pay, that step is its only link.
  RowChain chain_from(int first, std::size_t most_links) const;
  /// The same, whether it would pay or not. It compares no sizes.
  RowChain possible_chain_from(int first, std::size_t most_links) const;
  /// What keeps any chain from paying that starts with this link, however much its stages save.
  Obstacle obstacle_to_any_gain(const Link& first) const;

  /// The steps that read any result of this one. It leaves no guard.
  std::vector<int> readers_of(const Step& step) const;

 private:
  Obstacle obstacle_to_stage(const Step& step) const;
  Obstacle obstacle_to_rereading(const Step& step) const;
  Obstacle obstacle_to_start(const Link& first) const;
  /// Adds a link, or tells why it cannot.
  Obstacle extend(std::vector<Link>& links, bool must_pay) const;
  Obstacle obstacle_to_halo(const Step& reader, OpId image) const;
  bool starts_chain_with_halo(int step) const;
  bool has_enough_terms(const std::vector<Link>& links, const Step& next) const;
  std::optional<std::vector<AxisId>> row_axes_of(const Step& step, ValueId offset, OpId tensor,
                                                 Size row_length) const;
  std::optional<std::vector<AxisId>> row_axes_of_loads(const Step& reader, OpId tensor,
                                                       Size row_length) const;

  const std::vector<Step>& steps_;
  const Dataflow& flow_;
  const std::vector<OpForm>& forms_;
  const Target& target_;
  std::vector<std::vector<int>> readers_;  ///< By op.
};

/// The result of a step that has one store.
OpId result_of(const Step& step);

}  // namespace tarry::fusion
