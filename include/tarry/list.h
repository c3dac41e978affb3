#pragma once

#include <initializer_list>
#include <span>
#include <vector>

namespace tarry {

/// A parameter that takes a braced list, a vector or a span. It only refers to the elements.
template <class T>
class List : public std::span<const T> {
 public:
  List() = default;
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  List(const std::vector<T>& items) : std::span<const T>(items) {}
  List(std::span<const T> items) : std::span<const T>(items) {}
};

}  // namespace tarry
