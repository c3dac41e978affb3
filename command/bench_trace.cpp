#include <chrono>
#include <vector>

#include <fmt/core.h>
#include <tarry/compare.h>
#include <unistd.h>

#include "actions.h"
#include "output.h"

namespace tarry::command {
namespace {

/// Tells a terminal how far a run is at every step, and a log now and then.
class Progress {
 public:
  explicit Progress(std::size_t graphs) : graphs_(graphs) {}

  void show(std::size_t graph, double done) {
    const auto now = std::chrono::steady_clock::now();
    if (!is_terminal_ && now - last_ < std::chrono::seconds(2)) return;
    last_ = now;
    fmt::print(stderr, "graph {} of {}, {:.0f}% done{}", graph + 1, graphs_,
               100 * (static_cast<double>(graph) + done) / static_cast<double>(graphs_),
               is_terminal_ ? "\033[K\r" : "\n");
  }
  void clear() const { fmt::print(stderr, "{}", is_terminal_ ? "\033[K" : ""); }

 private:
  const std::size_t graphs_;
  const bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace

int bench_trace(const Arguments& arguments) {
  const Profile profile = Profile::load(arguments.file);
  const StreamScope scope{Stream(Device::parse(arguments.device))};
  const std::vector<int> flushes =
      arguments.flush ? std::vector{*arguments.flush} : profile.distinct_flushes();
  Progress progress(flushes.size());
  std::vector<Comparison> comparisons;
  bool all_agree = true;
  for (std::size_t place = 0; place < flushes.size(); ++place) {
    CompareOptions options = arguments.comparing;
    options.progress = [&](double done) { progress.show(place, done); };
    try {
      progress.show(place, 0);
      all_agree &= comparisons.emplace_back(compare(profile, flushes[place], arguments.seed, options)).agree;
    } catch (const Error& error) {
      if (arguments.flush) throw;
      all_agree = false;
      progress.clear();
      fmt::print(stderr, "tarry: flush {} is left out: {:?}\n", flushes[place], error.what());
    }
  }
  progress.clear();
  print(arguments.json ? comparison_json(comparisons) : comparison_table(comparisons));
  return all_agree ? 0 : 1;
}

}  // namespace tarry::command
