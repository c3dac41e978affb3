#include "runtime/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include <pthread.h>
#include <sched.h>

#include "runtime/address_space.h"
#include "runtime/counters.h"
#include "runtime/cpu_allowance.h"
#include "runtime/float_mode.h"
#include "runtime/fork.h"
#include "runtime/own_threads.h"

namespace tarry {
namespace {

/// Longer than the gaps between the kernels of a busy program, and too short to notice in an idle one.
constexpr std::int64_t kSpinNanoseconds = 300'000;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Polls for a while, and tells whether `done` came true. It yields now and then, in case the thread that
/// it waits for needs this core.
bool spin_until(auto done) {
  for (std::int64_t start = 0;; std::this_thread::yield()) {
    for (int poll = 0; poll < 256; ++poll) {
      if (done()) return true;
      relax();
    }
    if (start == 0) start = now();
    if (now() - start > kSpinNanoseconds) return false;
  }
}

/// The system may wake a worker on its caller's core, and then leave the two to take turns there.
void leave_core(int taken) {
  cpu_set_t allowed;
  if (taken < 0 || sched_getcpu() != taken || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(taken, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

struct Job {
  /// The tasks that one thread starts on. Whoever is done with their own takes from the others'.
  struct alignas(64) Run {
    std::int64_t first;
    std::int64_t next;
    std::int64_t end;
  };

  void work(int thread) {
    for (int turn = 0; turn < threads; ++turn) {
      Run& run = runs[(thread + turn) % threads];
      const std::atomic_ref next(run.next);
      while (next.load(std::memory_order_relaxed) < run.end) {
        const std::int64_t task = next.fetch_add(1, std::memory_order_relaxed);
        if (task < run.end) function(context, backwards ? run.first + run.end - 1 - task : task, thread);
      }
    }
  }

  TaskFunction function;
  const void* context;
  int threads;
  bool backwards;
  Run* runs;
};

/// A thread with a mailbox for one job. The caller that claims it also frees it.
class alignas(64) Worker {
 public:
  bool claim() { return advance(State::Idle, State::Claimed); }

  void post(Job& job, int thread) {
    job_ = &job;
    thread_ = thread;
    callers_core_.store(sched_getcpu(), std::memory_order_relaxed);
    set(State::Posted);
  }

  /// Takes the job back if the worker has not begun it, and else waits for the worker to finish.
  void release() {
    if (advance(State::Posted, State::Idle)) return;
    wait_for(State::Done);
    state_.store(State::Idle, std::memory_order_release);
  }

  [[noreturn]] void serve() {
    for (;;) {
      wait_for(State::Posted);
      leave_core(callers_core_.load(std::memory_order_relaxed));
      if (!advance(State::Posted, State::Working)) continue;
      job_->work(thread_);
      set(State::Done);
    }
  }

  void reset() {
    state_ = State::Idle;
    sleepers_ = 0;
  }

 private:
  enum class State : std::uint32_t { Idle, Claimed, Posted, Working, Done };

  bool advance(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void set(State state) {
    state_ = state;
    if (sleepers_ > 0) state_.notify_all();
  }

  void wait_for(State wanted) {
    while (!spin_until([&] { return state_.load(std::memory_order_acquire) == wanted; })) {
      ++sleepers_;
      if (const State seen = state_; seen != wanted) state_.wait(seen);
      --sleepers_;
    }
  }

  std::atomic<State> state_ = State::Idle;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> callers_core_ = 0;
  Job* job_ = nullptr;
  int thread_ = 0;
};

class Workers {
 public:
  /// Starts workers up to `wanted`, and tells how many of those there are. The system may refuse some.
  int start(int wanted) {
    if (generation_ == fork_generation() && started_ >= wanted) return wanted;
    const std::lock_guard lock(mutex_);
    if (generation_ != fork_generation()) {
      started_ = 0;
      generation_ = fork_generation();
    }
    while (started_ < wanted && spawn(workers_[started_])) ++started_;
    return std::min<int>(wanted, started_);
  }

  Worker& operator[](int index) { return workers_[index]; }

 private:
  static bool spawn(Worker& worker) {
    worker.reset();
    const auto cpus = allowed_cpus();
    const auto serve = [](void* self) -> void* { static_cast<Worker*>(self)->serve(); };
    const auto thread = start_own_thread(serve, &worker);
    if (!thread) return false;
    if (cpus) pthread_setaffinity_np(*thread, sizeof(*cpus), &*cpus);
    pthread_setname_np(*thread, "tarry");
    pthread_detach(*thread);
    return true;
  }

  std::mutex mutex_;
  std::atomic<int> started_ = 0;
  std::atomic<int> generation_ = 0;
  std::array<Worker, kMaxThreads - 1> workers_;
};

constinit Workers workers;

}  // namespace

void parallel_for_or_throw(std::int64_t count, const std::function<void(std::int64_t task)>& body) {
  std::vector<std::exception_ptr> errors(count);
  const auto attempt = [&](std::int64_t task, int /*thread*/) {
    try {
      body(task);
    } catch (...) {
      errors[task] = std::current_exception();
    }
  };
  on_deep_stack([&] {
    const DefaultFloatMode mode;
    parallel_for(count, count > 1 && has_room_to_compile_in_parallel() ? threads() : 1, attempt);
  });
  for (const auto& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void run_tasks(std::int64_t count, int thread_limit, TaskOrder order, TaskFunction function,
               const void* context) {
  if (count == 0) return;
  std::array<Worker*, kMaxThreads> helpers;
  Job job;
  job.function = function;
  job.context = context;
  job.threads = 1;
  // Room for every thread's run would be a quarter of a small stack.
  std::array<Job::Run, 32> few_runs;
  std::vector<Job::Run> many_runs(thread_limit > std::ssize(few_runs) ? thread_limit : 0);
  job.runs = many_runs.empty() ? few_runs.data() : many_runs.data();
  thread_local bool went_backwards = false;
  job.backwards = went_backwards = order == TaskOrder::ToAndFro && !went_backwards;
  const int available = workers.start(thread_limit - 1);
  for (int index = 0; index < available && job.threads < count; ++index) {
    if (workers[index].claim()) helpers[job.threads++] = &workers[index];
  }
  for (int thread = 0; thread < job.threads; ++thread) {
    const std::int64_t first = count * thread / job.threads;
    job.runs[thread] = {first, first, count * (thread + 1) / job.threads};
  }
  for (int thread = 1; thread < job.threads; ++thread) helpers[thread]->post(job, thread);
  job.work(0);
  for (int thread = 1; thread < job.threads; ++thread) helpers[thread]->release();
}

}  // namespace tarry
