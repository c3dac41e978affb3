#pragma once

#include "io/file.h"

namespace tarry {

/// What the start of a .npy file says of the elements that follow it.
struct NpyHeader {
  static constexpr std::size_t kLongest = 10'000;

  /// `start` holds at least the header. `size` is that of the whole array file, which is called `name`.
  static NpyHeader parse(const InputFile& file, std::string_view name, std::string_view start,
                         std::uint64_t size);
  /// The header for a tensor's elements in row-major order.
  static std::string text_for(const FileUse& use, std::string_view name, const Tensor& tensor);

  /// The tensor whose elements `read` gives, as they are in the file.
  Tensor tensor(const InputFile& file, const std::function<void(std::span<std::byte>)>& read) const;

  DType dtype = DType::Float32;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
  std::size_t header_bytes = 0;
  /// Why Tarry cannot hold the array, if it cannot. The other fields are then not all read.
  std::string unsupported;
};

}  // namespace tarry
