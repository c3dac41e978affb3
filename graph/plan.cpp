#include "graph/plan.h"

namespace tarry {

std::string_view describe(Reason reason) {
  switch (reason) {
    case Reason::FusionOff: return "fusion is off";
    case Reason::CostlyToRecompute: return "storing it is cheaper than computing it for each use";
    case Reason::ReductionUsedTwice:
      return "a reduction or product is computed once, and this has several uses";
    case Reason::ReductionReadIrregularly:
      return "a reduction or product is computed once, and its reader may repeat or skip elements";
    case Reason::LoopOrder: return "its reader needs the loops in another order";
    case Reason::TooLittleParallelism: return "fused with its reader, it would leave most of the device idle";
    case Reason::SplitReduction: return "a long reduction is split into parts that run in parallel";
    case Reason::OtherGemm: return "its reader is a matrix product, or the epilogue of one";
    case Reason::GemmNeedsOwnLoops: return "a matrix product fuses only with elementwise work of its shape";
    case Reason::WrittenInPlace: return "it is written in place, in memory";
    case Reason::ReadsItsTarget: return "it reads the tensor that it is then written into";
    case Reason::RunsInOrder: return "its steps run in order";
    case Reason::CheckedIndex: return "its reader would check indices that are not its own";
    case Reason::KernelFull: return "its reader's kernel is at the size limit";
    case Reason::HoldsManyTerms:
      return "it is a running total, whose terms would all wait in memory for its reader";
    case Reason::HeldByUser: return "it is held, and its reader does not compute all of it";
    case Reason::OpaqueCall: return "a sort or a custom op works on tensors in memory";
  }
  return "";
}

}  // namespace tarry
