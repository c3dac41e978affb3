#include "ops/gradients/gradient_sum.h"

#include "ops/composing.h"

namespace tarry {
namespace {

/// Undoes the broadcast that an op gave its input.
Tensor unbroadcast(const Tensor& grad, const Shape& shape) {
  if (grad.shape() == shape) return grad;
  const int added = grad.ndim() - shape.rank();
  DimSet summed;
  for (int dim = 0; dim < grad.ndim(); ++dim) {
    if (grad.shape()[dim] != 1 && (dim < added || shape[dim - added] == 1)) summed.add(dim);
  }
  const Tensor sum = primitive::reduce(ScalarOp::Add, grad, summed, grad.dtype());
  return broadcast_to(drop_dims(sum, DimSet::below(std::max(added, 0))), shape);
}

}  // namespace

bool is_small_part(const Shape& part, const Shape& whole) {
  constexpr std::int64_t kLeastParts = 8;
  return part.elements() > 0 && part.elements() <= whole.elements() / kLeastParts;
}

Tensor set_aside(const Tensor& part) {
  if (part.ndim() == kMaxRank) return part;
  // A scatter never fuses into its readers. `ViewTracker` follows this one, so the copy of a view still
  // aliases.
  const Tensor row = add_dims(detach(part), 1, 0);
  const Tensor first = zeros(Shape::filled(row.ndim(), 1), DType::Int64, part.device());
  const Tensor copy = primitive::scatter(kAssign, zeros_like(row), first, row, 0);
  return with_gradient(drop_dims(copy, DimSet::of(0)), {&part}, pass_gradient);
}

GradientSum::Box::Box(const Selection& region) {
  for (int dim = 0; dim < region.source.rank(); ++dim) {
    std::int64_t span = 0;
    for (const int own : region.moving_along(dim)) span = (region.shape[own] - 1) * region.map.step[own];
    first_.push_back(region.map.start[dim] + std::min<std::int64_t>(span, 0));
    last_.push_back(region.map.start[dim] + std::max<std::int64_t>(span, 0));
  }
}

bool GradientSum::Box::meets(const Box& other) const {
  for (int dim = 0; dim < first_.rank(); ++dim) {
    if (last_[dim] < other.first_[dim] || other.last_[dim] < first_[dim]) return false;
  }
  return true;
}

void GradientSum::Box::cover(const Box& other) {
  for (int dim = 0; dim < first_.rank(); ++dim) {
    first_[dim] = std::min(first_[dim], other.first_[dim]);
    last_[dim] = std::max(last_[dim], other.last_[dim]);
  }
}

void GradientSum::add(const Tensor& term) {
  Tensor fitted = unbroadcast(term, shape_);
  sum_ = is_empty() ? std::move(fitted) : wide(settled()) + wide(fitted);
  nonzero_.reset();
}

void GradientSum::add(Part part) {
  const auto& [value, region] = part;
  if (!is_small_part(region.shape, shape_)) return add(primitive::surround(value, region, 0));
  const Box box(region);
  if (is_empty()) {
    nonzero_ = box;
    only_part_ = std::move(part);
    return;
  }
  const Tensor before = wide(settled());
  if (writes_ < kFewWrites) {
    rewrite(before + primitive::surround(wide(value), region, 0));
  } else {
    const bool overlaps = !nonzero_ || nonzero_->meets(box);
    rewrite(primitive::update(before, overlaps ? primitive::view(before, region) + wide(value) : wide(value),
                              region));
  }
  if (nonzero_) nonzero_->cover(box);
}

void GradientSum::add(GradientSum&& other) {
  if (!is_empty()) return add(other.settled());
  *this = std::move(other);
}

void GradientSum::add_at(const Tensor& indices, int dim, const Tensor& term) {
  Shape shape = term.shape();
  shape[dim] = shape_[dim];
  const auto onto = [&](const Tensor& base) {
    return primitive::scatter(ScalarOp::Add, base, indices, wide(term), dim);
  };
  if (is_empty() || shape != shape_) return add(onto(zeros(shape, working(dtype_), term.device())));
  rewrite(onto(wide(settled())));
  nonzero_.reset();
}

Tensor GradientSum::read(const Selection& region) {
  const bool is_stale = only_part_ || (around_cleared_ && around_cleared_->meets(Box(region)));
  return safe_from_writes(primitive::view(is_stale ? settled() : sum_, region));
}

Tensor GradientSum::read_at(const Tensor& indices, int dim) {
  return safe_from_writes(primitive::gather(settled(), indices, dim));
}

void GradientSum::clear(const Selection& region) {
  if (only_part_) settled();
  cleared_.push_back(region);
  if (around_cleared_) return around_cleared_->cover(Box(region));
  around_cleared_.emplace(region);
}

void GradientSum::clear_at(const Tensor& indices, int dim) {
  const Tensor before = settled();
  rewrite(primitive::scatter(kAssign, before, indices, zeros_like(indices, before.dtype()), dim));
}

Tensor GradientSum::total() { return primitive::cast(settled(), dtype_); }

Tensor GradientSum::wide(const Tensor& term) const { return primitive::cast(term, working(dtype_)); }

const Tensor& GradientSum::settled() {
  if (only_part_) sum_ = primitive::surround(only_part_->value, only_part_->region, 0);
  only_part_.reset();
  for (const Selection& region : std::exchange(cleared_, {}))
    rewrite(primitive::update(sum_, zeros(region.shape, sum_.dtype(), sum_.device()), region));
  around_cleared_.reset();
  return sum_;
}

void GradientSum::rewrite(Tensor version) {
  sum_ = std::move(version);
  ++writes_;
  // `safe_from_writes` copies the reads that need it, so the VJPs of views need not copy them all.
  if (sum_.requires_grad()) AutogradNode::of(sum_)->writes = 0;
}

Tensor GradientSum::safe_from_writes(const Tensor& part) const {
  return writes_ > kFewWrites && is_small_part(part.shape(), shape_) ? set_aside(part) : part;
}

}  // namespace tarry
