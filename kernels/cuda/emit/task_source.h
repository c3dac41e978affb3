#pragma once

#include "kernels/cuda/emit/expression_printer.h"
#include "kernels/cuda/emit/item_text.h"
#include "kernels/cuda/emit/mapping.h"

namespace tarry::cuda {

/// The start of a loop kernel, where a thread finds its place: the counters of the parallel axes, its items
/// `at` if the vector loop is parallel, and its teams `row` and `column`.
void open_task(ItemText& out, const Mapping& mapping, const ExpressionPrinter& printer);
void close_task(ItemText& out, const Mapping& mapping);

}  // namespace tarry::cuda
