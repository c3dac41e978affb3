#include "inspect/trace_format.h"

namespace tarry::inspect {

std::string trace_opening() { return fmt::format(R"({{"format":"{}",)", kTraceFormat); }

}  // namespace tarry::inspect
