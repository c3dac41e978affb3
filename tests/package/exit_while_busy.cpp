// Returns from main with tensors in static and thread-local storage, while another thread compiles or
// computes.

#include <chrono>
#include <thread>

#include <tarry/tarry.h>
#include <unistd.h>

namespace {

const tarry::Tensor global = tarry::ones({8}) + 1;
thread_local const tarry::Tensor local = global * 2;

}  // namespace

int main() {
  if (getpid() % 2 == 0) tarry::set_cache_dir("");
  std::thread([pending = local] {
    const auto big = tarry::ones({256, 256});
    for (;;) tarry::eval(tarry::matmul(big, big), pending);
  }).detach();
  std::this_thread::sleep_for(std::chrono::microseconds(getpid() * 7919L % 20'000));
  return local.size() == 8 ? 0 : 1;
}
