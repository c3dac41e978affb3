#pragma once

#include <map>
#include <mutex>

#include "inspect/history.h"

namespace tarry::inspect {

/// Writes every flush into a history.
class Recorder : public Observer {
 public:
  explicit Recorder(History history = {});

  /// As it is now. Later flushes do not change it.
  std::shared_ptr<const History> history() const;

  void flush_started(const Flush& flush) override;
  void step_ran(const Flush& flush, int step, std::int64_t start, std::int64_t end) override;
  void flush_finished(const Flush& flush) override;

 protected:
  /// Takes a finished run, whose graph is in the history. It is called for one at a time.
  virtual void keep(Run run, History& history);

 private:
  bool is_past_bound() const { return bytes_ + sources_.bytes() > kMostHistoryBytes; }
  int graph_of(const Flush& flush, History& history);
  Run finished(Run run, const Flush& flush, History& history);

  const std::int64_t origin_;
  mutable std::mutex mutex_;
  std::shared_ptr<History> history_;
  std::int64_t bytes_ = 0;
  SourcePool sources_;
  /// By plan, and by a hash of the sites.
  std::map<std::pair<std::int64_t, std::uint64_t>, int> graphs_;
  /// By stream: the flush in progress, or else the end of the last one.
  std::map<int, Run> open_;
};

}  // namespace tarry::inspect
