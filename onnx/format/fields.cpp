#include "onnx/format/fields.h"

#include <algorithm>

#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>

#include "onnx/format/limits.h"
#include "onnx/format/schema.h"

namespace tarry::onnx {

using WireType = protozero::pbf_wire_type;

bool Fields::next() {
  if (next_ == end_) return false;
  start_ = next_;
  // Only a field's head is in view: its tag, and its value or its length.
  constexpr auto kLongestHead = std::uint64_t{2} * protozero::max_varint_length;
  const std::string_view head = source_->view({start_, std::min(bytes_left(), kLongestHead)});
  const char* const head_end = head.data() + head.size();
  const char* place = nullptr;
  try {
    protozero::pbf_reader tag(head.data(), head.size());
    tag.next();
    number_ = tag.tag();
    type_ = tag.wire_type();
    place = tag.data().data();
    if (type_ == WireType::varint || type_ == WireType::length_delimited)
      varint_ = protozero::decode_varint(&place, head_end);
  } catch (const protozero::end_of_buffer_exception&) {
    fail("is cut short");
  } catch (const protozero::exception&) {
    fail("is not valid");
  }

  value_ = {start_ + (place - head.data()), 0};
  if (type_ == WireType::length_delimited) value_.size = varint_;
  if (type_ == WireType::fixed32) value_.size = sizeof(std::uint32_t);
  if (type_ == WireType::fixed64) value_.size = sizeof(std::uint64_t);
  if (value_.size > end_ - value_.offset)
    fail(fmt::format("is cut short: it has {} of its {} bytes", end_ - value_.offset, value_.size));
  next_ = value_.end();
  return true;
}

void Fields::fail(std::string_view problem) const {
  throw Malformed(fmt::format("the field at byte {} {}", start_, problem));
}

void Fields::expect(WireType type) const {
  if (type_ != type) fail("has the wrong type");
}

std::int64_t Fields::integer() const {
  expect(WireType::varint);
  return static_cast<std::int64_t>(varint_);
}

float Fields::real() const {
  expect(WireType::fixed32);
  float value = 0;
  source_->read(value_.offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

Extent Fields::bytes() const {
  expect(WireType::length_delimited);
  return value_;
}

Extent Fields::counted_bytes() const {
  if (++*entries_ > kMostEntries)
    source_->fail("it has more than {} nodes, attributes, tensors and names, which is the limit",
                  kMostEntries);
  return bytes();
}

std::string Fields::text() const { return std::string(source_->view(counted_bytes())); }

Fields Fields::message() const { return {*source_, *entries_, counted_bytes()}; }

std::pair<std::string, std::string> Fields::key_and_value() const {
  std::pair<std::string, std::string> entry;
  for (Fields field = message(); field.next();) {
    if (EntryField{field.number()} == EntryField::Key) entry.first = field.text();
    if (EntryField{field.number()} == EntryField::Value) entry.second = field.text();
  }
  return entry;
}

void Fields::for_each_integer(const std::function<void(std::int64_t)>& use) const {
  if (type_ != WireType::length_delimited) {
    use(integer());
    return;
  }
  const std::string_view packed = source_->view(value_);
  const char* const end = packed.data() + packed.size();
  try {
    for (const char* place = packed.data(); place != end;)
      use(static_cast<std::int64_t>(protozero::decode_varint(&place, end)));
  } catch (const protozero::exception&) {
    fail("has a number that is not valid");
  }
}

Extent Fields::fixed_numbers(int width) const {
  if (type_ != WireType::length_delimited) expect(width == 4 ? WireType::fixed32 : WireType::fixed64);
  if (value_.size % width != 0) fail("ends inside a number");
  return value_;
}

void Fields::check_length(std::uint64_t numbers) const {
  if (numbers > kLongestList)
    source_->fail("the list at byte {} has more than {} numbers, which is the limit", start_, kLongestList);
}

void Fields::append_to(std::vector<std::int64_t>& list) const {
  for_each_integer([&](std::int64_t number) {
    check_length(list.size() + 1);
    list.push_back(number);
  });
}

void Fields::append_to(std::vector<float>& list) const {
  const Extent numbers = fixed_numbers(sizeof(float));
  const std::size_t count = numbers.size / sizeof(float);
  check_length(list.size() + count);
  list.resize(list.size() + count);
  source_->read(numbers.offset, std::as_writable_bytes(std::span(list).last(count)));
}

}  // namespace tarry::onnx
