#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tarry/explain.h"

namespace tarry {

namespace inspect {
class Recorder;
struct History;
}  // namespace inspect

/// The launches of one kernel for the same lines and shapes, as in each layer of a model, taken together.
struct KernelProfile {
  std::string title;  ///< The calls that its ops came from: "matmul, add, gelu".
  // Of the op that does most of its work.
  std::string file;
  int line = 0;
  std::string scope;  ///< With `*` for each part that differs between the launches.
  std::string shapes;
  // Its last launch, which `Profile::report(flush)` shows.
  int flush = 0;
  int kernel = 0;

  std::int64_t launches = 0;
  double median_seconds = 0;
  // Of all the launches.
  double seconds = 0;
  double bytes = 0;
  double operations = 0;

  /// The files and lines that led to `line`, the innermost first.
  std::vector<std::pair<std::string, int>> callers{};
};

/// What every stream ran, from when it is made until it is stopped or its last copy goes: each flush with its
/// cause and its graph, each compile with its reason, and each kernel with its time. Meanwhile every kernel
/// is waited for, so that its time is its own. Flushes are numbered from 0. It holds no tensor.
class TARRY_API Profile {
 public:
  Profile();
  /// Reads a file that `TARRY_TRACE` or `save_trace` wrote.
  static Profile load(const std::string& path);

  /// Ops that are still pending are left out.
  void stop() const;

  /// The one that took longest in all comes first.
  std::vector<KernelProfile> kernels() const;
  /// The last flush of each distinct graph, in order.
  std::vector<int> distinct_flushes() const;

  /// The totals, and at most `rows` each of the kernels, the causes of flushes and the compiles.
  std::string text(int rows = 20) const;
  std::string json() const;
  /// Recording, planning, compiling and running, a track for each stream, in the JSON that Perfetto opens.
  std::string timeline() const;
  void save_timeline(const std::string& path) const;
  void save_trace(const std::string& path) const;

  /// The graph and kernels of one flush with their times, or of all the distinct ones. A negative flush
  /// counts from the end. With a `target`, they are planned afresh for it.
  Report report(std::optional<int> flush = {}, std::string_view target = {}) const;
  /// The kernel that took longest in all, with the line that made it and its ops.
  std::string slowest() const;
  /// Why this flush, or each one that did, needed a new plan, and which kernels that compiled.
  std::string why_compiled(std::optional<int> flush = {}) const;

  /// For the library's own use.
  std::shared_ptr<const inspect::History> history() const;

 private:
  explicit Profile(std::shared_ptr<inspect::Recorder> recorder) : recorder_(std::move(recorder)) {}

  std::shared_ptr<inspect::Recorder> recorder_;
};

}  // namespace tarry
