#include "tarry/async.h"

#include <cmath>
#include <future>
#include <system_error>
#include <thread>

#include "runtime/fork.h"
#include "streams/queue.h"
#include "streams/record.h"

namespace tarry {

struct Evaluation::State {
  /// Flushes each stream that has some of the tensors. It leaves errors to `wait`, which meets them again.
  void run() noexcept {
    bool announced = false;
    const std::function<void()> announce = [&] {
      if (!std::exchange(announced, true)) started.set_value();
    };
    try {
      std::vector<Node*> nodes;
      for (const Tensor& tensor : tensors) nodes.push_back(Handle::node(tensor));
      for (Node* node : nodes) {
        if (node->pending()) node->queue->flush(nodes, FlushCause::Eval, announce);
      }
      eval(tensors);
    } catch (...) {  // NOLINT(bugprone-empty-catch)
    }
    finished = true;
    ended.set_value();
    announce();
  }

  std::vector<Tensor> tensors;
  std::promise<void> started;
  std::promise<void> ended;
  const std::shared_future<void> end = ended.get_future();
  std::atomic<bool> finished = false;
  const int generation = fork_generation();
};

Evaluation::Evaluation(std::span<const Tensor> tensors, bool dense, CallSite site)
    : state_(std::make_shared<State>()) {
  site = site.named("eval_async");
  bool may_wait = false;
  for (const Tensor& tensor : tensors) {
    state_->tensors.push_back(dense ? record_dense(tensor, site) : tensor);
    const Node& node = Handle::node(state_->tensors.back(), site);
    may_wait |= node.pending() || node.device != Device::cpu();
  }
  if (!may_wait) {
    state_->finished = true;
    return;
  }

  // What is stored depends on which handles exist. Waiting until the flush has looked keeps that, and so the
  // plan and its kernels, from depending on how soon the caller drops them.
  const auto started = state_->started.get_future();
  try {
    std::thread([state = state_] { state->run(); }).detach();
  } catch (const std::system_error&) {
    state_->run();
  }
  started.wait();
}

// A fork waits for running flushes, and leaves the thread behind.
bool Evaluation::ready() const { return state_->finished || state_->generation != fork_generation(); }

bool Evaluation::wait_for(double seconds) const {
  if (ready()) return true;
  constexpr double kLongest = 1e9;  // A clock holds about 292 years.
  Wait waiting;
  waiting.begin();
  state_->end.wait_for(std::chrono::duration<double>(std::fmin(seconds, kLongest)));
  return ready();
}

std::span<const Tensor> Evaluation::wait() const {
  eval(state_->tensors);
  state_->finished = true;
  return state_->tensors;
}

}  // namespace tarry
