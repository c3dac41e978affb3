#include "tarry/capture.h"

#include <algorithm>
#include <mutex>

#include "runtime/log.h"
#include "streams/recording.h"
#include "streams/thread_state.h"
#include "streams/tuning.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

using Obstacle = std::shared_ptr<const std::string>;

/// Gives `note` each word of what a recording relies on of the arguments.
void describe_arguments(std::span<const Tensor> tensors, std::span<const std::uint64_t> others, auto note) {
  note(others.size() << 1 | (fusion_enabled() ? 1 : 0));
  for (const std::uint64_t word : others) note(word);
  const auto number_of = [](Device device) { return device.kind == DeviceKind::Cpu ? 0 : 1 + device.index; };
  if (tensors.empty()) note(number_of(default_device()));
  for (const Tensor& tensor : tensors) {
    const Node& node = *Handle::node(tensor);
    static_assert(sizeof(DType) == 1 && kMaxRank < 1 << 7);
    note(static_cast<int>(node.dtype) | node.shape.rank() << 8 | (node.dense ? 1 : 0) << 15 |
         number_of(node.device) << 16);
    for (const std::int64_t size : node.shape) note(size);
    if (node.dense) continue;
    for (const std::int64_t stride : node.storage.strides) note(stride);
  }
}

/// A recording, or what kept one from being made.
struct Entry {
  std::vector<std::uint64_t> key{};
  std::shared_ptr<Recording> recording{};
  std::shared_ptr<const void> note{};
  Obstacle obstacle{};
  int attempts = 0;

  bool has_key(std::span<const Tensor> tensors, std::span<const std::uint64_t> others) const {
    std::size_t next = 0;
    bool same = true;
    describe_arguments(tensors, others,
                       [&](std::uint64_t word) { same = same && next < key.size() && key[next++] == word; });
    return same && next == key.size();
  }

  /// If so, the caller has all of its inputs.
  bool serves(Caller& caller) const {
    caller.note = note;
    caller.outside.clear();
    return caller.recognises() && recording->surroundings().gather(caller);
  }
};

/// The most recently used first. A call reads one without a lock, since its guards may run the host's code.
using Entries = std::vector<std::shared_ptr<const Entry>>;

/// While it lives, this thread's ops are marked, so that `explain` can say that they were not replayed.
class OutsideReplay {
 public:
  OutsideReplay() : outer_(std::exchange(this_thread().is_outside_replay, true)) {}
  ~OutsideReplay() { this_thread().is_outside_replay = outer_; }
  OutsideReplay(const OutsideReplay&) = delete;
  OutsideReplay& operator=(const OutsideReplay&) = delete;

 private:
  bool outer_;
};

class FunctionCaller final : public Caller {
 public:
  FunctionCaller(const Recordings::Function& function, std::span<Tensor> arguments)
      : Caller(arguments), function_(function) {}
  std::vector<Tensor> run(std::span<const Tensor> given) override { return function_(given); }

 private:
  const Recordings::Function& function_;
};

}  // namespace

struct Recordings::State {
  std::shared_ptr<const Entries> entries() {
    const std::lock_guard lock(mutex);
    return recent;
  }

  /// It replaces an earlier refusal of the same arguments.
  void put_first(const std::shared_ptr<const Entry>& first) {
    auto next = std::make_shared<Entries>(1, first);
    std::shared_ptr<const Entries> before;  // Its tensors are dropped after the lock.
    const std::lock_guard lock(mutex);
    for (const auto& entry : *recent) {
      if (entry != first && next->size() < kRecordingsKept && (entry->recording || entry->key != first->key))
        next->push_back(entry);
    }
    before = std::exchange(recent, std::move(next));
  }

  void note_obstacle(const Obstacle& obstacle) {
    this_thread().latest_obstacle = obstacle;
    std::unique_lock lock(mutex);
    const Obstacle before = std::exchange(latest_obstacle, obstacle);
    lock.unlock();
    if (!before || *before != *obstacle)
      log(LogLevel::Info, "a captured function ran as a plain one, because {}", *obstacle);
  }

  std::vector<Tensor> run_plainly(Caller& caller, const Obstacle& obstacle) {
    const OutsideReplay marking;
    std::vector<Tensor> results = caller.run(caller.arguments);
    note_obstacle(obstacle);
    return results;
  }

  std::vector<Tensor> record(Caller& caller, std::span<const std::uint64_t> others, int attempts) {
    Entry entry{.attempts = attempts + 1};
    describe_arguments(caller.arguments, others, [&](std::uint64_t word) { entry.key.push_back(word); });
    const OutsideReplay marking;
    auto [results, recording, obstacle] = Recording::make(caller, plans);
    // The results may be all that is left of the caller's state, so nothing is thrown from here on.
    try {
      if (recording) {
        entry.recording = std::move(recording);
        entry.note = caller.note;
      } else {
        entry.obstacle = std::make_shared<const std::string>(std::move(obstacle));
        note_obstacle(entry.obstacle);
      }
      put_first(std::make_shared<const Entry>(std::move(entry)));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next call records again.
    }
    return std::move(results);
  }

  std::mutex mutex;
  std::shared_ptr<const Entries> recent = std::make_shared<Entries>();
  Obstacle latest_obstacle;
  ReplayPlans plans;
};

Recordings::Recordings() : state_(std::make_unique<State>()) {}
Recordings::~Recordings() = default;

std::vector<Tensor> Recordings::call(const Function& function, std::span<Tensor> tensors,
                                     std::span<const std::uint64_t> others) {
  FunctionCaller caller(function, tensors);
  return call(caller, others);
}

std::vector<Tensor> Recordings::call(Caller& caller, std::span<const std::uint64_t> others) {
  const std::span<const Tensor> tensors = caller.arguments;
  if (Recording::in_progress() != 0) return caller.run(tensors);
  if (std::ranges::any_of(tensors, &Tensor::requires_grad)) {
    static const Obstacle obstacle = std::make_shared<const std::string>("its arguments require gradients");
    return state_->run_plainly(caller, obstacle);
  }
  const auto is_ready = [](const Tensor& tensor) {
    return tensor.defined() && Handle::node(tensor)->is(Node::State::Ready);
  };
  if (!std::ranges::all_of(tensors, is_ready)) store_inputs(tensors);

  const std::shared_ptr<const Entries> entries = state_->entries();
  const Entry* refused = nullptr;
  for (const std::shared_ptr<const Entry>& entry : *entries) {
    if (!entry->has_key(tensors, others)) continue;
    if (!entry->recording) {
      refused = entry.get();
    } else if (entry->serves(caller)) {
      if (entry != entries->front()) state_->put_first(entry);
      return entry->recording->replay(caller, state_->plans);
    }
  }
  caller.note = nullptr;
  caller.outside.clear();
  if (refused != nullptr && refused->attempts >= kMostCaptureAttempts)
    return state_->run_plainly(caller, refused->obstacle);
  return state_->record(caller, others, refused != nullptr ? refused->attempts : 0);
}

std::string Recordings::describe() const {
  const std::shared_ptr<const Entries> entries = state_->entries();
  const auto recorded =
      std::ranges::count_if(*entries, [](const auto& entry) { return entry->recording != nullptr; });
  std::string text =
      fmt::format("a captured function with {} recording{}", recorded, recorded == 1 ? "" : "s");
  const std::lock_guard lock(state_->mutex);
  if (state_->latest_obstacle)
    text += fmt::format("; it last ran as a plain one because {}", *state_->latest_obstacle);
  return text;
}

}  // namespace tarry
