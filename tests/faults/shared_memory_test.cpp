// Memory that is borrowed or exported, and what a write to it may reach.

#include <cstring>

#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

void fill(const MemoryView& memory, float value) {
  std::fill_n(static_cast<float*>(memory.data), memory.shape.elements(), value);
}

TEST_CASE("an import through DLPack is copied at the call, unless it is told not to be", "[cpu]") {
  const Tensor source = zeros({4});
  const ExportedMemory memory = export_memory(source);
  Tensors sums;
  for (const float value : {0.0F, 1.0F, 2.0F}) {
    fill(memory, value);
    sums.push_back(sum(from_dlpack(to_dlpack(source))));
  }
  const Tensor borrowed = from_dlpack(to_dlpack(source), /*copy=*/false);
  fill(memory, 7);
  check_values(stack(sums), {0, 4, 8});
  check_values(borrowed, {7});
}

TEST_CASE("a copy of borrowed memory is made when it is asked for", "[cpu]") {
  std::array<float, 4> host{1, 2, 3, 4};
  const Tensor x = borrow({.data = host.data(), .shape = {2, 2}});
  const Tensors copies{copy(x), copy(x.mT()), copy(x[1] + 1), snapshot(x), snapshot(sum(x))};
  host.fill(9);
  check_values(copies[0], {1, 2, 3, 4});
  check_values(copies[1], {1, 3, 2, 4});
  check_values(copies[2], {4, 5});
  check_values(copies[3], {1, 2, 3, 4});
  check_values(copies[4], {10});
  check_values(x, {9});
}

TEST_CASE("a copy of anything else, and an op on borrowed memory, still wait and fuse", "[cpu]") {
  std::array<float, 4> host{1, 2, 3, 4};
  const Tensor borrowed = borrow({.data = host.data(), .shape = {4}});
  const Tensor constant = borrow({.data = host.data(), .shape = {4}, .constant = true});
  const Tensor computed = stored(borrowed + 1);
  Tensor result;
  const auto record = [&] { result = copy(computed * 2) + snapshot(constant + 1) + borrowed; };
  CHECK(stats_during(record).kernels_launched == 0);
  CHECK(kernels_for(result) == 1);
  check_values(result, {7, 11, 15, 19});
}

TEST_CASE("a write through an export changes nothing that came before it", "[cpu]") {
  Tensor x = stored(asarray({1.0, 2.0}));
  const auto sharer = GENERATE(
      as<std::function<Tensor(const Tensor&)>>(), [](const Tensor& t) { return t; },
      [](const Tensor& t) { return t * 1; }, [](const Tensor& t) { return copy(t); },
      [](const Tensor& t) { return stored(reshape(t, {2, 1})); });
  const Tensor other = sharer(x);
  fill(export_memory(x), 0);
  check_values(x, {1, 2});
  x = unshared(x);
  fill(export_memory(x), 0);
  check_values(x, {0});
  check_values(other, {1, 2});
}

TEST_CASE("nor anything that was recorded between the export and the write", "[cpu]") {
  const Tensor x = stored(asarray({{1.0, 2.0}, {3.0, 4.0}}));
  const ExportedMemory memory = export_memory(x);
  Tensor written = x;
  slice_assign(written, 0, 5);
  const std::vector<std::pair<Tensor, Values>> results{
      {x * 10, {10, 20, 30, 40}},
      {x[1], {3, 4}},
      {x.mT(), {1, 3, 2, 4}},
      {copy(x), {1, 2, 3, 4}},
      {matmul(x, x), {7, 10, 15, 22}},
      {unstack(x)[0], {1, 2}},
      {sort(x), {1, 2, 3, 4}},
      {written, {5, 5, 3, 4}},
      {bitcast(bitcast(x, DType::Int32), DType::Float32), {1, 2, 3, 4}}};
  fill(memory, 0);
  for (const auto& [result, expected] : results) check_values(result, expected);
  check_values(x + 1, {1});
}

TEST_CASE("nor a captured function's constants and results, nor a packed weight", "[cpu]") {
  const Tensor fixed = stored(full({4}, 2.0));
  const auto function = capture([weight = fixed](const Tensor& x) { return x * weight; });
  const Tensor first = function(ones({4}));
  fill(export_memory(fixed), 0);
  fill(export_memory(function(ones({4}))), 0);
  check_values(function(ones({4})), {2});
  check_values(first, {2});

  const Tensor weight = stored(ones({256, 256}));
  const Tensor rows = stored(ones({64, 256}));
  for (int use = 0; use < 3; ++use) check_values(matmul(rows, weight), {256});
  fill(export_memory(weight), 2);
  check_values(matmul(rows, weight), {512});
}

TEST_CASE("snapshots are of the elements read, and end with the export", "[cpu]") {
  const Tensor x = stored(ones({64, 1024}));
  const void* const address = export_read_only(x).data;
  {
    const ExportedMemory memory = export_memory(x);
    CHECK(memory.data == address);
    CHECK(stats_during([&] { const Tensor row = x[3]; }).bytes_peak == 4096);
  }
  const ExportedMemory reader = export_read_only(x);
  CHECK(stats_during([&] { const Tensor later = x * 2; }).kernels_launched == 0);
}

TEST_CASE("an export does not cut a gradient silently") {
  Tensor w = ones({2});
  w.set_requires_grad();
  check_error([&] { export_memory(w * 2); }, ErrorKind::Value, "detach");
  check_error([&] { export_read_only(w); }, ErrorKind::Value, "detach");
  check_error([&] { to_dlpack(w); }, ErrorKind::Value, "detach");
  const no_grad scope;
  check_values(from_dlpack(to_dlpack(w)), {1});
}

TEST_CASE("any byte but 0 is a true bool, however it comes in") {
  const std::array<std::uint8_t, 11> bytes{255, 0, 2, 0, 128, 0, 1, 0, 127, 0, 254};
  const Tensor source = stored(from_bytes(std::as_bytes(std::span(bytes)), {11}, DType::UInt8));
  MemoryView memory = export_read_only(source);
  memory.dtype = DType::Bool;
  MemoryView backwards = memory;
  backwards.data = static_cast<std::byte*>(memory.data) + 10;
  backwards.strides = {-1};
  for (const Tensor& mask : {borrow(memory), copy_from(memory), borrow(backwards), copy_from(backwards)}) {
    check_values(nonzero(mask)[0], {0, 2, 4, 6, 8, 10});
    check_values(argsort(mask), {1, 3, 5, 7, 9, 0, 2, 4, 6, 8, 10});
    check_values(sum(mask), {6});
    std::array<std::uint8_t, 11> read{};
    mask.read_into(std::as_writable_bytes(std::span(read)), DType::Bool);
    CHECK(read == std::array<std::uint8_t, 11>{1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1});
  }
}

TEST_CASE("or is written through an export, or by a custom op", "[cpu]") {
  const Tensor mask = zeros({4}, DType::Bool);
  std::memset(export_memory(mask).data, 254, 2);
  check_values(nonzero(mask)[0], {0, 1});

  static const CustomOp kAllTrue("all_true",
                                 [](const CustomCall& call) { std::memset(call.result.data, 254, 3); });
  check_values(nonzero(kAllTrue({mask}, {3}, DType::Bool))[0], {0, 1, 2});
}

}  // namespace
}  // namespace tarry::testing
