#include "kernels/cpu/loops/short_rows.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/loops/vector_width.h"
#include "kernels/cpu/microkernels/transpose.h"

namespace tarry::cpu {
namespace {

bool is_store(const ShortRow& row) { return row.access.kind == Statement::Kind::Store; }

/// Elements are moved four of a row at a time. That is 16 bytes of float32, within which shuffles are
/// quickest.
constexpr int kQuad = 4;

Reg joined(std::span<const Reg> parts) {
  if (parts.size() == 1) return parts.front();
  const Reg low = joined(parts.first(parts.size() / 2));
  std::vector<int> picks(2 * static_cast<std::size_t>(low.lanes));
  std::iota(picks.begin(), picks.end(), 0);
  return pick_lanes(low, joined(parts.last(parts.size() / 2)), picks);
}

/// One row for each lane, and the scratch that has a vector for each of their elements.
struct Transposition {
  Place rows;
  Reg pitch;
  Reg length;
  Reg active;  ///< The lanes that have a row. Unset if all do.
  Place vectors;
  int lanes;
  bool is_store;

  /// A lane that has no row repeats the last.
  Place row(const Reg& first, int lane) const {
    return active ? rows + lesser(first + lane, active - 1) * pitch : rows + first * pitch + pitch * lane;
  }

  void load_quads(const Reg& first, int width, const Reg& element) const {
    std::vector<Reg> lines;
    for (int line = 0; line < kQuad; ++line) {
      std::vector<Reg> quads;
      for (int lane = line; lane < width; lane += kQuad)
        quads.push_back(load(row(first, lane) + element, kQuad));
      lines.push_back(joined(quads));
    }
    lines = transposed(lines);
    for (int line = 0; line < kQuad; ++line) store(vectors + ((element + line) * lanes + first), lines[line]);
  }

  /// From the last lane down, so that a repeated row ends with its own values.
  void store_quads(const Reg& first, int width, const Reg& element) const {
    std::vector<Reg> lines(kQuad);
    for (int line = 0; line < kQuad; ++line)
      lines[line] = load(vectors + ((element + line) * lanes + first), width);
    lines = transposed(lines);
    for (int lane = width - 1; lane >= 0; --lane)
      store(row(first, lane) + element, slice(lines[lane % kQuad], lane - lane % kQuad, kQuad));
  }

  /// A step's accesses come in a burst, which the hardware prefetcher follows badly. If the rows are dense,
  /// these calls together cover those of the next step.
  void prefetch_next_step(const Reg& first, int width, const Reg& element) const {
    if (active) return;
    const Place next = rows + ((first + lanes) * pitch + element * width);
    for (std::int64_t at = 0; at < std::int64_t{kQuad} * width; at += kCacheLine / size_of(rows.dtype))
      prefetch(next + at, 1);
  }

  /// The last quad overlaps the one before, so nothing is masked.
  void in_quads(Ir& ir) const {
    const int width = std::min(lanes, ir.set().lanes());
    const Variable first = ir.variable(ir.literal(0));
    ir.repeat([&] { return first.get() < (active ? active : ir.literal(lanes)); },
              [&] {
                ir.count(ir.literal(0), length, kQuad, [&](const Reg& wanted) {
                  prefetch_next_step(first.get(), width, wanted);
                  const Reg element = lesser(wanted, length - kQuad);
                  is_store ? store_quads(first.get(), width, element)
                           : load_quads(first.get(), width, element);
                });
                first.set(first.get() + width);
              });
  }

  void one_by_one(Ir& ir) const {
    ir.count(ir.literal(0), active ? active : ir.literal(lanes), 1, [&](const Reg& lane) {
      ir.count(ir.literal(0), length, 1, [&](const Reg& element) {
        const Place in_row = rows + (lane * pitch + element);
        const Place in_vector = vectors + (element * lanes + lane);
        is_store ? store(in_row, load(in_vector, 1)) : store(in_vector, load(in_row, 1));
      });
    });
  }

  void emit(Ir& ir) const {
    if (lanes < kQuad) return one_by_one(ir);
    ir.branch(length < kQuad, [&] { one_by_one(ir); }, [&] { in_quads(ir); });
  }
};

}  // namespace

void ShortRows::before_step(const Loop& loop) {
  if (loop.short_rows.empty()) return;
  loop_ = &loop;
  for (const ShortRow& row : loop.short_rows) {
    if (!is_store(row)) transpose(block_of(row));
  }
}

void ShortRows::after_step(const Loop& loop) {
  if (&loop != loop_) return;
  for (const ShortRow& row : loop.short_rows) {
    if (is_store(row)) transpose(block_of(row));
  }
  loop_ = nullptr;
}

bool ShortRows::emit(const Statement& statement) {
  if (loop_ == nullptr) return false;
  const auto row = std::ranges::find(loop_->short_rows, statement, &ShortRow::access);
  if (row == loop_->short_rows.end()) return false;
  const auto position = [&](AxisId axis) { return values_.counters[axis] - values_.ranges[axis].from; };
  Reg element = position(row->along);
  if (row->down != kNoAxis) element = element + position(row->down) * length_along(row->along);
  // Scratch has room for whole vectors, so nothing here is masked.
  const int lanes = values_.lanes.count;
  const Place place = start_of(block_of(*row)) + element * lanes;
  if (is_store(*row)) {
    store(place, splat(values_.get(program_.stores[statement.id].value), lanes));
  } else {
    values_.set(statement.id, load(place, lanes));
  }
  return true;
}

ShortRows::Block ShortRows::block_of(const ShortRow& row) {
  if (const auto known = std::ranges::find(blocks_, &row, &Block::row); known != blocks_.end()) return *known;
  const AxisSet over = AxisSet::of(row.along) | (row.down == kNoAxis ? AxisSet() : AxisSet::of(row.down));
  const auto [wide, narrow] = vector_width(program_, *loop_, ir_.set());
  areas_.push_back({over, size_of(program_.buffers[buffer_of(row)]) * std::max(wide, narrow)});
  blocks_.push_back({&row, Words(program_).area(static_cast<int>(areas_.size()) - 1)});
  return blocks_.back();
}

int ShortRows::buffer_of(const ShortRow& row) const {
  return is_store(row) ? program_.stores[row.access.id].buffer : program_.values[row.access.id].slot;
}

Place ShortRows::start_of(const Block& block) const {
  return {ir_.pointer_word(block.word), program_.buffers[buffer_of(*block.row)], ir_.literal(0)};
}

Reg ShortRows::length_along(AxisId axis) const { return values_.ranges[axis].to - values_.ranges[axis].from; }

/// A small matrix is taken a row at a time, or as one long row if its own follow each other in memory.
void ShortRows::transpose(const Block& block) {
  const ShortRow& row = *block.row;
  const ValueId offset = program_.offset_of(row.access);
  const auto step_along = [&](AxisId axis) { return values_.get(program_.factor(offset, axis)); };
  for (const AxisId axis : {row.along, row.down}) {
    if (axis != kNoAxis) values_.counters[axis] = values_.ranges[axis].from;
  }
  const Place first = values_.first_place(buffer_of(row), offset);

  const Lanes& lanes = values_.lanes;
  const Reg length = length_along(row.along);
  const Reg pitch = row.down == kNoAxis ? length : step_along(row.down);
  const auto rows_from = [&](const Reg& start, const Reg& count) {
    Transposition{.rows = first + start * pitch,
                  .pitch = step_along(lanes.axis),
                  .length = count * length,
                  .active = lanes.active,
                  .vectors = start_of(block) + start * length * lanes.count,
                  .lanes = lanes.count,
                  .is_store = is_store(row)}
        .emit(ir_);
  };
  if (row.down == kNoAxis) return rows_from(ir_.literal(0), ir_.literal(1));
  const Reg together = select(equal(pitch, length), length_along(row.down), ir_.literal(1));
  const Variable done = ir_.variable(ir_.literal(0));
  ir_.repeat([&] { return done.get() < length_along(row.down); },
             [&] {
               rows_from(done.get(), together);
               done.set(done.get() + together);
             });
}

}  // namespace tarry::cpu
