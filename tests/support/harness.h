#pragma once

#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "tarry/settings.h"
#include "tarry/stats.h"
#include "tarry/tensor.h"
#include "tests/support/catch.h"
#include "tests/support/samples.h"

// All that a test needs. Tests run on `default_device()`, which TARRY_TEST_DEVICE chooses.

namespace tarry::testing {

using Tensors = std::vector<Tensor>;
using Values = std::vector<double>;

/// Records `build` twice, and runs it fused and unfused. Both must agree with the oracle, and with each other
/// bit for bit where that is promised. It must give the same tensors each time, and leave them pending.
void check_against_oracle(const std::function<Tensors()>& build,
                          std::source_location where = std::source_location::current());
void check_against_oracle(const std::function<Tensor()>& build,
                          std::source_location where = std::source_location::current());

/// The same tensor, computed.
inline Tensor stored(Tensor tensor) {
  eval(tensor);
  return tensor;
}

/// The elements in row-major order, whatever the dtype.
Values values(const Tensor& tensor);

/// Checks each element to `tolerance`, which is relative above 1 and absolute below. NaN matches NaN, and
/// with no tolerance the sign of a zero counts. One expected value stands for all.
void check_values(const Tensor& tensor, const Values& expected, double tolerance = 0,
                  std::source_location where = std::source_location::current());

/// Checks that `action` throws an `Error` of this kind whose message holds `text`.
void check_error(const std::function<void()>& action, ErrorKind kind, std::string_view text = "",
                 std::source_location where = std::source_location::current());

/// How far each counter moved during `action`. `bytes_peak` is the most that `bytes_live` rose by.
Stats stats_during(const std::function<void()>& action);

/// The kernels that computing the tensors launches.
template <class... Each>
std::int64_t kernels_for(const Each&... tensors) {
  return stats_during([&] { eval(tensors...); }).kernels_launched;
}

/// Puts every setting back as it was, when it goes.
class SettingsGuard {
 public:
  SettingsGuard() = default;
  SettingsGuard(const SettingsGuard&) = delete;
  SettingsGuard& operator=(const SettingsGuard&) = delete;
  ~SettingsGuard();

 private:
  bool fusion_ = fusion_enabled();
  int threads_ = threads();
  std::string cache_dir_ = cache_dir();
  QueueLimits limits_ = queue_limits();
};

/// Runs `checks` with fusion on, and then with it off.
void fused_and_unfused(const std::function<void()>& checks);

/// An empty, private folder that is removed with all its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  /// Writes a file, and any folders on the way to it. Returns its path.
  std::string write(std::string_view name, std::string_view contents) const;

 private:
  std::string path_;
};

std::string read_file(const std::string& path);

}  // namespace tarry::testing

template <>
struct Catch::StringMaker<tarry::Shape> {
  static std::string convert(const tarry::Shape& shape) { return to_string(shape); }
};
template <>
struct Catch::StringMaker<tarry::DType> {
  static std::string convert(tarry::DType dtype) { return std::string(to_string(dtype)); }
};
