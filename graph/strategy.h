#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tarry {

/// A way to run work that is faster than a plain loop nest, where it applies.
enum class Strategy : std::uint8_t {
  Vectors,
  ContiguousVectors,
  RowTiles,
  UnrollAndJam,
  SplitK,
  ChannelsLast,
  Gemm,
  QuantizedGemm,
  Winograd,
  Depthwise,
  TileFusion,
  FlashAttention,
};
std::string_view name_of(Strategy strategy);

struct Program;

/// Those that a scheduled program uses, apart from vectors.
std::vector<Strategy> strategies_of(const Program& program);

/// Why a strategy was not taken. Reports show it as "not <strategy>: <reason>".
struct Refusal {
  Strategy strategy;
  std::string_view reason;  ///< A literal.

  friend bool operator==(const Refusal&, const Refusal&) = default;
};

}  // namespace tarry
