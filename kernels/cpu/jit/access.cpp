#include "kernels/cpu/jit/access.h"

#include <fmt/format.h>

namespace tarry::cpu {
namespace {

DType stored_as(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }

/// The text that the calls of llvm.masked.load, store, gather and scatter have in common.
struct Masked {
  Masked(const Place& place, const Reg& data, const Reg& mask)
      : scattered(place.offset.lanes > 1),
        pointer_type(scattered ? fmt::format("<{} x ptr>", data.lanes) : "ptr"),
        suffix(fmt::format("{}.{}p0", suffix_of(data), scattered ? fmt::format("v{}", data.lanes) : "")),
        types(fmt::format("{}, i32, {}", pointer_type, type_of(DType::Bool, data.lanes))),
        arguments(fmt::format("{} {}, i32 1, {}", pointer_type, place.pointer().name,
                              typed(splat(mask ? mask : data.ir->literal(true, DType::Bool), data.lanes)))) {}

  bool scattered;
  std::string pointer_type;
  std::string suffix;
  std::string types;
  std::string arguments;
};

Reg load_masked(const Place& place, int lanes, const Reg& mask) {
  Ir& ir = *place.offset.ir;
  const DType dtype = stored_as(place.dtype);
  const std::string type = type_of(dtype, lanes);
  const Masked masked(place, {&ir, "", dtype, lanes}, mask);
  const std::string name =
      fmt::format("@llvm.masked.{}.{}", masked.scattered ? "gather" : "load", masked.suffix);
  ir.declare(fmt::format("declare {} {}({}, {})", type, name, masked.types, type));
  return ir.emit(dtype, lanes,
                 fmt::format("call {} {}({}, {} zeroinitializer)", type, name, masked.arguments, type));
}

Reg load_whole(const Place& place, int lanes) {
  const DType dtype = stored_as(place.dtype);
  return place.offset.ir->emit(
      dtype, lanes, fmt::format("load {}, ptr {}, align 1", type_of(dtype, lanes), place.pointer().name));
}

/// Without mask registers, a masked load of 8 or 16 bits takes a branch for each lane. But the whole vector
/// can be read without a fault, if it has an active lane and lies within one page.
Reg load_narrow(const Place& place, int lanes, const Reg& mask) {
  constexpr std::int64_t kSmallestPage = 4096;
  Ir& ir = *place.offset.ir;
  const Reg end = (place.address() & (kSmallestPage - 1)) + lanes * size_of(place.dtype);
  const Reg zeros = splat(ir.literal(0, stored_as(place.dtype)), lanes);
  const Variable value = ir.variable(zeros);
  ir.branch(
      any_lane(mask) & (end <= kSmallestPage),
      [&] { value.set(select(mask, load_whole(place, lanes), zeros)); },
      [&] { value.set(load_masked(place, lanes, mask)); });
  return value.get();
}

Reg load_stored(const Place& place, int lanes, const Reg& mask) {
  Ir& ir = *place.offset.ir;
  const DType dtype = stored_as(place.dtype);
  if (!mask && place.offset.lanes == 1) return load_whole(place, lanes);
  if (lanes == 1) {
    const Variable value = ir.variable(ir.literal(0, dtype));
    ir.branch(any_lane(mask), [&] { value.set(load_stored(place, 1, {})); });
    return value.get();
  }
  const bool is_narrow = place.offset.lanes == 1 && size_of(dtype) < 4 && !ir.set().has_mask_registers;
  return is_narrow ? load_narrow(place, lanes, mask) : load_masked(place, lanes, mask);
}

void store_stored(const Place& place, const Reg& data, const Reg& mask) {
  Ir& ir = *data.ir;
  if (!mask && place.offset.lanes == 1)
    return ir.emit(fmt::format("store {}, ptr {}, align 1", typed(data), place.pointer().name));
  const Masked masked(place, data, mask);
  const std::string name =
      fmt::format("@llvm.masked.{}.{}", masked.scattered ? "scatter" : "store", masked.suffix);
  ir.declare(fmt::format("declare void {}({}, {})", name, type_of(data.dtype, data.lanes), masked.types));
  ir.emit(fmt::format("call void {}({}, {})", name, typed(data), masked.arguments));
}

/// A strided access covers `step` whole vectors of memory. This is number `vector` of them, with 0 in the
/// gaps. With a step of 2, [a b c d] gives [a 0 b 0] and [c 0 d 0].
Reg spaced_out(const Reg& x, int step, int vector) {
  std::vector<int> picks(x.lanes);
  for (int lane = 0, at = vector * x.lanes; lane < x.lanes; ++lane, ++at)
    picks[lane] = at % step == 0 ? at / step : x.lanes;
  return pick_lanes(x, splat(x.like(0), x.lanes), picks);
}

/// Calls `access(place, mask, first lane)` for each register's worth of the lanes, and joins the results.
Reg by_register(const Place& place, int lanes, const Reg& mask, int step, auto access) {
  Ir& ir = *place.offset.ir;
  const int width = std::min(lanes, ir.set().vector_bytes / size_of(place.dtype));
  int first = -width;
  return in_pieces({splat(mask ? mask : ir.literal(true, DType::Bool), lanes)}, width,
                   [&](const std::vector<Reg>& piece) {
                     first += width;
                     return access(place + std::int64_t{first} * step, piece[0], first);
                   });
}

/// Loads whole vectors and shuffles them, which is quicker than a gather.
Reg load_strided(const Place& start, int all_lanes, const Reg& mask, int step) {
  return by_register(start, all_lanes, mask, step, [&](const Place& place, const Reg& wanted, int /*first*/) {
    const int lanes = wanted.lanes;
    Reg gathered;
    std::vector<int> picks(lanes);
    for (int vector = 0; vector < step; ++vector) {
      // The gap after the last element may lie beyond the buffer, so a vector that reaches it is masked.
      const Reg loaded = load_stored(
          place + std::int64_t{vector} * lanes, lanes,
          mask || (vector + 1) * lanes > (lanes - 1) * step + 1 ? spaced_out(wanted, step, vector) : Reg());
      for (int lane = 0; lane < lanes; ++lane)
        picks[lane] = lane * step / lanes == vector ? lanes + lane * step % lanes : lane;
      gathered = pick_lanes(gathered ? gathered : loaded, loaded, picks);
    }
    return gathered;
  });
}

void store_strided(const Place& start, const Reg& data, const Reg& mask, int step) {
  by_register(start, data.lanes, mask, step, [&](const Place& place, const Reg& wanted, int first) {
    for (int vector = 0; vector < step; ++vector) {
      store_stored(place + std::int64_t{vector} * wanted.lanes,
                   spaced_out(slice(data, first, wanted.lanes), step, vector),
                   spaced_out(wanted, step, vector));
    }
    return wanted;
  });
}

Reg reversed(const Reg& x) { return x.lanes == 1 ? x : slice(x, x.lanes - 1, x.lanes, -1); }

}  // namespace

Pointer Place::pointer() const {
  return {offset.ir
              ->emit(DType::Int64, offset.lanes,
                     fmt::format("getelementptr {}, ptr {}, {}", type_of(stored_as(dtype)), base.name,
                                 typed(offset)))
              .name};
}

Reg Place::address() const {
  return offset.ir->emit(DType::Int64, 1, fmt::format("ptrtoint ptr {} to i64", pointer().name));
}

Reg load(const Place& place, int lanes, const Reg& mask, int step) {
  const Reg value = step == 1    ? load_stored(place, lanes, mask)
                    : step == -1 ? reversed(load_stored(place + (1 - lanes), lanes, reversed(mask)))
                                 : load_strided(place, lanes, mask, step);
  return place.dtype == DType::Bool ? value > 0 : value;
}

void store(const Place& place, const Reg& value, const Reg& mask, int step) {
  const Reg data = convert(value, stored_as(value.dtype));
  if (step == 1) return store_stored(place, data, mask);
  if (step == -1) return store_stored(place + (1 - data.lanes), reversed(data), reversed(mask));
  store_strided(place, data, mask, step);
}

void store_non_temporal(const Place& place, const Reg& value) {
  const Reg data = convert(value, stored_as(value.dtype));
  value.ir->declare("!0 = !{i32 1}");
  value.ir->emit(
      fmt::format("store {}, ptr {}, align 64, !nontemporal !0", typed(data), place.pointer().name));
}

void prefetch(const Place& place, int level) {
  Ir& ir = *place.offset.ir;
  ir.declare("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)");
  ir.emit(fmt::format("call void @llvm.prefetch.p0(ptr {}, i32 0, i32 {}, i32 1)", place.pointer().name,
                      4 - level));
}

Reg lanes_between(const Reg& first, const Reg& end, int lanes) {
  const auto clamped = [&](const Reg& x) {
    return convert(lesser(greater(x, x.like(0)), x.like(lanes)), DType::UInt32);
  };
  const Reg from = clamped(first);
  return first.ir->iota(DType::UInt32, lanes) - from < clamped(greater(end, first)) - from;
}

}  // namespace tarry::cpu
