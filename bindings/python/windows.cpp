// The convolutions and pools of `tarry.nn`.

#include "precision.h"
#include "tarry/nn.h"

namespace tarry::python {
namespace {

/// A width, a sequence of widths or of `(before, after)` pairs, "valid" or "same".
bool load_padding(nb::handle source, nn::Padding& padding) {
  if (nb::isinstance<nb::str>(source)) {
    const bool is_same = choice(nb::cast<std::string_view>(source), {"valid", "same"}, here()) == 1;
    padding = is_same ? nn::Padding::same() : 0;
    return true;
  }
  const nb::tuple items = is_nesting(source.ptr()) ? nb::tuple(source) : nb::tuple();
  const bool has_pairs = !items.empty() && is_nesting(items[0].ptr());
  Shape before;
  if (!has_pairs) {
    if (!from_python(source.ptr(), before)) return false;
    padding = before;
    return true;
  }
  Shape after;
  for (const nb::handle item : items) {
    Shape pair;
    if (!from_python(item.ptr(), pair) || pair.rank() != 2) return false;
    before.push_back(pair[0]);
    after.push_back(pair[1]);
  }
  padding = nn::Padding::uneven(before, after);
  return true;
}

/// Unlike `nn::Padding` it has a default, which a caster needs.
struct PaddingArgument {
  nn::Padding padding = 0;
};

}  // namespace
}  // namespace tarry::python

template <>
struct nanobind::detail::type_caster<tarry::python::PaddingArgument>
    : TarryCaster<tarry::python::PaddingArgument> {
  static constexpr auto Name =
      const_name("int | str | collections.abc.Sequence[int] | collections.abc.Sequence[tuple[int, int]]");

  bool from_python(handle source, uint32_t, cleanup_list*) {
    return tarry::python::load_padding(source, value.padding);
  }
};

namespace tarry::python {
namespace {

void define(nb::module_& module, const char* name, decltype(&nn::conv1d) op) {
  module.def(
      name,
      together([op](const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& stride,
                    const PaddingArgument& given, const Shape& dilation, std::int64_t groups) {
        return op(x, weight, bias, {stride, given.padding, dilation, groups}, here());
      }),
      "x"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1,
      "groups"_a = 1,
      "`x` is `[batch, in, ...]` and `weight` is `[out, in / groups, ...]`.\n\n"
      "`padding` is a width, one for each axis, a `(before, after)` pair for each, 'valid' or 'same'.");
}

void define(nb::module_& module, const char* name, decltype(&nn::conv_transpose1d) op) {
  module.def(
      name,
      together([op](const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& stride,
                    const PaddingArgument& given, const Shape& output_padding, std::int64_t groups,
                    const Shape& dilation) {
        return op(x, weight, bias, {stride, given.padding, output_padding, dilation, groups}, here());
      }),
      "x"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0, "output_padding"_a = 0,
      "groups"_a = 1, "dilation"_a = 1,
      "The adjoint of a convolution. `x` is `[batch, in, ...]` and `weight` is `[in, out / groups, ...]`.");
}

void define(nb::module_& module, const char* name, decltype(&nn::max_pool1d) op) {
  constexpr const char* kSummary =
      "Pools the last one, two or three axes. The stride is by default the window.";
  const auto average = [op](const Tensor& x, const Shape& window, const std::optional<Shape>& stride,
                            const PaddingArgument& given, bool ceil_mode, bool count_include_pad,
                            const Shape& dilation) {
    return op(x, window, {stride, given.padding, dilation, ceil_mode, count_include_pad}, here());
  };
  const auto maximum = [op](const Tensor& x, const Shape& window, const std::optional<Shape>& stride,
                            const PaddingArgument& given, const Shape& dilation, bool ceil_mode) {
    return op(x, window, {stride, given.padding, dilation, ceil_mode}, here());
  };
  // The options are in PyTorch's order, which differs between the two.
  if (std::string_view(name).starts_with("avg")) {
    module.def(name, average, "x"_a, "window"_a, "stride"_a = nb::none(), "padding"_a = 0,
               "ceil_mode"_a = false, "count_include_pad"_a = true, nb::kw_only(), "dilation"_a = 1,
               kSummary);
  } else {
    module.def(name, maximum, "x"_a, "window"_a, "stride"_a = nb::none(), "padding"_a = 0, "dilation"_a = 1,
               "ceil_mode"_a = false, kSummary);
  }
}

void define(nb::module_& module, const char* name, decltype(&nn::adaptive_max_pool1d) op) {
  module.def(
      name, [op](const Tensor& x, const Shape& size) { return op(x, size, here()); }, "x"_a, "size"_a,
      "Pools the last one, two or three axes down to `size`.");
}

}  // namespace

void define_windows(nb::module_& tarry) {
  nb::module_ module = nb::borrow<nb::module_>(tarry.attr("nn"));
#define TARRY_ROW(name) define(module, #name, nn::name);
  TARRY_CONVOLUTIONS(TARRY_ROW)
  TARRY_TRANSPOSED_CONVOLUTIONS(TARRY_ROW)
  TARRY_POOLS(TARRY_ROW)
  TARRY_ADAPTIVE_POOLS(TARRY_ROW)
#undef TARRY_ROW
}

}  // namespace tarry::python
