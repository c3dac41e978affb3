// NumPy's subscripts, for reading and for writing.

#include <limits>

#include "ops/composing.h"
#include "tarry/indexing.h"

namespace tarry {
namespace {

bool is_mask(const Tensor& index) { return Handle::node(index, Call::site()).dtype == DType::Bool; }

/// How many axes of the tensor an index stands for.
int axes_taken(const Index& index) {
  if (const auto* tensor = std::get_if<Tensor>(&index)) return is_mask(*tensor) ? tensor->ndim() : 1;
  return std::holds_alternative<std::int64_t>(index) || std::holds_alternative<Slice>(index) ? 1 : 0;
}

/// As in NumPy, an empty axis of a mask fits any.
void require_mask_fits(const Tensor& mask, const Shape& shape, int first) {
  for (int dim = 0; dim < mask.ndim(); ++dim) {
    if (mask.shape()[dim] != shape[first + dim] && mask.shape()[dim] != 0) {
      reject(ErrorKind::Index, "a mask of shape {} does not fit shape {} from axis {}", mask.shape(), shape,
             first);
    }
  }
}

void select(Selection& selection, int dim, const Slice& slice) {
  if (slice.step == 0) reject(ErrorKind::Value, "the step of a slice must not be 0");
  if (!slice.start && !slice.stop && (slice.step == 1 || slice.step == -1)) {
    slice.step == 1 ? selection.keep(dim) : selection.flip(dim);
    return;
  }
  const std::int64_t size = selection.source[dim];
  const std::int64_t step = std::max(slice.step, -std::numeric_limits<std::int64_t>::max());
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = low + size;
  const auto place = [&](std::int64_t bound) {
    return std::clamp(bound < 0 ? bound + size : bound, low, high);
  };
  const std::int64_t start = slice.start ? place(*slice.start) : step > 0 ? low : high;
  const std::int64_t stop = slice.stop ? place(*slice.stop) : step > 0 ? high : low;
  const std::int64_t distance = step > 0 ? stop - start : start - stop;
  selection.range(dim, start, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step);
}

/// A subscript taken apart: first a view, and then one lookup along the view's dimensions that tensors index.
/// With a lookup, new axes are added after it, since the view may have no dimension to spare for them.
class Lookup {
 public:
  Lookup(const Shape& shape, std::span<const Index> indices) : view(shape) {
    std::int64_t taken = 0;
    int ellipses = 0;
    for (const Index& index : indices) {
      taken += axes_taken(index);
      has_tensors_ |= std::holds_alternative<Tensor>(index);
      indexes_an_axis_ |= std::holds_alternative<Tensor>(index) && axes_taken(index) > 0;
      ellipses += std::holds_alternative<Ellipsis>(index) ? 1 : 0;
    }
    if (taken > shape.rank()) reject(ErrorKind::Index, "{} indices are too many for shape {}", taken, shape);
    if (ellipses > 1) reject(ErrorKind::Index, "a subscript can have only one ellipsis");
    skipped_ = shape.rank() - static_cast<int>(taken);

    // Beside tensors, integers count as tensors. If other indices part them, their axes come first in the
    // result.
    int runs = 0;
    bool in_run = false;
    for (const Index& index : indices) {
      const bool looks_up =
          std::holds_alternative<Tensor>(index) || std::holds_alternative<std::int64_t>(index);
      if (looks_up && !in_run) {
        place = ++runs == 1 ? view.shape.rank() : 0;
        new_axes_before_ = runs == 1 ? new_axes_.rank() : 0;
      }
      in_run = looks_up;
      std::visit([&](const auto& entry) { add(entry); }, index);
    }
    view.keep(next_, shape.rank());
  }

  bool is_view() const { return !has_tensors_; }

  /// The view's indexed dimensions, moved to `place` and merged.
  Tensor merge(const Tensor& viewed) const {
    return flatten(moveaxis(viewed, dims_, merged_dims()), place, last_merged());
  }

  Tensor unmerge(const Tensor& merged) const {
    Shape shape = merged.shape();
    shape.erase(place);
    for (int added = 0; added < dims_.rank(); ++added) shape.insert(place + added, size_of_indexed(added));
    return moveaxis(dims_.rank() > 1 ? primitive::reshape(merged, shape) : merged, merged_dims(), dims_);
  }

  /// The indices into the merged dimension.
  Tensor merged_indices() const {
    if (lookups_.size() == 1) return lookups_[0].first;
    Tensor merged;
    for (const auto& [indices, size] : lookups_) {
      // Looking each index up among the positions checks it against its own axis, and counts it from the
      // start.
      const Tensor index = take(primitive::iota(size, indices.device()), indices, 0);
      merged = merged.defined() ? merged * size + index : index;
    }
    return merged;
  }

  /// Where the new axes are in the result, given the merged indices.
  Shape new_dims(const Tensor& indices) const {
    Shape dims = new_axes_;
    for (int later = new_axes_before_; later < dims.rank(); ++later) dims[later] += indices.ndim();
    return dims;
  }

  Selection view;
  int place = 0;  ///< Of the lookup's axes in the result, before the new axes are added.

 private:
  void add(const Slice& slice) { select(view, next_++, slice); }
  void add(NewAxis) {
    if (is_view()) {
      view.broadcast();
      return;
    }
    check_rank(new_axes_.rank() + 1);
    new_axes_.push_back(view.shape.rank() - dims_.rank() + new_axes_.rank());
  }
  void add(Ellipsis) {
    view.keep(next_, next_ + skipped_);
    next_ += skipped_;
  }

  void add(std::int64_t index) {
    const std::int64_t size = view.source[next_];
    if (index < -size || index >= size) {
      reject(ErrorKind::Index, "index {} is out of range for axis {} of shape {}", index, next_, view.source);
    }
    view.pick(next_++, index < 0 ? index + size : index);
  }

  void add(const Tensor& index) {
    if (is_float(index.dtype()))
      reject(ErrorKind::Index, "indices must be integers or bools, not {}", index.dtype());
    if (is_mask(index)) require_mask_fits(index, view.source, next_);
    // A mask's places are those in its axes merged. One of rank 0 gets a new axis if there is no other to
    // index.
    const int axes = is_mask(index) ? index.ndim() : 1;
    const bool needs_axis = !indexes_an_axis_ && dims_.rank() == 0;
    std::int64_t size = 1;
    for (int axis = 0; axis < (needs_axis ? 1 : axes); ++axis) {
      axes == 0 ? view.broadcast() : view.keep(next_++);
      dims_.push_back(view.shape.rank() - 1);
      size *= view.shape.back();
    }
    lookups_.emplace_back(is_mask(index) ? true_places(index) : index, size);
  }

  std::int64_t size_of_indexed(int number) const { return view.shape[static_cast<int>(dims_[number])]; }
  int last_merged() const { return place + dims_.rank() - 1; }
  Shape merged_dims() const {
    Shape dims;
    for (int dim = place; dim <= last_merged(); ++dim) dims.push_back(dim);
    return dims;
  }

  int next_ = 0;     ///< The source dimension that the next index is for.
  int skipped_ = 0;  ///< The dimensions that an ellipsis stands for.
  bool has_tensors_ = false;
  bool indexes_an_axis_ = false;  ///< Some tensor does: they are not all masks of rank 0.
  Shape dims_;                    ///< Of the view, that tensors index.
  Shape new_axes_;                ///< Their places in the result, not counting the lookup's axes.
  int new_axes_before_ = 0;       ///< How many of them come before the lookup's axes.
  std::vector<std::pair<Tensor, std::int64_t>> lookups_;  ///< Indices, and the size that they index.
};

/// As NumPy, this lets a value have more leading axes of size 1 than its target.
Tensor fit_value(const Tensor& value, const Shape& shape) {
  DimSet extra;
  for (int dim = 0; dim < value.ndim() - shape.rank() && value.shape()[dim] == 1; ++dim) extra.add(dim);
  return broadcast_to(drop_dims(value, extra), shape);
}

Tensor assigned(const Tensor& x, std::span<const Index> subscript, const Tensor& value) {
  // One value under one mask needs no read-back.
  const Tensor* const only = subscript.size() == 1 ? std::get_if<Tensor>(subscript.data()) : nullptr;
  if (only != nullptr && is_mask(*only) && only->ndim() <= x.ndim() && value.ndim() == 0) {
    require_mask_fits(*only, x.shape(), 0);
    return only->size() > 0 ? where(add_dims(*only, 0, x.ndim() - only->ndim()), value, x) : unchanged(x);
  }

  const Lookup lookup(x.shape(), subscript);
  if (lookup.is_view()) return primitive::update(x, fit_value(value, lookup.view.shape), lookup.view);
  const Tensor merged = lookup.merge(primitive::view(x, lookup.view));
  const Tensor indices = lookup.merged_indices();
  Shape shape = shape_of_take(merged.shape(), indices.shape(), lookup.place);
  const Shape new_dims = lookup.new_dims(indices);
  check_rank(shape.rank() + new_dims.rank());
  for (const std::int64_t dim : new_dims) shape.insert(static_cast<int>(dim), 1);
  Tensor values = fit_value(value, shape);
  if (new_dims.rank() > 0) values = squeeze(values, new_dims);
  const Tensor region = lookup.unmerge(put(kAssign, merged, indices, values, lookup.place));
  return lookup.view.is_identity() ? region : primitive::update(x, region, lookup.view);
}

}  // namespace

Tensor slice(const Tensor& x, const Subscript& subscript, CallSite site) {
  const Call call(site, "slice", x);
  const Lookup lookup(x.shape(), subscript.indices());
  Tensor viewed = primitive::view(x, lookup.view);
  if (lookup.is_view()) return viewed;
  const Tensor indices = lookup.merged_indices();
  Tensor taken = take(lookup.merge(viewed), indices, lookup.place);
  const Shape new_dims = lookup.new_dims(indices);
  return new_dims.rank() == 0 ? std::move(taken) : expand_dims(taken, new_dims);
}

Tensor slice(const Tensor& x, int axis, std::int64_t start, std::int64_t stop, std::int64_t step,
             CallSite site) {
  const Call call(site, "slice", x);
  const int dim = dim_of(axis, x.shape());
  Selection selection(x.shape());
  select(selection.keep(0, dim), dim, {start, stop, step});
  return primitive::view(x, selection.keep(dim + 1, x.ndim()));
}

void slice_assign(Tensor& x, const Subscript& subscript, const Operand& value, CallSite site) {
  const Call call(site, "slice_assign", x);
  rebind(x, assigned(x, subscript.indices(), to_tensor(value, x.dtype(), x.device())));
}

}  // namespace tarry
