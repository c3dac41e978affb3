#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace tarry::onnx {

/// Some bytes of a source.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return offset + size; }
};

/// A file, or its contents in memory. A file's structure is read through a small window, and its weights go
/// straight to their tensors, so each is copied once. Every extent must lie inside the source.
class Source : public FileUse {
 public:
  explicit Source(const InputFile& file);
  Source(Bytes bytes, const FileUse& use, Device device);

  std::uint64_t size() const { return file_ != nullptr ? file_->size() : memory_.size(); }
  Device device() const { return device_; }

  /// Valid until the next call.
  std::string_view view(Extent extent);
  void read(std::uint64_t offset, std::span<std::byte> to);
  /// The tensor whose elements start at `offset`. It must not be used before `finish`.
  Tensor tensor_at(std::uint64_t offset, const Shape& shape, DType dtype);
  /// Copies the elements of those tensors. Most are too small to share among threads one at a time.
  void finish();

 private:
  struct Copy {
    std::uint64_t offset;
    std::span<std::byte> to;
  };

  void copy(std::uint64_t offset, std::span<std::byte> to) const;

  const InputFile* file_ = nullptr;
  Bytes memory_;
  Device device_;
  std::string window_;
  std::uint64_t window_offset_ = 0;
  std::vector<Copy> copies_;
  std::vector<Tensor> unfilled_;  ///< They own the memory that `copies_` go to.
};

}  // namespace tarry::onnx
