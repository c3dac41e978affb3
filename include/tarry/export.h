#pragma once

/// Marks the few symbols that libtarry exports. Everything else, LLVM included, is hidden.
#define TARRY_API __attribute__((visibility("default")))
