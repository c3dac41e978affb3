#include "graph/layout.h"

#include <fmt/ranges.h>

#include "graph/fail.h"

namespace tarry {

void Shape::throw_rank_limit() {
  throw Error(ErrorKind::Value, fmt::format("a tensor has at most {} dimensions", kMaxRank));
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", "));
}

Shape dense_strides(const Shape& shape, int last_dim) {
  Shape strides = shape;
  std::int64_t stride = last_dim < 0 ? 1 : shape[last_dim];
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    strides[dim] = dim == last_dim ? 1 : stride;
    if (dim != last_dim) stride *= shape[dim];
  }
  return strides;
}

bool is_dense(const Shape& shape, const Shape& strides) {
  std::int64_t stride = 1;
  for (int dim = shape.rank(); dim-- > 0; stride *= shape[dim]) {
    if (shape[dim] != 1 && strides[dim] != stride) return shape.elements() == 0;
  }
  return true;
}

std::int64_t view_layout(const Shape& strides, const IndexMap& map, Shape& view_strides) {
  for (int dim = 0; dim < view_strides.rank(); ++dim) {
    const bool moves = map.along[dim] != IndexMap::kBroadcast;
    view_strides[dim] = moves ? map.step[dim] * strides[map.along[dim]] : 0;
  }
  std::int64_t offset = 0;
  for (int dim = 0; dim < strides.rank(); ++dim) offset += map.start[dim] * strides[dim];
  return offset;
}

Layout view_layout(const Shape& strides, const IndexMap& map, int view_rank) {
  Layout layout{Shape::filled(view_rank, 0)};
  layout.offset = view_layout(strides, map, layout.strides);
  return layout;
}

std::vector<ReshapeRun> reshape_runs(const Shape& from, const Shape& to) {
  std::vector<ReshapeRun> runs;
  ReshapeRun run;
  std::int64_t from_elements = 1;
  std::int64_t to_elements = 1;
  for (int from_dim = 0, to_dim = 0; from_dim < from.rank(); ++from_dim) {
    if (from[from_dim] == 1) continue;
    run.from.add(from_dim);
    from_elements *= from[from_dim];
    for (; to_elements < from_elements; ++to_dim) {
      if (to[to_dim] != 1) run.to.add(to_dim);
      to_elements *= to[to_dim];
    }
    if (from_elements == to_elements) runs.push_back(std::exchange(run, {}));
  }
  return runs;
}

std::optional<Layout> reshape_layout(const Shape& from, const Shape& strides, const Shape& to) {
  Layout layout{Shape::filled(to.rank(), 0)};
  for (const ReshapeRun& run : reshape_runs(from, to)) {
    const std::int64_t span = strides[run.from.first()] * from[run.from.first()];
    std::int64_t stride = span;
    for (const int dim : run.from) {
      if (strides[dim] * from[dim] != stride) return std::nullopt;
      stride = strides[dim];
    }
    stride = span;
    for (const int dim : run.to) layout.strides[dim] = stride /= to[dim];
  }
  return layout;
}

}  // namespace tarry
