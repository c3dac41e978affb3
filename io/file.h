#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "graph/fail.h"
#include "tarry/io.h"

namespace tarry {

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::int64_t bytes_of(const Tensor& tensor) { return tensor.size() * size_of(tensor.dtype()); }

/// Text from a file, quoted, escaped and cut short for an error message.
std::string quote(std::string_view text);

/// A file, and the call that wants it.
struct FileUse {
  std::string path;
  CallSite site;

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> problem, Args&&... args) const {
    tarry::fail(site, ErrorKind::File, "'{}': {}", path, fmt::format(problem, std::forward<Args>(args)...));
  }
  /// Fails with what `errno` says.
  [[noreturn]] void fail_to(std::string_view action) const;
};

/// A file that is mapped into memory.
class InputFile : public FileUse {
 public:
  InputFile(const FileUse& use, const LoadOptions& options);

  Bytes bytes() const { return bytes_; }
  const LoadOptions& options() const { return options_; }

  /// The bytes that the tensor `name` takes. Fails if no tensor can have this shape.
  std::int64_t checked_size(std::string_view name, const Shape& shape, DType dtype) const;
  /// A tensor that keeps a part of the file mapped, if the options and the part's alignment let it.
  Tensor mapped_tensor(Bytes part, const Shape& shape, DType dtype) const;
  Tensor copied_tensor(Bytes elements, const Shape& shape, DType dtype) const;

 private:
  LoadOptions options_;
  std::shared_ptr<void> mapping_;
  Bytes bytes_;
};

/// A file that is written under another name, and takes the place of its path only when it is committed.
class OutputFile : public FileUse {
 public:
  explicit OutputFile(const FileUse& use);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// For a library that writes the file itself.
  const std::string& draft_path() const { return draft_; }
  void write(Bytes bytes) const;
  void write(std::string_view text) const { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  std::string target_;
  std::string draft_;
  int descriptor_ = -1;
};

/// Replaces the file whole, or not at all.
void save_text(const FileUse& use, std::string_view text);

/// A tensor's elements in main memory, in row-major order.
class HostElements {
 public:
  HostElements(const Tensor& tensor, const CallSite& site);
  Bytes bytes() const { return bytes_; }

 private:
  Tensor dense_;
  Bytes bytes_;
};

}  // namespace tarry
