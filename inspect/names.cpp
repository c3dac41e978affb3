#include "inspect/names.h"

#include <list>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <unordered_map>

#include "graph/callers.h"
#include "runtime/fork.h"
#include "streams/recording.h"
#include "streams/thread_state.h"
#include "tarry/explain.h"

namespace tarry::inspect {
namespace {

/// A program may name a scope for every request, so the paths that were used longest ago are forgotten. An id
/// is not given out again, so an op that outlives its scope's path has none, and never a wrong one.
class ScopeTable {
 public:
  ScopeTable() { hold_across_fork(mutex_, LockRank::Leaf); }

  /// Most ops are computed soon after their scope ends. Those of a report or a captured function last.
  enum class Life : bool { Short, Long };

  /// The scope is remembered at least until it is closed.
  std::uint32_t open(std::uint32_t outer, std::string_view name, Life life) {
    const std::lock_guard lock(mutex_);
    const Entry scope =
        find_or_add(outer == 0 ? std::string(name) : by_id_.at(outer)->path + "/" + std::string(name));
    ++scope->open;
    return touch(scope, life);
  }

  void close(std::uint32_t id) noexcept {
    const std::lock_guard lock(mutex_);
    if (const auto known = by_id_.find(id); known != by_id_.end()) --known->second->open;
  }

  std::uint32_t keep(std::string_view path) {
    const std::lock_guard lock(mutex_);
    return touch(find_or_add(path), Life::Long);
  }

  void keep(std::uint32_t id) {
    const std::lock_guard lock(mutex_);
    if (const auto known = by_id_.find(id); known != by_id_.end()) touch(known->second, Life::Long);
  }

  std::string path(std::uint32_t id) {
    const std::lock_guard lock(mutex_);
    const auto known = by_id_.find(id);
    return known != by_id_.end() ? known->second->path : "";
  }

 private:
  struct Scope {
    std::size_t bytes() const { return path.size() + 192; }  // With its nodes in the list and the maps.

    std::string path;
    std::uint32_t id;
    int open = 0;
    Life life = Life::Short;
  };
  using Entry = std::list<Scope>::iterator;

  struct Generation {
    std::size_t most_bytes;
    std::size_t bytes = 0;
    std::list<Scope> scopes{};  ///< The last used first.
  };
  Generation& generation(Life life) { return life == Life::Short ? short_lived_ : long_lived_; }

  Entry find_or_add(std::string_view path) {
    if (const auto known = by_path_.find(path); known != by_path_.end()) return known->second;
    do ++last_id_;
    while (last_id_ == 0 || by_id_.contains(last_id_));
    short_lived_.scopes.push_front({std::string(path), last_id_});
    const auto scope = short_lived_.scopes.begin();
    short_lived_.bytes += scope->bytes();
    return by_path_[scope->path] = by_id_[scope->id] = scope;
  }

  std::uint32_t touch(Entry scope, Life life) {
    Generation& from = generation(scope->life);
    Generation& to = generation(scope->life = std::max(scope->life, life));
    from.bytes -= scope->bytes();
    to.bytes += scope->bytes();
    to.scopes.splice(to.scopes.begin(), from.scopes, scope);
    for (auto old = std::prev(to.scopes.end()); to.bytes > to.most_bytes && old != scope;) {
      const Entry forgotten = old--;
      if (forgotten->open > 0) continue;
      to.bytes -= forgotten->bytes();
      by_path_.erase(forgotten->path);
      by_id_.erase(forgotten->id);
      to.scopes.erase(forgotten);
    }
    return scope->id;
  }

  std::mutex mutex_;
  Generation short_lived_{4 << 20};  // Enough for a scope round each op of a full queue.
  Generation long_lived_{32 << 20};
  std::unordered_map<std::uint32_t, Entry> by_id_;
  std::unordered_map<std::string_view, Entry> by_path_;
  std::uint32_t last_id_ = 0;
};

ScopeTable& scopes() {
  static ScopeTable table;
  return table;
}

struct InternedNames {
  InternedNames() { hold_across_fork(mutex, LockRank::Leaf); }

  std::mutex mutex;
  std::set<std::string, std::less<>> texts;
  /// By a file's name and its caller's file and line, the copy of that name which has that caller.
  std::map<std::tuple<std::string_view, const char*, std::uint32_t>, const char*> with_callers;
};

InternedNames& interned_names() {
  static InternedNames names;
  return names;
}

/// A name that has a caller is interned already, together with that caller.
const char* lasting_file(const CallSite& site) {
  return caller_of(site) != nullptr ? site.file : intern(site.file != nullptr ? site.file : "");
}

/// Null if there is no room for a new chain.
const char* intern_with_caller(std::string_view file, const CallSite& caller) {
  InternedNames& names = interned_names();
  const std::lock_guard lock(names.mutex);
  const auto known = names.with_callers.find({file, caller.file, caller.line});
  if (known != names.with_callers.end()) return known->second;
  const char* const copy = store_with_caller(file, caller);
  if (copy != nullptr) names.with_callers[{copy, caller.file, caller.line}] = copy;
  return copy;
}

}  // namespace

const char* intern(std::string_view text) {
  InternedNames& names = interned_names();
  const std::lock_guard lock(names.mutex);
  const auto known = names.texts.find(text);
  return (known != names.texts.end() ? known : names.texts.emplace(text).first)->c_str();
}

std::uint32_t scope_id(std::string_view path) { return path.empty() ? 0 : scopes().keep(path); }

std::string scope_path(std::uint32_t id) { return scopes().path(id); }

std::vector<CallSite> callers_of(const CallSite& site) {
  std::vector<CallSite> callers;
  for (const CallSite* caller = caller_of(site); caller != nullptr; caller = caller_of(*caller))
    callers.push_back(*caller);
  return callers;
}

CallSite lasting(const CallSite& site) {
  if (site.scope != 0) scopes().keep(site.scope);
  CallSite copy = site;
  copy.file = lasting_file(site);
  copy.op = intern(site.op != nullptr ? site.op : "");
  return copy;
}

Graph lasting(Graph graph) {
  for (GraphOp& op : graph.ops) op.site = lasting(op.site);
  return graph;
}

}  // namespace tarry::inspect

namespace tarry {

CallSite called_from(const CallSite& site, const CallSite& caller) {
  if (site.file == nullptr || caller.line == 0) return site;
  CallSite chain = site;
  chain.file = inspect::intern_with_caller(site.file, CallSite(inspect::lasting_file(caller), caller.line));
  return chain.file != nullptr ? chain : site;
}

NameScope::NameScope(std::string_view name) : outer_(this_thread().scope) {
  using Life = inspect::ScopeTable::Life;
  if (outer_ == 0 && name.empty()) return;
  this_thread().scope =
      inspect::scopes().open(outer_, name, Recording::in_progress() != 0 ? Life::Long : Life::Short);
}

NameScope::~NameScope() { inspect::scopes().close(std::exchange(this_thread().scope, outer_)); }

}  // namespace tarry
