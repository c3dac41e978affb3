#include "kernels/cuda/emit/point_writer.h"

#include <algorithm>
#include <ranges>

#include "kernels/cuda/emit/mapping.h"

namespace tarry::cuda {

std::string PointWriter::count(const Axes& axes) const {
  std::string text;
  for (const AxisId axis : axes) text += (text.empty() ? "" : " * ") + printer_.extent(axis);
  return text.empty() ? "1" : text;
}

void PointWriter::counters(const Position& position) {
  for (const AxisId axis : position.axes | std::views::reverse) {
    out_.line("const Index {} = {};", printer_.counter(axis),
              axis == position.axes.front()
                  ? position.name
                  : fmt::format("peel({}, {})", position.name, printer_.extent(axis)));
  }
}

void PointWriter::open(std::string_view name, std::string_view parameters,
                       const std::vector<Position>& positions, const std::vector<ValueId>& wanted) {
  out_.line("const auto {} = [&]({}) {{", name, parameters);
  for (const Position& position : positions) counters(position);
  std::vector<bool> needed(program_.values.size());
  for (const ValueId id : wanted) needed[id] = true;
  for (auto id = static_cast<ValueId>(needed.size()); id-- > 0;) {
    if (needed[id] && !supplied_.contains(id))
      Value::for_each_input(program_.values[id], [&](ValueId input) { needed[input] = true; });
  }
  for (ValueId id = 0; id < std::ssize(needed); ++id) {
    if (!needed[id] || printer_.is_given(id)) continue;
    out_.line("const {} v{} = {};", printer_.type(id), id,
              supplied_.contains(id) ? supplied_[id] : printer_.expression(id));
  }
}

void PointWriter::function(std::string_view name, std::string_view parameters,
                           const std::vector<Position>& positions, ValueId result) {
  open(name, parameters, positions, {result});
  out_.line("return {};", printer_.as_data(result));
  out_.add("};");
}

void PointWriter::left_operand(std::string_view name, std::string_view side, std::string_view first) {
  const Gemm& gemm = program_.gemm;
  operand(name, side, first, gemm.left.value, gemm.rows, gemm.left.tile);
}

void PointWriter::right_operand(std::string_view name, std::string_view side, std::string_view first) {
  const Gemm& gemm = program_.gemm;
  operand(name, side, first, gemm.right.value, gemm.columns, gemm.right.tile);
}

void PointWriter::operand(std::string_view name, std::string_view side, std::string_view first, ValueId value,
                          const Axes& lines, const Block& nest) {
  // The nest's innermost loop is the one that runs along memory.
  AxisId innermost = kNoAxis;
  for_each_statement(program_, nest, [&](const Statement& statement) {
    if (statement.kind == Statement::Kind::Loop) innermost = program_.loops[statement.id].axis;
  });
  const Axes& k = program_.gemm.k;
  function(fmt::format("read_{}", name), "Index line, Index step", {{"line", lines}, {"step", k}}, value);
  out_.line("const auto {0} = operand<{1}, {2}>(read_{0}, {3}, {4});", name, side,
            std::ranges::count(k, innermost) > 0, first, count(lines));
}

void PointWriter::epilogue() {
  const Gemm& gemm = program_.gemm;
  std::vector<ValueId> stored;
  for (const Store& store : program_.stores) stored.insert(stored.end(), {store.offset, store.value});
  supply(gemm.value, "product");
  open("finish", "Index row, Index column, Real product", {{"row", gemm.rows}, {"column", gemm.columns}},
       stored);
  for (const Store& store : program_.stores) out_.add(printer_.store(store));
  out_.add("};");
}

}  // namespace tarry::cuda
