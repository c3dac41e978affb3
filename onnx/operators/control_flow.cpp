// The operators that run a subgraph.
//
// A branch is recorded inline. A loop of more than one trip leaves the capture, and each trip replays the
// body's own recording, so that neither planning nor compiling depends on the number of trips.

#include <algorithm>
#include <limits>

#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "ops/recurrence.h"
#include "runtime/waiting.h"

namespace tarry::onnx {
namespace {

constexpr std::string_view kBody = "body";

bool is_true(Scalar condition) { return condition.to_double() != 0; }

Outputs branch(Invocation& node) {
  return node.run_graph(is_true(node.number(0)) ? "then_branch" : "else_branch", {});
}

/// The same value, but not known. A recording is keyed on the known values that it gets, and those that a
/// loop carries change in each trip.
Datum as_unknown(Datum value) { return value.numbers() != nullptr ? value.tensor() : std::move(value); }

/// Calls a loop's body, and keeps what goes from trip to trip. After `skipped` outputs of the loop's own, the
/// body gives the carried values, and then a row of each scan output.
class Trips {
 public:
  Trips(Invocation& node, Data carried, std::size_t skipped)
      : node_(node), carried_(std::move(carried)), skipped_(skipped) {
    const std::size_t given = node.graph_outputs(kBody).size();
    if (given < skipped + carried_.size()) {
      reject(ErrorKind::Value, "its body has {} outputs, and must have at least {}", given,
             skipped + carried_.size());
    }
    rows_.resize(given - skipped - carried_.size());
  }

  /// The body's inputs are `before`, the carried values, and `after`. Returns the skipped outputs.
  Data run(Data before, const Data& after = {}) {
    stop_if_host_gives_up();  // A loop may be endless, though each of its flushes is short.
    Data inputs = std::move(before);
    for (Datum& value : carried_) inputs.push_back(as_unknown(std::exchange(value, {})));
    inputs.insert(inputs.end(), after.begin(), after.end());
    Data outputs = node_.run_graph(kBody, std::move(inputs));
    auto next = outputs.begin() + static_cast<std::ptrdiff_t>(skipped_);
    for (Datum& value : carried_) value = std::move(*next++);
    for (std::vector<Tensor>& rows : rows_) add_row(rows, *next++);
    outputs.resize(skipped_);
    return outputs;
  }

  const Data& carried() const { return carried_; }
  /// For each scan output.
  const std::vector<std::vector<Tensor>>& rows() const { return rows_; }

 private:
  static void add_row(std::vector<Tensor>& rows, const Datum& row) {
    if (!row.is_tensor()) reject(ErrorKind::Type, "each scan output of its body must be a tensor");
    if (!rows.empty() && (row.shape() != rows[0].shape() || row.dtype() != rows[0].dtype())) {
      reject(ErrorKind::Value, "a scan output of its body was {} {}, and is then {} {}", rows[0].dtype(),
             rows[0].shape(), row.dtype(), row.shape());
    }
    rows.push_back(row.tensor());
  }

  Invocation& node_;
  Data carried_;
  std::size_t skipped_;
  std::vector<std::vector<Tensor>> rows_;
};

/// A scan output of no trips. Its rows have the declared shape, with 0 for each size that is not given.
Tensor no_rows(const Port& row, Device device) {
  Shape shape{0};
  if (row.shape) {
    check_rank(std::ssize(*row.shape) + 1);
    for (const Dimension& size : *row.shape) {
      const auto* const fixed = std::get_if<std::int64_t>(&size);
      shape.push_back(fixed != nullptr ? *fixed : 0);
    }
  }
  return zeros(shape, row.dtype.value_or(DType::Float32), device);
}

bool goes_on(Invocation& node, const Datum& condition) {
  if (!condition.is_tensor() || condition.shape().elements() != 1)
    reject(ErrorKind::Value, "the first output of its body must be one bool");
  if (condition.numbers() != nullptr) return is_true((*condition.numbers())[0]);
  node.leave_capture();
  return is_true(Numbers::read(condition.tensor())[0]);
}

Outputs loop(Invocation& node) {
  constexpr std::int64_t kEndless = std::numeric_limits<std::int64_t>::max();
  // Before the count is read, so that it does not become part of a recording's key.
  if (node.has(0) && !node.known_number(0)) node.leave_capture();
  const std::int64_t count = node.has(0) ? node.number(0).to_int64() : kEndless;
  if (count > 1) node.leave_capture();
  const bool starts = !node.has(1) || is_true(node.number(1));
  // A count alone makes a `for` loop, which ignores the body's condition.
  const bool has_condition = node.has(1) || !node.has(0);
  const Datum condition(
      Numbers{.shape = node.has(1) ? node.datum(1).shape() : Shape(), .dtype = DType::Bool, .bits = {1}},
      node.device());

  Data initial;
  for (int input = 2; input < node.input_count(); ++input) initial.push_back(node.datum(input));
  Trips trips(node, std::move(initial), /*skipped=*/1);
  for (std::int64_t trip = 0; starts && trip < count; ++trip) {
    const Data own = trips.run({from_scalar(trip, node.device()), condition});
    if (has_condition && trip + 1 < count && !goes_on(node, own[0])) break;
  }

  Data outputs = trips.carried();
  for (const std::vector<Tensor>& rows : trips.rows()) {
    const Port& declared = node.graph_outputs(kBody)[1 + outputs.size()];
    outputs.emplace_back(rows.empty() ? no_rows(declared, node.device()) : stack_steps(rows));
  }
  return outputs;
}

/// An attribute with an entry for each scan input, or for each scan output. By default they are 0.
std::vector<std::int64_t> one_for_each(const Invocation& node, std::string_view name, std::size_t count) {
  const std::span<const std::int64_t> given = node.attributes.integers(name);
  if (!given.empty() && given.size() != count)
    reject(ErrorKind::Value, "its attribute '{}' has {} entries, and must have {}", name, given.size(),
           count);
  return given.empty() ? std::vector<std::int64_t>(count) : std::vector(given.begin(), given.end());
}

/// `x` along its first axis, forwards or backwards.
Tensor in_direction(const Tensor& x, std::int64_t direction) {
  if (direction != 0 && direction != 1)
    reject(ErrorKind::Value, "a direction must be 0 or 1, not {}", direction);
  return direction == 1 ? flip(x, 0) : x;
}

/// Scans along the first axes. Gives the last states, and then the scan outputs.
Data scan_rows(Invocation& node, const Data& states, const std::vector<Tensor>& sequences) {
  const std::int64_t length = sequences[0].shape()[0];
  for (const Tensor& sequence : sequences) {
    if (sequence.shape()[0] != length)
      reject(ErrorKind::Value, "its scan inputs have the lengths {} and {}", length, sequence.shape()[0]);
  }
  if (length > 1) node.leave_capture();
  Trips trips(node, states, /*skipped=*/0);
  // With no rows, a trip on zeros finds the shapes of the scan outputs.
  const std::int64_t count = length == 0 && !trips.rows().empty() ? 1 : length;
  for (std::int64_t trip = 0; trip < count; ++trip) {
    Data rows;
    for (const Tensor& sequence : sequences) {
      const Selection row = Selection(sequence.shape()).pick(0, trip).keep(1, sequence.ndim());
      rows.emplace_back(length > 0 ? primitive::view(sequence, row)
                                   : zeros(row.shape, sequence.dtype(), sequence.device()));
    }
    trips.run({}, rows);
  }
  Data outputs = length > 0 ? trips.carried() : states;
  for (const std::vector<Tensor>& rows : trips.rows())
    outputs.emplace_back(length > 0 ? stack_steps(rows) : range_of(stack_steps(rows), 0, 0, 0));
  return outputs;
}

/// The place of the first scan input. The states come before it, from `first_state` on.
int first_scan_input(const Invocation& node, int first_state) {
  const std::int64_t count = node.attributes.integer("num_scan_inputs");
  if (count < 1 || count > node.input_count() - first_state) {
    reject(ErrorKind::Value, "its attribute 'num_scan_inputs' is {}, and must be from 1 to {}", count,
           node.input_count() - first_state);
  }
  return node.input_count() - static_cast<int>(count);
}

/// The scan of opset 8, for one sequence of its batch. An empty batch is scanned as one of zeros.
std::vector<Tensor> scan_one_of_batch(Invocation& node, std::int64_t index, std::int64_t length) {
  const int first = first_scan_input(node, 1);
  const Shape sizes = node.tensor(first).shape();
  const auto own_part = [&](int input, int leading) {
    const Tensor whole = node.tensor(input);
    require_min_rank(whole, leading, "an input");
    if (!std::equal(sizes.begin(), sizes.begin() + leading, whole.shape().begin()))
      reject(ErrorKind::Value, "its inputs of shapes {} and {} do not fit each other", sizes, whole.shape());
    const Selection part = Selection(whole.shape()).pick(0, index).keep(1, whole.ndim());
    return sizes[0] > 0 ? primitive::view(whole, part) : zeros(part.shape, whole.dtype(), whole.device());
  };
  Data states;
  for (int input = 1; input < first; ++input) states.emplace_back(own_part(input, 1));
  std::vector<Tensor> sequences;
  for (int input = first; const auto direction : one_for_each(node, "directions", node.input_count() - first))
    sequences.push_back(in_direction(range_of(own_part(input++, 2), 0, 0, length), direction));

  std::vector<Tensor> outputs;
  for (const Datum& output : scan_rows(node, states, sequences)) {
    if (!output.is_tensor()) reject(ErrorKind::Type, "each output of its body must be a tensor");
    const Tensor x = output.tensor();
    const bool is_state = outputs.size() < states.size();
    Shape padded = x.shape();
    if (!is_state) padded[0] = sizes[1];
    outputs.push_back(is_state ? x : primitive::surround(x, Selection::along(padded, 0, 0, length), 0));
  }
  return outputs;
}

/// In opset 8 every input has a batch axis, and the first gives the sequences' lengths.
Outputs scan_batch(Invocation& node) {
  const Tensor first = node.tensor(first_scan_input(node, 1));
  require_min_rank(first, 2, "a scan input");
  const std::int64_t batch = first.shape(0);
  const std::int64_t longest = first.shape(1);
  if (batch > 1) node.leave_capture();
  const std::vector<std::int64_t> lengths = node.has(0) ? node.integers(0) : std::vector<std::int64_t>();
  if (node.has(0) && std::ssize(lengths) != batch)
    reject(ErrorKind::Value, "it has {} lengths for a batch of {}", lengths.size(), batch);

  std::vector<std::vector<Tensor>> parts(node.graph_outputs(kBody).size());
  for (std::int64_t index = 0; index < std::max<std::int64_t>(batch, 1); ++index) {
    const std::int64_t length = lengths.empty() ? longest : lengths[index];
    if (length < 0 || length > longest)
      reject(ErrorKind::Value, "a length is {}, and must be from 0 to {}", length, longest);
    for (auto part = parts.begin(); Tensor & output : scan_one_of_batch(node, index, length))
      (part++)->push_back(std::move(output));
  }
  Data outputs;
  for (const std::vector<Tensor>& part : parts) outputs.emplace_back(range_of(stack(part), 0, 0, batch));
  return outputs;
}

Outputs scan(Invocation& node) {
  if (node.opset() < 9) return scan_batch(node);
  const int first = first_scan_input(node, 0);
  Data states;
  for (int input = 0; input < first; ++input) states.push_back(node.datum(input));
  std::vector<Tensor> sequences;
  const auto input_axes = one_for_each(node, "scan_input_axes", node.input_count() - first);
  const auto input_directions = one_for_each(node, "scan_input_directions", input_axes.size());
  for (int place = 0; place < std::ssize(input_axes); ++place) {
    sequences.push_back(
        in_direction(moveaxis(node.tensor(first + place), input_axes[place], 0), input_directions[place]));
  }

  Data outputs = scan_rows(node, states, sequences);
  const auto output_axes = one_for_each(node, "scan_output_axes", outputs.size() - first);
  const auto output_directions = one_for_each(node, "scan_output_directions", output_axes.size());
  for (int place = 0; place < std::ssize(output_axes); ++place) {
    Datum& output = outputs[first + place];
    output = moveaxis(in_direction(output.tensor(), output_directions[place]), 0, output_axes[place]);
  }
  return outputs;
}

Outputs sequence_map(Invocation& node) {
  const std::size_t length = node.sequence(0).size();
  for (int input = 1; input < node.input_count(); ++input) {
    if (node.datum(input).is_sequence() && node.sequence(input).size() != length)
      reject(ErrorKind::Value, "its sequences have the lengths {} and {}", length,
             node.sequence(input).size());
  }
  if (length > 1) node.leave_capture();
  std::vector<Data> sequences(node.graph_outputs(kBody).size());
  for (std::size_t place = 0; place < length; ++place) {
    Data inputs;
    for (int input = 0; input < node.input_count(); ++input)
      inputs.push_back(node.datum(input).is_sequence() ? node.sequence(input)[place] : node.datum(input));
    for (auto sequence = sequences.begin(); Datum & output : node.run_graph(kBody, std::move(inputs))) {
      if (!output.is_tensor()) reject(ErrorKind::Type, "each output of its body must be a tensor");
      (sequence++)->push_back(std::move(output));
    }
  }
  Data outputs;
  for (Data& sequence : sequences) outputs.push_back(Datum::sequence_of(std::move(sequence)));
  return outputs;
}

}  // namespace

std::span<const Operator> control_flow_operators() {
  static constexpr Operator kRows[] = {
      {"If", branch},
      {"Loop", loop},
      {"Scan", scan},
      {"SequenceMap", sequence_map},
  };
  return kRows;
}

}  // namespace tarry::onnx
