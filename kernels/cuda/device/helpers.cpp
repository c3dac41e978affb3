#include "kernels/cuda/device/helpers.h"

#include <ranges>

namespace tarry::cuda {
namespace {

constexpr std::string_view kTypes =
    R"(using i8 = signed char; using i16 = short; using i32 = int; using i64 = long long;
using u8 = unsigned char; using u16 = unsigned short; using u32 = unsigned; using u64 = unsigned long long;
using f16 = u16; using bf16 = u16; using f32 = float; using f64 = double;
)";

}  // namespace

std::string with_helpers(std::string_view settings, std::string_view kernel) {
  std::string text = '\n' + std::string(kernel);
  for (const auto helpers : {tile_helpers(), lane_helpers(), scalar_helpers()}) {
    for (const Helper& helper : helpers | std::views::reverse) {
      if (text.find(helper.mention) != std::string::npos) text.insert(0, helper.text.substr(1));
    }
  }
  return std::string(kTypes).append(settings).append("\n").append(text);
}

}  // namespace tarry::cuda
