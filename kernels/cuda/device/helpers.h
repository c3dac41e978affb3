#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tarry::cuda {

/// Some CUDA C++ that kernels share.
struct Helper {
  std::string_view mention;  ///< Text that needs it has this in it.
  std::string_view text;
};

// Each helper may use those before it, in its own table and in those above.
std::span<const Helper> scalar_helpers();
std::span<const Helper> lane_helpers();
std::span<const Helper> tile_helpers();

/// A whole source: the short names of the types, then `settings`, then those device functions that `kernel`
/// uses, and then `kernel`. It includes no header, so it compiles where there is NVRTC and no toolkit.
std::string with_helpers(std::string_view settings, std::string_view kernel);

}  // namespace tarry::cuda
