#include "streams/tape_entry.h"

#include <utility>

namespace tarry {

void TapeEntry::release() noexcept {
  if (references_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  thread_local TapeEntry* dying = nullptr;
  thread_local bool destroying = false;
  next_dying_ = std::exchange(dying, this);
  // An entry that dies inside another's destructor waits for the outermost call.
  if (std::exchange(destroying, true)) return;
  while (dying != nullptr) delete std::exchange(dying, dying->next_dying_);
  destroying = false;
}

}  // namespace tarry
