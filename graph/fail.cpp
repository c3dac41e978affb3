#include "graph/fail.h"

#include "tarry/callers.h"

namespace tarry {

Error error_at(const CallSite& site, ErrorKind kind, std::string_view problem) {
  const char* const op = site.op != nullptr ? site.op : "tarry";
  if (site.line == 0) return {kind, fmt::format("{}: {}", op, problem)};
  return {kind, fmt::format("{}: {} (at {})", op, problem, to_string(site))};
}

void internal_error(std::string_view problem, CallSite site) {
  throw error_at(site.named("internal error in Tarry"), ErrorKind::Internal, problem);
}

}  // namespace tarry
