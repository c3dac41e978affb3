// Streams and settings.

#include <forward_list>

#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

struct tarry_stream {
  Stream stream;
};
struct tarry_evaluation {
  Evaluation evaluation;
};

namespace {

/// The innermost first.
thread_local std::forward_list<StreamScope> entered;

}  // namespace

tarry_status tarry_stream_new(tarry_stream** out, tarry_device device) {
  return produce(out, [&] { return Stream(from_c_device(device)); });
}

tarry_status tarry_stream_from_cuda(tarry_stream** out, void* cuda_stream, tarry_device device) {
  return produce(out, [&] { return Stream::from_cuda(cuda_stream, from_c_device(device)); });
}

void tarry_stream_free(tarry_stream* stream) { delete stream; }

tarry_status tarry_stream_enter(const tarry_stream* stream) {
  return guarded([&] { entered.emplace_front(required(stream)->stream); });
}

tarry_status tarry_stream_leave() {
  return guarded([&] {
    if (entered.empty()) refuse("this thread has entered no stream");
    entered.pop_front();
  });
}

tarry_status tarry_stream_synchronize(const tarry_stream* stream) {
  return guarded([&] { required(stream)->stream.synchronize(); });
}

tarry_status tarry_eval_async(tarry_evaluation** out, const tarry_in* list, size_t count) {
  return produce(out, [&] { return eval_async(parts(list, count), kNoSite); });
}

tarry_status tarry_evaluation_ready(bool* ready, const tarry_evaluation* evaluation) {
  return guarded([&] { *required(ready) = required(evaluation)->evaluation.ready(); });
}

tarry_status tarry_evaluation_wait(const tarry_evaluation* evaluation) {
  return guarded([&] { required(evaluation)->evaluation.wait(); });
}

void tarry_evaluation_free(tarry_evaluation* evaluation) { delete evaluation; }

tarry_status tarry_counter(int64_t* out, const char* name) {
  return guarded([&] {
    for (const auto& [known, member] : kCounters) {
      if (known != required(name)) continue;
      *required(out) = stats().*member;
      return;
    }
    refuse(fmt::format("there is no counter '{}'", name));
  });
}

tarry_status tarry_set_fusion(bool enabled) {
  return guarded([&] { set_fusion(enabled); });
}

tarry_status tarry_set_threads(int count) {
  return guarded([&] { set_threads(count); });
}

tarry_status tarry_set_cache_dir(const char* path) {
  return guarded([&] { set_cache_dir(required(path)); });
}

tarry_status tarry_set_cache_read_only(bool read_only) {
  return guarded([&] { set_cache_read_only(read_only); });
}

tarry_status tarry_set_compile_allowed(bool allowed) {
  return guarded([&] { set_compile_allowed(allowed); });
}

tarry_status tarry_set_memory_limit(int64_t bytes) {
  return guarded([&] { set_memory_limit(bytes >= 0 ? std::optional(bytes) : std::nullopt); });
}

tarry_status tarry_trim_memory() { return guarded(trim_memory); }

tarry_status tarry_set_allocator(void* (*allocate)(size_t, size_t, void*),
                                 void (*release)(void*, size_t, void*), void* user) {
  return guarded([&] {
    if (allocate == nullptr && release == nullptr) return set_allocator({});
    set_allocator(
        Allocator{std::bind(required(allocate), std::placeholders::_1, std::placeholders::_2, user),
                  std::bind(required(release), std::placeholders::_1, std::placeholders::_2, user)});
  });
}

tarry_status tarry_set_log_callback(void (*callback)(tarry_log_level, const char*, void*),
                                    tarry_log_level least, void* user) {
  return guarded([&] {
    if (least < TARRY_LOG_DEBUG || least > TARRY_LOG_WARNING)
      refuse(fmt::format("{} is no log level", least));
    const auto send = [=](LogLevel level, std::string_view message) {
      callback(static_cast<tarry_log_level>(level), std::string(message).c_str(), user);
    };
    set_log_callback(callback != nullptr ? LogCallback(send) : nullptr, static_cast<LogLevel>(least));
  });
}
