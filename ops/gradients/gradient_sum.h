#pragma once

#include <optional>
#include <vector>

#include "ops/selection.h"

namespace tarry {

/// Up to this many writes to parts of a tensor fuse into their readers, as `fusion::kMostFusedUpdates` says.
/// More are done in place, by a kernel each.
inline constexpr int kFewWrites = 4;

/// Whether working on the whole in place of this part would be a waste, as it is for one step of a sequence.
bool is_small_part(const Shape& part, const Shape& whole);

/// A copy that is made at this point of the program. A plain view may be read much later, and then every
/// write to its source in between must copy the whole source.
Tensor set_aside(const Tensor& part);

/// Accumulates a tensor's gradient from the terms that its readers' VJPs give.
///
/// Terms add up in at least 32 bits, and are rounded once. A term for a small part of the tensor costs only
/// that part's size, so a loop that reads `x[t]` or writes `out[t]` is differentiated in linear time.
class GradientSum {
 public:
  /// A term that is zero outside `region`, which holds no element twice.
  struct Part {
    Tensor value;
    Selection region;
  };

  GradientSum(const Shape& shape, DType dtype) : shape_(shape), dtype_(dtype) {}

  /// Undoes the broadcast, if the tensor was broadcast to the term's shape.
  void add(const Tensor& term);
  void add(Part part);
  void add(GradientSum&& other);
  /// The gradient of a gather: scatter-adds `term`.
  void add_at(const Tensor& indices, int dim, const Tensor& term);

  // These need at least one term. They serve the VJP of a write, which reads its region and then zeroes it.
  Tensor read(const Selection& region);
  Tensor read_at(const Tensor& indices, int dim);
  void clear(const Selection& region);
  void clear_at(const Tensor& indices, int dim);
  /// Null unless the sum is one small part.
  const Part* only_part() const { return only_part_ ? &*only_part_ : nullptr; }
  /// In the tensor's dtype.
  Tensor total();

 private:
  /// The bounding box of some regions.
  class Box {
   public:
    explicit Box(const Selection& region);
    bool meets(const Box& other) const;
    void cover(const Box& other);

   private:
    Shape first_;
    Shape last_;
  };

  bool is_empty() const { return !sum_.defined() && !only_part_; }
  Tensor wide(const Tensor& term) const;
  /// `sum_`, brought up to date.
  const Tensor& settled();
  void rewrite(Tensor version);
  Tensor safe_from_writes(const Tensor& part) const;

  Shape shape_;
  DType dtype_;
  Tensor sum_;
  int writes_ = 0;

  /// A sparse first term. It is used in place of `sum_` until a second term comes.
  std::optional<Part> only_part_;
  /// Where known, the sum is zero outside it.
  std::optional<Box> nonzero_;
  /// Regions of `sum_` that are yet to be zeroed. Reads that miss them all need not wait for that.
  std::vector<Selection> cleared_;
  std::optional<Box> around_cleared_;
};

}  // namespace tarry
