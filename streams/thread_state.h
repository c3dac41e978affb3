#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tarry/device.h"

namespace tarry {

class Queue;
class ViewTracker;

/// What each thread keeps to itself. It outlives the thread's other thread-local objects, and on the main
/// thread the static ones too, since those may hold tensors.
struct ThreadState {
  ThreadState() = default;
  ThreadState(const ThreadState&) = delete;
  ThreadState& operator=(const ThreadState&) = delete;
  ~ThreadState();

  /// The queue that calls on `device` are recorded into. It is opened on first use.
  std::shared_ptr<Queue>& queue(Device device) {
    const std::size_t place =
        device.kind == DeviceKind::Cpu ? 0 : 1 + static_cast<std::uint16_t>(device.index);
    const bool is_open = device.kind <= DeviceKind::Cuda && place < queues.size() && queues[place];
    return is_open ? queues[place] : open_queue(device, place);
  }

  Device default_device;
  std::uint32_t scope = 0;  ///< Of the innermost `NameScope`.
  std::vector<std::shared_ptr<Queue>> queues;
  ViewTracker* view_tracker = nullptr;

  /// A captured function's own code is running.
  bool is_outside_replay = false;
  /// Why the last one to run as a plain function did so.
  std::shared_ptr<const std::string> latest_obstacle;

  struct SpareNode {
    SpareNode* next;
  };
  SpareNode* spare_nodes = nullptr;
  int spare_count = 0;

 private:
  std::shared_ptr<Queue>& open_queue(Device device, std::size_t place);
};

ThreadState& this_thread();

}  // namespace tarry
