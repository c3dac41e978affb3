// Gives `Profile::load` damaged traces. It must refuse each, or else every report on it must work.

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "tarry/profile.h"
#include "tarry/tarry.h"
#include "tests/fuzz/attempt.h"

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

/// Puts a trace of each of a few programs into the folder "corpus".
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace tarry;
  const Tensor x = from_vector(std::vector<float>(24), {4, 6});
  const Tensor rows = asarray({1, 0});
  const std::function<Tensor()> programs[] = {
      [&] { return max(reshape(x.mT(), {3, 8}) + 1, 0); },
      [&] { return matmul(take(x, rows, 0), x.mT()); },
      [&] { return cumulative_sum(index_add(x, rows, 1.0), 1); },
      [&] { return sort(concat({x, flip(x)})) + arange(6); },
  };
  for (const auto& program : programs) {
    const Profile profile;
    const NameScope scope("layer");
    eval(program());
    profile.save_trace("corpus/seed" + std::to_string(&program - programs));
  }
  return 0;
}

/// Most changes to bytes only break the JSON, so most changes here are to one number.
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  constexpr std::array kNumbers{"-1",
                                "0",
                                "1",
                                "2",
                                "3",
                                "4",
                                "5",
                                "6",
                                "7",
                                "8",
                                "9",
                                "24",
                                "65",
                                "2147483648",
                                "1152921504606846975",
                                "9223372036854775807",
                                "-9223372036854775808"};
  std::string text(data, size);
  const std::size_t start = text.find_first_of("0123456789", seed / 256 % (size + 1));
  if (seed % 4 == 0 || start == std::string::npos) return LLVMFuzzerMutate(data, size, most);
  text.replace(start, text.find_first_not_of("0123456789", start) - start,
               kNumbers[seed / 4 % kNumbers.size()]);
  return text.copy(data, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::ofstream("fuzzed").write(data, static_cast<std::streamsize>(size));
  attempt([] {
    const tarry::Profile profile = tarry::Profile::load("fuzzed");
    attempt([&] { profile.text() + profile.json() + profile.timeline(); });
    attempt([&] { profile.slowest() + profile.why_compiled(); });
    attempt(
        [&] { profile.report().text({.sources = true}) + profile.report().json() + profile.report().dot(); });
    attempt([&] { profile.report({}, "cuda:sm_90").text({.sources = true}); });
    attempt([&] { profile.report().why_split("%1", "%3"); });
  });
  return 0;
}
