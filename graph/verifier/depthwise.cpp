#include "graph/verifier/subject.h"
#include "graph/verifier/verifier.h"

namespace tarry {

void verify_depthwise(const Program& program) {
  const Gemm& gemm = program.gemm;
  const Depthwise& depthwise = program.gemm.depthwise;
  const Subject subject{"the depthwise convolution at value", gemm.value};
  const Value& product = program.values[gemm.value];
  subject.require(product.kind == ValueKind::Dot && set_of(gemm.k) == product.reduced,
                  "it is a dot over its k axes");
  subject.require(gemm.batch.empty() && !gemm.rows.empty() && gemm.columns.size() == 1 &&
                      (set_of(gemm.rows) | set_of(gemm.columns)) == program.parallel,
                  "its parallel axes are pixels and one of channels");
  const AxisId channels = gemm.columns.front();
  subject.require(!program.values[gemm.right.value].varies.meets(set_of(gemm.rows)),
                  "its filter is the same for all pixels");
  subject.require(program.is_plain(depthwise.image.offset) &&
                      program.stride(depthwise.image.offset, channels) == Program::Stride::Unit,
                  "its image is contiguous along the channels");
  for (const ValueId id : depthwise.bounds) {
    const Value& bound = program.values[id];
    subject.require(bound.kind == ValueKind::Within && program.is_plain(bound.operands[0]) &&
                        !bound.varies.has(channels) && depthwise.fill != kNoValue,
                    "its padding has a fill, and affine bounds that all channels share");
  }
  subject.require(depthwise.slides() ? depthwise.stride < depthwise.taps : depthwise.stride == 1,
                  "it slides only if its windows overlap");
}

}  // namespace tarry
