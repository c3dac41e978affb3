#include "kernels/cuda/attention_source.h"

#include <algorithm>

#include "kernels/cuda/arithmetic.h"
#include "kernels/cuda/helpers.h"
#include "kernels/cuda/point_writer.h"
#include "kernels/cuda/softmax_form.h"

namespace tarry::cuda {
namespace {

/// The loads of what the stage before passes on.
std::vector<ValueId> passed_to(const Stage& stage) {
  std::vector<ValueId> loads;
  for (ValueId id = 0; id < std::ssize(stage.program.values); ++id) {
    const Value& value = stage.program.values[id];
    if (value.kind == ValueKind::Load && stage.arguments[value.slot] == Stage::kFromPrevious)
      loads.push_back(id);
  }
  return loads;
}

// In the lambdas, `row` counts within one matrix of the batch, and `j` is which of the thread's four it is.
class AttentionWriter {
 public:
  explicit AttentionWriter(std::span<const Stage> stages)
      : stages_(stages),
        scores_(stages[0].program, out_, "scores_"),
        weights_(stages[1].program, out_, "weights_"),
        results_(stages[2].program, out_, "results_"),
        row_(stages[1].program),
        along_(std::ranges::find_if(row_.values, &Value::is_fold)->folds.first()) {
    for (const ValueId load : passed_to(stages[1])) weights_.supply(load, "passed");
    for (const ValueId load : passed_to(stages[2])) results_.supply(load, "passed");
  }

  std::string write(int blocks) {
    out_.add(kernel_opening(fmt::format("{}, {}", kTileThreads, blocks),
                            fmt::format("{}, {}, {}", scores_.spell().parameters(),
                                        weights_.spell().parameters(), results_.spell().parameters())));
    find_task();
    write_scores();
    results_.right_operand("values", "kSide", "first_column");
    results_.epilogue();
    declare_folds();
    out_.add("Real sums[4][kSide / 16] = {};");

    // Rescaling cannot undo what is done to a weight after it is scaled, such as rounding it.
    const bool weighs_as_passed =
        std::ranges::count(passed_to(stages_[2]), stages_[2].program.product.left) > 0;
    if (const auto softmax = find_softmax_form(row_, along_); softmax && weighs_as_passed) {
      weigh_in_one_sweep(*softmax);
    } else {
      sweep_for_each_fold();
      weigh_in_last_sweep();
    }
    out_.add("finish_tile(sums, queries, values, finish);");
    out_.add("}");
    return out_.text();
  }

 private:
  void find_task() {
    const Product& first = stages_[0].program.product;
    const Product& last = stages_[2].program.product;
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
    const Product& product = program.product;
    scores_.left_operand("queries", "64", "first_row");
    scores_.right_operand("keys", "64", "0");
    scores_.supply(product.value, "product");
    scores_.function("score", "Index row, Index column, Real product",
                     {{"row", product.rows}, {"column", product.columns}}, program.stores.front().value);
    out_.line("const auto scores = scores_of(queries, keys, {}, score);", scores_.count(product.depth));
  }

  void declare_folds() {
    for (ValueId id = 0; id < std::ssize(row_.values); ++id) {
      const Value& fold = row_.values[id];
      if (!fold.is_fold()) continue;
      out_.line("{} fold{}[4];", type_name(fold.dtype), id);
      out_.line("EACH(j, 4) fold{}[j] = {};", id, identity_text(fold.op, fold.dtype));
      weights_.supply(id, fmt::format("fold{}[j]", id));
    }
  }

  /// Opens a lambda of the row program. Its `flat` row counts through the whole batch.
  void open_in_row(std::string_view name, const std::vector<ValueId>& wanted) {
    weights_.open(name, "int j, Index flat, Index column, auto passed",
                  {{"flat", stages_[1].row_axes}, {"column", {along_}}}, wanted);
  }

  void function_in_row(std::string_view name, ValueId result) {
    open_in_row(name, {result});
    out_.line("return {};", weights_.spell().as_data(result));
    out_.add("};");
  }

  void sweep_for_each_fold() {
    for (ValueId id = 0; id < std::ssize(row_.values); ++id) {
      const Value& fold = row_.values[id];
      if (!fold.is_fold()) continue;
      const std::string term = fmt::format("term{}", id);
      if (fold.kind == ValueKind::Reduce) {
        function_in_row(term, fold.operands[0]);
      } else {
        open_in_row(term, {fold.operands[0], fold.operands[1]});
        out_.line("return {};",
                  combine(ScalarOp::Multiply, fold.dtype, weights_.spell().as_data(fold.operands[0]),
                          weights_.spell().as_data(fold.operands[1])));
        out_.add("};");
      }
      out_.line("fold_scores(fold{}, scores, rows_before, {}, {});", id, term,
                combiner_text(fold.op, fold.dtype));
    }
  }

  void weigh_in_last_sweep() {
    const Product& last = stages_[2].program.product;
    function_in_row("weight", row_.stores.front().value);
    results_.function("left", "Index row, Index step, auto passed",
                      {{"row", last.rows}, {"step", last.depth}}, last.left);
    out_.add("weigh_scores(sums, scores, rows_before, weight, left, values);");
  }

  void weigh_in_one_sweep(const SoftmaxForm& softmax) {
    function_in_row("term", softmax.score);
    function_in_row("shift", softmax.shift);
    // The weight is linear in the power, so it scales a sum of powers times values just as well.
    weights_.supply(softmax.power, "passed");
    function_in_row("scale", row_.stores.front().value);
    out_.line("running_softmax(sums, fold{}, fold{}, scores, rows_before, term, shift, scale, values);",
              softmax.peak, softmax.total);
  }

  std::span<const Stage> stages_;
  SourceText out_;
  PointWriter scores_;
  PointWriter weights_;
  PointWriter results_;
  const Program& row_;
  const AxisId along_;
};

}  // namespace

std::string attention_source(std::span<const Stage> stages, TileSide side, IndexWidth width) {
  static_assert(kAttentionRows == 64, "as the helpers have it");
  return with_helpers(fmt::format("{}using Real = f32;\nconstexpr int kSide = {};\n", index_types(width),
                                  static_cast<int>(side)),
                      AttentionWriter(stages).write(/*blocks=*/side == TileSide::Small ? 2 : 1));
}

}  // namespace tarry::cuda
