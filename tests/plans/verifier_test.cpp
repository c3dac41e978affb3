#include "graph/verifier/verifier.h"

#include <algorithm>

#include "fusion/optimizer.h"
#include "tarry/tarry.h"
#include "tests/plans/support.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

using Kind = Statement::Kind;

/// A sound plan, to be damaged.
struct Planned {
  explicit Planned(const Tensor& result, Target target = cpu_target())
      : target(std::move(target)), graph(graph_of({result})), plan(optimize(graph, this->target, true)) {}

  void verify() const {
    for (const Step& step : plan.steps) verify_step(step, target);
    verify_memory(plan, graph);
  }

  Program& program() { return plan.steps.front().program; }
  Value& first(ValueKind kind) { return *std::ranges::find(program().values, kind, &Value::kind); }
  Loop& loop_with(Kind kind) {
    return *std::ranges::find_if(program().loops, [&](const Loop& loop) {
      return std::ranges::count(loop.body, kind, &Statement::kind) > 0;
    });
  }
  void remove(Kind kind) {
    std::erase_if(loop_with(kind).body, [&](const Statement& statement) { return statement.kind == kind; });
  }

  Target target;
  Graph graph;
  Plan plan;
};

void check_refused(const Planned& sound, std::string_view rule, const std::function<void(Planned&)>& damage,
                   std::source_location where = std::source_location::current()) {
  REQUIRE_NOTHROW(sound.verify());
  Planned damaged = sound;
  damage(damaged);
  check_error([&] { damaged.verify(); }, ErrorKind::Internal, rule, where);
}

TEST_CASE("the verifier refuses values that are out of order, of the wrong dtype or on the wrong axes") {
  const Planned softmax(nn::softmax(input({64, 512})));
  check_refused(softmax, "its inputs come before it",
                [](Planned& p) { p.first(ValueKind::Apply).operands[0] = 1000; });
  check_refused(softmax, "as many operands", [](Planned& p) { p.first(ValueKind::Apply).operands[2] = 0; });
  check_refused(softmax, "its buffer's dtype",
                [](Planned& p) { p.first(ValueKind::Load).dtype = DType::Int32; });
  check_refused(softmax, "its operands' dtype",
                [](Planned& p) { p.first(ValueKind::Apply).dtype = DType::Float64; });
  check_refused(softmax, "all that its inputs vary with",
                [](Planned& p) { p.first(ValueKind::Load).varies = {}; });
  check_refused(softmax, "its size is an argument", [](Planned& p) { p.first(ValueKind::Size).slot = 9; });
  check_refused(softmax, "reduces no parallel axis",
                [](Planned& p) { p.program().parallel |= p.first(ValueKind::Reduce).reduced; });
  check_refused(softmax, "each value of what it stores", [](Planned& p) { p.program().stores[0].axes = {}; });
}

TEST_CASE("the verifier refuses a program that breaks the numerical policy") {
  const Planned rows(sum(input({64, 512}), 1));
  check_refused(rows, "taken in blocks",
                [](Planned& p) { p.first(ValueKind::Reduce).accumulation.block = 0; });
  check_refused(rows, "only float sums",
                [](Planned& p) { p.first(ValueKind::Reduce).op = ScalarOp::Maximum; });
  const Planned scan(cumulative_sum(input({64, 512}), 1));
  check_refused(scan, "kept in float64",
                [](Planned& p) { p.first(ValueKind::Scan).accumulation.dtype = DType::Float32; });

  const Planned halves(exp(input({64}, DType::Float16)));
  check_refused(halves, "only cast, bitcast or selected",
                [](Planned& p) { p.first(ValueKind::Apply).op = ScalarOp::Sqrt; });
  check_refused(halves, "only cast, bitcast or selected",
                [](Planned& p) { p.program().stores[0].combine = ScalarOp::Add; });
  const Planned doubles(astype(input({64}, DType::Float16), DType::Float64));
  check_refused(doubles, "cast only to or from float32",
                [](Planned& p) { p.first(ValueKind::Apply).dtype = DType::Int32; });
  const Planned bools(input({64}, DType::Bool) | input({64}, DType::Bool));
  check_refused(bools, "arithmetic on bools",
                [](Planned& p) { p.first(ValueKind::Apply).op = ScalarOp::Add; });
}

TEST_CASE("the verifier refuses loops that lose or misplace work") {
  const Planned softmax(nn::softmax(input({64, 512})));
  check_refused(softmax, "it has one statement", [](Planned& p) { p.remove(Kind::Store); });
  check_refused(softmax, "it was put in scratch", [](Planned& p) { p.remove(Kind::PutScratch); });
  check_refused(softmax, "computed before it",
                [](Planned& p) { std::ranges::reverse(p.loop_with(Kind::Store).body); });
  check_refused(softmax, "computed before it",
                [](Planned& p) { p.loop_with(Kind::PutScratch).accumulators.clear(); });
  check_refused(softmax, "vector loops do not nest",
                [](Planned& p) { p.loop_with(Kind::Loop).vectorized = true; });
  check_refused(softmax, "no loop round it has its axis",
                [](Planned& p) { p.loop_with(Kind::Store).axis = p.loop_with(Kind::Loop).axis; });
  check_refused(softmax, "a tiled loop",
                [](Planned& p) { p.loop_with(Kind::Store).tiling = Loop::Tiling::RowTiles; });

  const Planned short_rows(nn::softmax(input({4096, 10})));
  check_refused(short_rows, "has short rows", [](Planned& p) { p.loop_with(Kind::Loop).vectorized = false; });
  check_refused(short_rows, "a short row is contiguous", [](Planned& p) {
    Loop& loop = p.loop_with(Kind::Loop);
    loop.short_rows.front().along = loop.axis;
  });
}

TEST_CASE("the verifier refuses steps that the target does not run") {
  const Planned columns(sum(input({4096, 512}), 0));
  check_refused(columns, "can tile loops", [](Planned& p) { p.target.can.loop_tiling = false; });
  const Planned scan(cumulative_sum(input({64, 512}), 1));
  check_refused(scan, "can vectorise steps that run in order",
                [](Planned& p) { p.target.can.vector_scans = false; });

  const Planned gemm(matmul(input({64, 64}), input({64, 64})));
  check_refused(gemm, "a GEMM if that is its kind",
                [](Planned& p) { p.plan.steps[0].kind = StepKind::Loops; });
  check_refused(gemm, "no column axis",
                [](Planned& p) { std::swap(p.program().gemm.rows, p.program().gemm.columns); });

  const Tensor heads = input({1, 8, 512, 64});
  const Planned attention(nn::attention(heads, heads, heads));
  check_refused(attention, "fuses rows of tiles", [](Planned& p) { p.target = cuda_target(); });
  check_refused(attention, "reads the one before",
                [](Planned& p) { std::ranges::reverse(p.plan.steps[0].stages); });
}

TEST_CASE("the verifier refuses flash attention whose softmax is not the program's") {
  const Tensor heads = input({1, 8, 512, 64});
  const Planned attention(nn::attention(heads, heads, heads), cuda_target());
  const auto middle = [](Planned& p) -> Stage& { return p.plan.steps[0].stages[1]; };
  check_refused(attention, "has a key axis", [&](Planned& p) { middle(p).key_axis = kNoAxis; });
  check_refused(attention, "only along the keys",
                [&](Planned& p) { middle(p).key_axis = middle(p).row_axes[0]; });
  check_refused(attention, "the scores' maximum", [&](Planned& p) {
    std::swap(middle(p).online_softmax->running_max, middle(p).online_softmax->total);
  });
  check_refused(attention, "less the shift",
                [&](Planned& p) { middle(p).online_softmax->shift = middle(p).online_softmax->total; });
}

TEST_CASE("the verifier refuses a call that has lost a result") {
  const Planned top(topk(input({4, 64}), 3).indices);
  check_refused(top, "all the results of its call", [](Planned& p) { p.plan.steps[0].ops.pop_back(); });
  check_refused(top, "the shapes of its buffers", [](Planned& p) { ++p.plan.steps[0].call.ranks[0]; });
  check_refused(top, "a call if that is its kind", [](Planned& p) { p.plan.steps[0].call = {}; });
}

TEST_CASE("the verifier refuses a memory plan that loses a value") {
  const Tensor held = input({64, 64});
  const Planned chain(matmul(matmul(held, held), held));
  check_refused(chain, "its buffers are there", [](Planned& p) { std::ranges::reverse(p.plan.steps); });
  check_refused(chain, "its buffers are there",
                [](Planned& p) { p.plan.steps[0].releases.push_back(p.plan.steps[0].allocations[0].op); });
  check_refused(chain, "an output is there",
                [](Planned& p) { p.plan.steps[1].releases.push_back(p.plan.steps[1].allocations[0].op); });
  check_refused(chain, "overwrites only what nothing reads again", [](Planned& p) {
    Allocation& allocation = p.plan.steps[0].allocations[0];
    allocation.kind = Allocation::Kind::Reuse;
    allocation.source = p.plan.steps[0].buffers[0];
  });
}

TEST_CASE("the verifier refuses a GEMM operand that is not what its description says") {
  const Tensor x = input({64, 64}, DType::BFloat16);
  const Planned widened(matmul(x, input({64, 64}, DType::BFloat16)));
  check_refused(widened, "its own encoding",
                [](Planned& p) { p.program().gemm.right.encoding = GemmOperand::Encoding::Plain; });
  check_refused(widened, "in place just where", [](Planned& p) { p.program().gemm.left.in_place.reset(); });

  const QuantizedTensor weight = quantize(input({64, 64}), BlockFormat::Q4_0);
  eval(weight.scales(), weight.codes());
  const Planned quantized(nn::linear(input({64}), weight));
  check_refused(quantized, "has a format", [](Planned& p) { p.program().gemm.right.format = nullptr; });
  check_refused(quantized, "one float scale", [](Planned& p) { p.program().gemm.block_axes = 0; });
}

}  // namespace
}  // namespace tarry::testing
