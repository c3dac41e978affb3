#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

namespace {

nn::Interpolation from_c_interpolation(tarry_interpolation mode) {
  static_assert(TARRY_CUBIC == static_cast<int>(nn::Interpolation::Cubic));
  if (mode < 0 || mode > TARRY_CUBIC) refuse(fmt::format("{} is no mode of interpolation", mode));
  return static_cast<nn::Interpolation>(mode);
}

nn::GridPadding from_c_padding(tarry_grid_padding padding) {
  static_assert(TARRY_GRID_REFLECTION == static_cast<int>(nn::GridPadding::Reflection));
  if (padding < 0 || padding > TARRY_GRID_REFLECTION) refuse(fmt::format("{} is no padding mode", padding));
  return static_cast<nn::GridPadding>(padding);
}

}  // namespace

tarry_status tarry_interpolate(tarry_out out, tarry_in x, tarry_shape size, tarry_interpolation mode,
                               bool align_corners, bool antialias) {
  return produce(out, [&] {
    return nn::interpolate(tensor(x),
                           {from_c(size), {}, from_c_interpolation(mode), align_corners, antialias}, kNoSite);
  });
}

tarry_status tarry_grid_sample(tarry_out out, tarry_in x, tarry_in grid, tarry_interpolation mode,
                               tarry_grid_padding padding, bool align_corners) {
  return produce(out, [&] {
    return nn::grid_sample(tensor(x), tensor(grid),
                           {from_c_interpolation(mode), from_c_padding(padding), align_corners}, kNoSite);
  });
}

tarry_status tarry_affine_grid(tarry_out out, tarry_in theta, tarry_shape size, bool align_corners) {
  return produce(out, [&] { return nn::affine_grid(tensor(theta), from_c(size), align_corners, kNoSite); });
}
