#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <protozero/types.hpp>

#include "onnx/format/source.h"

namespace tarry::onnx {

/// The bytes break the rules of protocol buffers, so they may be no model at all.
class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Steps through the fields of one protocol buffer message. A field that is not asked for is never read.
class Fields {
 public:
  /// The message that is all of `source`. `entries` counts the texts and messages that are taken from it.
  Fields(Source& source, std::int64_t& entries) : Fields(source, entries, {0, source.size()}) {}

  /// Moves to the next field. False at the end.
  bool next();
  /// Moves to the next field of this number.
  template <class Field>
  bool next(Field wanted) {
    while (next()) {
      if (Field{number_} == wanted) return true;
    }
    return false;
  }
  std::uint32_t number() const { return number_; }
  std::uint64_t bytes_left() const { return end_ - next_; }

  // The value of the field.
  std::int64_t integer() const;
  float real() const;
  Extent bytes() const;
  std::string text() const;
  Fields message() const;
  /// A `StringStringEntryProto`.
  std::pair<std::string, std::string> key_and_value() const;

  // A repeated field comes as many fields of one number each, or packed into one, or as a mixture.
  void for_each_integer(const std::function<void(std::int64_t)>& use) const;
  /// The bytes of its numbers, which are 4 or 8 wide.
  Extent fixed_numbers(int width) const;
  void append_to(std::vector<std::int64_t>& list) const;
  void append_to(std::vector<float>& list) const;

 private:
  Fields(Source& source, std::int64_t& entries, Extent extent)
      : source_(&source), entries_(&entries), next_(extent.offset), end_(extent.end()) {}

  [[noreturn]] void fail(std::string_view problem) const;
  void expect(protozero::pbf_wire_type type) const;
  void check_length(std::uint64_t numbers) const;
  Extent counted_bytes() const;

  Source* source_;
  std::int64_t* entries_;
  std::uint64_t next_;
  std::uint64_t end_;

  std::uint64_t start_ = 0;
  std::uint32_t number_ = 0;
  protozero::pbf_wire_type type_ = protozero::pbf_wire_type::unknown;
  std::uint64_t varint_ = 0;
  Extent value_;  ///< Of any field but a varint.
};

}  // namespace tarry::onnx
