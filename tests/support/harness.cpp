#include "tests/support/harness.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tarry/format.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

/// One assertion, which passes if there is no problem.
void report(const std::string& problem, const std::source_location& where) {
  if (problem.empty()) {
    SUCCEED();
  } else {
    FAIL_CHECK(fmt::format("{}:{}: {}", where.file_name(), where.line(), problem));
  }
}

bool is_close(double actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (tolerance == 0 || std::isinf(expected))
    return actual == expected && std::signbit(actual) == std::signbit(expected);
  return std::abs(actual - expected) <= tolerance * std::max(1.0, std::abs(expected));
}

}  // namespace

void check_against_oracle(const std::function<Tensors()>& build, std::source_location where) {
  std::vector<std::vector<std::uint64_t>> fused;
  fused_and_unfused([&] {
    // What the queue computed by itself, the oracle would take on trust.
    set_queue_limits({.ops = queue_limits().ops, .bytes = std::int64_t{1} << 50});
    const Tensors tensors = build();
    const std::vector<Expected> expected = oracle(tensors);
    eval(tensors);
    for (std::size_t place = 0; place < tensors.size(); ++place) {
      INFO("result " << place);
      const auto& elements = expected[place].elements;
      if (2 * std::ranges::count_if(elements, &Outcome::unknown) > std::ssize(elements) ||
          expected[place].fails == Expected::Fails::Perhaps) {
        report("the oracle allows anything for most elements, so this would check nothing", where);
      }
      const auto actual = bits_of(tensors[place]);
      report(first_mismatch(expected[place], actual), where);
      if (fusion_enabled()) {
        fused.push_back(actual);
      } else {
        report(first_difference(expected[place], fused[place], actual), where);
      }
    }
  });
}

void check_against_oracle(const std::function<Tensor()>& build, std::source_location where) {
  check_against_oracle([&] { return Tensors{build()}; }, where);
}

Values values(const Tensor& tensor) {
  Values elements;
  for (const std::uint64_t bits : bits_of(tensor))
    elements.push_back(Scalar::from_bits(bits, tensor.dtype()).to_double());
  return elements;
}

void check_values(const Tensor& tensor, const Values& expected, double tolerance,
                  std::source_location where) {
  const Values actual = values(tensor);
  if (actual.size() != expected.size() && (expected.size() != 1 || actual.empty())) {
    return report(fmt::format("shape {} does not have {} elements", tensor.shape(), expected.size()), where);
  }
  for (std::size_t place = 0; place < actual.size(); ++place) {
    const double wanted = expected[place % expected.size()];
    if (is_close(actual[place], wanted, tolerance)) continue;
    return report(fmt::format("element {} is {}, but must be {}", place, actual[place], wanted), where);
  }
  report("", where);
}

void check_error(const std::function<void()>& action, ErrorKind kind, std::string_view text,
                 std::source_location where) {
  try {
    action();
    report("nothing was thrown", where);
  } catch (const Error& error) {
    const bool right =
        error.kind() == kind && std::string_view(error.what()).find(text) != std::string_view::npos;
    report(right ? ""
                 : fmt::format("wanted an error of kind {} with '{}', but got kind {}: {}",
                               static_cast<int>(kind), text, static_cast<int>(error.kind()), error.what()),
           where);
  }
}

Stats stats_during(const std::function<void()>& action) {
  using Counters = std::array<std::int64_t, sizeof(Stats) / sizeof(std::int64_t)>;
  reset_peak_memory();
  const auto before = std::bit_cast<Counters>(stats());
  action();
  auto moved = std::bit_cast<Counters>(stats());
  std::ranges::transform(moved, before, moved.begin(), std::minus());
  return std::bit_cast<Stats>(moved);
}

SettingsGuard::~SettingsGuard() {
  set_fusion(fusion_);
  set_threads(threads_);
  set_cache_dir(cache_dir_);
  set_queue_limits(limits_);
}

void fused_and_unfused(const std::function<void()>& checks) {
  for (const bool fusion : {true, false}) {
    INFO((fusion ? "fused" : "unfused"));
    const SettingsGuard guard;
    set_fusion(fusion);
    checks();
  }
}

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "tarry-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view contents) const {
  const auto file = std::filesystem::path(path_) / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

std::string read_file(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

}  // namespace tarry::testing
