// Each block sorts runs of up to 1024 elements on chip, and then runs are merged in pairs. Every entry is a
// key and its place, so no two are equal and the result is stable. A top-k keeps only k entries of any run.

#include "kernels/cuda/launch/sort.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "graph/dtype_traits.h"
#include "kernels/cuda/device/helpers.h"
#include "kernels/cuda/emit/arithmetic.h"
#include "kernels/cuda/emit/expression_printer.h"
#include "kernels/cuda/launch/compiler.h"
#include "kernels/cuda/launch/launch_config.h"
#include "runtime/cuda/executor.h"
#include "runtime/cuda/per_device.h"

namespace tarry::cuda {
namespace {

constexpr std::int64_t kThreads = 256;
constexpr std::int64_t kSlots = 1024;

constexpr std::string_view kKernels =
    R"(// An unsigned number in the wanted order. `infinity` is 0 for integers.
inline Key key_of(Key bits, Key infinity, Key flip) {
  constexpr Key kSign = Key(1) << (8 * sizeof(Key) - 1);
  if (infinity == 0) return bits ^ flip;
  const Key magnitude = bits & Key(~kSign);
  return (magnitude > infinity ? Key(~Key(0)) : bits >= kSign ? Key(kSign - magnitude) : Key(kSign + magnitude)) ^ flip;
}

// A bitonic sort of each `span` elements, which is a power of two, of which the first `kept` are written.
extern "C" __global__ void __launch_bounds__(256) sort_runs(const Key* rows, Key* keys, i64* places, Index length,
    Index runs, Index runs_in_row, Index kept, int span, Key infinity, Key flip) {
  __shared__ Key key[kSlots];
  __shared__ u16 origin[kSlots];
  const Index first_run = Index(blockIdx.x) * (kSlots / span);
  const int used = int(least(kSlots / span, runs - first_run)) * span;
  for (int slot = threadIdx.x; slot < used; slot += blockDim.x) {
    Index row = first_run + slot / span;
    const Index place = peel(row, runs_in_row) * span + slot % span;
    key[slot] = place < length ? key_of(rows[row * length + place], infinity, flip) : Key(~Key(0));
    origin[slot] = slot % span;
  }
  for (int size = 2; size <= span; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < used / 2; pair += blockDim.x) {
        const int a = 2 * pair - (pair & (distance - 1)), b = a ^ (2 * distance == size ? size - 1 : distance);
        const Key first = key[a], second = key[b];
        const u16 first_origin = origin[a], second_origin = origin[b];
        if (first < second || (first == second && first_origin < second_origin)) continue;
        key[a] = second; origin[a] = second_origin;
        key[b] = first; origin[b] = first_origin;
      }
    }
  }
  __syncthreads();
  for (int slot = threadIdx.x; slot < used; slot += blockDim.x) {
    const Index run = first_run + slot / span, to = run * kept + slot % span;
    if (slot % span >= kept) continue;
    keys[to] = key[slot];
    places[to] = run % runs_in_row * span + origin[slot];
  }
}

// Each entry finds its rank in the neighbouring run by bisection. Of equal keys, the earlier run's go first.
extern "C" __global__ void __launch_bounds__(256) merge_runs(const Key* keys, const i64* places, Key* merged_keys,
    i64* merged_places, Index length, Index entries, Index runs_in_row, Index kept, Index merged_kept, Index span) {
  const Index entry = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  Index row = entry;
  const Index position = peel(row, kept), run = peel(row, runs_in_row), other = run ^ 1;
  if (entry >= entries || position >= length - run * span) return;
  const Key key = keys[entry];
  const Index others = (row * runs_in_row + other) * kept;
  Index low = 0, high = least(kept, length - other * span);
  while (low < high) {
    const Index middle = (low + high) / 2;
    const Key found = keys[others + middle];
    if (found < key || (found == key && other < run)) low = middle + 1; else high = middle;
  }
  if (position + low >= merged_kept) return;
  const Index to = (row * ((runs_in_row + 1) / 2) + run / 2) * merged_kept + position + low;
  merged_keys[to] = key;
  merged_places[to] = places[entry];
}
)";

/// For keys of one width.
struct SortKernels {
  SortKernels(const Gpu& gpu, DType key)
      : module(
            module_for(gpu, with_helpers(fmt::format("{}using Key = {};\nconstexpr int kSlots = {};\n",
                                                     index_types(IndexWidth::Wide), type_name(key), kSlots),
                                         kKernels))) {}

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

  Runs runs = make_runs(std::min<std::int64_t>(kSlots, std::bit_ceil<std::uint64_t>(length)));
  const std::int64_t count = runs.entries / runs.kept;
  const std::uint64_t infinity = is_float(dtype) ? highest(dtype).bits_as(dtype) : 0;
  const std::uint64_t flip =
      (is_signed(dtype) ? lowest(dtype).bits_as(dtype) : 0) ^ (descending ? all_bits(dtype) : 0);
  stream.launch(
      {kernels.sort_runs,
       {{divide_up(count * runs.span, kSlots)}, {std::min(kThreads, count * runs.span)}},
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
