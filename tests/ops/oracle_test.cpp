// Every op against the oracle, fused and unfused, on strided, empty and rank-0 inputs.

#include "tests/support/oracle.h"

#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

bool takes(const Usage& usage, DType dtype) {
  if (usage.name.starts_with("bitwise") && is_float(dtype)) return false;
  if (usage.takes == Usage::Takes::Floats) return is_float(dtype);
  return usage.takes == Usage::Takes::Anything || dtype != DType::Bool;
}

enum class Form : std::uint8_t { Strided, Empty, RankZero, Dense };

/// Strided inputs are transposed, and run backwards in steps of two.
Tensors inputs_for(const Usage& usage, DType dtype, Form form) {
  Tensors inputs;
  for (Shape shape : usage.shapes) {
    Spread spread = usage.spread;
    spread.seed = inputs.size();
    if (form == Form::Empty) std::ranges::replace(shape, usage.shapes[0][0], std::int64_t{0});
    if (form == Form::RankZero) shape = {};
    if (form != Form::Strided || shape.rank() == 0) {
      inputs.push_back(sample(shape, dtype, spread));
      continue;
    }
    shape[0] *= 2;
    std::ranges::reverse(shape);
    inputs.push_back(stored(reverse_axes(sample(shape, dtype, spread))[Slice{.step = -2}]));
  }
  return inputs;
}

void check(const Usage& usage, DType dtype, Form form) {
  if (!takes(usage, dtype)) return;
  INFO(usage.name << " on " << to_string(dtype) << " in form " << static_cast<int>(form));
  const Tensors inputs = inputs_for(usage, dtype, form);
  check_against_oracle([&] { return usage.call(inputs); });
}

/// Each op gets a float and another dtype, and the dtypes take turns, which keeps the number of kernels down.
void check_each(const std::vector<Usage>& usages, Form form) {
  for (std::size_t turn = static_cast<std::size_t>(form); const Usage& usage : usages) {
    check(usage, kFloatDTypes[++turn % 4], form);
    if (form == Form::Strided || usage.name.starts_with("bitwise")) check(usage, kAllDTypes[turn % 9], form);
  }
}

TEST_CASE("elementwise ops agree with the oracle") {
  check_each(elementwise_usages(), GENERATE(Form::Strided, Form::Empty, Form::RankZero));
}

TEST_CASE("the other ops agree with the oracle") {
  check_each(structured_usages(), GENERATE(Form::Strided, Form::Empty));
}

/// One flush for each dtype, so that the ops share kernels, and those compile in parallel.
void check_every_dtype(const std::vector<Usage>& usages) {
  for (const DType dtype : kAllDTypes) {
    Tensors results;
    std::vector<std::string> names;
    for (const Usage& usage : usages) {
      if (!takes(usage, dtype)) continue;
      INFO(usage.name << " on " << to_string(dtype));
      results.push_back(usage.call(inputs_for(usage, dtype, Form::Dense)));
      names.push_back(usage.name);
    }
    const std::vector<Expected> expected = oracle(results);
    eval(results);
    for (std::size_t place = 0; place < results.size(); ++place) {
      INFO(names[place] << " on " << to_string(dtype));
      const auto& elements = expected[place].elements;
      CHECK(2 * std::ranges::count_if(elements, &Outcome::unknown) <= std::ssize(elements));
      CHECK_THAT(first_mismatch(expected[place], bits_of(results[place])), Catch::Equals(""));
    }
  }
}

TEST_CASE("every elementwise op computes on every dtype that makes sense for it") {
  check_every_dtype(elementwise_usages());
}

TEST_CASE("every other op computes on every dtype that makes sense for it", "[large]") {
  check_every_dtype(structured_usages());
}

TEST_CASE("composites agree with the oracle on each dtype's hard cases", "[large]") {
  for (const DType dtype : kAllDTypes) {
    INFO(to_string(dtype));
    const Tensor b = special_values(dtype);
    const Tensor a = stored(expand_dims(b, 1));
    check_against_oracle([&] {
      Tensors results{sign(b),     signbit(b), isinf(b),  isfinite(b),
                      nn::relu(b), clip(a, b), argmax(b), cummax(b)};
      if (dtype != DType::Bool) results.insert(results.end(), {floor_divide(a, b), a % b});
      if (dtype != DType::Bool) results.push_back(is_float(dtype) ? nextafter(a, b) : pow(a, b));
      return results;
    });
  }
}

TEST_CASE("ops on rank 0 agree with the oracle") {
  const Tensor x = sample({});
  check_against_oracle([&] {
    Tensors results{flatten(x),    flip(x),           roll(x, {1}),       tile(x, {2}),       repeat(x, 2),
                    stack({x, x}), hstack({x, x}),    dstack({x, x}),     x[new_axis],        var(x),
                    norm(x),       cumulative_sum(x), tensordot(x, x, 0), einsum(",", {x, x})};
#define TARRY_RESULT(name) results.push_back(name(x));
    TARRY_REDUCTIONS(TARRY_RESULT)
#undef TARRY_RESULT
    return results;
  });
}

}  // namespace
}  // namespace tarry::testing
