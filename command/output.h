#pragma once

#include <string>

#include "arguments.h"

namespace tarry::command {

/// Writes to standard output, or throws. Returns the status of success.
int print(const std::string& text);

/// Fails if the output is the file that the command reads.
void refuse_to_replace_file(const Arguments& arguments);

/// A name from a model, as it is if it is plain, and else in quotes with escapes.
std::string shown(const std::string& name);

}  // namespace tarry::command
