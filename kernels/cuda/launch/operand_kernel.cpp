#include "kernels/cuda/launch/operand_kernel.h"

#include <bit>
#include <ranges>

#include "graph/op.h"
#include "runtime/counters.h"

namespace tarry::cuda {

using Kind = Statement::Kind;

OperandKernel::OperandKernel(const Gpu& gpu, const Program& whole, const Block& nest, ValueId value)
    : whole_(whole), program_(whole) {
  program_.gemm = {};
  program_.body = nest;
  program_.parallel = {};
  for_each_statement(whole, nest, [&](const Statement& statement) {
    if (statement.kind != Kind::Loop) return;
    innermost_ = statement.id;
    axes_.push_back(whole.loops[statement.id].axis);
    program_.parallel.add(axes_.back());
  });
  program_.loops[innermost_].vectorized = true;
  program_.buffers.push_back(whole.values[value].dtype);
  location_ = {static_cast<int>(whole.buffers.size()), add_offset()};
  replace_tile(value);
  kernel_.emplace(gpu, program_);
}

BufferRef OperandKernel::bind(Executor& executor, const std::int64_t* given) {
  const std::int64_t* const sizes = given + whole_.buffers.size();
  const std::int64_t* const constants = sizes + whole_.size_count;
  BufferRef buffer = executor.allocate(points_of(whole_, axes_, given) * size_of(program_.buffers.back()));
  arguments_.assign(given, sizes);
  arguments_.push_back(std::bit_cast<std::int64_t>(buffer->data));
  arguments_.insert(arguments_.end(), sizes, constants);
  std::int64_t stride = 1;
  for (const AxisId axis : axes_ | std::views::drop(1) | std::views::reverse) {
    arguments_.push_back(stride *= whole_.integer(whole_.axes[axis].extent, given));
  }
  arguments_.insert(arguments_.end(), constants, constants + whole_.constant_count);
  return buffer;
}

void OperandKernel::run(Executor& executor, Fault* faults) {
  kernel_->launch(executor, {arguments_.data(), nullptr, faults});
  count(&Stats::kernels_launched);
}

ValueId OperandKernel::add(Value value) {
  program_.values.push_back(std::move(value));
  return static_cast<ValueId>(program_.values.size()) - 1;
}

ValueId OperandKernel::add_offset() {
  Value offset{
      .kind = ValueKind::Affine, .operands = {add({}), kNoValue, kNoValue}, .varies = program_.parallel};
  for (const AxisId axis : axes_ | std::views::reverse) {
    const ValueId stride = axis == axes_.back()
                               ? add({.bits = 1})
                               : add({.kind = ValueKind::Size, .slot = program_.size_count++});
    offset.terms.push_back(
        {stride, add({.kind = ValueKind::Axis, .slot = axis, .varies = AxisSet::of(axis)})});
  }
  return add(offset);
}

void OperandKernel::replace_tile(ValueId value) {
  Block& body = program_.loops[innermost_].body;
  body.insert(body.begin(), {Kind::Compute, location_.offset});
  for (Statement& statement : body) {
    if (statement.kind == Kind::PutTile) {
      program_.stores = {{location_.buffer, location_.offset, value, program_.parallel, kAssign}};
      statement = {Kind::Store, 0};
    } else if (statement.kind == Kind::GetTile) {
      program_.values[value] = {.kind = ValueKind::Load,
                                .dtype = program_.buffers.back(),
                                .slot = location_.buffer,
                                .operands = {location_.offset, kNoValue, kNoValue},
                                .varies = program_.parallel};
      statement.kind = Kind::Compute;
    }
  }
}

}  // namespace tarry::cuda
