// A register-tiled GEMM on the CUDA cores, with no tensor cores.
//
// A block of 16 x 16 threads computes a tile of 64 or 128 results a side. Each thread keeps 4 x 4 or 8 x 8 of
// them in registers, 16 apart in both directions, so that neighbouring threads store neighbouring columns.
// The operands pass through shared memory 16 steps of K at a time. They are read by generated lambdas, which
// is how a prologue such as dequantisation, or a convolution's windows (implicit GEMM), is fused in.
//
// A line is a row of the left operand, or a column of the right one.
//
// Settings: `Real`, the accumulators' type.

/// `tile_start` takes the fastest counter off a block's number, and gives the first line of that tile.
inline Index tile_start(Index& task, Index extent, int side) {
  return peel(task, (extent - 1) / side + 1) * side;
}

/// `Fragment` is one thread's part of `kLines` x 16 elements of an operand, in registers on their way from
/// global to shared memory. `kAlongK` tells which axis is contiguous in memory, so that reads are coalesced.
template <int kLines, bool kAlongK>
struct Fragment {
  static constexpr int kCount = kLines / 16;
  using Tile = Pack<Real, 4>[16][kLines / 4 + 1];  // By step and then by line. Padded against bank conflicts.
  Real next[kCount];

  // Where this thread's element `i` is in the tile.
  static u32 line(int i) { return kAlongK ? threadIdx.x / 16 % 16 + 16 * i : threadIdx.x % kLines; }
  static int step(int i) { return kAlongK ? threadIdx.x % 16 : threadIdx.x / kLines + 256 / kLines * i; }

  // Lines n, n + 16, n + 32 and n + 48 go into one pack, since one thread multiplies all four. Steps past the
  // end of K become zeros.
  void put(Tile& tile, Index steps) const {
    EACH(i, kCount) {
      tile[step(i)][line(i) / 64 * 16 + line(i) % 16].item[line(i) % 64 / 16] =
          step(i) < steps ? next[i] : Real(0);
    }
  }
};

/// `Operand` fetches fragments with `read(line, step)`. Past an edge it reads the last element again. With no
/// branch round the reads, the compiler hoists what does not change along K.
template <int kLines, bool kAlongK, class Read>
struct Operand : Fragment<kLines, kAlongK> {
  Read read;
  Index first;  // The tile's first line.
  Index size;   // The operand's lines in all.

  Index clamped(int line) const { return least(first + line, size - 1); }
  void fetch(Index start, Index end) {
    EACH(i, kLines / 16) this->next[i] = read(clamped(this->line(i)), least(start + this->step(i), end - 1));
  }
};

/// `operand` deduces the lambda's type.
template <int kLines, bool kAlongK, class Read>
Operand<kLines, kAlongK, Read> operand(Read read, Index first, Index size) {
  return {{}, read, first, size};
}

/// `multiply_add` must be explicit, since kernels are compiled with `--fmad=false`.
inline f32 multiply_add(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
inline f64 multiply_add(f64 a, f64 b, f64 c) { return fma(a, b, c); }
inline u32 multiply_add(u32 a, u32 b, u32 c) { return a * b + c; }
inline i32 multiply_add(i32 a, i32 b, i32 c) { return i32(u32(a) * u32(b) + u32(c)); }

/// `add_sums` is `a + b`, where integers wrap.
template <class T>
T add_sums(T a, T b) {
  return a + b;
}
inline i32 add_sums(i32 a, i32 b) { return i32(u32(a) + u32(b)); }

/// `accumulate` is the main loop, which adds the steps of K in [from, to) to `sums`. It is
/// software-pipelined: the next fragments are fetched into registers while the present tiles are multiplied.
template <class Left, class Right>
__forceinline__ void accumulate(Real (&sums)[Left::kCount][Right::kCount], Left left, Right right, Index from,
                                Index to) {
  __shared__ typename Left::Tile left_tile;
  __shared__ typename Right::Tile right_tile;
  left.fetch(from, to);
  right.fetch(from, to);
#pragma unroll 1
  for (Index start = from; start < to; start += 16) {
    left.put(left_tile, to - start);
    right.put(right_tile, to - start);
    __syncthreads();
    if (start + 16 < to) {
      left.fetch(start + 16, to);
      right.fetch(start + 16, to);
    }
    // The microkernel: one outer product for each step.
    EACH(step, 16) {
      Pack<Real, 4> a[Left::kCount / 4], b[Right::kCount / 4];
      EACH(i, Left::kCount / 4) a[i] = left_tile[step][16 * i + threadIdx.x / 16];
      EACH(j, Right::kCount / 4) b[j] = right_tile[step][16 * j + threadIdx.x % 16];
      EACH(i, Left::kCount) {
        EACH(j, Right::kCount) {
          sums[i][j] = multiply_add(a[i / 4].item[i % 4], b[j / 4].item[j % 4], sums[i][j]);
        }
      }
    }
    __syncthreads();
  }
}

/// `finish_tile` runs the epilogue `finish(row, column, sum)` on the results that are in range. The loop over
/// rows is not unrolled, or the epilogue would be compiled up to 64 times. An array that such a loop indexes
/// cannot stay in registers, so it reads a copy.
template <class Left, class Right, class Finish>
__forceinline__ void finish_tile(const Real (&sums)[Left::kCount][Right::kCount], const Left& left,
                                 const Right& right, Finish finish) {
  Real copy[Left::kCount][Right::kCount];
  EACH(i, Left::kCount) {
    EACH(j, Right::kCount) copy[i][j] = sums[i][j];
  }
#pragma unroll 1
  for (int i = 0; i < Left::kCount; ++i) {
    const Index row = left.first + threadIdx.x / 16 + 16 * i;
    EACH(j, Right::kCount) {
      const Index column = right.first + threadIdx.x % 16 + 16 * j;
      if (row < left.size && column < right.size) finish(row, column, copy[i][j]);
    }
  }
}

/// `gemm_tile` computes and stores one block's tile. It sums K in blocks, so that rounding errors grow with
/// the number of blocks and not with K.
template <class Left, class Right, class Finish>
__forceinline__ void gemm_tile(Left left, Right right, Index k, Finish finish) {
  constexpr int kSumBlock = 512;
  Real totals[Left::kCount][Right::kCount] = {};
#pragma unroll 1
  for (Index from = 0; from < k; from += kSumBlock) {
    Real sums[Left::kCount][Right::kCount] = {};
    accumulate(sums, left, right, from, least(k, from + kSumBlock));
    EACH(i, Left::kCount) {
      EACH(j, Right::kCount) totals[i][j] = add_sums(totals[i][j], sums[i][j]);
    }
  }
  finish_tile(totals, left, right, finish);
}
