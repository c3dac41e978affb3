#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cstdlib>

#include "runtime/environment.h"
#include "tarry/stream.h"

/// Runs the tests on the device that TARRY_TEST_DEVICE names, or on the CPU.
int main(int argc, char** argv) {
  setenv("TARRY_VERIFY", "1", /*replace=*/0);
  const tarry::Stream stream(
      tarry::Device::parse(tarry::environment_text("TARRY_TEST_DEVICE").value_or("cpu")));
  const tarry::StreamScope scope(stream);
  return Catch::Session().run(argc, argv);
}
