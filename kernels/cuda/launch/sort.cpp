// Launches the kernels of device/sort.cuh: one to sort short runs, and then one for each level of merges.

#include "kernels/cuda/launch/sort.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "graph/dtype_traits.h"
#include "kernels/cuda/device/library.h"
#include "kernels/cuda/emit/arithmetic.h"
#include "kernels/cuda/emit/expression_printer.h"
#include "kernels/cuda/launch/compiler.h"
#include "kernels/cuda/launch/launch_config.h"
#include "kernels/cuda/tuning.h"
#include "runtime/cuda/executor.h"
#include "runtime/cuda/per_device.h"

namespace tarry::cuda {
namespace {

constexpr std::int64_t kThreads = 256;  ///< As the kernels' launch bounds have it.

/// For keys of one width.
struct SortKernels {
  SortKernels(const Gpu& gpu, DType key)
      : module(module_for(
            gpu, link_with_library(fmt::format("{}using Key = {};\nconstexpr int kSlots = {};\n",
                                               index_types(IndexWidth::Wide), type_name(key), kSortSlots),
                                   sort_kernels()))) {}

  std::shared_ptr<const DeviceModule> module;
  FunctionHandle sort_runs = module->function("sort_runs");
  FunctionHandle merge_runs = module->function("merge_runs");
};

/// Each row's sorted runs, of `span` elements each and cut short after `kept`.
struct Runs {
  std::int64_t span;
  std::int64_t in_row;
  std::int64_t kept;
  std::int64_t entries;
  BufferRef keys;
  BufferRef places;  ///< None once each row is one run, whose places are the result.
};

std::int64_t word(const std::byte* address) { return std::bit_cast<std::int64_t>(address); }

}  // namespace

void sort_on_device(Executor& executor, const DenseTensor& rows, const DenseTensor& order, bool descending) {
  StreamExecutor& stream = StreamExecutor::of(executor);
  const DType dtype = rows.dtype;
  const DType key = bits_dtype(dtype);
  const auto& kernels = per_device<SortKernels>(std::pair(stream.device().index, key), stream.gpu(), key);
  const std::int64_t length = rows.shape.back();
  const auto make_runs = [&](std::int64_t span) {
    Runs runs{span, divide_up(length, span), std::min(order.shape.back(), span)};
    runs.entries = rows.shape.elements() / length * runs.in_row * runs.kept;
    runs.keys = executor.allocate(runs.entries * size_of(key));
    if (runs.in_row > 1) runs.places = executor.allocate(runs.entries * size_of(DType::Int64));
    return runs;
  };
  const auto places_of = [&](const Runs& runs) { return word(runs.places ? runs.places->data : order.data); };

  Runs runs = make_runs(std::min<std::int64_t>(kSortSlots, std::bit_ceil<std::uint64_t>(length)));
  const std::int64_t count = runs.entries / runs.kept;
  const std::uint64_t infinity = is_float(dtype) ? highest(dtype).bits_as(dtype) : 0;
  const std::uint64_t flip =
      (is_signed(dtype) ? lowest(dtype).bits_as(dtype) : 0) ^ (descending ? all_bits(dtype) : 0);
  stream.launch(
      {kernels.sort_runs,
       {{divide_up(count * runs.span, kSortSlots)}, {std::min(kThreads, count * runs.span)}},
       {word(rows.data), word(runs.keys->data), places_of(runs), length, count, runs.in_row, runs.kept,
        runs.span, static_cast<std::int64_t>(infinity), static_cast<std::int64_t>(flip)}});
  while (runs.in_row > 1) {
    Runs merged = make_runs(2 * runs.span);
    stream.launch({kernels.merge_runs,
                   {{divide_up(runs.entries, kThreads)}, {kThreads}},
                   {word(runs.keys->data), places_of(runs), word(merged.keys->data), places_of(merged),
                    length, runs.entries, runs.in_row, runs.kept, merged.kept, runs.span}});
    runs = std::move(merged);
  }
}

}  // namespace tarry::cuda
