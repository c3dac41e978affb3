#pragma once

#include "arguments.h"

// What each command does. It returns the exit status.

namespace tarry::command {

// These take a model.
int run_model(const Arguments& arguments);
int bench_model(const Arguments& arguments);

// This takes a trace.
int bench_trace(const Arguments& arguments);

// These take either.
int show(const Arguments& arguments);
int slowest(const Arguments& arguments);
int why_split(const Arguments& arguments);
int why_compiled(const Arguments& arguments);
int report(const Arguments& arguments);
int timeline(const Arguments& arguments);

/// Whether the file is a model, and not a trace. Fails if a trace is given a model's options.
bool is_model(const Arguments& arguments);

}  // namespace tarry::command
