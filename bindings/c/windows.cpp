// Convolutions and pools.

#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

namespace {

nn::Padding from_c_padding(const tarry_shape& padding, int axes) {
  if (padding.rank == -1) return nn::Padding::same();
  const Shape widths = from_c(padding);
  if (widths.rank() != 2 * axes) return widths;
  return nn::Padding::uneven(Shape(std::span(widths.begin(), axes)),
                             Shape(std::span(widths.begin() + axes, axes)));
}

int spatial_axes(tarry_in weight) { return tensor(weight).ndim() - 2; }

/// Which of `pools`, for one, two and three axes, is for `window`.
auto pool_for(const tarry_shape& window, const std::array<decltype(&nn::max_pool1d), 3>& pools) {
  if (window.rank < 1 || window.rank > std::ssize(pools))
    refuse(fmt::format("a window has 1 to {} sizes, not {}", pools.size(), window.rank));
  return pools[window.rank - 1];
}

}  // namespace

#define TARRY_DEFINE(name)                                                                                 \
  tarry_status tarry_##name(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias, tarry_shape stride, \
                            tarry_shape padding, tarry_shape dilation, int64_t groups) {                   \
    return produce(out, [&] {                                                                              \
      return nn::name(                                                                                     \
          tensor(x), tensor(weight), optional_tensor(bias),                                                \
          {from_c(stride), from_c_padding(padding, spatial_axes(weight)), from_c(dilation), groups},       \
          kNoSite);                                                                                        \
    });                                                                                                    \
  }
TARRY_CONVOLUTIONS(TARRY_DEFINE)
#undef TARRY_DEFINE

#define TARRY_DEFINE(name)                                                                                 \
  tarry_status tarry_##name(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias, tarry_shape stride, \
                            tarry_shape padding, tarry_shape output_padding, tarry_shape dilation,         \
                            int64_t groups) {                                                              \
    return produce(out, [&] {                                                                              \
      return nn::name(tensor(x), tensor(weight), optional_tensor(bias),                                    \
                      {from_c(stride), from_c_padding(padding, spatial_axes(weight)),                      \
                       from_c(output_padding), from_c(dilation), groups},                                  \
                      kNoSite);                                                                            \
    });                                                                                                    \
  }
TARRY_TRANSPOSED_CONVOLUTIONS(TARRY_DEFINE)
#undef TARRY_DEFINE

#define TARRY_DEFINE(name)                                                                     \
  tarry_status tarry_##name(tarry_out out, tarry_in x, tarry_shape window, tarry_shape stride, \
                            tarry_shape padding) {                                             \
    return produce(out, [&] {                                                                  \
      return nn::name(tensor(x), from_c(window), {from_c(stride), from_c(padding)}, kNoSite);  \
    });                                                                                        \
  }
TARRY_POOLS(TARRY_DEFINE)
#undef TARRY_DEFINE

#define TARRY_DEFINE(name)                                                           \
  tarry_status tarry_##name(tarry_out out, tarry_in x, tarry_shape size) {           \
    return produce(out, [&] { return nn::name(tensor(x), from_c(size), kNoSite); }); \
  }
TARRY_ADAPTIVE_POOLS(TARRY_DEFINE)
#undef TARRY_DEFINE

tarry_status tarry_max_pool(tarry_out out, tarry_in x, tarry_shape window, tarry_shape stride,
                            tarry_shape padding, tarry_shape dilation, bool ceil_mode) {
  return produce(out, [&] {
    const auto pool = pool_for(window, {nn::max_pool1d, nn::max_pool2d, nn::max_pool3d});
    return pool(tensor(x), from_c(window),
                {from_c(stride), from_c_padding(padding, window.rank), from_c(dilation), ceil_mode}, kNoSite);
  });
}

tarry_status tarry_avg_pool(tarry_out out, tarry_in x, tarry_shape window, tarry_shape stride,
                            tarry_shape padding, tarry_shape dilation, bool ceil_mode,
                            bool count_include_pad) {
  return produce(out, [&] {
    const auto pool = pool_for(window, {nn::avg_pool1d, nn::avg_pool2d, nn::avg_pool3d});
    return pool(tensor(x), from_c(window),
                {from_c(stride), from_c_padding(padding, window.rank), from_c(dilation), ceil_mode,
                 count_include_pad},
                kNoSite);
  });
}
