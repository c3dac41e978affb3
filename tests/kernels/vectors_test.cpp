#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "kernels/cpu/isa/host.h"
#include "kernels/cpu/jit/jit.h"
#include "kernels/disk_cache.h"
#include "tarry/format.h"
#include "tarry/tarry.h"
#include "tests/support/fences.h"
#include "tests/support/harness.h"
#include "tests/support/machine_variant.h"

namespace tarry::testing {
namespace {

/// The machine code of the kernels that computing the tensor compiles.
std::string disassembly(const std::function<Tensor()>& build) {
  const SettingsGuard guard;
  const TemporaryFolder cache;
  const TemporaryFolder work;
  set_cache_dir(cache.path());
  eval(build());
  std::string code;
  for (const auto& entry : std::filesystem::directory_iterator(cache.path())) {
    const std::string object = work.write("kernel.o", read_file(entry.path()).substr(sizeof(Digest)));
    // NOLINTNEXTLINE(bugprone-command-processor): the path is this test's own.
    REQUIRE(std::system(fmt::format("objdump -d '{0}' > '{0}.text'", object).c_str()) == 0);
    code += read_file(object + ".text");
  }
  return code;
}

bool has_line_with(const std::string& code, std::string_view instruction, std::string_view registers) {
  for (std::size_t at = 0; (at = code.find(instruction, at)) != std::string::npos; ++at) {
    if (code.find(registers, at) < code.find('\n', at)) return true;
  }
  return false;
}

TEST_CASE("restricted to AVX2, kernels are right, and work on whole 256-bit registers", "[cpu]") {
  const auto& sets = cpu::instruction_sets();
  const auto avx2 = std::ranges::find(sets, "avx2", &cpu::InstructionSet::name);
  if (avx2 == sets.end()) return;
  const MachineVariant variant(static_cast<int>(avx2 - sets.begin()));
  const Tensor x = sample({120, 130});
  const Tensor row = sample({130});
  const Tensor heads = sample({2, 120, 16});
  const std::pair<const char*, std::function<Tensor()>> cases[] = {
      {"vfmadd", [&] { return nn::gelu(x + row); }},
      {"vsubps", [&] { return nn::layer_norm(x + x, row, row); }},
      {"vmaxps", [&] { return nn::softmax(x * 0.5); }},
      {"vaddps", [&] { return sum(abs(x), 0); }},
      {"vmulps", [&] { return x.mT() * sample({130, 120}); }},
      {"vpmulld", [&] { return sample({999}, DType::Int32) * 3; }},
      {"vcvtph2ps", [&] { return sample({999}, DType::Float16) * 3; }},
      {"vfmadd", [&] { return matmul(x, row); }},
      {"vfmadd", [&] { return matmul(x, x.mT()); }},
      {"vfmadd", [&] { return nn::attention(heads, heads, heads); }},
  };
  for (const auto& each : cases) {
    INFO("case " << &each - cases);
    const std::string code = disassembly(each.second);
    CHECK(has_line_with(code, each.first, "%ymm"));
    CHECK_FALSE(has_line_with(code, "%zmm", ""));
    CHECK_FALSE(has_line_with(code, "%k1", ""));
  }
  for (const auto& each : cases) check_against_oracle(each.second);
}

TEST_CASE("a load in steps stops at its last element, however few its lanes", "[cpu]") {
  const MachineVariant variant(GENERATE(0, 1, 2));
  const DType dtype = GENERATE(DType::Int8, DType::Float64);
  const std::int64_t step = GENERATE(3, 4);
  const std::int64_t count = GENERATE(2, 64);
  const Tensor x = fenced(sample({(count - 1) * step + 1}, dtype), /*at_end=*/true);
  check_against_oracle([&] { return astype(slice(x, 0, 0, x.size(), step), DType::Int64) % 3; });
}

TEST_CASE("masked loads of narrow elements cross no fence", "[cpu]") {
  const MachineVariant variant(GENERATE(0, 1, 2));
  const DType dtype = GENERATE(DType::Bool, DType::UInt8, DType::BFloat16);
  const Tensor x = fenced(sample({3, GENERATE(5, 150)}, dtype), /*at_end=*/GENERATE(false, true));
  check_against_oracle([&] { return pad(x, {{1, 1}, {3, 70}}); });
  check_against_oracle([&] { return astype(flip(x, 1), DType::Float32); });
}

TEST_CASE("int64 division is exact on both sides of what a double holds", "[cpu]") {
  const std::int64_t edge = GENERATE(std::int64_t{1} << 52, std::int64_t{1} << 53, std::int64_t{1} << 62);
  const Tensor numbers = stored(concat({arange(edge - 70, edge + 70), arange(-edge - 70, -edge + 70)}));
  const Tensor divisors = asarray({{1}, {3}, {-7}, {(1 << 26) + 1}}) * ones_like(numbers);
  eval(divisors);
  check_against_oracle([&] { return Tensors{floor_divide(numbers, divisors), numbers % divisors}; });
}

TEST_CASE("all and any find the one element that decides, wherever it is") {
  const MachineVariant variant(GENERATE(0, 1, 2));
  constexpr std::int64_t kLength = 2500;
  // Row i has it at i, and the last row has none.
  const Tensor x = stored(eye(kLength + 1, kLength));
  const Tensor expected = arange(kLength + 1) < kLength;
  CHECK(all(any(x > 0, 1) == expected).item<bool>());
  CHECK(all(all(x < 1, 1) != expected).item<bool>());

  // Two in one loop: the first is decided at once, and the second is not.
  const Tensor early = any(x < 1, 1);
  const Tensor late = any(x > 0, 1);
  eval(early, late);
  CHECK(all(early & (late == expected)).item<bool>());
}

TEST_CASE("any reports a bad index that comes after its answer") {
  const Tensor indices = stored(where(arange(5000) == 4000, 7, 0));
  CHECK_THROWS_AS(any(take(sample({3}), indices) < 1e9).item<bool>(), Error);
}

Tensor any_bits(const Shape& shape, DType dtype, Dice& dice) {
  std::vector<std::uint64_t> bits(shape.elements());
  for (std::uint64_t& word : bits) word = dice.roll();
  return from_bits(bits, shape, dtype);
}

TEST_CASE("integers divide exactly by a divisor that the lanes share") {
  const MachineVariant variant(GENERATE(0, 1));
  const DType dtype = GENERATE(DType::Int16, DType::UInt16, DType::Int32, DType::UInt32);
  Dice dice(1);
  // Each row has multiples of its divisor and their neighbours, up to the largest that fit.
  const Tensor divisors =
      any_bits({200, 1}, dtype, dice) >> astype(reshape(arange(200) % 32, {200, 1}), dtype);
  const Tensor shared = stored(divisors);
  const Tensor multiples = floor_divide(any_bits({200, 64}, dtype, dice), shared) * shared;
  const Tensor x = stored(concat({multiples - 1, multiples, multiples + 1}, 1));
  check_against_oracle([&] { return floor_divide(x, shared); });
  check_against_oracle([&] { return remainder(x, shared); });
}

TEST_CASE("a kernel that calls a missing function names it", "[cpu]") {
  const auto code = cpu::compile(cpu::instruction_set(),
                                 "declare void @no_such_function()\n"
                                 "define void @body() {\n  call void @no_such_function()\n  ret void\n}\n");
  check_error([&] { code->function<void()>("body"); }, ErrorKind::Internal, "no_such_function");
}

}  // namespace
}  // namespace tarry::testing
