#pragma once

#include <map>
#include <string>
#include <string_view>

#include "inspect/history.h"
#include "inspect/lines.h"
#include "io/file.h"

// A trace is JSON Lines: a header, then records that refer to earlier ones by their number within their kind.
// docs/inspecting.md lists the fields. Every later release must open every version.

namespace tarry::inspect {

inline constexpr std::string_view kTraceFormat = "tarry-trace";
inline constexpr int kTraceVersion = 2;

/// How every trace starts.
std::string trace_opening();

class TraceEncoder {
 public:
  explicit TraceEncoder(std::shared_ptr<const Lines> lines) : lines_(std::move(lines)) {}

  /// The first line, for the records so far. Its length never changes, so it can be written over.
  std::string header(bool is_full) const;
  /// The lines for a run, after those for whatever it is the first to need. `analysis` is its graph.
  std::string records(const Run& run, const Analysis& analysis);

 private:
  int site_number(const CallSite& site);
  int source_number(const Source& source);
  int graph_number(int index, const Analysis& analysis);
  void append(const std::string& record);

  std::shared_ptr<const Lines> lines_;
  std::string pending_;
  std::int64_t count_ = 0;
  std::map<std::tuple<const char*, std::uint32_t, const char*, std::uint32_t>, int> sites_;
  std::map<Source, int> sources_;
  std::map<int, int> graphs_;
};

/// Trusts nothing in `text`. Errors name `file` and the cause.
History decode_trace(std::string_view text, const FileUse& file);

}  // namespace tarry::inspect
