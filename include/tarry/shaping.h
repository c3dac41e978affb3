#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tarry/list.h"
#include "tarry/tensor.h"

// Ops that rearrange elements. They move no data of their own: each fuses into whatever reads it.

namespace tarry {

/// One size may be -1.
TARRY_API Tensor reshape(const Tensor& x, const Shape& shape, CallSite site = CallSite());
/// Merges the axes from `start` to `end`, inclusive.
TARRY_API Tensor flatten(const Tensor& x, int start = 0, int end = -1, CallSite site = CallSite());
/// Drops axes of size 1: by default all of them.
TARRY_API Tensor squeeze(const Tensor& x, const Axes& axes = {}, CallSite site = CallSite());
/// `axes` are places in the result.
TARRY_API Tensor expand_dims(const Tensor& x, const Axes& axes = 0, CallSite site = CallSite());

TARRY_API Shape broadcast_shapes(const Shape& a, const Shape& b, CallSite site = CallSite());
TARRY_API Tensor broadcast_to(const Tensor& x, const Shape& shape, CallSite site = CallSite());
/// `x` at the common shape of the two.
TARRY_API Tensor broadcast_like(const Tensor& x, const Tensor& other, CallSite site = CallSite());
TARRY_API std::vector<Tensor> broadcast_arrays(List<Tensor> tensors, CallSite site = CallSite());

/// Axis `i` of the result is axis `order[i]` of `x`.
TARRY_API Tensor permute_dims(const Tensor& x, const Shape& order, CallSite site = CallSite());
/// Undoes `permute_dims` with the same order.
TARRY_API Tensor permute_inverse(const Tensor& x, const Shape& order, CallSite site = CallSite());
TARRY_API Tensor swap_axes(const Tensor& x, int a, int b, CallSite site = CallSite());
TARRY_API Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination,
                          CallSite site = CallSite());
/// Swaps the last two axes.
TARRY_API Tensor matrix_transpose(const Tensor& x, CallSite site = CallSite());
TARRY_API Tensor reverse_axes(const Tensor& x, CallSite site = CallSite());

TARRY_API Tensor flip(const Tensor& x, const Axes& axes = {}, CallSite site = CallSite());
TARRY_API Tensor fliplr(const Tensor& x, CallSite site = CallSite());
TARRY_API Tensor flipud(const Tensor& x, CallSite site = CallSite());
/// One shift for each axis, or one for them all. With no axes, rolls the elements in row-major order.
TARRY_API Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes = {},
                      CallSite site = CallSite());
/// Diagonal `offset` of two axes, as the last axis of the result.
TARRY_API Tensor diagonal(const Tensor& x, std::int64_t offset = 0, int axis1 = -2, int axis2 = -1,
                          CallSite site = CallSite());

/// Repeats whole blocks: `[1, 2]` twice is `[1, 2, 1, 2]`.
TARRY_API Tensor tile(const Tensor& x, const Shape& repetitions, CallSite site = CallSite());
/// `tile` along one axis.
TARRY_API Tensor repeat_dim(const Tensor& x, int axis, std::int64_t times, CallSite site = CallSite());
/// Repeats each element: `[1, 2]` twice is `[1, 1, 2, 2]`. With no axis, `x` is flattened first.
/// A tensor of counts is read back, since the shape depends on it.
TARRY_API Tensor repeat(const Tensor& x, const Operand& repeats, std::optional<int> axis = {},
                        CallSite site = CallSite());

/// `axis` becomes the windows, and `axis + 1` the place in the window.
TARRY_API Tensor unfold(const Tensor& x, int axis, std::int64_t size, std::int64_t step,
                        CallSite site = CallSite());
/// The adjoint of `unfold`: overlaps add and gaps are zero. `size` is the window's width, or 0 for any.
TARRY_API Tensor fold(const Tensor& x, int axis, std::int64_t size, std::int64_t step,
                      CallSite site = CallSite());

/// With no axis (`std::nullopt`), the tensors are flattened first.
TARRY_API Tensor concat(List<Tensor> tensors, std::optional<int> axis = 0, CallSite site = CallSite());
TARRY_API Tensor stack(List<Tensor> tensors, int axis = 0, CallSite site = CallSite());
TARRY_API Tensor hstack(List<Tensor> tensors, CallSite site = CallSite());
TARRY_API Tensor vstack(List<Tensor> tensors, CallSite site = CallSite());
TARRY_API Tensor dstack(List<Tensor> tensors, CallSite site = CallSite());

/// Where to split: into a number of equal sections (`3`), or before each of some places (`{2, 5}`).
struct Sections {
  Sections(std::integral auto count) : count(static_cast<std::int64_t>(count)) {}
  Sections(std::initializer_list<std::int64_t> cuts) : cuts(cuts) {}
  Sections(std::vector<std::int64_t> cuts) : cuts(std::move(cuts)) {}

  std::optional<std::int64_t> count;
  std::vector<std::int64_t> cuts;
};
TARRY_API std::vector<Tensor> split(const Tensor& x, const Sections& sections, int axis = 0,
                                    CallSite site = CallSite());
TARRY_API std::vector<Tensor> hsplit(const Tensor& x, const Sections& sections, CallSite site = CallSite());
TARRY_API std::vector<Tensor> vsplit(const Tensor& x, const Sections& sections, CallSite site = CallSite());
TARRY_API std::vector<Tensor> dsplit(const Tensor& x, const Sections& sections, CallSite site = CallSite());
/// At most `chunks` pieces of one size, but for a shorter last one.
TARRY_API std::vector<Tensor> chunk(const Tensor& x, std::int64_t chunks, int axis = 0,
                                    CallSite site = CallSite());
TARRY_API std::vector<Tensor> unstack(const Tensor& x, int axis = 0, CallSite site = CallSite());

enum class PadMode : std::uint8_t { Constant, Reflect, Edge, Wrap };
struct PadWidth {
  std::int64_t before = 0;
  std::int64_t after = 0;
};
/// `widths` are for the last axes, in order. `value` is for `PadMode::Constant`.
TARRY_API Tensor pad(const Tensor& x, List<PadWidth> widths, PadMode mode = PadMode::Constant,
                     Scalar value = 0, CallSite site = CallSite());

/// Drops zeros from the front ("f"), the back ("b") or both ends of a vector. Reads back.
TARRY_API Tensor trim_zeros(const Tensor& x, std::string_view ends = "fb", CallSite site = CallSite());

}  // namespace tarry
