#include "fusion/steps/tile_fusion.h"

#include <algorithm>
#include <utility>

#include "fusion/steps/attention.h"
#include "fusion/steps/row_chain.h"

namespace tarry::fusion {
namespace {

void append(auto& all, const auto& more) { all.insert(all.end(), more.begin(), more.end()); }

/// Has a GEMM count its batch and its rows as the stage before it does.
void take_rows_in_order(Gemm& gemm, const std::vector<AxisId>& row_axes) {
  const auto first_row = row_axes.begin() + std::ssize(gemm.batch);
  gemm.batch.assign(row_axes.begin(), first_row);
  gemm.rows.assign(first_row, row_axes.end());
}

class TileFuser {
 public:
  TileFuser(Plan& plan, const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target)
      : plan_(plan), steps_(plan.steps), flow_(flow), target_(target), chains_(steps_, flow, forms, target) {}

  void run() {
    // Attention goes first, or a longer chain could take its steps and lose its softmax.
    for (int index = 0; index < std::ssize(steps_); ++index) {
      if (steps_[index].kind == StepKind::Gemm && target_.can.tile_fusion == Target::TileFusion::Rows)
        try_attention_by_rows(index);
    }
    for (int index = 0; index < std::ssize(steps_); ++index) {
      if (steps_[index].kind != StepKind::Gemm) continue;
      if (target_.can.tile_fusion == Target::TileFusion::Attention) {
        try_attention(index);
      } else {
        try_rows(index);
      }
    }
    std::erase_if(steps_, [](const Step& step) { return step.buffers.empty(); });
  }

 private:
  void try_rows(int first) {
    const RowChain chain = chains_.chain_from(first, steps_.size() + 1);
    if (chain.links.size() > 1) {
      join(chain.links);
    } else if (!chains_.readers_of(steps_[first]).empty()) {
      steps_[first].refuse({Strategy::TileFusion, *chain.end});
    }
  }

  void try_attention_by_rows(int first) {
    const RowChain chain = chains_.possible_chain_from(first, kAttentionStages);
    if (is_attention_by_rows(chain, steps_, flow_) && !chains_.obstacle_to_any_gain(chain.links.front()))
      mark_as_attention_by_rows(join(chain.links));
  }

  void try_attention(int first) {
    const RowChain chain = chains_.chain_from(first, kAttentionStages);
    const Obstacle obstacle = obstacle_to_attention(chain, steps_, flow_, target_);
    if (!obstacle) {
      mark_as_attention(join(chain.links));
    } else if (looks_like_attention(steps_[first])) {
      steps_[first].refuse({Strategy::FlashAttention, *obstacle});
    }
  }

  /// Whether a step with a reduction reads this GEMM's result, and another GEMM reads that step's.
  bool looks_like_attention(const Step& gemm) const {
    const auto is_gemm = [&](int step) { return steps_[step].kind == StepKind::Gemm; };
    return std::ranges::any_of(chains_.readers_of(gemm), [&](int reader) {
      return !is_gemm(reader) && std::ranges::any_of(steps_[reader].program.values, &Value::is_reduction) &&
             std::ranges::any_of(chains_.readers_of(steps_[reader]), is_gemm);
    });
  }

  /// The joined step takes the place of the last, by when all their inputs are ready. The others are left
  /// empty.
  Step& join(const std::vector<Link>& links) {
    std::vector<OpId> passed;
    for (const Link& link : links) passed.push_back(result_of(steps_[link.step]));
    const OpId result = passed.back();
    passed.pop_back();
    std::erase_if(plan_.boundaries,
                  [&](const Boundary& boundary) { return std::ranges::count(passed, boundary.op) > 0; });

    Step joined = gather_arguments(links, passed, result);
    move_into_stages(links, joined);
    return steps_[links.back().step] = std::move(joined);
  }

  /// A step with all the links' arguments: each buffer once, but for those that are passed on, and then
  /// each link's sizes and constants in turn. After a link's sizes come the bytes in a row that it passes on.
  Step gather_arguments(const std::vector<Link>& links, const std::vector<OpId>& passed, OpId result) const {
    Step joined{.kind = StepKind::TileFused};
    for (const Link& link : links) {
      const Step& step = steps_[link.step];
      for (const OpId op : step.buffers) {
        const bool is_listed = std::ranges::count(joined.buffers, op) > 0;
        if (op != result && std::ranges::count(passed, op) == 0 && !is_listed) joined.buffers.push_back(op);
      }
      append(joined.sizes, step.sizes);
      if (&link != &links.back())
        joined.sizes.push_back((link.row_length * size_of(flow_[result_of(step)].dtype)).id());
      append(joined.constants, step.constants);
      append(joined.faults, step.faults);
      append(joined.ops, step.ops);
    }
    joined.buffers.push_back(result);
    std::ranges::sort(joined.ops);
    joined.ops.erase(std::ranges::unique(joined.ops).begin(), joined.ops.end());

    for (const OpId op : joined.buffers) joined.program.buffers.push_back(flow_[op].dtype);
    joined.program.size_count = static_cast<int>(joined.sizes.size());
    joined.program.constant_count = static_cast<int>(joined.constants.size());
    joined.program.fault_count = static_cast<int>(joined.faults.size());
    return joined;
  }

  void move_into_stages(const std::vector<Link>& links, Step& joined) {
    // The next of the joined step's arguments of each kind.
    int size = static_cast<int>(joined.buffers.size());
    int constant = size + joined.program.size_count;
    int fault = 0;
    for (const Link& link : links) {
      Step step = std::exchange(steps_[link.step], {});
      const OpId written = result_of(step);
      Stage stage{.program = std::move(step.program), .row_axes = link.row_axes, .first_fault = fault};
      if (stage.program.gemm) take_rows_in_order(stage.program.gemm, link.row_axes);
      for (const OpId op : step.buffers) {
        const auto slot = std::ranges::find(joined.buffers, op) - joined.buffers.begin();
        const int passed = op == written ? Stage::kToNext : Stage::kFromPrevious;
        stage.arguments.push_back(slot < std::ssize(joined.buffers) ? static_cast<int>(slot) : passed);
      }
      for (int count = 0; count < stage.program.size_count; ++count) stage.arguments.push_back(size++);
      for (int count = 0; count < stage.program.constant_count; ++count)
        stage.arguments.push_back(constant++);
      if (&link != &links.back()) stage.row_bytes = size++;
      fault += stage.program.fault_count;
      for (const Refusal& refusal : step.refusals) joined.refuse(refusal);
      joined.stages.push_back(std::move(stage));
    }
  }

  Plan& plan_;
  std::vector<Step>& steps_;
  const Dataflow& flow_;
  const Target& target_;
  const RowChainFinder chains_;
};

}  // namespace

void fuse_tiles(Plan& plan, const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target) {
  TileFuser(plan, flow, forms, target).run();
}

}  // namespace tarry::fusion
