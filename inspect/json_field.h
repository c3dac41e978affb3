#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "graph/layout.h"
#include "io/byte_size.h"
#include "io/file.h"

// Reads JSON that anyone may have written.

namespace tarry::inspect {

/// What is wrong with a record.
struct Damage {
  std::string problem;
};

/// A value in a record, which is checked as it is read.
class Field {
 public:
  Field(const nlohmann::json& json, const char* name) : json_(json), name_(name) {}

  const nlohmann::json& json() const { return json_; }
  bool has(const char* key) const { return json_.contains(key); }
  Field operator[](const char* key) const {
    if (!has(key)) throw Damage{fmt::format("{} lacks \"{}\"", name_, key)};
    return {json_[key], key};
  }

  bool flag(const char* key) const { return has(key) && json_[key] == true; }
  const std::string& text() const { return expect(json_.is_string(), "text").get_ref<const std::string&>(); }
  std::uint64_t bits() const { return expect(json_.is_number_unsigned(), "a whole number"); }
  bool boolean() const { return expect(json_.is_boolean(), "true or false"); }
  std::int64_t integer() const { return expect(json_.is_number_integer(), "a whole number"); }
  double amount() const { return expect(json_.is_number() && json_ >= 0, "an amount"); }

  std::int64_t number(std::int64_t least = 0, std::int64_t most = kMostBytes) const {
    const bool fits = json_.is_number_unsigned() ? bits() <= kMostBytes : json_.is_number_integer();
    const std::int64_t value = expect(fits, "a whole number");
    if (value >= least && value <= most) return value;
    throw Damage{fmt::format("\"{}\" is {}, which is not from {} to {}", name_, value, least, most)};
  }
  int index(std::size_t count) const {
    return static_cast<int>(number(0, static_cast<std::int64_t>(count) - 1));
  }

  /// The place of this text among `name(0)` to `name(count - 1)`.
  int choice(int count, std::string_view (*name)(int)) const {
    for (int place = 0; place < count; ++place) {
      if (text() == name(place)) return place;
    }
    throw Damage{fmt::format("\"{}\" is {}, which is unknown", name_, quote(text()))};
  }

  DType dtype() const {
    return DType(choice(kDTypeCount, [](int each) { return to_string(DType(each)); }));
  }

  std::vector<Field> items(std::size_t least = 0, std::size_t most = kMostBytes) const {
    expect(json_.is_array() && json_.size() >= least && json_.size() <= most, "a list of the right length");
    std::vector<Field> items;
    for (const nlohmann::json& item : json_) items.emplace_back(item, name_);
    return items;
  }
  std::vector<int> indices(std::size_t count) const {
    std::vector<int> indices;
    for (const Field& item : items()) indices.push_back(item.index(count));
    return indices;
  }
  Shape per_axis(std::int64_t least, std::int64_t most = kMostBytes) const {
    Shape numbers;
    for (const Field& item : items(0, kMaxRank)) numbers.push_back(item.number(least, most));
    return numbers;
  }
  DimSet axes() const {
    DimSet axes;
    for (const int axis : indices(kMaxRank)) axes.add(axis);
    return axes;
  }

 private:
  const nlohmann::json& expect(bool holds, const char* what) const {
    if (!holds) throw Damage{fmt::format("\"{}\" is not {}", name_, what)};
    return json_;
  }

  const nlohmann::json& json_;
  const char* name_;
};

}  // namespace tarry::inspect
