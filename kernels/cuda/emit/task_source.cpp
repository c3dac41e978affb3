#include "kernels/cuda/emit/task_source.h"

#include <ranges>

#include "kernels/cuda/tuning.h"

namespace tarry::cuda {

void open_task(ItemText& out, const Mapping& mapping, const ExpressionPrinter& printer) {
  if (mapping.transpose != kNoAxis) {
    out.line("Index task = blockIdx.x;");
  } else {
    out.line("Index task = Index(blockIdx.x) * {};",
             mapping.has_column_team() ? "(blockDim.y / team_size) + threadIdx.y / team_size"
                                       : "blockDim.y + threadIdx.y");
    out.line("if (task >= tasks) return;");
  }
  for (const AxisId axis : mapping.grid | std::views::reverse) {
    const auto counter = [&](const std::string& count) {
      return axis == mapping.grid.front() ? "task" : fmt::format("peel(task, {})", count);
    };
    const std::string extent = printer.extent(axis);
    if (axis == mapping.grid_lane) {
      out.line("const Index start = {} * Index(blockDim.x * kItems);", counter("partitions"));
    } else if (axis == mapping.transpose) {
      out.line("const Index top = {} * 32, rows = {} - top;", counter(fmt::format("({} + 31) / 32", extent)),
               extent);
      out.line("const Index i{} = top + least(threadIdx.y, rows - 1);", axis);
    } else {
      out.line("const Index i{} = {};", axis, counter(extent));
    }
  }
  if (mapping.has_row_team() || mapping.has_column_team())
    out.line("__shared__ u64 shared[{}];", mapping.has_column_team() ? kLargestBlock : kLargestBlock / kWarp);
  if (mapping.has_row_team()) out.line("const Team<true> row(blockDim.x, shared);");
  if (mapping.has_column_team()) out.line("const Team<false> column(team_size, shared);");
  for (const ValueId load : mapping.transposed)
    out.line("__shared__ {} tile{}[8 * kItems][33];", printer.type(load), load);
  if (mapping.grid_lane != kNoAxis)
    out.line("in_lanes(start, {}, aligned, [&](auto at) {{", printer.extent(mapping.grid_lane));
}

void close_task(ItemText& out, const Mapping& mapping) {
  // A thread below the last row has no items, but must still help to read the tile.
  if (mapping.grid_lane != kNoAxis)
    out.line("}}{});", mapping.transpose != kNoAxis ? ", threadIdx.y >= rows" : "");
}

}  // namespace tarry::cuda
