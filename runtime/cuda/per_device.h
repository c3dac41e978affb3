#pragma once

#include <map>
#include <mutex>

namespace tarry::cuda {

/// The one `Object` of a device, made from `arguments` on first use and never destroyed.
template <class Object, class... Arguments>
const Object& per_device(int index, const Arguments&... arguments) {
  static std::mutex mutex;
  static std::map<int, Object> objects;
  const std::lock_guard lock(mutex);
  return objects.try_emplace(index, arguments...).first->second;
}

}  // namespace tarry::cuda
