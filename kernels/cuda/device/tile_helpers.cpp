// Device functions for products in tiles, and for attention. A block is 16 x 16 threads, and a thread's
// results lie 16 apart in both directions.

#include <array>

#include "kernels/cuda/device/helpers.h"

namespace tarry::cuda {
namespace {

constexpr std::array kHelpers = std::to_array<Helper>({
    {"tile_start(", R"(
inline Index tile_start(Index& task, Index extent, int side) { return peel(task, (extent - 1) / side + 1) * side; }
)"},
    {"operand<", R"(
// A thread's share of 16 steps of depth of one operand, on its way to shared memory.
template <int kLines, bool kAlongDepth> struct Share {
  static constexpr int kCount = kLines / 16;
  using Tile = Pack<Real, 4>[16][kLines / 4 + 1];
  Real next[kCount];

  // Neighbouring threads read neighbours in memory.
  static u32 line(int k) { return kAlongDepth ? threadIdx.x / 16 % 16 + 16 * k : threadIdx.x % kLines; }
  static int step(int k) { return kAlongDepth ? threadIdx.x % 16 : threadIdx.x / kLines + 256 / kLines * k; }
  // Four lines that one thread multiplies end up side by side, to be read as one.
  void put(Tile& tile, Index steps) const {
    EACH(k, kCount) tile[step(k)][line(k) / 64 * 16 + line(k) % 16].item[line(k) % 64 / 16] = step(k) < steps ? next[k] : Real(0);
  }
};

// Past an edge it reads the last element again. With no branch, what does not change with the depth is hoisted.
template <int kLines, bool kAlongDepth, class Read> struct Operand : Share<kLines, kAlongDepth> {
  Read read;
  Index first, size;
  Index clamped(int line) const { return least(first + line, size - 1); }
  void fetch(Index start, Index end) {
    EACH(k, kLines / 16) this->next[k] = read(clamped(this->line(k)), least(start + this->step(k), end - 1));
  }
};

template <int kLines, bool kAlongDepth, class Read> Operand<kLines, kAlongDepth, Read> operand(Read read, Index first, Index size) {
  return {{}, read, first, size};
}

inline f32 multiply_add(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
inline f64 multiply_add(f64 a, f64 b, f64 c) { return fma(a, b, c); }

// Adds the product over some steps of depth. The next operands are fetched while these are multiplied.
template <class Left, class Right> __forceinline__ void accumulate(Real (&sums)[Left::kCount][Right::kCount], Left left, Right right, Index from, Index to) {
  __shared__ typename Left::Tile lefts;
  __shared__ typename Right::Tile rights;
  left.fetch(from, to);
  right.fetch(from, to);
#pragma unroll 1
  for (Index start = from; start < to; start += 16) {
    left.put(lefts, to - start);
    right.put(rights, to - start);
    __syncthreads();
    if (start + 16 < to) {
      left.fetch(start + 16, to);
      right.fetch(start + 16, to);
    }
    EACH(step, 16) {
      Pack<Real, 4> a[Left::kCount / 4], b[Right::kCount / 4];
      EACH(j, Left::kCount / 4) a[j] = lefts[step][16 * j + threadIdx.x / 16];
      EACH(k, Right::kCount / 4) b[k] = rights[step][16 * k + threadIdx.x % 16];
      EACH(j, Left::kCount) EACH(k, Right::kCount) sums[j][k] = multiply_add(a[j / 4].item[j % 4], b[k / 4].item[k % 4], sums[j][k]);
    }
    __syncthreads();
  }
}
)"},
    {"finish_tile(", R"(
// Rows are a real loop, which keeps the epilogue from being compiled once for each result.
template <class Left, class Right, class Finish> __forceinline__ void finish_tile(const Real (&sums)[Left::kCount][Right::kCount], const Left& left, const Right& right, Finish finish) {
  Real row_sums[Left::kCount][Right::kCount];
  EACH(j, Left::kCount) EACH(k, Right::kCount) row_sums[j][k] = sums[j][k];
#pragma unroll 1
  for (int j = 0; j < Left::kCount; ++j) {
    const Index row = left.first + threadIdx.x / 16 + 16 * j;
    EACH(k, Right::kCount) {
      const Index column = right.first + threadIdx.x % 16 + 16 * k;
      if (row < left.size && column < right.size) finish(row, column, row_sums[j][k]);
    }
  }
}
)"},
    {"multiply(", R"(
// A sum starts afresh every 512 steps, so that a long one does not drift.
template <class Left, class Right, class Finish> __forceinline__ void multiply(Left left, Right right, Index depth, Finish finish) {
  Real totals[Left::kCount][Right::kCount] = {};
#pragma unroll 1
  for (Index from = 0; from < depth; from += 512) {
    Real sums[Left::kCount][Right::kCount] = {};
    accumulate(sums, left, right, from, least(depth, from + 512));
    EACH(j, Left::kCount) EACH(k, Right::kCount) totals[j][k] += sums[j][k];
  }
  finish_tile(totals, left, right, finish);
}
)"},

    // Attention. A block has 64 rows of scores, and the 16 threads that share four of them are half a warp.
    {"scores_of(", R"(
template <class Queries, class Keys, class Score> struct Scores {
  Queries queries;
  Keys keys;
  Index depth;
  Score score;

  Index row(int j) const { return queries.clamped(threadIdx.x / 16 + 16 * j); }
  bool has(Index start, int k) const { return start + Index(threadIdx.x % 16) + 16 * k < keys.size; }
  // Computes the 64 columns from `start`, and calls `visit(j, k, column, score)` on this thread's.
  template <class Visit> __forceinline__ void tile(Index start, Visit visit) {
    Real products[4][4] = {};
    keys.first = start;
    accumulate(products, queries, keys, 0, depth);
    EACH(j, 4) EACH(k, 4) {
      const Index column = keys.clamped(threadIdx.x % 16 + 16 * k);
      visit(j, k, column, score(row(j), column, products[j][k]));
    }
  }
};

template <class Queries, class Keys, class Score> Scores<Queries, Keys, Score> scores_of(Queries queries, Keys keys, Index depth, Score score) {
  return {queries, keys, depth, score};
}

template <class T, class Combine> T along_row(T x, Combine combine) {
  EACH(bit, 4) x = with_partner(x, ~0u, 1 << bit, threadIdx.x >> bit & 1, combine);
  return x;
}

// A tile of weights as a left operand. Each thread already has just those that it would fetch.
struct Weights : Share<64, true> {
  Real tile[4][4];
  void fetch(Index, Index) {
    EACH(j, 4) {
      next[j] = tile[j][0];
      EACH(k, 3) tile[j][k] = tile[j][k + 1];
    }
  }
};

template <class Values> __forceinline__ void add_weighted(Real (&sums)[4][Values::kCount], const Weights& weights, const Values& values, Index start, Index length) {
  Real part[4][Values::kCount] = {};
  accumulate(part, weights, values, start, least(length, start + 64));
  EACH(j, 4) EACH(k, Values::kCount) sums[j][k] += part[j][k];
}
)"},
    {"fold_scores(", R"(
// `totals` start as the fold's identity.
template <class T, class Scores, class Term, class Combine> __forceinline__ void fold_scores(T (&totals)[4], Scores scores, Index rows_before, Term term, Combine combine) {
#pragma unroll 1
  for (Index start = 0; start < scores.keys.size; start += 64) {
    scores.tile(start, [&](int j, int k, Index column, auto score) {
      const T next = term(j, rows_before + scores.row(j), column, score);
      if (scores.has(start, k)) totals[j] = combine(totals[j], next);
    });
  }
  EACH(j, 4) totals[j] = along_row(totals[j], combine);
}
)"},
    {"weigh_scores(", R"(
template <class Scores, class Weight, class Left, class Values> __forceinline__ void weigh_scores(Real (&sums)[4][Values::kCount], Scores scores, Index rows_before, Weight weight, Left left, Values values) {
#pragma unroll 1
  for (Index start = 0; start < scores.keys.size; start += 64) {
    Weights weights{};
    scores.tile(start, [&](int j, int k, Index column, auto score) {
      weights.tile[j][k] = left(scores.row(j), column, weight(j, rows_before + scores.row(j), column, score));
    });
    add_weighted(sums, weights, values, start, scores.keys.size);
  }
}
)"},
    {"running_softmax(", R"(
// Weighs by powers under the peak so far, and scales down what it has summed when the peak rises. `shift` and
// `scale` read `peaks` and `totals`.
template <class Scores, class Term, class Shift, class Scale, class Values>
__forceinline__ void running_softmax(Real (&sums)[4][Values::kCount], Real (&peaks)[4], Real (&totals)[4], Scores scores, Index rows_before, Term term, Shift shift, Scale scale, Values values) {
  const Real kLowest = __uint_as_float(0xFF800000);
  const auto shift_of = [&](int j) { return shift(j, rows_before + scores.row(j), 0, 0); };
#pragma unroll 1
  for (Index start = 0; start < scores.keys.size; start += 64) {
    Weights weights{};
    scores.tile(start, [&](int j, int k, Index column, auto score) {
      const Real next = term(j, rows_before + scores.row(j), column, score);
      weights.tile[j][k] = scores.has(start, k) ? next : kLowest;
    });
    EACH(j, 4) {
      const Real before = shift_of(j);
      EACH(k, 4) peaks[j] = maximum<Real>(peaks[j], weights.tile[j][k]);
      peaks[j] = along_row(peaks[j], [](Real a, Real b) { return maximum<Real>(a, b); });
      // A row that is all masked so far has powers of 0, since a later score may still count.
      const Real now = shift_of(j) == kLowest ? 0 : shift_of(j), decay = expf(before - now);
      Real total = 0;
      EACH(k, 4) total += weights.tile[j][k] = expf(weights.tile[j][k] - now);
      totals[j] = totals[j] * decay + total;
      EACH(k, Values::kCount) sums[j][k] *= decay;
    }
    add_weighted(sums, weights, values, start, scores.keys.size);
  }
  EACH(j, 4) {
    const Real undefined = shift_of(j) - shift_of(j);  // NaN if none did, and else 0.
    totals[j] = along_row(totals[j], [](Real a, Real b) { return a + b; }) + undefined;
    EACH(k, Values::kCount) sums[j][k] = scale(j, rows_before + scores.row(j), 0, sums[j][k] + undefined);
  }
}
)"},
});

}  // namespace

std::span<const Helper> tile_helpers() { return kHelpers; }

}  // namespace tarry::cuda
