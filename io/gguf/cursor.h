#pragma once

#include <algorithm>

#include "io/file.h"

// The fields of a GGUF header are little-endian and unaligned. Text has its length before it.

namespace tarry::gguf {

/// Reads the fields in order.
class Cursor {
 public:
  explicit Cursor(const InputFile& file) : file(file) {}

  std::uint64_t place() const { return place_; }

  template <class T>
  T read() {
    T value{};
    take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
  std::string text() { return std::string(take(read<std::uint64_t>())); }

  /// A count of things, refused at once if the rest of the file cannot hold them.
  std::size_t count(std::string_view things) {
    constexpr std::uint64_t kMost = 1 << 24;
    const auto claimed = read<std::uint64_t>();
    if (claimed > std::min(file.size() - place_, kMost)) {
      file.fail("the header claims {} {} at byte {}, more than the file or the limit of {} allows", claimed,
                things, place_, kMost);
    }
    return claimed;
  }

  const InputFile& file;

 private:
  /// The result lasts until the next call.
  std::string_view take(std::uint64_t bytes) {
    constexpr std::uint64_t kReadAhead = 64 << 10;
    if (bytes > file.size() - place_)
      file.fail("the file is cut short: the header wants {} bytes at byte {}", bytes, place_);
    if (bytes > ahead_.size()) ahead_ = buffer_ = file.text(place_, std::max(bytes, kReadAhead));
    place_ += bytes;
    return std::exchange(ahead_, ahead_.substr(bytes)).substr(0, bytes);
  }

  std::uint64_t place_ = 0;
  std::string buffer_;
  std::string_view ahead_;  ///< The part of the buffer from `place_` on.
};

/// Collects the fields in order.
struct Header {
  template <class T>
  void write(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
  void text(std::string_view text) {
    write<std::uint64_t>(text.size());
    bytes += text;
  }

  std::string bytes;
};

}  // namespace tarry::gguf
