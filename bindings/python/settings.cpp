// Settings, limits, counters and the log.

#include "tarry/settings.h"

#include <mutex>

#include <nanobind/stl/filesystem.h>

#include "casters.h"
#include "tarry/control.h"
#include "tarry/stats.h"

namespace tarry::python {
namespace {

void define_stats(nb::module_& module) {
  nb::class_<Stats> type(module, "Stats", "Counters for the whole process, over all streams and devices.");
  for (const auto& [name, field] : kCounters) type.def_ro(std::string(name).c_str(), field);
  type.def("__repr__", [](const Stats& self) {
    std::string fields;
    for (const auto& [name, field] : kCounters) {
      fields += (fields.empty() ? "" : ", ") + std::string(name) + "=" + std::to_string(self.*field);
    }
    return "Stats(" + fields + ")";
  });
  module.def("stats", stats, "The counters as they are now.");
  module.def("reset_peak_memory", reset_peak_memory, "Starts `bytes_peak` again from `bytes_live`.");
  module.def("trim_memory", trim_memory, "Gives the pooled memory back to the system.");
}

/// The library logs with a stream's lock held, when no Python may run: even a garbage collection could drop a
/// tensor. So messages wait here for the main thread.
class Log {
 public:
  static Log& instance() {
    static auto* const log = new Log;
    return *log;
  }

  void listen(const std::optional<nb::callable>& callback, LogLevel least) {
    callback_ = callback ? nb::object(*callback) : nb::none();
    set_log_callback(callback
                         ? LogCallback([this](LogLevel level, std::string_view text) { post(level, text); })
                         : nullptr,
                     least);
  }

 private:
  void post(LogLevel level, std::string_view text) {
    const std::lock_guard lock(mutex_);
    waiting_.emplace_back(level, text);
    if (!scheduled_ && Py_IsInitialized() != 0) scheduled_ = Py_AddPendingCall(deliver, this) == 0;
  }

  static int deliver(void* self) {
    Log& log = *static_cast<Log*>(self);
    std::unique_lock lock(log.mutex_);
    const auto messages = std::exchange(log.waiting_, {});
    log.scheduled_ = false;
    lock.unlock();
    for (const auto& [level, text] : messages) {
      const nb::object callback = log.callback_;
      if (callback.is_none()) break;
      constexpr const char* kNames[] = {"debug", "info", "warning"};
      const nb::object result = nb::steal(
          PyObject_CallFunction(callback.ptr(), "ss", kNames[static_cast<int>(level)], text.c_str()));
      if (!result.is_valid()) PyErr_WriteUnraisable(callback.ptr());
    }
    return 0;
  }

  nb::object callback_ = nb::none();  ///< Under the GIL.
  std::mutex mutex_;
  std::vector<std::pair<LogLevel, std::string>> waiting_;
  bool scheduled_ = false;
};

void define_control(nb::module_& module) {
  module.def("set_memory_limit", set_memory_limit, "bytes"_a.none(),
             "Caps live and pooled memory over all devices. Past it, an allocation is a MemoryError.");
  module.def("memory_limit", memory_limit, "See `set_memory_limit`.");
  module.def("set_cache_read_only", set_cache_read_only, "read_only"_a,
             "While true, kernels are read from the disk cache, and nothing there changes.");
  module.def("cache_read_only", cache_read_only, "See `set_cache_read_only`.");
  module.def("set_compile_allowed", set_compile_allowed, "allowed"_a,
             "While false, work that needs a kernel that no cache has is a RuntimeError, and stays pending.");
  module.def("compile_allowed", compile_allowed, "See `set_compile_allowed`.");
  module.def(
      "set_log_callback",
      [](const std::optional<nb::callable>& callback, std::string_view least) {
        const int level = choice(least, {"debug", "info", "warning"}, here().named("set_log_callback"));
        Log::instance().listen(callback, static_cast<LogLevel>(level));
      },
      "callback"_a.none(), "least"_a = "info",
      "Calls `callback(level, message)` on the main thread, for 'debug', 'info' or 'warning' and above.");
}

}  // namespace

void define_settings(nb::module_& module) {
  module.def("set_fusion", set_fusion, "enabled"_a, "With fusion off, every op is a kernel of its own.");
  module.def("fusion_enabled", fusion_enabled, "See `set_fusion`.");
  module.def("set_threads", set_threads, "count"_a, "The most threads that one CPU kernel uses.");
  module.def("threads", threads, "See `set_threads`.");
  module.def(
      "set_cache_dir", [](const std::filesystem::path& path) { set_cache_dir(path); }, "path"_a,
      "Where compiled kernels are kept between runs; '' for nowhere.");
  module.def("cache_dir", cache_dir, "See `set_cache_dir`.");

  nb::class_<QueueLimits>(module, "QueueLimits", "A stream flushes by itself when it passes either bound.")
      .def_ro("ops", &QueueLimits::ops)
      .def_ro("bytes", &QueueLimits::bytes, "Of computed tensors that only the queue keeps alive.");
  module.def(
      "set_queue_limits",
      [](std::optional<std::int64_t> ops, std::optional<std::int64_t> bytes) {
        set_queue_limits({ops.value_or(queue_limits().ops), bytes.value_or(queue_limits().bytes)});
      },
      nb::kw_only(), "ops"_a = nb::none(), "bytes"_a = nb::none(), "Changes the bounds that are given.");
  module.def("queue_limits", queue_limits, "See `set_queue_limits`.");
  define_control(module);
  define_stats(module);
}

}  // namespace tarry::python
