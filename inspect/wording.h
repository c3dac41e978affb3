#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/analysis.h"

// How every report words ops, places and quantities. Sites must be lasting. What comes back is printable.

namespace tarry::inspect {

/// A user's text with control characters and broken UTF-8 escaped, so that it cannot act on a terminal.
std::string printable(std::string_view text);

/// The same for each line of a text, after `indent`.
std::string printable_lines(std::string_view text, std::string_view indent = "");

/// "1 kernel", "2 kernels".
std::string counted(std::int64_t count, std::string_view noun);
/// Three digits and a decimal prefix: "1.25 MB".
std::string quantity(double amount, std::string_view unit);
std::string duration(double nanoseconds);
/// In billions a second.
std::string rate(double amount, double seconds);

/// Relative to the working folder if it is inside. It is as the user wrote it, and so not printable.
std::string file_of(const CallSite& site);
/// As JSON gives it, which is -1 for a named place.
int line_number(const CallSite& site);
/// "model.py:12", or with callers "layers.py:12 < model.py:40", or a place's name. Empty if it has neither.
std::string place_of(const CallSite& site);
/// "layer 3/attention".
std::string scope_of(const CallSite& site);
/// "*/attention", for scopes that differ in their first part. Empty if they differ in depth.
std::string common_scope(std::string_view first, std::string_view second);
/// "softmax at model.py:12 in layer 3/attention", or as much of it as is known.
std::string call_of(const CallSite& site);

std::string_view name_of(OpKind kind);
/// "exp", "reduce add", "view".
std::string primitive_of(const GraphOp& op);
/// "float32[2, 3]".
std::string type_of(const GraphOp& op);
std::string number_text(std::uint64_t bits, DType dtype);
/// "multiply(%3, 0.5)", with constants in place.
std::string expression_of(const Graph& graph, OpId id);
/// "%4 (softmax at model.py:12)".
std::string mention(const Graph& graph, OpId id);

/// The calls that a kernel's ops came from: "matmul, add, gelu".
std::string title_of(const Graph& graph, const KernelFacts& kernel);
/// "stream 0 on cpu: 14 ops in 2 kernels, 1.2 MB moved, 3.4 Mop".
std::string summary_of(const Analysis& analysis);
/// "1.2 MB, 3.4 Mop", and the time if it was run.
std::string figures_of(const Analysis& analysis, const KernelFacts& kernel);
/// "%5 goes through memory to kernel 1 (2.4 MB): ...".
std::string sentence_of(const Analysis& analysis, const BoundaryFacts& boundary);
/// "kernels 14 to 145: kernels 2 to 13 again, 11 times".
std::string sentence_of(const Repeat& repeat);

using Table = std::vector<std::vector<std::string>>;
/// Lines of cells, in aligned columns. `alignments` has '<' or '>' for each column.
std::string table(const Table& rows, std::string_view alignments, std::string_view indent = "");

}  // namespace tarry::inspect
