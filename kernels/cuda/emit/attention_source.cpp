#include "kernels/cuda/emit/attention_source.h"

#include "kernels/cuda/device/library.h"
#include "kernels/cuda/emit/arithmetic.h"
#include "kernels/cuda/emit/point_writer.h"
#include "kernels/cuda/tuning.h"

namespace tarry::cuda {
namespace {

/// What the stage before passes on is not loaded: it is the lambda's argument `passed`.
void supply_passed(const Stage& stage, PointWriter& writer) {
  for (ValueId id = 0; id < std::ssize(stage.program.values); ++id) {
    if (stage.is_passed_in(id)) writer.supply(id, "passed");
  }
}

// In the lambdas, `row` counts within one matrix of the batch, and `i` is which of the thread's four it is.
class AttentionWriter {
 public:
  explicit AttentionWriter(std::span<const Stage> stages)
      : stages_(stages),
        scores_(stages[0].program, out_, "scores_"),
        weights_(stages[1].program, out_, "weights_"),
        results_(stages[2].program, out_, "results_"),
        row_(stages[1].program) {
    supply_passed(stages[1], weights_);
    supply_passed(stages[2], results_);
  }

  std::string write(int blocks) {
    out_.add(kernel_opening(fmt::format("{}, {}", kTileThreads, blocks),
                            fmt::format("{}, {}, {}", scores_.printer().parameters(),
                                        weights_.printer().parameters(), results_.printer().parameters())));
    find_task();
    write_scores();
    results_.right_operand("values", "kSide", "first_column");
    results_.epilogue();
    declare_accumulators();
    out_.add("Real sums[4][kSide / 16] = {};");

    if (const auto& softmax = stages_[1].online_softmax) {
      weigh_online(*softmax);
    } else {
      pass_for_each_reduction();
      weigh_in_last_pass();
    }
    out_.add("finish_tile(sums, queries, values, finish);");
    out_.add("}");
    return out_.text();
  }

 private:
  void find_task() {
    const Gemm& first = stages_[0].program.gemm;
    const Gemm& last = stages_[2].program.gemm;
    out_.add("Index task = blockIdx.x;");
    out_.line("const Index first_column = tile_start(task, {}, kSide);", results_.count(last.columns));
    out_.line("const Index first_row = tile_start(task, {}, 64);", results_.count(last.rows));
    out_.line("const Index rows_before = task * {};", results_.count(last.rows));
    out_.add("Index batch = task;");
    scores_.counters({"task", first.batch});
    results_.counters({"batch", last.batch});
  }

  void write_scores() {
    const Program& program = stages_[0].program;
    const Gemm& gemm = program.gemm;
    scores_.left_operand("queries", "64", "first_row");
    scores_.right_operand("keys", "64", "0");
    scores_.supply(gemm.value, "product");
    scores_.function("score", "Index row, Index column, Real product",
                     {{"row", gemm.rows}, {"column", gemm.columns}}, program.stores.front().value);
    out_.line("const auto scores = scores_of(queries, keys, {}, score);", scores_.count(gemm.k));
  }

  void declare_accumulators() {
    for (ValueId id = 0; id < std::ssize(row_.values); ++id) {
      const Value& reduction = row_.values[id];
      if (!reduction.is_reduction()) continue;
      out_.line("{} total{}[4];", type_name(reduction.dtype), id);
      out_.line("EACH(i, 4) total{}[i] = {};", id, identity_text(reduction.op, reduction.dtype));
      weights_.supply(id, fmt::format("total{}[i]", id));
    }
  }

  /// Opens a lambda of the row program. Its `flat` row counts through the whole batch.
  void open_in_row(std::string_view name, const std::vector<ValueId>& wanted) {
    weights_.open(name, "int i, Index flat, Index column, auto passed",
                  {{"flat", stages_[1].row_axes}, {"column", {stages_[1].key_axis}}}, wanted);
  }

  void function_in_row(std::string_view name, ValueId result) {
    open_in_row(name, {result});
    out_.line("return {};", weights_.printer().as_data(result));
    out_.add("};");
  }

  void pass_for_each_reduction() {
    for (ValueId id = 0; id < std::ssize(row_.values); ++id) {
      const Value& reduction = row_.values[id];
      if (!reduction.is_reduction()) continue;
      const std::string term = fmt::format("term{}", id);
      if (reduction.kind == ValueKind::Reduce) {
        function_in_row(term, reduction.operands[0]);
      } else {
        open_in_row(term, {reduction.operands[0], reduction.operands[1]});
        out_.line("return {};", combine(ScalarOp::Multiply, reduction.dtype,
                                        weights_.printer().as_data(reduction.operands[0]),
                                        weights_.printer().as_data(reduction.operands[1])));
        out_.add("};");
      }
      out_.line("reduce_scores(total{}, scores, rows_before, {}, {});", id, term,
                combiner_text(reduction.op, reduction.dtype));
    }
  }

  void weigh_in_last_pass() {
    const Gemm& last = stages_[2].program.gemm;
    function_in_row("weight", row_.stores.front().value);
    results_.function("left", "Index row, Index step, auto passed", {{"row", last.rows}, {"step", last.k}},
                      last.left.value);
    out_.add("weigh_scores(sums, scores, rows_before, weight, left, values);");
  }

  void weigh_online(const OnlineSoftmax& softmax) {
    function_in_row("term", softmax.score);
    function_in_row("shift", softmax.shift);
    // The weight is linear in `exp`, so given the sum of `exp * value` in its place, it normalises that.
    weights_.supply(softmax.exp, "passed");
    function_in_row("scale", row_.stores.front().value);
    out_.line("online_softmax(sums, total{}, total{}, scores, rows_before, term, shift, scale, values);",
              softmax.running_max, softmax.total);
  }

  std::span<const Stage> stages_;
  SourceText out_;
  PointWriter scores_;
  PointWriter weights_;
  PointWriter results_;
  const Program& row_;
};

}  // namespace

std::string attention_source(std::span<const Stage> stages, TileSide side, IndexWidth width) {
  static_assert(kAttentionRows == 64, "as device/attention.cuh has it");
  return link_with_library(
      fmt::format("{}using Real = f32;\nconstexpr int kSide = {};\n", index_types(width),
                  static_cast<int>(side)),
      AttentionWriter(stages).write(/*blocks=*/side == TileSide::Small ? kSmallTileBlocks : 1));
}

}  // namespace tarry::cuda
