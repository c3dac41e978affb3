#include "graph/strategy.h"

#include <algorithm>

#include "graph/program.h"

namespace tarry {

std::string_view name_of(Strategy strategy) {
  switch (strategy) {
    case Strategy::Vectors: return "vectors";
    case Strategy::ContiguousVectors: return "contiguous vectors";
    case Strategy::RowTiles: return "row tiles";
    case Strategy::UnrollAndJam: return "unroll-and-jam";
    case Strategy::SplitK: return "split-K";
    case Strategy::ChannelsLast: return "channels last";
    case Strategy::Gemm: return "GEMM";
    case Strategy::QuantizedGemm: return "quantised GEMM";
    case Strategy::Winograd: return "Winograd";
    case Strategy::Depthwise: return "depthwise microkernel";
    case Strategy::TileFusion: return "tile fusion";
    case Strategy::FlashAttention: return "flash attention";
  }
  return "";
}

std::vector<Strategy> strategies_of(const Program& program) {
  const auto is_split = [](const Axis& axis) { return axis.partial != kNoAxis; };
  const auto has_tiling = [&](Loop::Tiling tiling) {
    return std::ranges::count(program.loops, tiling, &Loop::tiling) > 0;
  };
  std::vector<Strategy> strategies;
  if (program.gemm) strategies.push_back(program.gemm.depthwise ? Strategy::Depthwise : Strategy::Gemm);
  if (program.gemm.by_winograd) strategies.push_back(Strategy::Winograd);
  if (std::ranges::any_of(program.axes, is_split)) strategies.push_back(Strategy::SplitK);
  if (has_tiling(Loop::Tiling::RowTiles)) strategies.push_back(Strategy::RowTiles);
  if (has_tiling(Loop::Tiling::UnrollAndJam)) strategies.push_back(Strategy::UnrollAndJam);
  return strategies;
}

}  // namespace tarry
