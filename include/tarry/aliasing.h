#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "tarry/tensor.h"

// For language bindings whose views alias, as NumPy's do. A handle stays a value: the binding keeps a base,
// and where in it each view lies, and makes a write to a view a new version of the base.

namespace tarry {

/// Where a view's elements are in its base, counted as if the base lay in row-major order. Row 1 of a base
/// of shape [2, 3] has strides [1] and offset 3.
struct Placement {
  Shape strides;
  std::int64_t offset = 0;
  /// Whether the view has a run of the base's elements, in their order and with no gaps.
  bool is_row_major = false;

  /// Makes it that of a base itself.
  void set_row_major(const Shape& shape) {
    strides = shape;
    offset = 0;
    is_row_major = true;
    std::int64_t stride = 1;
    for (int dim = shape.rank(); dim-- > 0;) strides[dim] = std::exchange(stride, stride * shape[dim]);
  }

  friend bool operator==(const Placement&, const Placement&) = default;
};

/// While it lives, it follows the views of `source` that this thread records.
class TARRY_API ViewTracker {
 public:
  /// A null `placement` stands for the base itself.
  ViewTracker(const Tensor& source, const Placement* placement);
  ~ViewTracker() { slot_ = outer_; }
  ViewTracker(const ViewTracker&) = delete;
  ViewTracker& operator=(const ViewTracker&) = delete;

  const Placement& source_placement() const { return source_placement_; }
  /// Null if it is empty, or no view of the source, or a reshape that strides cannot say.
  const Placement* placement_of(const Tensor& view) const;
  /// For the library's own use.
  void follow(const Node& recorded);
  /// Says that the library has put `substitute`, which has the same elements, in the place of `original`.
  void follow_substitute(const Node& original, const Node& substitute);

 private:
  struct Seen {
    const Node* node;
    Placement placement;
  };
  const Placement* find(const Node* node) const;

  ViewTracker*& slot_;
  ViewTracker* outer_;
  // Most calls make one view, and so allocate nothing.
  const Node* source_;
  const Node* latest_ = nullptr;
  Placement source_placement_;
  Placement latest_placement_;
  std::vector<Seen> earlier_;
  mutable std::size_t last_found_ = 0;
};

/// The first and the last element of the base that a view reaches.
TARRY_API std::pair<std::int64_t, std::int64_t> reach_of(const Shape& shape, const Placement& placement);
/// Whether a view may hold an element twice, as a broadcast or overlapping windows do.
TARRY_API bool repeats_elements(const Shape& shape, const Placement& placement);
/// False if two views of one base surely share no element.
TARRY_API bool may_overlap(const Shape& a_shape, const Placement& a, const Shape& b_shape,
                           const Placement& b);

TARRY_API Tensor read_placed(const Tensor& base, const Shape& shape, const Placement& placement,
                             CallSite site = CallSite());
/// Writes `value`, which has the view's shape and dtype. The view must not repeat elements.
TARRY_API void write_placed(Tensor& base, const Placement& placement, const Tensor& value,
                            CallSite site = CallSite());
/// A base that `view` could be a view of. Its other elements are unspecified.
TARRY_API Tensor base_around(const Tensor& view, const Placement& placement, CallSite site = CallSite());

/// Whether two handles have one version of one tensor.
TARRY_API bool is_same_version(const Tensor& a, const Tensor& b);
/// Whether `set_requires_grad` made this very handle a leaf. Its copies are not parameters.
TARRY_API bool is_parameter(const Tensor& tensor);
/// What the handles that share a `grad` have in common.
TARRY_API const void* leaf_identity(const Tensor& tensor);
/// `assign`, for a version that a write on a copy of `tensor` gave. It records nothing and never waits.
/// `version` is left with the old one.
TARRY_API void exchange_version(Tensor& tensor, Tensor& version, CallSite site = CallSite());

}  // namespace tarry
