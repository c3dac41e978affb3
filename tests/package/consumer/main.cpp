#include <tarry/format.h>
#include <tarry/tarry.h>

int main() {
  const auto x = tarry::from_vector<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  const auto y = tarry::sum(x * 2 + 1, /*axes=*/1);
  const bool right =
      y.to_vector<float>() == std::vector<float>{15, 33} && tarry::stats().kernels_launched == 1;
  fmt::print("{}\n", y);
  try {
    tarry::matmul(x, x);
  } catch (const tarry::Error& error) {
    fmt::print("{}\n", error.what());
    return right ? 0 : 1;
  }
  return 1;
}
