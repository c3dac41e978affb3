#include "streams/watch.h"

namespace tarry {

void Watch::note_read_slowly(const Tensor&) noexcept {}

}  // namespace tarry
