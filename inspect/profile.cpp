#include "tarry/profile.h"

#include <algorithm>

#include "inspect/graph_rules.h"
#include "inspect/recorder.h"
#include "inspect/totals.h"
#include "kernels/backend.h"

namespace tarry {

using namespace inspect;

Profile::Profile() {
  const auto recorder = std::make_shared<Recorder>();
  // The streams share the recorder too, so the profile's copies keep a count of their own.
  recorder_ = {recorder.get(), [recorder](const Recorder*) { remove_observer(*recorder); }};
  add_observer(recorder);
}

void Profile::stop() const { remove_observer(*recorder_); }

std::shared_ptr<const History> Profile::history() const { return recorder_->history(); }

std::vector<KernelProfile> Profile::kernels() const { return kernel_profiles(*history()); }

std::vector<int> Profile::distinct_flushes() const {
  const auto all = history();
  std::vector<int> flushes(all->graphs.size(), -1);
  for (int flush = 0; const Run& run : all->runs) flushes[run.graph] = flush++;
  std::erase(flushes, -1);
  std::ranges::sort(flushes);
  return flushes;
}

Report Profile::report(std::optional<int> flush, std::string_view target) const {
  if (!target.empty()) backend_for_target(target);
  const std::vector<int> flushes = flush ? std::vector{history()->checked(*flush)} : distinct_flushes();
  const auto all = history();
  SourcePool sources;
  std::vector<Analysis> graphs;
  for (const int each : flushes) {
    Analysis& analysis = graphs.emplace_back(all->analysis_of(each));
    if (target.empty()) continue;
    analysis.target = target;
    lay_out_parameters(analysis.graph);
    plan_kernels(analysis, sources);
  }
  return Report(std::move(graphs), all->lines);
}

}  // namespace tarry
