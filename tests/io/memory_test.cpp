#include <cstring>

#include "io/dlpack_abi.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

TEST_CASE("borrowed memory is read in place, never written, and released once", "[cpu]") {
  std::vector<float> host{0, 1, 2, 3, 4, 5};
  int releases = 0;
  Tensor x = borrow({.data = &host[2], .shape = {3, 2}, .strides = {-1, 3}}, [&] { ++releases; });
  check_values(x, {2, 5, 1, 4, 0, 3});
  host[2] = 7;
  x += 1;
  CHECK(releases == 0);
  check_values(x, {8, 6, 2, 5, 1, 4});
  CHECK(releases == 1);

  x = borrow({.data = host.data(), .shape = {6}});
  slice_assign(x, 0, 9);
  check_values(x, {9, 1, 7, 3, 4, 5});
  CHECK(host[0] == 0);
}

TEST_CASE("memory that cannot be borrowed is refused and released", "[cpu]") {
  alignas(4) std::array<char, 16> host{};
  int releases = 0;
  const auto refused = [&](const MemoryView& memory, const char* cause) {
    check_error([&] { borrow(memory, [&] { ++releases; }); }, ErrorKind::Value, cause);
  };
  refused({.data = &host[1], .shape = {2}}, "not aligned");
  refused({.shape = {2}}, "null");
  refused({.data = host.data(), .shape = {-1}}, "no tensor can have");
  refused({.data = host.data(), .shape = {2}, .strides = {1, 1}}, "do not match");
  refused({.data = host.data(), .shape = {3}, .strides = {std::int64_t{1} << 62}}, "beyond any memory");
  CHECK(releases == 5);
}

TEST_CASE("a copy takes any alignment and strides, and is dense", "[cpu]") {
  const std::array<std::int32_t, 4> numbers{1, 2, 3, 4};
  alignas(4) std::array<char, 20> host{};
  const int offset = GENERATE(0, 1);
  std::memcpy(&host[offset], numbers.data(), sizeof(numbers));
  const Tensor dense = copy_from({&host[offset], DType::Int32, {2, 2}});
  const Tensor reversed = copy_from({&host[offset + 12], DType::Int32, {2, 2}, {-1, -2}});
  host.fill(0);
  check_values(dense, {1, 2, 3, 4});
  check_values(reversed, {4, 2, 3, 1});
  CHECK(export_memory(reversed).strides == Shape{2, 1});
}

TEST_CASE("exported memory is neither overwritten nor recycled", "[cpu]") {
  Tensor x = full({64}, 1.0) * 3;
  const ExportedMemory memory = export_memory(x);
  x += 1;
  eval(x);
  x = Tensor();
  eval(full({64}, 5.0) * 2);
  CHECK(static_cast<const float*>(memory.data)[63] == 3);
  CHECK(export_memory(zeros({0})).data == nullptr);
}

TEST_CASE("a tensor goes through DLPack, and without a copy if it is told to") {
  for (const DType dtype : kAllDTypes) {
    const Tensor x = sample({3, 4}, dtype).mT();
    for (const Tensor& back : {from_dlpack(to_dlpack(x), false), from_dlpack(to_legacy_dlpack(x), false)}) {
      CHECK(back.dtype() == dtype);
      CHECK(export_read_only(back).data == export_read_only(x).data);
      check_values(back, values(x));
    }
    const Tensor copied = from_dlpack(to_dlpack(x));
    CHECK(export_read_only(copied).data != export_read_only(x).data);
    check_values(copied, values(x));
  }
}

TEST_CASE("a DLPack export says what it is", "[cpu]") {
  const auto flags = [](DLManagedTensorVersioned* managed) {
    const std::uint64_t result = reinterpret_cast<dlpack::Versioned*>(managed)->flags;
    release_dlpack(managed);
    return result;
  };
  float host[] = {1, 2};
  const Tensor constant = borrow({.data = host, .shape = {2}, .constant = true});
  const Tensor reversed = flip(sample({2}));
  CHECK(flags(to_dlpack(constant, /*copy=*/false)) == dlpack::kReadOnly);
  CHECK(flags(to_dlpack(constant)) == dlpack::kCopied);
  CHECK(flags(to_dlpack(reversed)) == dlpack::kCopied);
  CHECK(flags(to_dlpack(reversed, /*copy=*/false)) == 0);
  const Tensor reader = reversed + 1;
  CHECK(flags(to_dlpack(reversed, /*copy=*/false)) == dlpack::kReadOnly);
  CHECK(export_memory(from_dlpack(to_legacy_dlpack(constant), /*copy=*/false)).data != host);
  check_error([&] { to_legacy_dlpack(constant, /*copy=*/false); }, ErrorKind::Value, "read-only");
}

TEST_CASE("a DLPack import calls the deleter once, whatever happens", "[cpu]") {
  float host[] = {0, 1, 2};
  std::int64_t shape[] = {2};
  int deletions = 0;
  const dlpack::Versioned good{
      .major = 1,
      .minor = 9,
      .context = &deletions,
      .deleter = [](dlpack::Versioned* self) { ++*static_cast<int*>(self->context); },
      .array = {host, {dlpack::kCpu, 0}, 1, {dlpack::kFloat, 32, 1}, shape, nullptr, sizeof(float)}};
  dlpack::Versioned managed = good;
  const auto take = [&] {
    return from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(&managed), /*copy=*/false);
  };

  const Tensor pending = take() + 1;
  CHECK(deletions == 0);
  check_values(pending, {2, 3});
  CHECK(deletions == 1);

  const auto refused = [&](ErrorKind kind, const char* cause) {
    check_error(take, kind, cause);
    managed = good;
  };
  managed.major = 2;
  refused(ErrorKind::Value, "DLPack 2.9");
  managed.array.type.lanes = 4;
  refused(ErrorKind::Type, "4 lanes");
  managed.array.device.type = 10;
  refused(ErrorKind::Device, "device type 10");
  managed.array.byte_offset = 1;
  refused(ErrorKind::Value, "not aligned");
  CHECK(deletions == 5);
}

}  // namespace
}  // namespace tarry::testing
