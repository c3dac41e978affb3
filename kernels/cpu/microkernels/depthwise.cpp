#include "kernels/cpu/microkernels/depthwise.h"

#include <tuple>

#include <fmt/format.h>

#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"
#include "kernels/cpu/math/scalar_ops.h"

namespace tarry::cpu {
namespace {

class DepthwiseEmitter {
 public:
  DepthwiseEmitter(Ir& ir, const Depthwise& shape, DType image, DType dtype)
      : ir_(ir),
        shape_(shape),
        image_(image),
        dtype_(dtype),
        lanes_(ir.set().vector_bytes / size_of(dtype)) {}

  void emit() {
    const Reg first = ir_.word(TARRY_WORD_OF(DepthwiseWords, first_channel));
    const Reg end = ir_.word(TARRY_WORD_OF(DepthwiseWords, end_channel));
    ir_.count(ir_.literal(0), ir_.word(TARRY_WORD_OF(DepthwiseWords, pixels)), kDepthwisePixels,
              [&](const Reg& pixel) {
                ir_.count(first, end, lanes_,
                          [&](const Reg& vector) { tile(pixel, vector, lesser(vector, end - lanes_)); });
              });
  }

 private:
  /// `vector` is where its channels would start if they all fitted, and `channel` is where they do.
  void tile(const Reg& pixel, const Reg& vector, const Reg& channel) {
    std::vector<Variable> sums;
    while (std::ssize(sums) < kDepthwisePixels)
      sums.push_back(ir_.variable(splat(ir_.literal(0, dtype_), lanes_)));
    const Reg runs = ir_.word(TARRY_WORD_OF(DepthwiseWords, runs));
    ir_.count(ir_.literal(0), runs, 1, [&](const Reg& run) {
      const Place positions{
          ir_.pointer_word(TARRY_WORD_OF(DepthwiseWords, table)), DType::Int64,
          run * ir_.word(TARRY_WORD_OF(DepthwiseWords, table_pitch)) + pixel * shape_.stride};
      const Place filter{ir_.pointer_word(TARRY_WORD_OF(DepthwiseWords, filter)), dtype_,
                         (vector * runs + run * lanes_) * shape_.taps};
      add_run(positions.pointer(), filter.pointer(), channel, sums);
    });
    const Reg pitch = ir_.word(TARRY_WORD_OF(DepthwiseWords, sums_pitch));
    Place place{ir_.pointer_word(TARRY_WORD_OF(DepthwiseWords, sums)), dtype_,
                pixel * pitch + (channel - ir_.word(TARRY_WORD_OF(DepthwiseWords, first_channel)))};
    for (const Variable& sum : sums) {
      store(place, sum.get());
      place = place + pitch;
    }
  }

  void add_run(const Pointer& positions, const Pointer& filter, const Reg& channel,
               const std::vector<Variable>& sums) {
    std::vector<Reg> weights;
    while (std::ssize(weights) < shape_.taps)
      weights.push_back(load({filter, dtype_, ir_.literal(std::ssize(weights) * lanes_)}, lanes_));
    for (int position = 0; position < (kDepthwisePixels - 1) * shape_.stride + shape_.taps; ++position) {
      const Reg address = load({positions, DType::Int64, ir_.literal(position)});
      const Pointer row{ir_.emit(DType::Int64, 1, fmt::format("inttoptr {} to ptr", typed(address))).name};
      const Reg element = apply(ScalarOp::Cast, dtype_, {load({row, image_, channel}, lanes_)});
      for (int pixel = 0, tap = position; pixel < kDepthwisePixels && tap >= 0;
           ++pixel, tap -= shape_.stride) {
        if (tap < shape_.taps)
          sums[pixel].set(intrinsic("fmuladd", {element, weights[tap], sums[pixel].get()}));
      }
    }
  }

  Ir& ir_;
  const Depthwise& shape_;
  DType image_;
  DType dtype_;
  int lanes_;
};

}  // namespace

Entry* depthwise_microkernel(const Depthwise& shape, DType image, DType sums, const InstructionSet& set) {
  return once<Entry*>(set, std::tuple(shape.taps, shape.stride, image, sums), [&](Entry*& entry) {
    Ir ir(set);
    ir.function("depthwise", [&] { DepthwiseEmitter(ir, shape, image, sums).emit(); });
    auto code = compile(set, ir.module());
    entry = code->function<Entry>("depthwise");
    return Modules{code};
  });
}

}  // namespace tarry::cpu
