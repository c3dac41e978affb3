#include "fusion/optimizer.h"

#include "graph/fail.h"

namespace tarry {

Plan optimize(const Graph& /*graph*/, const Target& /*target*/, bool /*fuse*/) {
  internal_error("the optimizer is not written yet");
}

}  // namespace tarry
