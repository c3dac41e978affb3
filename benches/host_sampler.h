#pragma once

#include <algorithm>
#include <bit>
#include <csignal>
#include <ctime>
#include <vector>

#include <dlfcn.h>
#include <ucontext.h>

/// While it lives, it interrupts the program ten thousand times a second and notes where it was. Tarry's
/// workers block the signal, so with no other threads it samples the caller.
class HostSampler {
 public:
  HostSampler() {
    places.clear();
    places.reserve(1 << 20);
    struct sigaction action{};
    action.sa_sigaction = note;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(SIGALRM, &action, nullptr);
    timer_create(CLOCK_MONOTONIC, nullptr, &timer_);
    const itimerspec period{{0, 100'000}, {0, 100'000}};
    timer_settime(timer_, 0, &period, nullptr);
  }
  HostSampler(const HostSampler&) = delete;
  HostSampler& operator=(const HostSampler&) = delete;
  ~HostSampler() { timer_delete(timer_); }

  /// Of the last sampler's samples, the share in the program or a library, and so not in generated code.
  static double host_share() {
    const auto is_host = [](void* place) {
      Dl_info found;
      return dladdr(place, &found) != 0;
    };
    return static_cast<double>(std::ranges::count_if(places, is_host)) / static_cast<double>(places.size());
  }

 private:
  static void note(int /*signal*/, siginfo_t* /*info*/, void* context) {
    const mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
#ifdef __x86_64__
    const auto place = machine.gregs[REG_RIP];
#else
    const auto place = machine.pc;
#endif
    if (places.size() < places.capacity()) places.push_back(std::bit_cast<void*>(place));
  }

  static inline std::vector<void*> places;
  timer_t timer_{};
};
