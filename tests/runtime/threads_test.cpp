#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <latch>
#include <thread>

#include <sched.h>

#include "runtime/cpu_allowance.h"
#include "runtime/environment.h"
#include "runtime/fork.h"
#include "runtime/thread_pool.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

bool runs_each_task_once(int count, int thread_limit) {
  std::vector<int> runs(count);
  std::vector<std::atomic<bool>> busy(thread_limit);
  std::atomic<bool> shared = false;
  parallel_for(count, thread_limit, [&](std::int64_t task, int thread) {
    if (busy.at(thread).exchange(true)) shared = true;
    ++runs[task];
    busy[thread] = false;
  });
  return !shared && std::ranges::count(runs, 1) == count;
}

TEST_CASE("each task runs once, under a thread number of its own") {
  for (const int threads : {1, 2, 3, 8}) {
    for (const int count : {0, 1, 2, 7, 1000}) CHECK(runs_each_task_once(count, threads));
  }
}

TEST_CASE("tasks run side by side, also after the workers have slept") {
  for (int round = 0; round < 3; ++round) {
    std::latch all_started(3);
    std::array<std::thread::id, 3> ids;
    parallel_for(3, 3, [&](std::int64_t task, int /*thread*/) {
      ids[task] = std::this_thread::get_id();
      all_started.arrive_and_wait();
    });
    CHECK(std::ranges::count(ids, std::this_thread::get_id()) == 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST_CASE("callers share the workers, and a task may start tasks") {
  std::atomic<int> wrong = 0;
  parallel_for(4, 3, [&](std::int64_t /*task*/, int /*thread*/) {
    for (int round = 0; round < 300; ++round) wrong += runs_each_task_once(20, 6) ? 0 : 1;
  });
  CHECK(wrong == 0);
}

TEST_CASE("a fork-safe mutex excludes other threads, and is unlocked in a forked child") {
  ForkSafeMutex mutex;
  int count = 0;
  const auto add = [&] {
    for (int step = 0; step < 10000; ++step) {
      const std::lock_guard lock(mutex);
      ++count;
    }
  };
  std::thread other(add);
  add();
  other.join();
  CHECK(count == 20000);

  const std::lock_guard lock(mutex);
  CHECK(!mutex.try_lock());
  CHECK(Child([&] { return mutex.try_lock() && !mutex.try_lock() ? "taken once" : "wrong"; }).wait() ==
        "taken once");
}

TEST_CASE("a forked child gets workers of its own") {
  REQUIRE(runs_each_task_once(100, 4));
  CHECK(Child([] { return runs_each_task_once(100, 4) ? "right" : "wrong"; }).wait() == "right");
}

TEST_CASE("the CPU quota is the least on the way up the control groups") {
  const TemporaryFolder root;
  CHECK_FALSE(cpu_quota(root.path()));

  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/pods/one\n");
    root.write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
    CHECK_FALSE(cpu_quota(root.path()));
    root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
    CHECK(cpu_quota(root.path()).value_or(0) == 3);
    root.write("sys/fs/cgroup/pods/one/cpu.max", "1000 100000\n");
    CHECK(cpu_quota(root.path()).value_or(0) == 1);
  }
  SECTION("version 1, in a container that sees its own group as the root") {
    root.write("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    CHECK_FALSE(cpu_quota(root.path()));
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
    CHECK(cpu_quota(root.path()).value_or(0) == 4);
  }
}

TEST_CASE("the allowance follows the affinity") {
  const Child pinned([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    return std::to_string(cpu_allowance());
  });
  CHECK(pinned.wait() == "1");
}

TEST_CASE("a bad setting is an error that names it") {
  check_error([] { set_threads(0); }, ErrorKind::Value, "set_threads");
  check_error([] { set_queue_limits({.ops = 0}); }, ErrorKind::Value, "set_queue_limits");
  for (const char* text : {"many", "9", "-1", "2x"}) {
    setenv("TARRY_EXAMPLE", text, 1);
    check_error([] { environment_integer("TARRY_EXAMPLE", 1, 8); }, ErrorKind::Value, "TARRY_EXAMPLE");
    check_error([] { environment_flag("TARRY_EXAMPLE"); }, ErrorKind::Value, text);
  }
  setenv("TARRY_EXAMPLE", "OFF", 1);
  CHECK_FALSE(environment_flag("TARRY_EXAMPLE").value_or(true));
}

}  // namespace
}  // namespace tarry::testing
