// What a server needs of a language model beyond speed: no compiles after a warm-up, little host work, the
// same answers from many threads, flat memory, and no CPU use while idle. It takes the examples' arguments.

#include <ctime>
#include <fstream>
#include <thread>

#include <unistd.h>

#include "common/program.h"
#include "common/timing.h"
#include "gpt2/gpt2.h"
#include "host_sampler.h"
#include "llama/llama.h"

namespace {

using namespace examples;
using Ids = std::vector<std::int64_t>;

constexpr std::int64_t kLongestPrompt = 512;
constexpr std::int64_t kSteps = 1000;

Ids prompt_of(std::int64_t length) {
  Ids ids;
  while (std::ssize(ids) < length) ids.push_back((std::ssize(ids) * 37 + length) % 200);
  return ids;
}

std::int64_t new_kernels() { return tarry::stats().kernels_compiled + tarry::stats().kernels_loaded; }

void report_compiles(const LanguageModel& model, KvCache& cache) {
  const double seconds = seconds_for([&] { warm_up(model, cache, kLongestPrompt); });
  fmt::print("warm-up: {} kernels in {:.1f} s\n", new_kernels(), seconds);
  const std::int64_t kernels = new_kernels();
  const auto serve = [&](std::int64_t length, std::int64_t steps) {
    const std::int64_t before = new_kernels();
    generate(model, cache, prompt_of(length), steps);
    if (new_kernels() > before) fmt::print("  {} for a prompt of {}\n", new_kernels() - before, length);
  };
  serve(3, kSteps);
  for (std::int64_t length = 1; length <= kLongestPrompt; ++length) serve(length, 2);
  fmt::print("{} steps and prompts of 1 to {} tokens: {} new kernels, {} copies of the cache\n", kSteps,
             kLongestPrompt, new_kernels() - kernels, tarry::stats().copies_forced);
}

/// With one thread nothing waits, so all the time outside generated code is host work.
void report_step(const LanguageModel& model, KvCache& cache) {
  constexpr int kTimed = 128;
  const auto seconds_a_step = [&] {
    return generate(model, cache, prompt_of(1), kTimed + 1).decode_seconds / kTimed;
  };
  seconds_a_step();
  const std::int64_t launched = tarry::stats().kernels_launched;
  const double whole = seconds_a_step();
  const std::int64_t kernels = (tarry::stats().kernels_launched - launched) / (kTimed + 1);

  const int threads = tarry::threads();
  tarry::set_threads(1);
  const double alone = seconds_a_step();
  {
    const HostSampler sampler;
    seconds_a_step();
  }
  tarry::set_threads(threads);
  const double host = alone * HostSampler::host_share();
  fmt::print("a step: {} kernels in {:.0f} us; host work is {:.0f} us, or {:.1f}%\n", kernels, 1e6 * whole,
             1e6 * host, 100 * host / whole);
}

void report_threads(const LanguageModel& model) {
  constexpr int kThreads = 8;
  const auto serve = [&, device = tarry::default_device()](int request) {
    const tarry::StreamScope scope{tarry::Stream(device)};
    KvCache cache = model.make_cache(128);
    return generate(model, cache, prompt_of(1 + 9 * request), /*count=*/32).tokens;
  };
  std::vector<Ids> answers(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (int request = 0; request < kThreads; ++request) {
    threads[request] = std::jthread([&, request] { answers[request] = serve(request); });
  }
  threads.clear();
  int same = 0;
  for (int request = 0; request < kThreads; ++request) same += serve(request) == answers[request] ? 1 : 0;
  fmt::print("{} threads, each with a stream: {} give the answer that one thread gives\n", kThreads, same);
}

double resident_megabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return 1e-6 * pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// Each request has a cache of its own length.
void report_memory(const LanguageModel& model, int requests) {
  const auto serve = [&](std::int64_t length, std::int64_t count) {
    KvCache cache = model.make_cache(length + 2);
    generate(model, cache, prompt_of(length), count);
  };
  // The pool grows until it has met each class of sizes, and those are a fifth apart.
  for (std::int64_t length = kLongestPrompt; length > 0; length -= 1 + length / 16) serve(length, 2);
  for (int request = 1; request <= requests; ++request) {
    // Mostly short, and now and then of any length.
    serve(1 + request * 7919L % (request % 50 == 0 ? kLongestPrompt : 16), 1 + request % 3);
    if (request != requests / 10 && request != requests / 2 && request != requests) continue;
    const tarry::Stats now = tarry::stats();
    fmt::print("after {} requests: {:.1f} MB live, {:.1f} MB pooled, {:.1f} MB resident\n", request,
               1e-6 * static_cast<double>(now.bytes_live), 1e-6 * static_cast<double>(now.bytes_pooled),
               resident_megabytes());
  }
}

void report_idle() {
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  fmt::print("an idle second: {:.2f} ms of CPU time\n",
             1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}

void report(const LanguageModel& model, const Arguments& arguments) {
  tarry::trim_memory();  // Of what loading used.
  KvCache cache = model.make_cache(kSteps + 2);
  if (arguments.repeats > 0) {
    report_compiles(model, cache);
    report_threads(model);
    report_memory(model, /*requests=*/arguments.repeats);
  }
  report_step(model, cache);
  report_idle();
}

}  // namespace

// With --repeat N it runs the long checks too, and serves N requests.
int main(int argc, char** argv) {
  return run_program(argc, argv, Task::Generate, [](const Arguments& arguments) {
    if (Checkpoint(arguments.checkpoint, {}).has_setting("n_embd"))
      return report(Gpt2(arguments.checkpoint), arguments);
    report(Llama(arguments.checkpoint, arguments.int8_activations), arguments);
  });
}
