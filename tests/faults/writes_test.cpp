// A bad write is reported, and loses nothing.

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

FAULT_TEST("a write at an index out of range leaves the tensor as it was") {
  const Tensor nine = asarray({9});
  const Tensor table = asarray({0, 9});
  for (const Tensor& bad : {nine, nine - 13, table[Slice{1, 2}], take(table, asarray({1})),
                            astype(floats({3}) * 3, DType::Int32), cumulative_sum(table)}) {
    Tensor k = floats({1, 2, 3});
    k *= 2;
    check_error([&] { slice_assign(k, bad, 0); }, ErrorKind::Index, "out of range");
    check_values(k, {2, 4, 6});
  }
  Tensor square = zeros({2, 2});
  check_error([&] { slice_assign(square, {asarray({0}), asarray({2})}, 1); }, ErrorKind::Index, "index 2");
  check_values(square, {0});
}

FAULT_TEST("a write of a value that fails leaves the tensor as it was") {
  Tensor w = floats({1, 2});
  const Tensor pending = take(w, asarray({5}));
  const Tensor failed = take(w, asarray({6}));
  check_error([&] { eval(failed); }, ErrorKind::Index);
  check_error([&] { w -= exp(pending); }, ErrorKind::Index, "index 5");
  check_error([&] { slice_assign(w, 0, failed[0]); }, ErrorKind::Index, "index 6");
  check_error([&] { w.assign(failed); }, ErrorKind::Index, "index 6");
  check_values(w, {1, 2});
}

TEST_CASE("a write of what a custom op fails to give leaves the tensor as it was", "[cpu]") {
  static const CustomOp refuse("refuse", [](const CustomCall&) { throw std::runtime_error("not today"); });
  Tensor w = floats({1, 2});
  check_error([&] { w += refuse({w}, w.shape(), w.dtype()); }, ErrorKind::Value, "not today");
  check_values(w, {1, 2});

  const auto step = capture([](Tensor state) {
    slice_assign(state, Slice{0, 1}, refuse({floats({0})}, {1}, state.dtype()));
    return state;
  });
  for (int call = 0; call < 2; ++call) {
    check_error([&] { w = step(std::move(w)); }, ErrorKind::Value, "not today");
    check_values(w, {1, 2});  // NOLINT(bugprone-use-after-move): a call that throws gives it back.
  }
}

TEST_CASE("checking a write launches no kernel where the indices can be bounded") {
  Tensor cache = stored(zeros({8}));
  const Tensor position = asarray({3});
  const Stats recording = stats_during([&] {
    slice_assign(cache, position, 1);
    slice_assign(cache, position + 1 + arange(2), take(cache, (position * 2 + arange(2) * 3) % 3) + 2);
  });
  CHECK(recording.flushes == 0);
  check_values(cache, {0, 0, 0, 1, 2, 2, 0, 0});
}

FAULT_TEST("state that is moved into a captured function survives a bad index") {
  // The host can bound the first index, and not the second.
  for (const bool is_bounded : {true, false}) {
    const auto write = capture([is_bounded](Tensors state, const Tensor& place) {
      state[1] += 1;
      slice_assign(state[0], is_bounded ? place : cumulative_sum(place), 7);
      return state;
    });
    Tensors state{stored(zeros({3})), stored(zeros({3}))};
    state = write(std::move(state), asarray({0}));
    check_error([&] { state = write(std::move(state), asarray({1, 3})); }, ErrorKind::Index, "out of range");
    check_error([&] { state = write(std::move(state), asarray({3})); }, ErrorKind::Index, "index 3");
    state = write(std::move(state), asarray({2}));  // NOLINT(bugprone-use-after-move): it was given back.
    check_values(concat(state), {7, 0, 7, 2, 2, 2});
  }
}

TEST_CASE("state that is moved into a captured function survives a lack of memory") {
  const auto step = capture([](Tensor state) {
    slice_assign(state, 0, sum(sort(arange(1 << 20) * astype(state[1], DType::Int64))[Slice{0, 3}]));
    return state;
  });
  Tensor state = floats({0, 2});
  set_memory_limit(stats().bytes_live + (1 << 20));
  check_error([&] { state = step(std::move(state)); }, ErrorKind::Memory);
  set_memory_limit(std::nullopt);
  check_values(state, {0, 2});  // NOLINT(bugprone-use-after-move): it was given back.
}

TEST_CASE("a leaf is written only inside no_grad, and a copy of it anywhere") {
  Tensor w = floats({1, 2});
  w.set_requires_grad();
  check_error([&] { w *= 0.5; }, ErrorKind::Value, "no_grad");
  check_error([&] { slice_assign(w, 0, 0); }, ErrorKind::Value, "no_grad");
  for (int step = 0; step < 2; ++step) {
    const no_grad scope;
    w *= 2;
  }
  check_error([&] { w *= 0.5; }, ErrorKind::Value, "no_grad");
  Tensor total = w;
  total += w * w;
  sum(total).backward();
  check_values(w.grad(), {9, 17});
}

TEST_CASE("a write inside no_grad does not cut a tensor's gradient") {
  Tensor w = floats({1, 2});
  w.set_requires_grad();
  Tensor h = w * 2;
  {
    const no_grad scope;
    slice_assign(h, 0, 5);
  }
  sum(h * h + w).backward();
  check_values(w.grad(), {21, 17});
}

}  // namespace
}  // namespace tarry::testing
