// Each way in which a loop program is laid over threads, at the sizes where that way changes.

#include <tarry/tarry.h>

#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

Tensor whole_numbers(const Shape& shape, DType dtype = DType::Float32) {
  return sample(shape, dtype, {.whole = true});
}

TEST_CASE("maps are right at every length and alignment, from one compile") {
  for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32, DType::Int64}) {
    const Tensor x = sample({4200}, dtype);
    eval(x[Slice{1, 9}] + x[Slice{0, 8}]);
    const Stats moved = stats_during([&] {
      for (const int start : {0, 1, 2, 16}) {
        for (const int length : {2, 15, 16, 255, 256, 257, 4099}) {
          INFO(to_string(dtype) << " from " << start << " for " << length);
          check_against_oracle([&] { return x[Slice{start, start + length}] + x[Slice{0, length}]; });
        }
      }
    });
    CHECK(moved.kernels_compiled == 0);
  }
}

TEST_CASE("rows that do not start a pack apart are read by elements") {
  for (const int width : {3, 4, 6, 64, 130}) {
    const Tensor x = sample({37, width + 4});
    const Tensor bias = sample({width}, DType::Float16);
    check_against_oracle([&] { return x[{Slice{}, Slice{4}}] * 2 + bias; });
  }
}

TEST_CASE("rows are right for teams of every size") {
  for (const int width : {5, 16, 17, 100, 512, 513, 1536, 8192, 8193}) {
    INFO("width " << width);
    const Tensor x = sample({width > 600 ? 3 : 70, width});
    const Tensor weight = sample({width});
    check_against_oracle([&] { return nn::softmax(x); });
    check_against_oracle([&] { return nn::layer_norm(x, weight, weight); });
    CHECK(kernels_for(nn::softmax(x)) == 1);
  }
}

TEST_CASE("a short row is kept in registers, and read once") {
  const std::string source = source_for(nn::softmax(sample({300, 1000})));
  CHECK(count_of(source, "  load(") == 1);
  CHECK(count_of(source, "= reduce(") == 2);
  CHECK(count_of(source, "expf(") == 1);
}

TEST_CASE("teams reduce every dtype") {
  for (const DType dtype :
       {DType::Bool, DType::Int8, DType::UInt16, DType::Int64, DType::BFloat16, DType::Float64}) {
    INFO(to_string(dtype));
    const Tensor x = whole_numbers({5, 700}, dtype);
    check_against_oracle([&] { return Tensors{max(x, 1), sum(x, 1), min(x, 0)}; });
  }
}

TEST_CASE("columns are right for teams of every size") {
  for (const int rows : {5, 9, 64, 1001}) {
    for (const int columns : {5, 8, 36, 131}) {
      INFO(rows << " x " << columns);
      const Tensor x = sample({rows, columns});
      check_against_oracle([&] { return sum(x, 0); });
      check_against_oracle([&] { return nn::softmax(x, 0); });
    }
  }
}

TEST_CASE("short rows in a long loop are divided by two teams") {
  for (const int width : {6, 16, 100, 700}) {
    for (const int steps : {3, 45}) {
      INFO(steps << " steps of " << width);
      const Tensor x = sample({5, steps, width + 1})[{ellipsis, Slice{1}}];
      const Tensor row = sample({5, 1, width});
      check_against_oracle([&] { return sum(x * row, {1, 2}); });
      check_against_oracle([&] { return x - min(sum(abs(x - row), 2, true), 1, true); });
      check_against_oracle([&] {
        const Tensor unit = sample({5, 1, width}) / sum(abs(row), 2, true);
        return Tensors{unit, max(sum(x * unit, 2), 1)};
      });
    }
  }
  const Tensor distances = sum(abs(sample({30, 1, 32}) - sample({45, 32})), 2);
  CHECK(count_of(source_for(min(distances, 1)), "  const Team<") == 2);
}

TEST_CASE("a scatter's places are shared out, and each is written in order") {
  for (const Shape& shape : {Shape{300}, Shape{300, 3}, Shape{300, 40}}) {
    INFO(to_string(shape));
    Shape target = shape;
    target[0] = 37;
    const Tensor base = sample(target);
    const Tensor updates = sample(shape);
    const Tensor rows = sample({300}, DType::Int64, {.low = -37, .high = 36});
    const Tensor places = sample(shape, DType::Int64, {.low = 0, .high = 36});
    check_against_oracle([&] { return index_add(base, rows, updates, 0); });
    check_against_oracle([&] { return scatter(base, places, updates, 0); });
    CHECK(count_of(source_for(index_add(base, rows, updates, 0)), "owns(v") == 1);
  }
}

TEST_CASE("a long reduction is split, and gives the same bits each time") {
  for (const Shape& shape : {Shape{300001}, Shape{3, 100003}, Shape{40003, 12}, Shape{7, 3, 10001}}) {
    INFO(to_string(shape));
    const Tensor x = sample(shape);
    const auto total = [&] { return shape.rank() == 3 ? sum(x, {0, 2}) : sum(x, shape[0] > 1000 ? 0 : -1); };
    check_against_oracle(total);
    CHECK(kernels_for(total()) == 2);
    CHECK(values(total()) == values(total()));
  }
}

TEST_CASE("a reduction that one block finishes soon is not split") {
  CHECK(kernels_for(nn::layer_norm(sample({100, 1024}))) == 1);
  CHECK(kernels_for(sum(sample({20000}))) == 1);
}

TEST_CASE("products with a vector fuse with what is around them") {
  const Tensor x = sample({200});
  const Tensor bias = sample({72});
  for (const DType dtype : {DType::Float32, DType::Float16}) {
    const Tensor by_columns = sample({200, 72}, dtype);
    const Tensor by_rows = sample({72, 200}, dtype);
    check_against_oracle([&] { return tanh(matmul(x * 0.01, by_columns) + bias); });
    check_against_oracle([&] { return tanh(matmul(by_rows, x * 0.01) + bias); });
    CHECK(kernels_for(tanh(matmul(x, by_columns) + bias)) == 1);
    CHECK(kernels_for(tanh(matmul(by_rows, x) + bias)) == 1);
  }
}

TEST_CASE("transposes go through tiles") {
  for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32, DType::Float64}) {
    for (const Shape& shape : {Shape{2, 32, 64}, Shape{3, 45, 131}, Shape{2, 130, 7}}) {
      INFO(to_string(dtype) << to_string(shape));
      const Tensor x = sample(shape, dtype);
      const Tensor y = sample({shape[0], shape[2], shape[1]}, dtype);
      check_against_oracle([&] { return matrix_transpose(x) + y; });
      CHECK(count_of(source_for(matrix_transpose(x) + y), "  load_transposed(") == 1);
    }
  }
}

TEST_CASE("a team scans along memory, and a thread across it") {
  for (const int length : {2, 9, 256, 700, 9001}) {
    INFO("length " << length);
    const Tensor x = whole_numbers({3, length});
    check_against_oracle([&] { return cumulative_sum(x, 1) * 2; });
    check_against_oracle([&] { return cummax(flip(x, 1), 1); });
    check_against_oracle([&] { return cumulative_sum(x, 0); });
    check_against_oracle([&] { return sum(cumulative_sum(x > 0, 1) < 5, 1); });
  }
  CHECK(count_of(source_for(cumulative_sum(sample({3, 700}), 1)), "  scan(") == 1);
}

TEST_CASE("a result may take the place of a value that its whole team reads") {
  const Tensor rows = sample({3, 2000});
  const Tensor columns = sample({300, 40});
  check_against_oracle([&] { return sample({3}) + sum(rows, 1); });
  check_against_oracle([&] {
    const Tensor scale = sample({3, 1});
    const Tensor next = scale + max(rows, 1, true);
    return Tensors{next, rows * next};
  });
  check_against_oracle([&] {
    const Tensor next = sample({40}) + max(columns, 0);
    return Tensors{next, columns * next};
  });
}

TEST_CASE("so may split-K partials, which the team reads together and then stores apart") {
  const Tensor source = stored(whole_numbers({130, 130, 5}));
  const Tensor weights = whole_numbers({65, 130, 5});
  check_against_oracle([&] {
    const Tensor x = take(source, arange(0, 130, 2), 0);
    const Tensor total = sum(x * weights, {0, 1, 2}, true);
    const Tensor largest = max((x - total) * weights, {0, 1}, true);
    const Tensor centred = x - total - largest;
    const Tensor next_total = sum(centred, {0, 1, 2}, true);
    const Tensor y = centred - next_total + x;
    return Tensors{total, largest, next_total, y, sum(y, {0, 1}, true)};
  });
}

TEST_CASE("lanes past the end of an axis report no bad index") {
  const Tensor table = sample({10});
  const Tensor picks = from_vector<std::int64_t>({20, 25, 29}, {3});
  check_against_oracle([&] { return take(table, picks - 20); });
  check_error([&] { eval(take(table, picks - 19)); }, ErrorKind::Index, "index 10 is out of range");
}

TEST_CASE("indices take 64 bits only where 32 might not do") {
  const DeviceMemory memory((std::int64_t{1} << 32) + 64);
  std::vector<std::uint8_t> row(40);
  for (int place = 0; place < 3; ++place) {
    std::ranges::fill(row, place + 1);
    memory.write(std::int64_t{place} << 31, std::as_bytes(std::span(row)));
  }
  const auto rows = [&](std::int64_t count, std::int64_t stride) {
    return borrow({memory.data(), DType::UInt8, {count, 40}, {stride, 1}, Device::cuda()});
  };
  check_values(sum(rows(2, 2)[{Slice{}, Slice{0, 30}}] + 1, 1), {60});
  const Stats wide = stats_during([&] {
    check_values(sum(rows(3, std::int64_t{1} << 31)[{Slice{}, Slice{0, 30}}] + 1, 1), {60, 90, 120});
  });
  CHECK(wide.kernels_compiled + wide.kernels_loaded == 1);
}

TEST_CASE("the source for an architecture needs no device") {
  CHECK(count_of(source_for(exp(sample({9})), "cuda:sm_120"), "__global__") == 1);
  check_error([] { backend_for_target("cuda:sm_"); }, ErrorKind::Value, "cuda:sm_90");
  check_error([] { backend_for_target("cuda:sm_90").make_executor(); }, ErrorKind::Device, "runs nothing");
}

}  // namespace
}  // namespace tarry::testing
