// Traces on disk: those that a profile saves and loads, and the one that TARRY_TRACE asks for.

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "inspect/recorder.h"
#include "inspect/trace_format.h"
#include "runtime/environment.h"
#include "tarry/profile.h"

namespace tarry {
namespace {

using namespace inspect;

constexpr const char* kVariable = "TARRY_TRACE";

bool is_asked_for() { return !environment_text(kVariable).value_or("").empty(); }

std::shared_ptr<const Lines> lines_from_files() {
  return std::make_shared<const Lines>(Report::LineReader());
}

/// A trace that is whole after each flush, however its program ends.
class GrowingTrace {
 public:
  /// Where another process has `path`, or this is not the first, the process's id is added to it.
  GrowingTrace(const std::string& path, bool is_first_process)
      : file_{path, CallSite("", 0).named(kVariable)} {
    if (!is_first_process || !claim()) {
      file_.path += fmt::format(".{}", process_);
      if (!claim()) file_.fail("another process is writing it");
    }
    if (ftruncate(descriptor_, 0) != 0) file_.fail_to("empty it");
    size_ = write_at(0, encoder_.header(false));
  }
  GrowingTrace(const GrowingTrace&) = delete;
  GrowingTrace& operator=(const GrowingTrace&) = delete;
  ~GrowingTrace() { close(descriptor_); }

  bool is_of_this_process() const { return process_ == getpid(); }

  void add(const Run& run, History& history) {
    size_ += write_at(size_, encoder_.records(run, history.graphs[run.graph]));
    history.is_full |= size_ > kMostHistoryBytes;
    write_at(0, encoder_.header(history.is_full));
  }

 private:
  bool claim() {
    descriptor_ = open(file_.path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (descriptor_ < 0) file_.fail_to("open it");
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
    close(descriptor_);
    return false;
  }

  std::int64_t write_at(std::int64_t offset, std::string_view text) const {
    for (std::size_t done = 0; done < text.size();) {
      const ssize_t written = pwrite(descriptor_, text.data() + done, text.size() - done, offset + done);
      if (written < 0 && errno != EINTR) file_.fail_to("write it");
      if (written > 0) done += written;
    }
    return std::ssize(text);
  }

  FileUse file_;
  const pid_t process_ = getpid();
  int descriptor_ = -1;
  std::int64_t size_ = 0;
  TraceEncoder encoder_{lines_from_files()};
};

class TraceRecorder final : public Recorder {
 private:
  void keep(Run run, History& history) override {
    try {
      // A program that is not to be traced, such as the `tarry` command, unsets the variable before it
      // flushes.
      if (!trace_ && !is_asked_for()) return stop(history);
      if (!trace_ || !trace_->is_of_this_process()) trace_.emplace(path_, first_process_ == getpid());
      trace_->add(run, history);
      if (history.is_full) stop(history);
    } catch (const Error& error) {
      // The user asked for the trace, and would otherwise wait for it in vain. Their results are unharmed.
      std::fprintf(stderr, "%s; tracing stops\n", error.what());
      stop(history);
    }
  }

  void stop(History& history) const {
    history.is_full = true;
    remove_observer(*this);
  }

  std::error_code ignored_;
  const std::string path_ = std::filesystem::absolute(*environment_text(kVariable), ignored_);
  const pid_t first_process_ = getpid();
  std::optional<GrowingTrace> trace_;
};

[[gnu::constructor]] void trace_if_asked() {
  if (is_asked_for()) add_observer(std::make_shared<TraceRecorder>());
}

}  // namespace

Profile Profile::load(const std::string& path) {
  const InputFile file({path, CallSite("", 0).named("trace")}, {});
  return Profile(std::make_shared<Recorder>(decode_trace(file.text(0, file.size()), file)));
}

void Profile::save_trace(const std::string& path) const {
  const auto all = history();
  TraceEncoder encoder(all->lines ? all->lines : lines_from_files());
  std::string records;
  for (const Run& run : all->runs) records += encoder.records(run, all->graphs[run.graph]);
  save_text({path, CallSite("", 0).named("save_trace")}, encoder.header(all->is_full) + records);
}

}  // namespace tarry
