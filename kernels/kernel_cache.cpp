#include "kernels/kernel_cache.h"

#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include <malloc.h>

#include "kernels/disk_cache.h"
#include "kernels/tuning.h"
#include "runtime/address_space.h"
#include "runtime/buffer_pool.h"
#include "runtime/counters.h"
#include "runtime/fork.h"
#include "runtime/log.h"
#include "runtime/own_threads.h"
#include "tarry/error.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

constinit thread_local ModuleSource furthest_source = ModuleSource::Memory;

struct Entry {
  std::mutex building;
  std::shared_ptr<const Module> module;
};

/// An LRU cache. Its lock is not held during a compile: each entry has one of its own.
class MemoryCache {
 public:
  MemoryCache() { hold_across_fork(mutex_, LockRank::Leaf); }

  std::shared_ptr<Entry> entry(const Compiler& compiler, const Digest& digest) {
    std::shared_ptr<Entry> evicted;  // Unloaded after the lock is gone.
    const std::lock_guard lock(mutex_);
    const Key key{&compiler, digest};
    if (const auto known = places_.find(key); known != places_.end()) {
      recent_.splice(recent_.begin(), recent_, known->second);
      return recent_.front().second;
    }
    if (recent_.size() == kMostLoadedModules) {
      evicted = std::move(recent_.back().second);
      places_.erase(recent_.back().first);
      recent_.pop_back();
    }
    recent_.emplace_front(key, std::make_shared<Entry>());
    places_[key] = recent_.begin();
    return recent_.front().second;
  }

 private:
  using Key = std::pair<const Compiler*, Digest>;
  using Recent = std::list<std::pair<Key, std::shared_ptr<Entry>>>;

  std::mutex mutex_;
  Recent recent_;
  std::map<Key, Recent::iterator> places_;
};

/// False if glibc found no address space for this thread's arena. It then maps a whole page for each
/// allocation, and a compiler would soon run out.
bool has_heap() {
  const std::unique_ptr<void, decltype(&std::free)> trial(std::malloc(1), std::free);
  return trial && malloc_usable_size(trial.get()) < 1024;
}

/// Throws a memory error now, where LLVM or NVRTC would end the process later.
void require_headroom() {
  while (!has_heap() || !can_map(kCompileHeadroom)) {
    if (!make_room())
      throw Error(ErrorKind::Memory,
                  fmt::format("a new kernel needs {} bytes of memory to spare", kCompileHeadroom));
  }
}

/// Where memory is short, compiles take turns, or each would count on the same headroom.
std::string compile_with_headroom(const Compiler& compiler, const std::string& source) {
  static std::mutex turn;
  std::unique_lock lock(turn, std::defer_lock);
  if (!has_room_to_compile_in_parallel()) lock.lock();
  std::string binary;
  on_deep_stack([&] {
    require_headroom();
    binary = compiler.compile(source);
  });
  return binary;
}

std::shared_ptr<const Module> build(const Compiler& compiler, const std::string& source,
                                    const Digest& digest) {
  require_headroom();
  if (const auto binary = read_cached(digest)) {
    count(&Stats::kernels_loaded);
    furthest_source = std::max(furthest_source, ModuleSource::Disk);
    log(LogLevel::Debug, "loaded a kernel of {} bytes from the cache", binary->size());
    return compiler.load(*binary);
  }
  if (!compile_allowed()) {
    throw Error(ErrorKind::Compile,
                fmt::format("it needs a kernel that is not in the cache '{}', and compiling is not allowed",
                            cache_dir()));
  }
  const std::int64_t start = now();
  const std::string binary = compile_with_headroom(compiler, source);
  auto module = compiler.load(binary);
  count(&Stats::kernels_compiled);
  furthest_source = ModuleSource::Compiler;
  const std::int64_t nanoseconds = now() - start;
  count(&Stats::compile_nanoseconds, nanoseconds);
  log(LogLevel::Info, "compiled a kernel of {} bytes in {} us", binary.size(), nanoseconds / 1000);
  if (!cache_read_only()) write_cached(digest, binary);
  return module;
}

}  // namespace

std::shared_ptr<const Module> cached_module(const Compiler& compiler, const std::string& source) {
  static MemoryCache cache;
  const Digest digest = digest_of(compiler.identity() + '\n' + source);
  const auto entry = cache.entry(compiler, digest);
  const std::lock_guard lock(entry->building);
  if (!entry->module) entry->module = build(compiler, source, digest);
  return entry->module;
}

ModuleSource take_module_source() { return std::exchange(furthest_source, ModuleSource::Memory); }

}  // namespace tarry
