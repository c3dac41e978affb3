// The ops of tarry/shaping.h that cut one tensor into several.

#include "ops/composing.h"
#include "ops/tuning.h"
#include "streams/record.h"
#include "streams/storage.h"
#include "tarry/indexing.h"

namespace tarry {
namespace {

/// Each part takes some hundred bytes, however few the tensor itself takes.
void check_part_count(const Tensor& x, std::int64_t count) {
  const std::int64_t most = x.size() == 0 ? 1 << 20 : 1 << 24;
  if (count > most)
    reject(ErrorKind::Value, "this cuts shape {} into {} parts, and the limit is {}", x.shape(), count, most);
}

}  // namespace

std::vector<Tensor> split(const Tensor& x, const Sections& sections, int axis, CallSite site) {
  const Call call(site, "split", x);
  const int dim = dim_of(axis, x.shape());
  const std::int64_t length = x.shape()[dim];
  std::vector<Tensor> parts;
  if (const auto count = sections.count) {
    require_at_least(*count, 1, "the number of sections");
    if (length % *count != 0) {
      reject(ErrorKind::Value, "axis {} of shape {} does not split into {} equal sections", axis, x.shape(),
             *count);
    }
    check_part_count(x, *count);
    const std::int64_t size = length / *count;
    for (std::int64_t part = 0; part < *count; ++part) parts.push_back(range_of(x, dim, part * size, size));
    return parts;
  }
  std::int64_t start = 0;
  for (const std::int64_t cut : sections.cuts) parts.push_back(slice(x, dim, std::exchange(start, cut), cut));
  parts.push_back(slice(x, dim, start, length));
  return parts;
}

std::vector<Tensor> hsplit(const Tensor& x, const Sections& sections, CallSite site) {
  const Call call(site, "hsplit", x);
  return split(x, sections, x.ndim() > 1 ? 1 : 0);
}

std::vector<Tensor> vsplit(const Tensor& x, const Sections& sections, CallSite site) {
  const Call call(site, "vsplit", x);
  require_min_rank(x, 2);
  return split(x, sections, 0);
}

std::vector<Tensor> dsplit(const Tensor& x, const Sections& sections, CallSite site) {
  return split(x, sections, 2, site.named("dsplit"));
}

std::vector<Tensor> chunk(const Tensor& x, std::int64_t chunks, int axis, CallSite site) {
  const Call call(site, "chunk", x);
  require_at_least(chunks, 1, "the number of chunks");
  const std::int64_t length = x.shape()[dim_of(axis, x.shape())];
  if (length == 0) return split(x, chunks, axis);
  const std::int64_t size = (length - 1) / chunks + 1;
  check_part_count(x, (length - 1) / size + 1);
  std::vector<std::int64_t> cuts;
  for (std::int64_t cut = size; cut < length; cut += size) cuts.push_back(cut);
  return split(x, std::move(cuts), axis);
}

std::vector<Tensor> unstack(const Tensor& x, int axis, CallSite site) {
  const Call call(site, "unstack", x);
  const int dim = dim_of(axis, x.shape());
  check_part_count(x, x.shape()[dim]);
  Selection layer(x.shape());
  layer.keep(0, dim).keep(dim + 1, x.ndim());
  std::vector<Tensor> layers;
  layers.reserve(x.shape()[dim]);
  const Node& node = *Handle::node(x);
  const bool are_aliases =
      can_view_in_memory(node) && x.shape()[dim] > kMostRecordedParts && x.size() > 0 && !tracks(x);
  const Shape strides =
      are_aliases ? view_layout(node.storage.strides, layer.map, x.ndim() - 1).strides : Shape();
  for (std::int64_t index = 0; index < x.shape()[dim]; ++index) {
    if (!are_aliases) {
      layers.push_back(primitive::view(x, layer.pick(dim, index)));
      continue;
    }
    const std::int64_t offset = node.storage.offset + index * node.storage.strides[dim] * size_of(node.dtype);
    layers.push_back(from_storage({node.storage.buffer, offset, strides}, layer.shape, node.dtype,
                                  node.device, Call::site()));
  }
  return layers;
}

}  // namespace tarry
