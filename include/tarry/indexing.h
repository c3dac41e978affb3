#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "tarry/tensor.h"

// Reading and writing by index. Negative indices count from the end. An integer out of range throws at the
// call, and a tensor's index out of range at each read of what depends on it.

namespace tarry {

/// Python's `start:stop:step`. `Slice{}` is the whole axis. Bounds past the ends are clamped.
struct Slice {
  std::optional<std::int64_t> start{};
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
};

struct Ellipsis {};
struct NewAxis {};
inline constexpr Ellipsis ellipsis;
inline constexpr NewAxis new_axis;

/// One entry of a NumPy subscript. A tensor holds integers, or is a bool mask over as many axes as it has.
using Index = std::variant<std::int64_t, Slice, Ellipsis, NewAxis, Tensor>;

/// A whole subscript: one index, or a braced list, vector or span of them, to which it only refers.
class Subscript {
 public:
  template <std::convertible_to<Index> T>
  Subscript(const T& index, CallSite site = CallSite()) : only_(index), site_(site) {}
  Subscript(std::initializer_list<Index> indices, CallSite site = CallSite())
      : Subscript(std::span(indices.begin(), indices.size()), site) {}
  Subscript(const std::vector<Index>& indices, CallSite site = CallSite()) : many_(indices), site_(site) {}
  Subscript(std::span<const Index> indices, CallSite site = CallSite()) : many_(indices), site_(site) {}

  std::span<const Index> indices() const { return only_ ? std::span(&*only_, 1) : many_; }
  const CallSite& site() const { return site_; }

 private:
  std::optional<Index> only_;
  std::span<const Index> many_;
  CallSite site_;
};

/// `x[subscript]`, as in NumPy. Without tensors among the indices it is a view. A mask is read back.
TARRY_API Tensor slice(const Tensor& x, const Subscript& subscript, CallSite site = CallSite());
/// `start:stop:step` along one axis.
TARRY_API Tensor slice(const Tensor& x, int axis, std::int64_t start, std::int64_t stop,
                       std::int64_t step = 1, CallSite site = CallSite());

/// `x[subscript] = value`: rebinds `x` to a new version. `value` is broadcast, and cast to the dtype of `x`.
/// Of indices that repeat, the last wins.
TARRY_API void slice_assign(Tensor& x, const Subscript& subscript, const Operand& value,
                            CallSite site = CallSite());

/// `axis` is replaced by the axes of `indices`. With no axis, `x` is flattened first.
TARRY_API Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis = {},
                      CallSite site = CallSite());
/// `indices` has the rank of `x`, and the other axes broadcast.
TARRY_API Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis = -1,
                                 CallSite site = CallSite());

enum class ScatterMode : std::uint8_t { Assign, Add, Multiply, Min, Max };

/// `x`, with `values` combined in order into the places that `take_along_axis(x, indices, axis)` reads.
TARRY_API Tensor scatter(const Tensor& x, const Tensor& indices, const Operand& values, int axis = -1,
                         ScatterMode mode = ScatterMode::Assign, CallSite site = CallSite());
/// `x`, with `values` added into the places that `take(x, indices, axis)` reads.
TARRY_API Tensor index_add(const Tensor& x, const Tensor& indices, const Operand& values, int axis = 0,
                           CallSite site = CallSite());
/// How often each integer from 0 up occurs in a vector, or the sum of its `weights`. Reads back.
TARRY_API Tensor bincount(const Tensor& x, const Tensor& weights = {}, std::int64_t min_length = 0,
                          CallSite site = CallSite());
/// The indices of the elements that are not zero, one int64 vector for each axis. Reads back.
TARRY_API std::vector<Tensor> nonzero(const Tensor& x, CallSite site = CallSite());

}  // namespace tarry
