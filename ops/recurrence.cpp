#include "ops/recurrence.h"

#include "ops/composing.h"
#include "ops/gradients/gradient_sum.h"
#include "streams/queue.h"
#include "streams/recording.h"
#include "streams/storage.h"

namespace tarry {
namespace {

using Tensors = std::vector<Tensor>;

Tensors chained(std::initializer_list<List<Tensor>> lists) {
  Tensors all;
  for (const List<Tensor>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// Starts to compute the tensors, together. It does not wait, and leaves a failure to whoever reads it.
void submit(std::initializer_list<List<Tensor>> lists) {
  if (Recording::in_progress() != 0) return;
  std::vector<Node*> nodes;
  for (const List<Tensor>& list : lists) {
    for (const Tensor& tensor : list) nodes.push_back(Handle::node(tensor));
  }
  const FlushSite asking(Call::site());
  for (Node* const node : nodes) {
    if (node->pending()) node->queue->flush(nodes, FlushCause::Step);
  }
}

/// A step that fails ends the loop, which could otherwise go on for more steps than memory has room for.
std::shared_ptr<const Error> first_failure(std::initializer_list<List<Tensor>> lists) {
  for (const List<Tensor>& list : lists) {
    for (const Tensor& tensor : list) {
      if (const Node* const node = Handle::node(tensor); node->is(Node::State::Failed)) return node->error;
    }
  }
  return nullptr;
}

/// Tensors like these, whose every read throws.
Tensors failed(List<Tensor> tensors, const std::shared_ptr<const Error>& error) {
  Tensors all;
  for (const Tensor& x : tensors)
    mark_failed(all.emplace_back(from_storage({}, x.shape(), x.dtype(), x.device(), Call::site())), error);
  return all;
}

Selection row_of(const Shape& shape, std::int64_t index) {
  return Selection(shape).pick(0, index).keep(1, shape.rank());
}

Shape with_steps(Shape row, std::int64_t steps) {
  check_rank(row.rank() + 1);
  row.insert(0, steps);
  return row;
}

std::int64_t steps_of(const Recurrence& recurrence) { return recurrence.sequences[0].shape()[0]; }

Tensors rows_at(List<Tensor> sequences, std::int64_t index) {
  Tensors rows;
  rows.reserve(sequences.size());
  for (const Tensor& each : sequences) rows.push_back(primitive::view(each, row_of(each.shape(), index)));
  return rows;
}

Trajectory run_steps(const Recurrence& recurrence, int history_count) {
  const no_grad scope;
  const auto& [step, initial, sequences, weights, unused, reverse] = recurrence;
  const std::int64_t steps = steps_of(recurrence);
  Tensors histories;
  Tensors states;
  for (const Tensor& state : initial) states.push_back(detach(state));
  const bool is_empty = std::ranges::all_of(states, [](const Tensor& state) { return state.size() == 0; });

  // A single step stays pending, and fuses with the ops round it.
  if (steps == 1) states = step({states, rows_at(sequences, 0), weights});
  for (const Tensor& state : std::span(states).first(history_count)) {
    histories.push_back(steps == 1 ? add_dims(state, 1, 0)
                                   : zeros(with_steps(state.shape(), steps), state.dtype(), state.device()));
  }
  if (steps <= 1 || is_empty) return {std::move(histories), std::move(states)};

  submit({sequences, weights, states, histories});
  for (std::int64_t done = 0; done < steps; ++done) {
    const std::int64_t index = reverse ? steps - 1 - done : done;
    states = step({states, rows_at(sequences, index), weights});
    for (auto state = states.begin(); Tensor & history : histories)
      history = primitive::update(history, *state++, row_of(history.shape(), index));
    submit({states, histories});
    if (const auto error = first_failure({states, histories}))
      return {failed(histories, error), failed(states, error)};
  }
  return {std::move(histories), std::move(states)};
}

// The tape gives each tensor a node of its own. So that one backward pass serves all the histories, they are
// packed side by side into one matrix, with a row for each step.

Tensor pack(List<Tensor> histories) {
  Tensors matrices;
  const std::int64_t steps = histories[0].shape()[0];
  for (const Tensor& history : histories)
    matrices.push_back(reshape(history, {steps, history.size() / steps}));
  return concat(matrices, 1);
}

Tensors unpack(const Tensor& packed, List<Tensor> states) {
  Tensors histories;
  for (std::int64_t start = 0; const Tensor& state : states) {
    histories.push_back(
        reshape(range_of(packed, 1, start, state.size()), with_steps(state.shape(), packed.shape()[0])));
    start += state.size();
  }
  return histories;
}

/// The states as each step found them.
Tensors before_each_step(List<Tensor> histories, List<Tensor> initial, bool reverse) {
  Tensors shifted;
  for (auto state = initial.begin(); const Tensor& history : histories) {
    const Tensor first = add_dims(*state++, 1, 0);
    const Tensor rest = range_of(history, 0, reverse ? 1 : 0, history.shape()[0] - 1);
    shifted.push_back(reverse ? concat({rest, first}) : concat({first, rest}));
  }
  return shifted;
}

Tensors sums_of(List<Tensor> a, List<Tensor> b) {
  Tensors sums;
  for (auto other = b.begin(); const Tensor& each : a) sums.push_back(each + *other++);
  return sums;
}

/// The gradient for each of `arguments`, given `grads` for the results of `function`.
Tensors pull_back(const std::function<Tensors(List<Tensor>)>& function, List<Tensor> arguments,
                  List<Tensor> grads) {
  const auto weighted = [&](List<Tensor> leaves) {
    Tensor total;
    for (auto grad = grads.begin(); const Tensor& result : function(leaves)) {
      const Tensor term = sum(result * *grad++);
      total = total.defined() ? total + term : term;
    }
    return total;
  };
  return value_and_grad(weighted, arguments).gradients;
}

/// Backpropagation through time. Its states are the gradients that each step passes to the one before it.
Recurrence adjoint_of(const Recurrence& forward, List<Tensor> before, List<Tensor> grads) {
  const auto step = [forward_step = forward.step](const StepOperands& operands) {
    const std::size_t count = operands.states.size();
    const auto from_states = [&](List<Tensor> states) {
      return forward_step({states, operands.rows.subspan(2 * count), operands.weights});
    };
    return pull_back(from_states, operands.rows.first(count),
                     sums_of(operands.states, operands.rows.subspan(count, count)));
  };
  Tensors none_yet;
  for (const Tensor& state : forward.states) none_yet.push_back(zeros_like(state));
  return {.step = step,
          .states = std::move(none_yet),
          .sequences = chained({before, grads, forward.sequences}),
          .weights = forward.weights,
          .histories = static_cast<int>(forward.states.size()),
          .reverse = !forward.reverse};
}

/// Given the whole gradient of the states at each step, those of the sequences and the weights need no loop:
/// a weight's is one product over all steps. `sums` has an entry for each sequence, and then each weight.
void add_operand_gradients(const Recurrence& forward, List<Tensor> before, List<Tensor> grads,
                           List<GradientSum*> sums) {
  Tensors operands = chained({forward.sequences, forward.weights});
  std::vector<std::size_t> wanted;
  Tensors arguments;
  for (std::size_t place = 0; place < sums.size(); ++place) {
    if (sums[place] == nullptr) continue;
    wanted.push_back(place);
    arguments.push_back(widen(operands[place]));
  }
  if (wanted.empty()) return;
  const auto all_steps = [&](List<Tensor> leaves) {
    for (auto leaf = leaves.begin(); const std::size_t place : wanted) operands[place] = *leaf++;
    const List<Tensor> all(operands);
    return forward.step({before, all.first(forward.sequences.size()), all.last(forward.weights.size())});
  };
  for (auto place = wanted.begin(); const Tensor& gradient : pull_back(all_steps, arguments, grads))
    sums[*place++]->add(gradient);
}

/// Puts the packed histories of a recurrence on the tape.
Tensor with_adjoint(const Tensor& packed, const Recurrence& forward) {
  const auto vjp = [packed, forward](GradientSum& own, List<GradientSum*> sums) {
    // A node cannot hold its own result, so a second derivative gets a twin of it.
    const Tensors histories = unpack(with_adjoint(packed, forward), forward.states);
    const Tensors before = before_each_step(histories, forward.states, forward.reverse);
    const Tensors grads = unpack(own.total(), forward.states);
    const Recurrence adjoint = adjoint_of(forward, before, grads);
    const Trajectory passed = recur(adjoint);
    for (std::size_t place = 0; place < passed.states.size(); ++place) {
      if (sums[place] != nullptr) sums[place]->add(passed.states[place]);
    }
    const Tensors from_later = before_each_step(passed.histories, adjoint.states, adjoint.reverse);
    add_operand_gradients(forward, before, sums_of(grads, from_later), sums.subspan(passed.states.size()));
  };
  const Tensors inputs = chained({forward.states, forward.sequences, forward.weights});
  std::vector<const Tensor*> sources;
  for (const Tensor& input : inputs) sources.push_back(&input);
  return with_gradient(packed, sources, vjp);
}

}  // namespace

Trajectory recur(const Recurrence& recurrence) {
  const Tensors inputs = chained({recurrence.states, recurrence.sequences, recurrence.weights});
  if (!grad_enabled() || std::ranges::none_of(inputs, &Tensor::requires_grad))
    return run_steps(recurrence, recurrence.histories);

  const std::int64_t steps = steps_of(recurrence);
  if (steps == 0) return {run_steps(recurrence, recurrence.histories).histories, recurrence.states};
  const Tensor packed = pack(run_steps(recurrence, static_cast<int>(recurrence.states.size())).histories);
  Tensors histories = unpack(with_adjoint(packed, recurrence), recurrence.states);
  Tensors states = rows_at(histories, recurrence.reverse ? 0 : steps - 1);
  histories.resize(recurrence.histories);
  return {std::move(histories), std::move(states)};
}

Tensor stack_steps(List<Tensor> rows) {
  const Tensor& first = rows[0];
  if (rows.size() == 1 || std::ranges::any_of(rows, &Tensor::requires_grad)) return stack(rows);
  Tensor whole = zeros(with_steps(first.shape(), std::ssize(rows)), first.dtype(), first.device());
  const List<Tensor> latest = std::span<const Tensor>(&whole, 1);
  submit({latest});
  for (std::int64_t index = 0; const Tensor& row : rows) {
    whole = primitive::update(whole, row, row_of(whole.shape(), index++));
    submit({latest});
  }
  return whole;
}

}  // namespace tarry
