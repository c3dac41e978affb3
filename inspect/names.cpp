#include "inspect/names.h"

#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>

#include "runtime/fork.h"
#include "streams/thread_state.h"
#include "tarry/explain.h"

namespace tarry::inspect {
namespace {

/// A program may name a scope for every request. Past this many bytes of names, new scopes go unnamed.
constexpr std::size_t kMostScopeBytes = 32 << 20;
constexpr std::size_t kEntryBytes = 96;

struct Table {
  Table() {
    hold_across_fork(mutex, LockRank::Leaf);
    add("");
  }

  std::uint32_t add(std::string_view text) {
    if (const auto known = ids.find(text); known != ids.end()) return known->second;
    bytes += text.size() + kEntryBytes;
    const auto id = static_cast<std::uint32_t>(texts.size());
    return ids[texts.emplace_back(text)] = id;
  }

  std::mutex mutex;
  std::deque<std::string> texts;
  std::unordered_map<std::string_view, std::uint32_t> ids;
  std::size_t bytes = 0;
};

Table& table() {
  static Table names;
  return names;
}

std::uint32_t inner_scope(std::uint32_t outer, std::string_view name) {
  const std::lock_guard lock(table().mutex);
  std::string path = table().texts[outer];
  path.append(outer == 0 ? "" : "/").append(name);
  return table().bytes < kMostScopeBytes || table().ids.contains(path) ? table().add(path) : outer;
}

}  // namespace

const char* intern(std::string_view text) { return scope_path(scope_id(text)).data(); }

std::uint32_t scope_id(std::string_view path) {
  const std::lock_guard lock(table().mutex);
  return table().add(path);
}

std::string_view scope_path(std::uint32_t id) {
  const std::lock_guard lock(table().mutex);
  return table().texts[id];
}

CallSite lasting(const CallSite& site) {
  CallSite copy = site;
  copy.file = intern(site.file != nullptr ? site.file : "");
  copy.op = intern(site.op != nullptr ? site.op : "");
  return copy;
}

Graph lasting(Graph graph) {
  for (GraphOp& op : graph.ops) op.site = lasting(op.site);
  return graph;
}

}  // namespace tarry::inspect

namespace tarry {

NameScope::NameScope(std::string_view name) : outer_(this_thread().scope) {
  this_thread().scope = inspect::inner_scope(outer_, name);
}

NameScope::~NameScope() { this_thread().scope = outer_; }

}  // namespace tarry
