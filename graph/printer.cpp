#include "graph/printer.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/dtype_traits.h"
#include "tarry/block_format.h"
#include "tarry/format.h"

namespace tarry {
namespace {

using Kind = Statement::Kind;

/// A longer expression gets a name, even if it is used once.
constexpr std::size_t kLongestInlined = 56;

std::string_view symbol_of(ScalarOp op) {
  switch (op) {
    case ScalarOp::Add: return "+";
    case ScalarOp::Subtract: return "-";
    case ScalarOp::Multiply: return "*";
    case ScalarOp::Divide: return "/";
    case ScalarOp::Fmod: return "%";
    case ScalarOp::And: return "&";
    case ScalarOp::Or: return "|";
    case ScalarOp::Xor: return "^";
    case ScalarOp::ShiftLeft: return "<<";
    case ScalarOp::ShiftRight: return ">>";
    case ScalarOp::Equal: return "==";
    case ScalarOp::NotEqual: return "!=";
    case ScalarOp::Less: return "<";
    case ScalarOp::LessEqual: return "<=";
    default: return "";
  }
}

/// "=", "+=" or "maximum=".
std::string assignment_by(ScalarOp op) {
  return op == kAssign ? "=" : fmt::format("{}=", symbol_of(op).empty() ? info(op).name : symbol_of(op));
}

/// "in blocks of 128" or "in float64", where legalisation has chosen more than a plain total.
std::vector<std::string> accumulation_notes(const Value& value) {
  const auto [dtype, block] = value.accumulation;
  if (block > 0) return {fmt::format("in blocks of {}", block)};
  if (size_of(dtype) > size_of(value.dtype)) return {fmt::format("in {}", dtype)};
  return {};
}

/// Whether a value is always written out, and never named.
bool is_always_inlined(const Value& value) {
  return value.kind == ValueKind::Literal || value.kind == ValueKind::Size ||
         value.kind == ValueKind::Constant || value.kind == ValueKind::Axis ||
         value.kind == ValueKind::Affine;
}

struct Expression {
  std::string text;
  bool is_infix = false;

  std::string as_operand() const { return is_infix ? "(" + text + ")" : text; }
};

/// The text of a step, and what its stages' numbering has come to.
struct Listing {
  std::string text;
  int depth = 0;
  int axes = 0;
  int values = 0;

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text +=
        std::string(std::size_t{2} * depth, ' ') + fmt::format(format, std::forward<Args>(args)...) + '\n';
  }
  void indented(const auto& write) {
    ++depth;
    write();
    --depth;
  }
};

class ProgramPrinter {
 public:
  /// `arguments` are the names of the program's.
  ProgramPrinter(const Program& program, std::vector<std::string> arguments, Listing& out)
      : program_(program), arguments_(std::move(arguments)), out_(out), first_axis_(out.axes) {
    out.axes += static_cast<int>(program.axes.size());
  }

  void print() {
    if (program_.body.empty()) return print_unscheduled();
    program_.gemm ? print_gemm() : print_block(program_.body, nullptr);
  }

  /// How flash attention runs this program, which has been printed.
  void print_key_passes(const Stage& stage) {
    if (const auto& softmax = stage.online_softmax) {
      out_.line("one pass over the keys {}: online softmax, with running max {} and sum {}",
                counter(stage.key_axis), name(softmax->running_max), name(softmax->total));
    } else {
      out_.line("a pass over the keys {} for each reduction, and one for the next GEMM",
                counter(stage.key_axis));
    }
  }

  /// What attention by rows makes of this program, which has been printed.
  void print_row_softmax(const Stage& stage) {
    if (!stage.mask_axes.empty())
      out_.line("keys {} that the mask hides from a block of rows are left out",
                counter(program_.gemm.columns.front()));
    if (const auto& softmax = stage.online_softmax) {
      out_.line(
          "softmax over the keys {}, in place: what follows from its sum {} scales the next GEMM's result",
          counter(stage.key_axis), name(softmax->total));
    }
  }

 private:
  void print_unscheduled() {
    for (AxisId axis = 0; axis < std::ssize(program_.axes); ++axis)
      out_.line("axis {}{}", range_of(axis), notes_text(notes_on(axis)));
    Block all;
    for (ValueId id = 0; id < std::ssize(program_.values); ++id) all.push_back({Kind::Compute, id});
    for (int id = 0; id < std::ssize(program_.stores); ++id) all.push_back({Kind::Store, id});
    print_block(all, nullptr);
  }

  void print_gemm() {
    const Gemm& gemm = program_.gemm;
    out_.line("gemm = left @ right{}, over {}rows [{}], columns [{}], k [{}]",
              program_.gemm.depthwise ? " for each column apart" : "",
              gemm.batch.empty() ? "" : fmt::format("batch [{}], ", counters(gemm.batch)),
              counters(gemm.rows), counters(gemm.columns), counters(gemm.k));
    const auto print_nest = [&](std::string_view name, const Block& nest, std::string_view note) {
      out_.line("{}:{}{}", name, note.empty() ? "" : "  # ", note);
      nest_name_ = name;
      out_.indented([&] { print_block(nest, nullptr); });
    };
    print_nest("left", gemm.left.tile, program_.gemm.depthwise ? image_note() : operand_note(gemm.left));
    print_nest("right", gemm.right.tile, operand_note(gemm.right));
    print_nest("epilogue", program_.body, "");
  }

  /// As in "float32, in place in %1, sliding over 3 taps by 2".
  std::string image_note() const {
    const Depthwise& depthwise = program_.gemm.depthwise;
    return fmt::format(
        "{}, in place in {}{}", program_.buffers[depthwise.image.buffer], arguments_[depthwise.image.buffer],
        depthwise.slides() ? fmt::format(", sliding over {} taps by {}", depthwise.taps, depthwise.stride)
                           : "");
  }

  /// As in "bfloat16, in place in %1".
  std::string operand_note(const GemmOperand& operand) const {
    if (operand.panels) return fmt::format("{}, in panels in {}", operand.dtype, arguments_[*operand.panels]);
    if (!operand.in_place) return fmt::format("{}, computed", operand.dtype);
    const std::string& buffer = arguments_[operand.in_place->buffer];
    if (!operand.is_quantized()) return fmt::format("{}, in place in {}", operand.dtype, buffer);
    return fmt::format("{} blocks over [{}], quants in {}, scales in {}", operand.format->name,
                       counters(program_.gemm.axes_in_block()), buffer, arguments_[operand.scales.buffer]);
  }

  void print_block(const Block& block, const Loop* loop) {
    std::map<ValueId, int> uses;
    count_uses(block, loop, 1, uses);
    for (const auto& [kind, id, over] : block) {
      switch (kind) {
        case Kind::Compute: print_value(id, uses[id]); break;
        case Kind::Loop: print_loop(program_.loops[id]); break;
        case Kind::Store: print_store(program_.stores[id]); break;
        case Kind::PutScratch: out_.line("{} = {}", scratch(id, over), use(id).text); break;
        case Kind::GetScratch: inlined_[id] = {scratch(id, over)}; break;
        case Kind::PutTile: out_.line("{} = {}", nest_name_, use(id).text); break;
        case Kind::GetTile: inlined_[id] = {"gemm"}; break;
      }
    }
    for (const ValueId id : accumulated_in(loop)) {
      const std::string term = term_of(program_.values[id]);
      out_.line("{} {} {}{}", name(id), assignment_by(program_.values[id].op), term,
                notes_text(accumulation_notes(program_.values[id])));
    }
  }

  void print_value(ValueId id, int uses) {
    const Value& value = program_.values[id];
    if (is_always_inlined(value)) return;
    Expression expression = definition_of(value);
    inlined_.erase(id);
    if (uses == 1 && expression.text.size() <= kLongestInlined) {
      inlined_[id] = std::move(expression);
    } else {
      out_.line("{} = {}", name(id), expression.text);
    }
  }

  void print_store(const Store& store) {
    const std::string offset = use(store.offset).text;
    out_.line("{}[{}] {} {}", arguments_[store.buffer], offset, assignment_by(store.combine),
              use(store.value).text);
  }

  void print_loop(const Loop& loop) {
    std::vector<std::string> notes = notes_on(loop.axis);
    if (loop.vectorized) notes.emplace_back("vectorised");
    if (loop.tiling == Loop::Tiling::RowTiles) notes.emplace_back("in row tiles");
    if (loop.tiling == Loop::Tiling::UnrollAndJam) notes.emplace_back("unrolled and jammed");
    if (!loop.transposed.empty()) notes.emplace_back("transposes tiles");
    out_.line("for {}{}:", range_of(loop.axis), notes_text(notes));
    for (const ValueId id : loop.accumulators) inlined_.erase(id);
    out_.indented([&] { print_block(loop.body, &loop); });
  }

  /// The reductions that take in a term at each step of this loop, and not of one inside it.
  std::vector<ValueId> accumulated_in(const Loop* loop) const {
    if (loop == nullptr) return {};
    std::vector<ValueId> ids = loop->accumulators;
    std::erase_if(ids, [&](ValueId id) {
      return !program_.values[id].is_reduction() || inner_loop_accumulating(program_, *loop, id) != nullptr;
    });
    return ids;
  }

  /// A use in an inner loop counts as several, so that the value is shown where it is computed.
  void count_uses(const Block& block, const Loop* loop, int weight, std::map<ValueId, int>& uses) const {
    const auto count = [&](ValueId id) { count_use(id, weight, uses); };
    for (const auto& [kind, id, over] : block) {
      if (kind == Kind::Loop) {
        count_uses(program_.loops[id].body, &program_.loops[id], 2, uses);
      } else if (kind == Kind::Store) {
        count(program_.stores[id].offset);
        count(program_.stores[id].value);
      } else if (kind == Kind::PutScratch || kind == Kind::PutTile) {
        count(id);
      } else if (kind == Kind::Compute && !is_always_inlined(program_.values[id])) {
        Value::for_each_input(program_.values[id], count);
      }
    }
    for (const ValueId id : accumulated_in(loop)) Value::for_each_input(program_.values[id], count);
  }

  /// An index is written out at each use, and so are its terms.
  void count_use(ValueId id, int weight, std::map<ValueId, int>& uses) const {
    uses[id] += weight;
    for (const Term& term : program_.values[id].terms) count_use(term.variable, weight, uses);
  }

  Expression use(ValueId id) {
    const Value& value = program_.values[id];
    if (const auto inlined = inlined_.find(id); inlined != inlined_.end()) return inlined->second;
    switch (value.kind) {
      case ValueKind::Literal: return {literal(value)};
      case ValueKind::Size:
      case ValueKind::Constant: return {arguments_[program_.argument_of(id)]};
      case ValueKind::Axis: return {counter(value.slot)};
      case ValueKind::Affine: return affine(value);
      default: return {name(id)};
    }
  }

  Expression definition_of(const Value& value) {
    std::vector<Expression> operands;
    std::vector<std::string> texts;
    for (const ValueId id : value.operands) {
      if (id != kNoValue) texts.push_back(operands.emplace_back(use(id)).text);
    }
    switch (value.kind) {
      case ValueKind::Within: return {fmt::format("0 <= {} < {}", texts[0], texts[1]), true};
      case ValueKind::Checked: return {fmt::format("checked({})", fmt::join(texts, ", "))};
      case ValueKind::Load: return {fmt::format("{}[{}]", arguments_[value.slot], fmt::join(texts, " if "))};
      case ValueKind::Apply: break;
      default:
        return {fmt::format("{} {}({} for {}{})", value.kind == ValueKind::Scan ? "scan" : "reduce",
                            info(value.op).name, term_of(value), counters(value.reduced),
                            notes_text(accumulation_notes(value)))};
    }
    if (value.op == ScalarOp::Cast) return {fmt::format("{}({})", value.dtype, texts[0])};
    if (value.op == ScalarOp::Bitcast) return {fmt::format("bitcast<{}>({})", value.dtype, texts[0])};
    if (symbol_of(value.op).empty())
      return {fmt::format("{}({})", info(value.op).name, fmt::join(texts, ", "))};
    return {fmt::format("{} {} {}", operands[0].as_operand(), symbol_of(value.op), operands[1].as_operand()),
            true};
  }

  /// What a reduction or a scan takes in at each step.
  std::string term_of(const Value& value) {
    const Expression first = use(value.operands[0]);
    if (value.kind != ValueKind::Dot) return first.text;
    return fmt::format("{} * {}", first.as_operand(), use(value.operands[1]).as_operand());
  }

  Expression affine(const Value& value) {
    std::vector<std::string> terms;
    for (const auto& [factor, variable] : value.terms) {
      const std::string scale = program_.is_literal(factor, 1) ? "" : use(factor).text + "*";
      terms.push_back(scale + use(variable).as_operand());
    }
    if (terms.empty() || !program_.is_literal(value.operands[0], 0))
      terms.push_back(use(value.operands[0]).text);
    std::string text = terms.front();
    for (const std::string& term : std::span(terms).subspan(1))
      text += term.starts_with('-') ? " - " + term.substr(1) : " + " + term;
    return {text, terms.size() > 1};
  }

  static std::string literal(const Value& value) {
    const Scalar number = Scalar::from_bits(value.bits, value.dtype);
    if (is_float(value.dtype)) return fmt::format("{:#g}", number.to_double());
    if (is_unsigned(value.dtype)) return fmt::format("{:#x}", value.bits);
    return fmt::to_string(static_cast<std::int64_t>(number.bits_as(DType::Int64)));
  }

  std::string range_of(AxisId axis) {
    const auto [extent, partial] = program_.axes[axis];
    if (partial == kNoAxis) return fmt::format("{} < {}", counter(axis), use(extent).text);
    return fmt::format("{} in part {} of {}", counter(axis), counter(partial), use(extent).text);
  }

  std::vector<std::string> notes_on(AxisId axis) const {
    if (program_.parallel.has(axis)) return {"parallel"};
    if (program_.serial.has(axis)) return {"in order"};
    return {};
  }
  static std::string notes_text(const std::vector<std::string>& notes) {
    return notes.empty() ? "" : fmt::format(" ({})", fmt::join(notes, ", "));
  }

  /// Names are given in the order of printing, so that they do not depend on how the program was built.
  std::string name(ValueId id) {
    const auto [entry, is_new] = numbers_.try_emplace(id, out_.values);
    out_.values += is_new ? 1 : 0;
    return fmt::format("v{}", entry->second);
  }
  std::string scratch(ValueId id, AxisSet over) {
    return fmt::format("scratch_{}[{}]", name(id), counters(over));
  }
  std::string counter(AxisId axis) const { return axis_name(first_axis_ + axis); }
  std::string counters(const auto& axes) const {
    std::string text;
    for (const AxisId axis : axes) text += (text.empty() ? "" : ", ") + counter(axis);
    return text;
  }

  const Program& program_;
  const std::vector<std::string> arguments_;
  Listing& out_;
  const int first_axis_;
  std::string_view nest_name_;
  std::map<ValueId, int> numbers_;
  std::map<ValueId, Expression> inlined_;
};

std::vector<std::string> names_of(const Step& step, const std::vector<int>& arguments) {
  std::vector<std::string> names;
  for (const int argument : arguments) {
    names.push_back(argument == Stage::kFromPrevious ? "previous"
                    : argument == Stage::kToNext     ? "next"
                                                     : argument_name(step, argument));
  }
  return names;
}

/// As in `b1, b2 = sort(b0, descending=true, ...)`. An effect's tokens are its last operand and result.
void print_call(const Step& step, Listing& out) {
  const ExternCall& call = *step.call.call;
  std::vector<std::string> arguments;
  std::vector<std::string> results;
  const int count = static_cast<int>(step.buffers.size());
  for (int slot = 0; slot < count; ++slot)
    (slot < count - call.result_count ? arguments : results).push_back(argument_name(step, slot));
  std::ranges::move(describe_attributes(call), std::back_inserter(arguments));
  out.line("{} = {}({})", fmt::join(results, ", "), call.name, fmt::join(arguments, ", "));
}

}  // namespace

std::string argument_name(const Step& step, int argument) {
  const int size = argument - static_cast<int>(step.program.buffers.size());
  const int constant = size - step.program.size_count;
  if (size < 0) return fmt::format("b{}", argument);
  if (constant >= 0) return fmt::format("c{}", constant);
  // Stages each have their own slot for a size that they share.
  const std::set<SizeId> earlier(step.sizes.begin(), std::ranges::find(step.sizes, step.sizes[size]));
  return fmt::format("n{}", earlier.size());
}

std::string axis_name(int number) { return fmt::format("i{}", number); }

std::string print_loops(const Step& step) {
  Listing out;
  if (step.kind == StepKind::Extern) print_call(step, out);
  if (step.is_one_program()) {
    std::vector<int> arguments(step.program.argument_count());
    std::iota(arguments.begin(), arguments.end(), 0);
    ProgramPrinter(step.program, names_of(step, arguments), out).print();
  }
  for (int number = 0; const Stage& stage : step.stages) {
    out.line("stage {}:", number++);
    out.indented([&] {
      ProgramPrinter printer(stage.program, names_of(step, stage.arguments), out);
      printer.print();
      if (step.is_attention_by_rows()) return printer.print_row_softmax(stage);
      if (stage.key_axis != kNoAxis) printer.print_key_passes(stage);
    });
  }
  return out.text;
}

}  // namespace tarry
