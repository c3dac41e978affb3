#include "kernels/cpu/access.h"

#include <fmt/format.h>

namespace tarry::cpu {
namespace {

DType stored_as(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }

/// How LLVM's masked intrinsics take their memory.
struct Masked {
  Masked(const Place& place, const Reg& data, const Reg& mask)
      : scattered(place.offset.lanes > 1),
        pointer_type(scattered ? fmt::format("<{} x ptr>", data.lanes) : "ptr"),
        suffix(fmt::format("{}.{}p0", suffix_of(data), scattered ? fmt::format("v{}", data.lanes) : "")),
        types(fmt::format("{}, i32, {}", pointer_type, type_of(DType::Bool, data.lanes))),
        arguments(fmt::format("{} {}, i32 1, {}", pointer_type, place.pointer().name,
                              typed(spread(mask ? mask : data.ir->literal(true, DType::Bool), data.lanes)))) {
  }

  bool scattered;
  std::string pointer_type;
  std::string suffix;
  std::string types;
  std::string arguments;
};

Reg load_stored(const Place& place, int lanes, const Reg& mask) {
  Ir& ir = *place.offset.ir;
  const DType dtype = stored_as(place.dtype);
  const std::string type = type_of(dtype, lanes);
  if (!mask && place.offset.lanes == 1)
    return ir.emit(dtype, lanes, fmt::format("load {}, ptr {}, align 1", type, place.pointer().name));
  if (lanes == 1) {
    const Variable value = ir.variable(ir.literal(0, dtype));
    ir.branch(any_lane(mask), [&] { value.set(load_stored(place, 1, {})); });
    return value.get();
  }
  const Masked masked(place, {&ir, "", dtype, lanes}, mask);
  const std::string name =
      fmt::format("@llvm.masked.{}.{}", masked.scattered ? "gather" : "load", masked.suffix);
  ir.declare(fmt::format("declare {} {}({}, {})", type, name, masked.types, type));
  return ir.emit(dtype, lanes,
                 fmt::format("call {} {}({}, {} zeroinitializer)", type, name, masked.arguments, type));
}

/// The mask for the run of memory that holds elements `step` apart.
Reg mask_of_run(Ir& ir, const Reg& mask, int lanes, int step) {
  std::vector<int> picks(static_cast<std::size_t>(lanes) * step);
  for (int lane = 0; lane < std::ssize(picks); ++lane) {
    // Without a mask, only the gap after the last element might not exist.
    const bool wanted = mask ? lane % step == 0 : lane <= (lanes - 1) * step;
    picks[lane] = wanted ? lane / step : lanes;
  }
  const Reg all = spread(ir.literal(true, DType::Bool), lanes);
  return pick_lanes(mask ? spread(mask, lanes) : all, spread(all.like(false), lanes), picks);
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
  const Reg value =
      step == 1    ? load_stored(place, lanes, mask)
      : step == -1 ? reversed(load_stored(place + (1 - lanes), lanes, reversed(mask)))
                   : slice(load_stored(place, lanes * step, mask_of_run(*place.offset.ir, mask, lanes, step)),
                           0, lanes, step);
  return place.dtype == DType::Bool ? value > 0 : value;
}

void store(const Place& place, const Reg& value, const Reg& mask) {
  Ir& ir = *value.ir;
  const Reg data = convert(value, stored_as(value.dtype));
  if (!mask && place.offset.lanes == 1)
    return ir.emit(fmt::format("store {}, ptr {}, align 1", typed(data), place.pointer().name));
  const Masked masked(place, data, mask);
  const std::string name =
      fmt::format("@llvm.masked.{}.{}", masked.scattered ? "scatter" : "store", masked.suffix);
  ir.declare(fmt::format("declare void {}({}, {})", name, type_of(data.dtype, data.lanes), masked.types));
  ir.emit(fmt::format("call void {}({}, {})", name, typed(data), masked.arguments));
}

void stream(const Place& place, const Reg& value) {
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
