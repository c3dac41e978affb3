#include "onnx/format/source.h"

#include <algorithm>
#include <cstring>

#include "runtime/thread_pool.h"

namespace tarry::onnx {
namespace {

/// The window moves once for each large tensor, so a longer one would read much that is skipped.
constexpr std::uint64_t kWindowBytes = 16 << 10;
/// A huge page for each thread to fault in.
constexpr std::size_t kBytesPerCopy = 2 << 20;

}  // namespace

Source::Source(const InputFile& file) : FileUse(file), file_(&file), device_(file.options().device) {}

Source::Source(Bytes bytes, const FileUse& use, Device device)
    : FileUse(use), memory_(bytes), device_(device) {}

std::string_view Source::view(Extent extent) {
  if (file_ == nullptr) return {reinterpret_cast<const char*>(memory_.data()) + extent.offset, extent.size};
  if (extent.offset < window_offset_ || extent.end() > window_offset_ + window_.size()) {
    window_ = file_->text(extent.offset, std::max(extent.size, kWindowBytes));
    window_offset_ = extent.offset;
  }
  return std::string_view(window_).substr(extent.offset - window_offset_, extent.size);
}

void Source::read(std::uint64_t offset, std::span<std::byte> to) {
  if (to.size() > kWindowBytes) {
    copy(offset, to);
  } else if (!to.empty()) {
    std::memcpy(to.data(), view({offset, to.size()}).data(), to.size());
  }
}

void Source::copy(std::uint64_t offset, std::span<std::byte> to) const {
  if (file_ != nullptr) {
    file_->read(offset, to);
  } else {
    std::memcpy(to.data(), &memory_[offset], to.size());
  }
}

Tensor Source::tensor_at(std::uint64_t offset, const Shape& shape, DType dtype) {
  if (file_ != nullptr && file_->maps(offset, dtype)) return file_->tensor_at(offset, shape, dtype);
  // Bools are corrected, and a GPU's elements are sent, as soon as the function returns.
  if (dtype == DType::Bool || device_ != Device::cpu())
    return filled_tensor(shape, dtype, device_, [&](std::span<std::byte> to) { read(offset, to); });
  return unfilled_.emplace_back(filled_tensor(shape, dtype, device_, [&](std::span<std::byte> to) {
    for (std::size_t done = 0; done < to.size(); done += kBytesPerCopy)
      copies_.push_back({offset + done, to.subspan(done, std::min(kBytesPerCopy, to.size() - done))});
  }));
}

void Source::finish() {
  parallel_for_or_throw(std::ssize(copies_),
                        [&](std::int64_t task) { copy(copies_[task].offset, copies_[task].to); });
  copies_.clear();
  unfilled_.clear();
  if (file_ != nullptr) file_->check_unchanged();
}

}  // namespace tarry::onnx
