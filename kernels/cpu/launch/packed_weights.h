#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/buffer.h"

namespace tarry::cpu {

/// A copy of `source` in another layout, which `layout` identifies, for as long as its contents stay the
/// same. Most operands are used once, so it is null on the first request, and made by `pack` on the second.
/// One that was loaded from a file is packed on the first.
/// It is also null for memory that others can write, and when memory is short. Then copies that no kernel is
/// reading are dropped, too.
BufferRef packed_copy(Buffer& source, const std::vector<std::int64_t>& layout, std::int64_t bytes,
                      const std::function<void(std::byte*)>& pack);

}  // namespace tarry::cpu
