#include "tarry/capture.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "streams/cut.h"
#include "streams/recording.h"
#include "streams/storage.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

constexpr std::size_t kRecordingsKept = 64;

bool is_spent(const Tensor& tensor) {
  const Node& node = *Handle::node(tensor);
  return node.references.load(std::memory_order_acquire) == 1 && owns_its_memory(node);
}

/// Gives `note` each word of what a recording relies on.
void describe(std::span<const Tensor> tensors, std::span<const std::uint64_t> others, auto is_spent_at,
              auto note) {
  note(others.size() << 1 | (fusion_enabled() ? 1 : 0));
  for (const std::uint64_t word : others) note(word);
  const auto number_of = [](Device device) { return device.kind == DeviceKind::Cpu ? 0 : 1 + device.index; };
  if (tensors.empty()) note(number_of(default_device()));
  for (std::size_t place = 0; place < tensors.size(); ++place) {
    const Node& node = *Handle::node(tensors[place]);
    note(static_cast<int>(node.dtype) | node.shape.rank() << 8 | (node.dense ? 1 : 0) << 12 |
         (is_spent_at(place) ? 1 : 0) << 13 | number_of(node.device) << 14);
    for (const std::int64_t size : node.shape) note(size);
    if (node.dense) continue;
    for (const std::int64_t stride : node.storage.strides) note(stride);
  }
}

}  // namespace

struct Recordings::State {
  struct Entry {
    std::vector<std::uint64_t> key;
    std::shared_ptr<Recording> recording;  ///< Null for a function that must run each time.
    Note note;
  };

  std::mutex mutex;
  std::list<Entry> recent;
};

Recordings::Recordings() : state_(std::make_unique<State>()) {}
Recordings::~Recordings() = default;

std::vector<Tensor> Recordings::call(const Function& function, std::span<Tensor> tensors,
                                     std::span<const std::uint64_t> others, Note* note) {
  const auto has_tape = [](const Tensor& tensor) { return Handle::tape(tensor) != nullptr; };
  if (Recording::in_progress() || std::ranges::any_of(tensors, has_tape)) return function(tensors);
  const auto is_ready = [](const Tensor& tensor) {
    return tensor.defined() && Handle::node(tensor)->is(Node::State::Ready);
  };
  if (!std::ranges::all_of(tensors, is_ready)) {
    eval(std::span<const Tensor>(tensors));
    for (const Tensor& tensor : tensors)
      storage_of(tensor, CallSite("", 0).named("capture"));  // Blank ones too.
  }

  const auto matches = [&](const State::Entry& entry) {
    std::size_t next = 0;
    bool same = true;
    const auto is_spent_at = [&](std::size_t place) { return is_spent(tensors[place]); };
    describe(tensors, others, is_spent_at, [&](std::uint64_t word) {
      same = same && next < entry.key.size() && entry.key[next++] == word;
    });
    return same && next == entry.key.size();
  };
  std::unique_lock lock(state_->mutex);
  auto& recent = state_->recent;
  if (const auto known = std::ranges::find_if(recent, matches); known != recent.end()) {
    recent.splice(recent.begin(), recent, known);
    const std::shared_ptr<Recording> recording = known->recording;
    if (note != nullptr) *note = known->note;
    lock.unlock();
    return recording ? recording->replay(tensors) : function(tensors);
  }
  std::vector<std::shared_ptr<Recording>> earlier;
  for (const State::Entry& entry : recent) {
    if (entry.recording) earlier.push_back(entry.recording);
  }
  lock.unlock();

  // Asked once, since another thread may drop its handle meanwhile.
  std::vector<bool> spent;
  for (const Tensor& tensor : tensors) spent.push_back(is_spent(tensor));
  State::Entry entry;
  describe(
      tensors, others, [&](std::size_t place) { return spent[place]; },
      [&](std::uint64_t word) { entry.key.push_back(word); });
  auto [results, recording] = Recording::make(function, tensors, spent, earlier);
  entry.recording = std::move(recording);
  if (note != nullptr && entry.recording) entry.note = *note;
  std::list<State::Entry> forgotten;  // Its tensors are dropped after the lock.
  lock.lock();
  recent.push_front(std::move(entry));
  if (recent.size() > kRecordingsKept) forgotten.splice(forgotten.begin(), recent, std::prev(recent.end()));
  lock.unlock();
  return std::move(results);
}

}  // namespace tarry
