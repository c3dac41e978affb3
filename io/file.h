#pragma once

#include <cerrno>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <sys/stat.h>

#include "graph/fail.h"
#include "tarry/io.h"

namespace tarry {

using Bytes = std::span<const std::byte>;

inline std::int64_t bytes_of(const Tensor& tensor) { return tensor.size() * size_of(tensor.dtype()); }

/// Text from a file, quoted, escaped and cut short for an error message.
std::string quote(std::string_view text);

/// A file, and the call that wants it.
struct FileUse {
  std::string path;
  CallSite site;

  Error error(std::string_view problem) const;
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> problem, Args&&... args) const {
    throw error(fmt::format(problem, std::forward<Args>(args)...));
  }
  /// Throws a `SystemError`.
  [[noreturn]] void fail_to(std::string_view action, int code = errno) const;

  /// A tensor of the file, whose elements `fill` writes in main memory.
  Tensor filled_tensor(const Shape& shape, DType dtype, Device device,
                       const std::function<void(std::span<std::byte>)>& fill) const;
};

/// An open file or folder, closed when this goes.
struct Descriptor {
  Descriptor(const std::string& path, int flags);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  const int number;  ///< Negative if it could not be opened.
};

/// A file that is open for reading. It is read with system calls, so one that another program cuts short
/// gives an error where a mapping would give SIGBUS. Only `LoadOptions::copy = false` maps it.
class InputFile : public FileUse {
 public:
  InputFile(const FileUse& use, const LoadOptions& options);

  std::uint64_t size() const { return status_.st_size; }
  int descriptor() const { return file_.number; }
  const LoadOptions& options() const { return options_; }

  void read(std::uint64_t offset, std::span<std::byte> to) const;
  /// Up to `most` bytes: fewer where the file ends.
  std::string text(std::uint64_t offset, std::uint64_t most) const;
  /// Fails if it was written to since it was opened, for what was read may then be a mixture.
  void check_unchanged() const;
  /// True if its path now leads to another file.
  bool is_replaced() const;

  /// The bytes that the tensor `name` takes. Fails if no tensor can have this shape.
  std::int64_t checked_size(std::string_view name, const Shape& shape, DType dtype) const;
  /// True if the options, and its alignment, let a tensor that starts at `offset` be mapped.
  bool maps(std::uint64_t offset, DType dtype) const;
  /// The tensor whose elements start at `offset`, mapped or copied.
  Tensor tensor_at(std::uint64_t offset, const Shape& shape, DType dtype) const;
  /// A tensor on the options' device, whose elements `fill` writes.
  Tensor filled_tensor(const Shape& shape, DType dtype,
                       const std::function<void(std::span<std::byte>)>& fill) const;
  /// Stands for a tensor that Tarry cannot hold. Whatever reads it fails with `problem`.
  Tensor unsupported_tensor(const Shape& shape, std::string_view problem) const;

 private:
  Descriptor file_;
  LoadOptions options_;
  struct stat status_{};
  mutable std::shared_ptr<std::byte> mapping_;  ///< Made for the first tensor that wants it.
};

/// What a write to the path of a symbolic link replaces.
enum class Links : std::uint8_t {
  /// The link. Its target may be shared, as the snapshots of a Hugging Face cache share their blobs.
  Replace,
  Follow,
};

/// A file that is written under another name, and takes the place of its path only when it is committed.
class OutputFile : public FileUse {
 public:
  explicit OutputFile(const FileUse& use, Links links = Links::Replace);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// For a library that writes the file itself.
  const std::string& draft_path() const { return draft_; }
  void write(Bytes bytes) const;
  void write(std::string_view text) const { write(std::as_bytes(std::span(text))); }
  /// After the last write: makes its time later than that of `other`, if there is such a file. A clock's tick
  /// is longer than a small save.
  void date_after(const std::string& other) const;
  void commit();

 private:
  std::string target_;
  std::string draft_;
  int descriptor_ = -1;
};

/// Replaces the file whole, or not at all. Follows links.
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
