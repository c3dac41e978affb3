// Fibers jump between stacks, which the fortified longjmp takes for an error.
#undef _FORTIFY_SOURCE

#include "tests/cuda/simulator/threads.h"

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <optional>

#include <fmt/format.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/cuda/simulator/accesses.h"

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
extern "C" {
simulator::Dimensions threadIdx, blockIdx, blockDim, gridDim;
}
// NOLINTEND(readability-identifier-naming)

namespace simulator {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kWarp = 32;
constexpr std::size_t kStackBytes = (256 << 10) + 192;  // Not a power of two, which would crowd the caches.
/// By now a kernel has cost more to run than it would to optimise.
constexpr std::uint64_t kBusyAccesses = 4'000'000;

struct Fiber {
  std::jmp_buf start;
};

struct Thread {
  Dimensions position;
  std::jmp_buf resume;
  // While at a shuffle.
  unsigned mask;
  int source;
  std::uint64_t given;
  std::uint64_t taken;
};

Dimensions position_in(Dimensions size, std::uint64_t number) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

/// A context switch by `swapcontext` makes a system call, so that only starts a fiber, and jumps do the rest.
class Scheduler {
 public:
  std::span<const char> stacks() const { return {stacks_, kMaxThreads * kStackBytes}; }

  void begin_kernel(void* const* parameters, bool backwards) {
    parameters_ = parameters;
    backwards_ = backwards;
    count_ = static_cast<int>(blockDim.count());
    for (int thread = 0; thread < count_; ++thread) threads_[thread].position = position_in(blockDim, thread);
    idle_.clear();
    for (int fiber = 0; fiber < fibers_made_; ++fiber) idle_.push_back(&fibers_[fiber]);
    ready_.clear();
    at_barrier_.clear();
    at_shuffle_ = {};
    fault_.reset();
  }

  void run_block(const Entry& entry) {
    entry_ = &entry;
    started_ = finished_ = 0;
    watch_block();
    _setjmp(scheduler_);
    if (fault_) throw Refusal(*fault_);
    if (!ready_.empty()) {
      enter(ready_.back());
      ready_.pop_back();
      _longjmp(threads_[current_].resume, 1);
    }
    if (started_ < count_) start_fiber();
    require(finished_ == count_, kLaunchFailed, "a barrier or shuffle that not all its threads reach");
  }

  void barrier(int line) {
    if (at_barrier_.empty()) barrier_line_ = line;
    if (line != barrier_line_) abort(kLaunchFailed, "threads wait at different barriers");
    at_barrier_.push_back(current_);
    if (std::ssize(at_barrier_) == count_) {
      watch_barrier();
      ready_.assign(at_barrier_.rbegin(), at_barrier_.rend());
      at_barrier_.clear();
    }
    suspend();
  }

  std::uint64_t exchange(unsigned mask, std::uint64_t bits, int source) {
    const int first = current_ / kWarp * kWarp;
    const unsigned own = 1U << current_ % kWarp;
    if ((mask & own) == 0 || (mask >> source & 1) == 0) abort(kLaunchFailed, "a shuffle outside its mask");
    Thread& thread = threads_[current_];
    thread.mask = mask;
    thread.source = source;
    thread.given = bits;
    unsigned& arrived = at_shuffle_[first / kWarp];
    arrived |= own;
    if ((arrived & mask) == mask) {
      arrived &= ~mask;
      for (unsigned left = mask; left != 0; left &= left - 1) {
        Thread& member = threads_[first + std::countr_zero(left)];
        if (member.mask != mask) abort(kLaunchFailed, "threads shuffle with different masks");
        member.taken = threads_[first + member.source].given;
        ready_.push_back(first + std::countr_zero(left));
      }
    }
    suspend();
    return thread.taken;
  }

  [[noreturn]] void abort(int status, const std::string& reason) {
    fault_ = Refusal{status, fmt::format("{}, in thread {} of block {}", reason, current_, blockIdx.x)};
    _longjmp(scheduler_, 1);
  }

 private:
  void enter(int thread) {
    current_ = thread;
    threadIdx = threads_[thread].position;
    watch_thread(thread);
  }

  [[gnu::noinline]] void suspend() {
    if (_setjmp(threads_[current_].resume) == 0) _longjmp(scheduler_, 1);
  }

  void start_fiber() {
    if (!idle_.empty()) {
      Fiber* const fiber = idle_.back();
      idle_.pop_back();
      _longjmp(fiber->start, 1);
    }
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = stacks_ + fibers_made_ * kStackBytes, .ss_flags = 0, .ss_size = kStackBytes};
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
  }

  static void fiber_main();

  /// A fiber takes thread after thread until one has to wait, so a kernel with no barrier needs only one.
  [[noreturn]] void run_threads(Fiber& fiber) {
    _setjmp(fiber.start);
    while (ready_.empty() && started_ < count_) {
      enter(backwards_ ? count_ - 1 - started_ : started_);
      ++started_;
      entry_->call(parameters_);
      ++finished_;
    }
    idle_.push_back(&fiber);
    _longjmp(scheduler_, 1);
  }

  char* const stacks_ = static_cast<char*>(mmap(nullptr, kMaxThreads* kStackBytes, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::array<Fiber, kMaxThreads> fibers_{};
  int fibers_made_ = 0;
  std::vector<Fiber*> idle_;
  std::jmp_buf scheduler_{};

  const Entry* entry_ = nullptr;
  void* const* parameters_ = nullptr;
  bool backwards_ = false;
  std::optional<Refusal> fault_;

  std::array<Thread, kMaxThreads> threads_{};
  int count_ = 0;
  int started_ = 0;
  int finished_ = 0;
  int current_ = 0;
  std::vector<int> ready_;
  std::vector<int> at_barrier_;
  int barrier_line_ = 0;
  std::array<unsigned, kMaxThreads / kWarp> at_shuffle_{};
};

Scheduler& scheduler = *new Scheduler;

void Scheduler::fiber_main() { scheduler.run_threads(scheduler.fibers_[scheduler.fibers_made_++]); }

/// A kernel has no business with any other, even one that lies next to these.
std::vector<Allocation> reachable_from(const std::vector<std::uint64_t>& parameters, int device) {
  std::vector<Allocation> reachable;
  for (const std::uint64_t word : parameters) {
    const Allocation* const allocation = machine().find(word, 1);
    if (allocation != nullptr && (allocation->device == device || allocation->device == kPinned)) {
      reachable.push_back(*allocation);
    }
  }
  return reachable;
}

}  // namespace

void run_kernel(Function& function, int device, Dimensions grid, Dimensions block, unsigned shared_bytes,
                std::vector<std::uint64_t> parameters) {
  require(!function.module->unloaded, kLaunchFailed, "a module was unloaded before its kernel ran");
  std::vector<void*> pointers;
  pointers.reserve(parameters.size());
  for (std::uint64_t& word : parameters) pointers.push_back(&word);
  static bool backwards = false;
  backwards = !backwards;
  gridDim = grid;
  blockDim = block;
  scheduler.begin_kernel(pointers.data(), backwards);
  const Entry* watched = nullptr;
  try {
    for (std::uint64_t done = 0; done < grid.count(); ++done) {
      if (function.accesses > kBusyAccesses && !function.module->optimized) optimize(*function.module);
      if (watched != function.entry)
        watch_kernel(*function.entry, reachable_from(parameters, device), scheduler.stacks(), shared_bytes);
      watched = function.entry;
      blockIdx = position_in(grid, backwards ? grid.count() - 1 - done : done);
      scheduler.run_block(*function.entry);
      function.accesses += take_access_count();
    }
  } catch (Refusal& fault) {
    fault.reason += fmt::format(", of {} in {}.cu", function.name, function.module->key);
    throw;
  }
}

void abort_kernel(int status, const std::string& reason) { scheduler.abort(status, reason); }

bool is_thread_position(const char* at) {
  return std::ranges::any_of(
      std::array{&threadIdx, &blockIdx, &blockDim, &gridDim}, [&](const Dimensions* position) {
        return static_cast<std::size_t>(at - reinterpret_cast<const char*>(position)) < sizeof(Dimensions);
      });
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __syncthreads(int line) { scheduler.barrier(line); }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

extern "C" unsigned long long simulator_exchange(unsigned mask, unsigned long long bits, int source) {
  return scheduler.exchange(mask, bits, source);
}

}  // namespace simulator
