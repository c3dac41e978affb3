// Gathers and scatters.

#include "tarry/indexing.h"

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

Tensor index_input(const Invocation& node) {
  Tensor indices = node.tensor(1);
  require_integer(indices, "the indices");
  return indices;
}

Outputs gather(Invocation& node) {
  const Tensor x = node.tensor(0);
  const int dim = axis_of(node, x, 0);
  const std::optional<Scalar> known = node.known_number(1);
  if (!known || !is_signed(node.datum(1).dtype())) return take(x, node.tensor(1), dim);
  // One known index makes a view, with an axis of size 1 for each that the indices have.
  std::vector<Index> subscript(dim, Slice{});
  subscript.emplace_back(known->to_int64());
  subscript.insert(subscript.end(), node.datum(1).shape().rank(), new_axis);
  return slice(x, subscript);
}

/// The part of `x` that the indices reach. Off `dim` they do not broadcast, but may be shorter.
Selection reach_of(const Tensor& indices, const Tensor& x, int dim) {
  const auto refuse = [&] {
    reject(ErrorKind::Value, "indices of shape {} do not fit shape {}", indices.shape(), x.shape());
  };
  if (indices.ndim() != x.ndim()) refuse();
  Selection reach(x.shape());
  for (int each = 0; each < x.ndim(); ++each) {
    const std::int64_t size = each == dim ? x.shape(each) : indices.shape(each);
    if (size > x.shape(each)) refuse();
    size == x.shape(each) ? reach.keep(each) : reach.range(each, 0, size);
  }
  return reach;
}

Outputs gather_elements(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor indices = index_input(node);
  const int dim = axis_of(node, x, 0);
  return take_along_axis(primitive::view(x, reach_of(indices, x, dim)), indices, dim);
}

/// What GatherND and ScatterND address. The last axis of the indices holds tuples, each of which indexes the
/// axes of `x` that follow the batch. With those axes merged, and the list of tuples flattened, that is a
/// lookup along one dimension.
struct TupleLookup {
  TupleLookup(const Tensor& x, const Tensor& tuples, std::int64_t batch_dims) {
    const int last = tuples.ndim() - 1;
    const auto refuse = [&] {
      reject(ErrorKind::Value, "indices of shape {} with {} batch axes do not fit shape {}", tuples.shape(),
             batch_dims, x.shape());
    };
    if (batch_dims < 0 || batch_dims > last || batch_dims + tuples.shape(last) > x.ndim()) refuse();
    dim = static_cast<int>(batch_dims);
    const int end = dim + static_cast<int>(tuples.shape(last));
    if (!std::equal(x.shape().begin(), x.shape().begin() + dim, tuples.shape().begin())) refuse();

    addressed = tuples.shape();
    addressed.erase(last);
    Tensor merged = end == dim ? zeros(addressed, DType::Int64, x.device()) : Tensor();
    for (int each = dim; each < end; ++each) {
      Tensor index = tuples[{ellipsis, each - dim}];
      // Looking an index up among the positions checks it against its own axis, and counts it from the start.
      if (end - dim > 1) index = take(primitive::iota(x.shape(each), x.device()), index, 0);
      merged = merged.defined() ? merged * x.shape(each) + index : index;
    }
    check_rank(last + x.ndim() - end);
    for (int each = end; each < x.ndim(); ++each) addressed.push_back(x.shape(each));
    source = merge_dims(x, dim, end);
    indices = add_dims(merge_dims(merged, dim, last), 0, x.ndim() - end);
  }

  Tensor source;
  Tensor indices;
  int dim = 0;
  Shape addressed;  ///< Of all that the tuples address, as the standard lays it out.
};

Outputs gather_nd(Invocation& node) {
  const TupleLookup lookup(node.tensor(0), index_input(node), node.attributes.integer("batch_dims", 0));
  return reshape(take_along_axis(lookup.source, lookup.indices, lookup.dim), lookup.addressed);
}

/// The mean of each element and the updates that it gets. That of integers rounds down.
Tensor scatter_mean(const Tensor& x, const Tensor& indices, const Tensor& updates, int dim) {
  if (x.dtype() == DType::Bool) reject(ErrorKind::Type, "bools have no mean");
  const DType wide = dtype_with(traits_of(x.dtype()).kind, 8);
  const auto total = [&](const Tensor& own, const Operand& added) {
    return scatter(own, indices, added, dim, ScatterMode::Add);
  };
  const Tensor own = astype(x, wide);
  const Tensor added = astype(updates, wide);
  const Tensor counts = total(ones_like(own), 1);
  if (is_float(wide)) return astype(total(own, added) / counts, x.dtype());
  // A sum of integers could overflow, so quotients and remainders are summed apart.
  const Tensor divisors = take_along_axis(counts, indices, dim);
  const Tensor quotients = total(floor_divide(own, counts), floor_divide(added, divisors));
  return astype(quotients + floor_divide(total(own % counts, added % divisors), counts), x.dtype());
}

Tensor scatter_by_reduction(const Invocation& node, const Tensor& x, const Tensor& indices,
                            const Tensor& updates, int dim) {
  // The first five are in the order of `ScatterMode`.
  const int reduction = node.attributes.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (reduction > static_cast<int>(ScatterMode::Max)) return scatter_mean(x, indices, updates, dim);
  return scatter(x, indices, updates, dim, static_cast<ScatterMode>(reduction));
}

Tensor updates_input(const Invocation& node, const Shape& shape) {
  Tensor updates = node.tensor(2);
  require_dtype(node, 2, node.datum(0).dtype());
  if (updates.shape() != shape)
    reject(ErrorKind::Value, "the updates must have shape {}, not {}", shape, updates.shape());
  return updates;
}

Outputs scatter_elements(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor indices = index_input(node);
  const Tensor updates = updates_input(node, indices.shape());
  const int dim = axis_of(node, x, 0);
  const Selection reach = reach_of(indices, x, dim);
  const Tensor written = scatter_by_reduction(node, primitive::view(x, reach), indices, updates, dim);
  return reach.is_identity() ? written : primitive::update(x, written, reach);
}

Outputs scatter_nd(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor tuples = index_input(node);
  const TupleLookup lookup(x, tuples, /*batch_dims=*/0);
  const Tensor updates = merge_dims(updates_input(node, lookup.addressed), 0, tuples.ndim() - 1);
  const Tensor written = scatter_by_reduction(node, lookup.source, lookup.indices, updates, 0);
  return written.ndim() == x.ndim() ? written : reshape(written, x.shape());
}

}  // namespace

std::span<const Operator> indexing_operators() {
  static constexpr Operator kRows[] = {
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
  };
  return kRows;
}

}  // namespace tarry::onnx
