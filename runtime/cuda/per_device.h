#pragma once

#include <map>
#include <mutex>

namespace tarry::cuda {

/// The one `Object` of a device, or of a device and a variant, made from `arguments` on first use and never
/// destroyed.
template <class Object, class Key, class... Arguments>
const Object& per_device(const Key& device, const Arguments&... arguments) {
  static std::mutex mutex;
  static std::map<Key, Object> objects;
  const std::lock_guard lock(mutex);
  return objects.try_emplace(device, arguments...).first->second;
}

}  // namespace tarry::cuda
