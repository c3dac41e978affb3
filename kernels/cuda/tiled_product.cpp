#include "kernels/cuda/tiled_product.h"

#include <algorithm>
#include <ranges>

#include "kernels/cuda/arithmetic.h"
#include "kernels/cuda/helpers.h"
#include "kernels/cuda/mapping.h"
#include "kernels/cuda/source_text.h"
#include "kernels/cuda/speller.h"

namespace tarry::cuda {
namespace {

using Kind = Statement::Kind;

constexpr std::string_view kMultiply =
    R"(// 16 x 16 threads, each with kItems x kItems results that lie 16 apart. Operands come 16 steps of depth at a time.
constexpr int kItems = kSide / 16;
using Quad = Pack<Real, 4>;

template <bool kAlongDepth, class Read> struct Operand {
  Read read;
  Index first, size;
  Real next[kItems];

  // Neighbouring threads read neighbours in memory.
  static int line(int k) { return kAlongDepth ? threadIdx.x / 16 + 16 * k : threadIdx.x % kSide; }
  static int step(int k) { return kAlongDepth ? threadIdx.x % 16 : threadIdx.x / kSide + 256 / kSide * k; }
  void fetch(Index start, Index depth) {
    EACH_ITEM next[k] = first + line(k) < size && start + step(k) < depth ? read(first + line(k), start + step(k)) : Real(0);
  }
  // Four of a thread's lines end up side by side, to be read as one.
  void put(Quad (&tile)[16][kSide / 4 + 1]) const {
    EACH_ITEM tile[step(k)][line(k) / 64 * 16 + line(k) % 16].item[line(k) % 64 / 16] = next[k];
  }
};

template <bool kAlongDepth, class Read> Operand<kAlongDepth, Read> operand(Read read, Index first, Index size) {
  return {read, first, size};
}

template <class Left, class Right, class Finish> void multiply(Left left, Right right, Index depth, Finish finish) {
  __shared__ Quad lefts[16][kSide / 4 + 1], rights[16][kSide / 4 + 1];
  const int y = threadIdx.x / 16, x = threadIdx.x % 16;
  Real totals[kItems * kItems] = {};  // Not in registers, so that the epilogue can be a loop.
  left.fetch(0, depth);
  right.fetch(0, depth);
  for (Index block = 0; block < depth; block += 512) {
    Real sums[kItems][kItems] = {};
    for (Index start = block; start < least(depth, block + 512); start += 16) {
      left.put(lefts);
      right.put(rights);
      __syncthreads();
      left.fetch(start + 16, depth);
      right.fetch(start + 16, depth);
#pragma unroll 4
      for (int step = 0; step < 16; ++step) {
        Quad a[kItems / 4], b[kItems / 4];
        EACH_ITEM if (k % 4 == 0) { a[k / 4] = lefts[step][4 * k + y]; b[k / 4] = rights[step][4 * k + x]; }
#pragma unroll
        for (int j = 0; j < kItems; ++j) EACH_ITEM sums[j][k] = multiply_add(a[j / 4].item[j % 4], b[k / 4].item[k % 4], sums[j][k]);
      }
      __syncthreads();
    }
#pragma unroll
    for (int j = 0; j < kItems; ++j) EACH_ITEM totals[j * kItems + k] += sums[j][k];
  }
#pragma unroll 1
  for (int place = 0; place < kItems * kItems; ++place) {
    const Index row = left.first + y + place / kItems * 16, column = right.first + x + place % kItems * 16;
    if (row < left.size && column < right.size) finish(row, column, totals[place]);
  }
}

)";

class ProductWriter {
 public:
  explicit ProductWriter(const Program& program)
      : program_(program), product_(program.product), spell_(program) {}

  std::string write() {
    const DType dtype = program_.values[product_.value].dtype;
    out_.line("inline Real multiply_add(Real a, Real b, Real c) {{ return {}; }}\n",
              apply(ScalarOp::Fma, dtype, dtype, std::array<std::string, 3>{"a", "b", "c"}));
    out_.add(kMultiply.substr(0, kMultiply.size() - 1));
    out_.add(spell_.signature(kTileThreads, ""));
    out_.line("const Index rows = {}, columns = {};", count(product_.rows), count(product_.columns));
    out_.add("Index task = blockIdx.x;");
    out_.add("const Index first_column = peel(task, (columns - 1) / kSide + 1) * kSide;");
    out_.add("const Index first_row = peel(task, (rows - 1) / kSide + 1) * kSide;");
    counters("task", product_.batch);
    function("left", "Index line, Index step", product_.rows, product_.depth, product_.left_tile);
    function("right", "Index line, Index step", product_.columns, product_.depth, product_.right_tile);
    function("finish", fmt::format("Index line, Index step, Real v{}", product_.value), product_.rows,
             product_.columns, program_.body);
    out_.line(
        "multiply(operand<{}>(left, first_row, rows), operand<{}>(right, first_column, columns), {}, "
        "finish);",
        runs_along_depth(product_.left_tile), runs_along_depth(product_.right_tile), count(product_.depth));
    out_.add("}");
    return out_.text();
  }

 private:
  std::string count(const std::vector<AxisId>& axes) const {
    std::string text;
    for (const AxisId axis : axes) text += (text.empty() ? "" : " * ") + spell_.extent(axis);
    return text.empty() ? "1" : text;
  }

  void counters(std::string_view position, const std::vector<AxisId>& axes) {
    for (const AxisId axis : axes | std::views::reverse) {
      out_.line("const Index i{} = {};", axis,
                axis == axes.front() ? std::string(position)
                                     : fmt::format("peel({}, {})", position, spell_.extent(axis)));
    }
  }

  /// A nest's statements for one point of its loops. It has no folds, so their order is all that matters.
  void function(std::string_view name, std::string_view parameters, const std::vector<AxisId>& lines,
                const std::vector<AxisId>& steps, const Block& nest) {
    out_.line("const auto {} = [&]({}) {{", name, parameters);
    counters("line", lines);
    counters("step", steps);
    for_each_statement(program_, nest, [&](const Statement& statement) {
      const int id = statement.id;
      if (statement.kind == Kind::Compute && !spell_.is_given(id)) {
        out_.line("const {} v{} = {};", spell_.type(id), id, spell_.expression(id));
      }
      if (statement.kind == Kind::Store) out_.add(spell_.store(program_.stores[id]));
      if (statement.kind == Kind::PutTile) out_.line("return {};", spell_(id));
    });
    out_.add("};");
  }

  bool runs_along_depth(const Block& nest) const {
    AxisId innermost = kNoAxis;
    for_each_statement(program_, nest, [&](const Statement& statement) {
      if (statement.kind == Kind::Loop) innermost = program_.loops[statement.id].axis;
    });
    return std::ranges::count(product_.depth, innermost) > 0;
  }

  const Program& program_;
  const Product& product_;
  Speller spell_;
  SourceText out_;
};

}  // namespace

std::string tiled_product_source(const Program& program, TileSide side, IndexWidth width) {
  const std::string settings =
      fmt::format("{}using Real = {};\nconstexpr int kSide = {};\n", index_types(width),
                  type_name(program.values[program.product.value].dtype), static_cast<int>(side));
  return with_helpers(settings, ProductWriter(program).write());
}

}  // namespace tarry::cuda
