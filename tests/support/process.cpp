#include "tests/support/process.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <stdexcept>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tarry::testing {
namespace {

constexpr unsigned kSecondsAllowed = 300;

[[noreturn]] void run_and_report(const std::function<std::string()>& body, int pipe) {
  // Catch2's handlers would report a crash as the parent's.
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) std::signal(signal, SIG_DFL);
  alarm(kSecondsAllowed);
  std::string report;
  try {
    report = body();
  } catch (const std::exception& error) {
    report = std::string("threw: ") + error.what();
  }
  _exit(write(pipe, report.data(), report.size()) == std::ssize(report) ? 0 : 1);
}

}  // namespace

Child::Child(const std::function<std::string()>& body) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  id_ = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (id_ < 0) throw std::runtime_error("cannot start a process");
  if (id_ == 0) run_and_report(body, ends[1]);
  close(ends[1]);
  pipe_ = ends[0];
}

std::string Child::wait() const {
  std::string report;
  std::array<char, 4096> part{};
  for (ssize_t size = 0; (size = read(pipe_, part.data(), part.size())) > 0;)
    report.append(part.data(), size);
  close(pipe_);
  int status = 0;
  waitpid(id_, &status, 0);
  if (WIFSIGNALED(status)) return "died of signal " + std::to_string(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? report : "exited with " + std::to_string(WEXITSTATUS(status));
}

void Child::kill() const { ::kill(id_, SIGKILL); }

}  // namespace tarry::testing
