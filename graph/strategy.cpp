#include "graph/strategy.h"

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
    case Strategy::TileFusion: return "tile fusion";
    case Strategy::FlashAttention: return "flash attention";
  }
  return "";
}

}  // namespace tarry
