// Gives the calls that read a user's words damaged ones: einsum's equations, the names of devices and
// targets, and the names of ops in a report. Each must work, or throw an error that blames its argument.

#include <fstream>
#include <string>

#include "tarry/explain.h"
#include "tarry/tarry.h"
#include "tests/fuzz/attempt.h"

/// Puts one of each into the folder "corpus".
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  for (int number = 0; const char* text : {"...ij,jk->...ki", "ii", "i,i,...i", "cuda:0", "cuda:sm_90", "%1",
                                           "layer 3/mlp exp", "text.cpp:25"}) {
    std::ofstream("corpus/seed" + std::to_string(number++)) << text;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace tarry;
  static const std::vector<Tensor> tensors{ones({3}), ones({3, 3}), ones({2, 1, 3}), ones({})};
  static const Report report = [] {
    const NameScope layer("layer 3");
    const NameScope part("mlp");
    return explain(sum(exp(matmul(tensors[1], tensors[1]))));
  }();

  const std::string text(data, size);
  for (const Tensor& a : tensors) {
    attempt([&] { einsum(text, {a}); });
    attempt([&] { einsum(text, {a, tensors[1]}); });
    attempt([&] { einsum(text, {a, tensors[0], tensors[2]}); });
  }
  attempt([&] { Device::parse(text); });
  if (text.starts_with("cuda:sm")) attempt([&] { explain(tensors[0], text); });
  attempt([&] { report.why_split(text, "sum"); });
  return 0;
}
