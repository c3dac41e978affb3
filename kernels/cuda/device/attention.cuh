// Flash attention (Dao et al., "FlashAttention", 2022), over the GEMM of gemm.cuh.
//
// A block takes 64 queries, and passes over the keys 64 at a time. Each tile of scores is computed, turned
// into weights and multiplied by the values while it is in registers. A thread has 4 x 4 of a tile, and the
// 16 threads that share its four rows are half a warp, so a row is reduced by shuffles alone.
//
// The work along the rows is generated, as lambdas of `(i, row, column, x)`. `i` is which of the thread's
// four rows it is, and `row` counts through the whole batch, which has `rows_before` rows before this matrix.

/// `Scores` is the first GEMM, with its epilogue `score(row, column, product)`, such as a scale or a mask.
template <class Queries, class Keys, class Score>
struct Scores {
  Queries queries;
  Keys keys;
  Index head_size;
  Score score;

  Index row(int i) const { return queries.clamped(threadIdx.x / 16 + 16 * i); }
  // Whether this thread's column `j`, in the tile at `start`, is a key and not padding.
  bool has(Index start, int j) const { return start + Index(threadIdx.x % 16) + 16 * j < keys.size; }

  // Computes the tile at `start`, and calls `visit(i, j, column, score)` on this thread's part of it.
  template <class Visit>
  __forceinline__ void tile(Index start, Visit visit) {
    Real products[4][4] = {};
    keys.first = start;
    accumulate(products, queries, keys, 0, head_size);
    EACH(i, 4) {
      EACH(j, 4) {
        const Index column = keys.clamped(threadIdx.x % 16 + 16 * j);
        visit(i, j, column, score(row(i), column, products[i][j]));
      }
    }
  }
};

/// `scores_of` deduces the types.
template <class Queries, class Keys, class Score>
Scores<Queries, Keys, Score> scores_of(Queries queries, Keys keys, Index head_size, Score score) {
  return {queries, keys, head_size, score};
}

/// `reduce_row` is an all-reduce over the 16 threads that share a row.
template <class T, class Combine>
T reduce_row(T x, Combine combine) {
  EACH(bit, 4) x = butterfly(x, ~0u, 1 << bit, threadIdx.x >> bit & 1, combine);
  return x;
}

/// `Weights` is a tile of weights as the second GEMM's left operand. Each thread already holds just the
/// elements that it would fetch, so a fetch takes its first column and shifts the rest down.
struct Weights : Fragment<64, true> {
  Real tile[4][4];

  void fetch(Index, Index) {
    EACH(i, 4) {
      next[i] = tile[i][0];
      EACH(j, 3) tile[i][j] = tile[i][j + 1];
    }
  }
};

/// `add_weighted` is the second GEMM, for the tile of keys at `start`. Each tile is summed apart, as a block.
template <class Values>
__forceinline__ void add_weighted(Real (&sums)[4][Values::kCount], const Weights& weights,
                                  const Values& values, Index start, Index length) {
  Real block[4][Values::kCount] = {};
  accumulate(block, weights, values, start, least(length, start + 64));
  EACH(i, 4) {
    EACH(j, Values::kCount) sums[i][j] += block[i][j];
  }
}

/// `reduce_scores` is a pass over the keys for one reduction of `term`. `totals` start as its identity.
template <class T, class Scores, class Term, class Combine>
__forceinline__ void reduce_scores(T (&totals)[4], Scores scores, Index rows_before, Term term,
                                   Combine combine) {
#pragma unroll 1
  for (Index start = 0; start < scores.keys.size; start += 64) {
    scores.tile(start, [&](int i, int j, Index column, auto score) {
      const T next = term(i, rows_before + scores.row(i), column, score);
      if (scores.has(start, j)) totals[i] = combine(totals[i], next);
    });
  }
  EACH(i, 4) totals[i] = reduce_row(totals[i], combine);
}

/// `weigh_scores` is the last pass, once the reductions are known. `left` is the second GEMM's prologue.
template <class Scores, class Weight, class Left, class Values>
__forceinline__ void weigh_scores(Real (&sums)[4][Values::kCount], Scores scores, Index rows_before,
                                  Weight weight, Left left, Values values) {
#pragma unroll 1
  for (Index start = 0; start < scores.keys.size; start += 64) {
    Weights weights{};
    scores.tile(start, [&](int i, int j, Index column, auto score) {
      weights.tile[i][j] = left(scores.row(i), column, weight(i, rows_before + scores.row(i), column, score));
    });
    add_weighted(sums, weights, values, start, scores.keys.size);
  }
}

/// `online_softmax` does the work of three passes in one (Milakov and Gimelshein, "Online normalizer
/// calculation for softmax", 2018). It weighs by exp(score - the maximum so far), and when the maximum rises
/// it scales down what it has summed. The division by the total comes last.
///
/// `shift` gives what is subtracted from a row's scores, and `scale` normalises a sum. Both lambdas read
/// `running_max` and `totals` by reference.
template <class Scores, class Term, class Shift, class Scale, class Values>
__forceinline__ void online_softmax(Real (&sums)[4][Values::kCount], Real (&running_max)[4],
                                    Real (&totals)[4], Scores scores, Index rows_before, Term term,
                                    Shift shift, Scale scale, Values values) {
  const Real kMinusInfinity = __uint_as_float(0xFF800000);
  const auto shift_of = [&](int i) { return shift(i, rows_before + scores.row(i), 0, 0); };
#pragma unroll 1
  for (Index start = 0; start < scores.keys.size; start += 64) {
    Weights weights{};
    scores.tile(start, [&](int i, int j, Index column, auto score) {
      const Real next = term(i, rows_before + scores.row(i), column, score);
      weights.tile[i][j] = scores.has(start, j) ? next : kMinusInfinity;
    });
    EACH(i, 4) {
      const Real before = shift_of(i);
      EACH(j, 4) running_max[i] = maximum<Real>(running_max[i], weights.tile[i][j]);
      running_max[i] = reduce_row(running_max[i], [](Real a, Real b) { return maximum<Real>(a, b); });
      // A row that is all masked so far gets weights of 0 and not NaN, since a later key may still count.
      const Real now = shift_of(i) == kMinusInfinity ? 0 : shift_of(i);
      const Real rescale = expf(before - now);
      Real total = 0;
      EACH(j, 4) {
        weights.tile[i][j] = expf(weights.tile[i][j] - now);
        total += weights.tile[i][j];
      }
      totals[i] = totals[i] * rescale + total;
      EACH(j, Values::kCount) sums[i][j] *= rescale;
    }
    add_weighted(sums, weights, values, start, scores.keys.size);
  }
  EACH(i, 4) {
    // If no key ever counted, the plain softmax gives NaN, and so must this. Otherwise it is 0.
    const Real undefined = shift_of(i) - shift_of(i);
    totals[i] = reduce_row(totals[i], [](Real a, Real b) { return a + b; }) + undefined;
    EACH(j, Values::kCount) sums[i][j] = scale(i, rows_before + scores.row(i), 0, sums[i][j] + undefined);
  }
}
