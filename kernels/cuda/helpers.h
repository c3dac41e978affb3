#pragma once

#include <string>
#include <string_view>

namespace tarry::cuda {

/// A whole source: the short names of the types, then `settings`, then those device functions that `kernel`
/// uses, and then `kernel`. It includes no header, so it compiles where there is NVRTC and no toolkit.
std::string with_helpers(std::string_view settings, std::string_view kernel);

}  // namespace tarry::cuda
