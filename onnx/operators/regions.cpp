// Pooling over regions of interest. Each region is cut into bins, and each bin is reduced over its samples.
// Bins with fewer samples than the most are padded. Tensors here have these axes, and the last is contiguous:
//
//     [regions, bins down, bins across, samples down, samples across, channels]

#include <algorithm>

#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "ops/nn/filters.h"
#include "tarry/indexing.h"

namespace tarry::onnx {
namespace {

constexpr int kBinsDim = 1;
constexpr int kSamplesDim = 3;

/// A batch of images with the channels last, and each region's image among them.
class Images {
 public:
  Images(const Tensor& x, const Tensor& image_of_region) : shape_(x.shape()) {
    if (length(0) == 0 || length(1) == 0) reject(ErrorKind::Value, "shape {} has nothing to pool", shape_);
    pixels_ = contiguous(flatten(permute_dims(widen(x), {0, 2, 3, 1}), 0, 2));
    // The look-up checks the index.
    const Tensor first_rows = primitive::iota(shape_[0], x.device()) * length(0);
    first_row_ = add_dims(take(first_rows, from_start_only(image_of_region), 0), 0, 4);
  }

  /// Axis 0 is down, and axis 1 across.
  std::int64_t length(int axis) const { return shape_[2 + axis]; }

  /// Pixels outside an image repeat its edge.
  Tensor at(const Tensor& row, const Tensor& column) const {
    const Tensor rows = first_row_ + nn::clamped_index(row, length(0), DType::Int64);
    return take(pixels_, rows * length(1) + nn::clamped_index(column, length(1), DType::Int64), 0);
  }

 private:
  Shape shape_;
  Tensor pixels_;
  Tensor first_row_;
};

/// One number of each region. This and `counting_along` lack the channels' axis.
Tensor column_of(const Tensor& regions, int column) {
  return add_dims(range_of(regions, 1, column, 1), 0, 3);
}
Tensor counting_along(int dim, std::int64_t count, const Tensor& like) {
  return astype(add_dims(primitive::iota(count, like.device()), dim, 4 - dim), like.dtype());
}
Tensor for_channels(const Tensor& x) { return add_dims(x, 0, 1); }

/// The largest of some counts, and at least 1. It decides a shape, so it is read back.
std::int64_t most_of(const Tensor& counts) {
  if (counts.size() == 0) return 1;
  return std::max<std::int64_t>(1,
                                max(astype(detach(counts), DType::Int64)).item<std::int64_t>(Call::site()));
}

void require_regions(const Tensor& x, const Tensor& regions, std::int64_t columns) {
  require_float(x.dtype());
  require_rank(x, 4, "the images");
  if (regions.ndim() != 2 || regions.shape(1) != columns)
    reject(ErrorKind::Value, "the regions must have the shape [n, {}], not {}", columns, regions.shape());
}

Tensor channels_first(const Tensor& pooled, const Tensor& x) { return narrow(moveaxis(pooled, 3, 1), x); }

/// RoiAlign's samples along one axis.
struct Samples {
  Tensor count;               ///< In each bin of a region.
  Tensor is_real;             ///< False for padding.
  Tensor is_near;             ///< A sample more than a pixel outside the image is 0.
  std::vector<nn::Tap> taps;  ///< Of the linear filter.
};

Samples samples_along(int axis, const Invocation& node, const Tensor& regions, std::int64_t length) {
  const Attributes& attributes = node.attributes;
  const std::int64_t bins = attributes.integer(axis == 0 ? "output_height" : "output_width", 1);
  require_at_least(bins, 1, "the output's size");
  const bool is_half_pixel =
      node.opset() >= 16 &&
      attributes.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const auto corner = [&](int column) {
    return column_of(regions, column) * attributes.real("spatial_scale", 1) - (is_half_pixel ? 0.5 : 0);
  };
  const Tensor start = corner(1 - axis);
  const Tensor extent = corner(3 - axis) - start;
  const Tensor bin_size = (is_half_pixel ? extent : maximum(extent, 1)) / bins;

  const std::int64_t ratio = attributes.integer("sampling_ratio", 0);
  const Tensor count = ratio > 0 ? full_like(bin_size, ratio) : ceil(detach(bin_size));
  const std::int64_t most = ratio > 0 ? ratio : most_of(count);
  // One absurd region would otherwise take for ever.
  if (most / 16 > std::max<std::int64_t>(length, 16))
    reject(ErrorKind::Value, "a bin takes {} samples along an axis of only {} pixels", most, length);

  const Tensor sample = counting_along(kSamplesDim + axis, most, start);
  const Tensor place = start + counting_along(kBinsDim + axis, bins, start) * bin_size +
                       (sample + 0.5) * bin_size / maximum(count, 1);
  return {count, sample < count, (place >= -1) & (place <= length),
          nn::taps_at(clip(place, 0, length - 1), {.kind = nn::Filter::Linear})};
}

Outputs roi_align(Invocation& node) {
  if (node.attributes.integer("sampling_ratio", 0) <= 0) node.leave_capture();
  const Tensor x = node.tensor(0);
  require_regions(x, node.tensor(1), 4);
  const Tensor regions = astype(node.tensor(1), working(x.dtype()));
  const Tensor image_of_region = node.tensor(2);
  if (image_of_region.shape() != Shape{regions.shape(0)}) {
    reject(ErrorKind::Value, "batch indices of shape {} are not for {} regions", image_of_region.shape(),
           regions.shape(0));
  }
  const Images images(x, image_of_region);
  const Samples down = samples_along(0, node, regions, images.length(0));
  const Samples across = samples_along(1, node, regions, images.length(1));

  // The standard's maximum is of the weighted pixels, and not of their sums.
  const bool takes_max = node.attributes.choice("mode", {"avg", "max"}) == 1;
  Tensor values;
  for (const nn::Tap& row : down.taps) {
    for (const nn::Tap& column : across.taps) {
      const Tensor term = images.at(row.pixel, column.pixel) * for_channels(row.weight * column.weight);
      values = !values.defined() ? term : takes_max ? maximum(values, term) : values + term;
    }
  }
  values = where(for_channels(down.is_near & across.is_near), values, 0);
  values = where(for_channels(down.is_real & across.is_real), values, takes_max ? -kInfinity : 0);
  const Tensor count = squeeze(down.count * across.count, 4);
  const Tensor has_samples = squeeze((down.count > 0) & (across.count > 0), 4);
  const Tensor pooled = takes_max ? max(values, {kSamplesDim, kSamplesDim + 1})
                                  : sum(values, {kSamplesDim, kSamplesDim + 1}) / maximum(count, 1);
  return channels_first(where(has_samples, pooled, 0), x);
}

/// MaxRoiPool's pixels along one axis. Padding repeats a bin's last pixel.
struct Span {
  Tensor pixels;
  Tensor is_empty;
};

Span span_along(int axis, const Attributes& attributes, const Tensor& regions, std::int64_t length) {
  const std::int64_t bins = attributes.integers("pooled_shape")[axis];
  require_at_least(bins, 1, "the pooled shape");
  // Halves round away from zero.
  const auto corner = [&](int column) {
    const Tensor scaled = column_of(regions, column) * attributes.real("spatial_scale", 1);
    return trunc(scaled * 2) - trunc(scaled);
  };
  const Tensor start = corner(2 - axis);
  const Tensor bin_size = maximum(corner(4 - axis) - start + 1, 1) / bins;
  const Tensor bin = counting_along(kBinsDim + axis, bins, start);
  const Tensor first = clip(start + floor(bin * bin_size), 0, length);
  const Tensor end = clip(start + ceil((bin + 1) * bin_size), 0, length);
  const Tensor pixels = first + counting_along(kSamplesDim + axis, most_of(end - first), start);
  return {minimum(pixels, end - 1), !(first < end)};
}

Outputs max_roi_pool(Invocation& node) {
  node.leave_capture();
  const Tensor x = node.tensor(0);
  require_regions(x, node.tensor(1), 5);
  if (node.attributes.integers("pooled_shape").size() != 2)
    reject(ErrorKind::Value, "its attribute 'pooled_shape' must have a height and a width");
  const Tensor regions = astype(detach(node.tensor(1)), working(x.dtype()));
  const Images images(x, astype(flatten(range_of(regions, 1, 0, 1)), DType::Int64));
  const Span down = span_along(0, node.attributes, regions, images.length(0));
  const Span across = span_along(1, node.attributes, regions, images.length(1));
  const Tensor pooled = max(images.at(down.pixels, across.pixels), {kSamplesDim, kSamplesDim + 1});
  return channels_first(where(squeeze(down.is_empty | across.is_empty, 4), 0, pooled), x);
}

}  // namespace

std::span<const Operator> regions_operators() {
  static constexpr Operator kRows[] = {
      {"MaxRoiPool", max_roi_pool},
      {"RoiAlign", roi_align},
  };
  return kRows;
}

}  // namespace tarry::onnx
