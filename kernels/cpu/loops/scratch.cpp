#include "kernels/cpu/loops/scratch.h"

#include <algorithm>

#include "kernels/cpu/microkernels/tile_format.h"

namespace tarry::cpu {

int Scratch::area_word(ValueId id, Area area) {
  const auto [entry, is_new] = area_numbers_.try_emplace({id, area.over}, static_cast<int>(areas_.size()));
  if (is_new) areas_.push_back(area);
  int& bytes = areas_[entry->second].bytes;
  bytes = std::max(bytes, area.bytes);
  return words_.area(entry->second);
}

void Scratch::put(ValueId id, AxisSet over) {
  store(scratch_place(id, over), splat(values_.get(id), values_.lanes_of(id)), mask_for(id));
}

void Scratch::get(ValueId id, AxisSet over) {
  values_.set(id, load(scratch_place(id, over), values_.lanes_of(id), mask_for(id)));
}

/// The buffer is dense over the axes `over`, with the vector axis last. If that axis is not among them, each
/// point holds a whole vector.
///
/// Axes along which the value is constant are left out. A value that is the same in all lanes is stored once
/// for each vector, and the loop that reads it back may use vectors of another width.
Place Scratch::scratch_place(ValueId id, AxisSet over) {
  over &= program_.values[id].varies;
  const AxisId vector_axis = values_.lanes.axis;
  const bool holds_vectors = values_.lanes_of(id) > 1 && !over.has(vector_axis);
  const DType dtype = program_.values[id].dtype;
  const int word = area_word(id, {over, size_of(dtype) * (holds_vectors ? values_.lanes.count : 1)});
  Reg offset = ir_.literal(0);
  const auto add = [&](AxisId axis) {
    const auto& [from, to] = values_.ranges[axis];
    offset = offset * (to - from) + (values_.counters[axis] - from);
  };
  for (const AxisId axis : over) {
    if (axis != vector_axis) add(axis);
  }
  if (vector_axis != kNoAxis && over.has(vector_axis)) add(vector_axis);
  return {ir_.pointer_word(word), dtype, holds_vectors ? offset * values_.lanes.count : offset};
}

void Scratch::put_tile(ValueId id) {
  const Gemm& gemm = program_.gemm;
  const TileFormat format = tile_format(gemm, ir_.set());
  if (format != TileFormat::Plain) id = (id == gemm.left.value ? gemm.left : gemm.right).encoded;
  const Reg value =
      format == TileFormat::Int16Pairs ? convert(values_.get(id), DType::Int16) : values_.get(id);
  Place place = tile_place(id);
  place.dtype = value.dtype;
  store(place, splat(value, values_.lanes.count), values_.lanes.mask);
}

void Scratch::get_tile(ValueId id) {
  values_.set(id, load(tile_place(id), values_.lanes.count, values_.lanes.mask));
}

Place Scratch::tile_place(ValueId id) {
  Reg offset = ir_.literal(0);
  for (AxisId axis = 0; axis < std::ssize(program_.axes); ++axis) {
    const Reg& counter = values_.counters[axis];
    if (counter && axis != values_.lanes.axis) offset = offset + counter * ir_.word(words_.tile_step(axis));
  }
  if (values_.lanes.axis != kNoAxis) offset = offset + values_.counters[values_.lanes.axis];
  return {ir_.pointer_word(words_.tile()), program_.values[id].dtype, offset};
}

/// The part of the box along `axis` in which a load's condition can hold. The counters are at the box's
/// corner.
Range Scratch::where_true(ValueId condition, AxisId axis, AxisId other) {
  const Range& all = values_.ranges[axis];
  if (condition == kNoValue) return all;
  const auto [first, second, third] = program_.values[condition].operands;
  if (program_.values[condition].kind != ValueKind::Within) {
    const Range a = where_true(first, axis, other);
    const Range b = where_true(second, axis, other);
    return {greater(a.from, b.from), lesser(a.to, b.to)};
  }
  if (program_.values[first].varies.has(other)) return all;
  const Reg index = values_.affine(first);
  const Reg bound = values_.get(second);
  if (!program_.values[first].varies.has(axis))
    return {all.from, select((index >= 0) & (index < bound), all.to, all.from)};
  return {greater(all.from, all.from - index), lesser(all.to, all.from - index + bound)};
}

void Scratch::transpose(const Loop& loop) {
  for (const ValueId id : loop.transposed) {
    const Value& value = program_.values[id];
    const AxisId inner =
        program_.loops[std::ranges::find(loop.body, Statement::Kind::Loop, &Statement::kind)->id].axis;
    const Range rows = values_.ranges[loop.axis];
    const Range columns = values_.ranges[inner];
    values_.counters[loop.axis] = rows.from;
    values_.counters[inner] = columns.from;
    const int word = area_word(id, {AxisSet::of(loop.axis) | AxisSet::of(inner), size_of(value.dtype), true});
    const Place area{ir_.pointer_word(word), value.dtype, ir_.literal(0)};
    const Reg pitch = columns.to - columns.from + kTransposedPadding;
    const Place origin = area + -(rows.from * pitch + columns.from);
    const Range down = where_true(value.operands[1], loop.axis, inner);
    const Range across = where_true(value.operands[1], inner, loop.axis);
    values_.counters[loop.axis] = down.from;
    values_.counters[inner] = across.from;
    ir_.call_entry(ir_.pointer_word(word + 1), {(origin + down.from * pitch + across.from).address(), pitch,
                                                values_.first_place(value.slot, value.operands[0]).address(),
                                                values_.get(program_.factor(value.operands[0], inner)),
                                                down.to - down.from, across.to - across.from});
    transposed_.insert_or_assign(id, Transposed{origin, loop.axis, pitch});
  }
}

bool Scratch::read_transposed(ValueId id) {
  const auto transposed = transposed_.find(id);
  if (transposed == transposed_.end()) return false;
  const auto& [area, row_axis, pitch] = transposed->second;
  const Lanes& lanes = values_.lanes;
  values_.set(id, load(area + values_.counters[row_axis] * pitch + values_.counters[lanes.axis], lanes.count,
                       lanes.mask));
  return true;
}

}  // namespace tarry::cpu
