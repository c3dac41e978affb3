#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "runtime/waiting.h"
#include "streams/cut.h"
#include "streams/observer.h"
#include "streams/pending_list.h"
#include "streams/plan_cache.h"
#include "streams/queue_bounds.h"

namespace tarry {

/// The state behind a stream: its pending ops, its plans and its executor, under one lock. That lock is never
/// held while another queue's is taken.
///
/// Pending nodes point at their queue, so a queue is never destroyed. When its last stream is gone it waits,
/// plans and all, for the next stream on its device.
class Queue {
 public:
  static std::shared_ptr<Queue> open(Device device);
  static std::vector<Queue*> all();

  int id() const { return id_; }
  Device device() const { return device_; }
  std::int64_t size();

  /// Appends a node whose operands are computed or pending here, and references them. Flushes if the queue
  /// is then past a bound.
  void record(Node& node);
  /// The same for a call and then its `Result` nodes, which stay together. It throws only before it has
  /// changed anything, and leaves the bounds to `check_bounds`.
  void append_call(std::span<const std::unique_ptr<Node>> results);
  void check_bounds(const Node& call);
  /// Whether the pending nodes have no reference from outside the queue but one for each of `holds`.
  bool is_held_only_by(std::span<Node* const> holds);
  /// Destroys a node that was pending here when its last reference went.
  void discard(Node& node) noexcept;

  /// Submits the work for those of the nodes that are pending here. The caller holds them. Every pending
  /// call with an effect goes too. `after_cut` is called once it is settled what will be computed and stored.
  void flush(std::span<Node* const> nodes, FlushCause cause, const std::function<void()>& after_cut = {});
  /// Flushes every held node, and waits.
  void synchronize();
  /// The graphs that `flush` and `synchronize` would run. They compute nothing.
  Graph preview(std::span<Node* const> nodes, bool fuse);
  Graph preview_held(bool fuse);

  /// While it is set, the queue has no bounds, and a flush is an error.
  void set_capturing(bool capturing);
  /// Makes an input that was recorded as pending, with its storage, a computed tensor.
  void settle_placeholder(Node& node);

  /// Holds the lock, and gives access to what it guards.
  class Lock {
   public:
    /// A `brief` holder runs no long kernel and waits for no device, so the host hears of it only if it must
    /// queue.
    explicit Lock(Queue& queue, bool brief = false) : queue_(queue) {
      if (brief && queue_.mutex_.try_lock()) return;
      wait_.begin();
      queue_.mutex_.lock();
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      Node* const borrowed = queue_.pending_.take_borrowed();
      queue_.mutex_.unlock();
      wait_.end();
      if (borrowed != nullptr) PendingList::destroy_borrowed(borrowed);
    }

    Executor& executor() const { return *queue_.executor_; }
    /// Runs a plan on a frame that has its inputs. The graph is made only if someone is watching.
    void execute(Executable& executable, Frame& frame, FlushCause cause, bool plan_is_new,
                 const std::function<Graph()>& make_graph) const {
      queue_.execute(executable, frame, cause, plan_is_new, make_graph);
    }

   private:
    Queue& queue_;
    Wait wait_;
  };

 private:
  Queue(Device device, int id);

  void flush_for_bound(QueueBounds::Passed passed);

  // The rest are called with the lock held.
  void compute(std::span<Node* const> nodes, FlushCause cause, const std::function<void()>& after_cut = {});
  void add_effects_to_roots();
  void run_roots(FlushCause cause, const std::function<void()>& after_cut);
  void pass_on_failures();
  void run_cut(FlushCause cause, bool fuse);
  void bind_inputs();
  void execute(Executable& executable, Frame& frame, FlushCause cause, bool plan_is_new,
               const std::function<Graph()>& make_graph);
  void bind_outputs();

  const Device device_;
  const int id_;
  const Backend& backend_;
  Queue* older_ = nullptr;

  std::mutex mutex_;
  std::unique_ptr<Executor> executor_;
  PendingList pending_;
  /// The tokens that pending calls will give. A reference to each keeps its call from being dropped.
  std::vector<Node*> effects_;
  QueueBounds bounds_;
  PlanCache plans_;
  bool capturing_ = false;
  /// When the first op since the last flush was recorded, if anyone was watching.
  std::int64_t recording_start_ = 0;

  // Kept between flushes for their memory.
  std::vector<Node*> roots_;
  Cut cut_;
  Frame frame_;
};

}  // namespace tarry
