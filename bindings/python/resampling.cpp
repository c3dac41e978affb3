// The calls of `tarry.nn` that resample images.

#include "precision.h"
#include "tarry/nn.h"

namespace tarry::python {
namespace {

/// PyTorch's names for a number of axes, such as "bilinear", are other names for the same mode.
nn::Interpolation interpolation_from(std::string_view mode, const CallSite& site) {
  using enum nn::Interpolation;
  constexpr nn::Interpolation kModes[] = {Nearest, NearestExact, Linear, Linear, Linear, Cubic, Cubic};
  return kModes[choice(
      mode, {"nearest", "nearest-exact", "linear", "bilinear", "trilinear", "cubic", "bicubic"}, site)];
}

std::vector<double> factors_from(nb::handle given, const CallSite& site) {
  std::vector<double> factors;
  const auto add = [&](nb::handle factor) {
    if (!from_python(factor.ptr(), factors.emplace_back())) refuse_type(site, "a scale factor", factor.ptr());
  };
  if (nb::isinstance<nb::list>(given) || nb::isinstance<nb::tuple>(given)) {
    for (const nb::handle factor : nb::tuple(given)) add(factor);
  } else if (!given.is_none()) {
    add(given);
  }
  return factors;
}

Tensor interpolate(const Tensor& x, const std::optional<Shape>& size, nb::handle scale_factor,
                   std::string_view mode, std::optional<bool> align_corners, bool antialias) {
  const CallSite site = here().named("interpolate");
  return nn::interpolate(x,
                         {size, factors_from(scale_factor, site), interpolation_from(mode, site),
                          align_corners.value_or(false), antialias},
                         site);
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, std::string_view mode, std::string_view padding_mode,
                   bool align_corners) {
  const CallSite site = here().named("grid_sample");
  const auto padding =
      static_cast<nn::GridPadding>(choice(padding_mode, {"zeros", "border", "reflection"}, site));
  return nn::grid_sample(x, grid, {interpolation_from(mode, site), padding, align_corners}, site);
}

}  // namespace

void define_resampling(nb::module_& tarry) {
  nb::module_ module = nb::borrow<nb::module_>(tarry.attr("nn"));
  module.def("interpolate", interpolate, "x"_a, "size"_a = nb::none(), "scale_factor"_a = nb::none(),
             "mode"_a = "nearest", "align_corners"_a = nb::none(), nb::kw_only(), "antialias"_a = false,
             "Resizes `[batch, channels, ...]` to `size`, or by `scale_factor`.\n\n"
             "Either has one number, or one for each spatial axis. `mode` is 'nearest', 'nearest-exact', "
             "'linear' or 'cubic'.");
  module.def("grid_sample", together(grid_sample), "x"_a, "grid"_a, "mode"_a = "linear",
             "padding_mode"_a = "zeros", "align_corners"_a = false,
             "`[batch, channels, ...]` at the points of `grid`, which is `[batch, ..., axes]`.\n\n"
             "A point is (x, y) or (x, y, z), from -1 to 1. `mode` is 'nearest', 'linear' or 'cubic', and "
             "`padding_mode` is 'zeros', 'border' or 'reflection'.");
  module.def("affine_grid", located(nn::affine_grid), "theta"_a, "size"_a, "align_corners"_a = false,
             "The grid of the matrices `[batch, axes, axes + 1]`, for a result of shape `size`.");
}

}  // namespace tarry::python
