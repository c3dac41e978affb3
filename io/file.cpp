#include "io/file.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/byte_size.h"
#include "runtime/counters.h"
#include "streams/record.h"
#include "streams/storage.h"

static_assert(std::endian::native == std::endian::little, "tensors are mapped from little-endian files");

namespace tarry {
namespace {

/// An open file, closed when this goes.
struct Descriptor {
  Descriptor(const std::string& path, int flags) : number(open(path.c_str(), flags | O_CLOEXEC)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  const int number;
};

/// Kernels rely on a bool being 0 or 1, and files do not promise it.
bool has_odd_bools(Bytes elements, DType dtype) {
  return dtype == DType::Bool && std::ranges::any_of(elements, [](std::byte b) { return b > std::byte{1}; });
}

}  // namespace

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

void FileUse::fail_to(std::string_view action) const {
  fail("cannot {}: {}", action, std::generic_category().message(errno));
}

InputFile::InputFile(const FileUse& use, const LoadOptions& options) : FileUse(use), options_(options) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe would wait for its writer.
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_to("open it");
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) fail("the file is empty");

  // Writable, and private, since some libraries write to a tensor that was exported as read-only.
  void* const data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number, 0);
  if (data == MAP_FAILED) fail_to("map it");
  madvise(data, size, MADV_HUGEPAGE);  // Where the file system has them, weights are read a fifth quicker.
  mapping_.reset(data, [size](void* start) { munmap(start, size); });
  bytes_ = {static_cast<const std::byte*>(data), size};
  if (as_text(bytes_).starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer and not the file itself; run `git lfs pull`");
  }
}

std::int64_t InputFile::checked_size(std::string_view name, const Shape& shape, DType dtype) const {
  const auto size = byte_size(shape, dtype);
  if (!size) fail("tensor {} has the impossible shape {}", quote(name), shape);
  return *size;
}

Tensor InputFile::mapped_tensor(Bytes part, const Shape& shape, DType dtype) const {
  if (options_.copy || options_.device != Device::cpu() || !is_aligned(part.data(), dtype) ||
      has_odd_bools(part, dtype)) {
    return copied_tensor(part, shape, dtype);
  }
  BufferRef buffer =
      borrow_buffer(const_cast<std::byte*>(part.data()), Access::ReadOnly, [keep = mapping_] {});
  return from_storage({std::move(buffer)}, shape, dtype, Device::cpu(), site);
}

Tensor InputFile::copied_tensor(Bytes elements, const Shape& shape, DType dtype) const {
  if (!has_odd_bools(elements, dtype)) return from_host(elements, shape, dtype, options_.device, site);
  std::vector<std::byte> bools(elements.size());
  std::ranges::transform(elements, bools.begin(), [](std::byte b) { return std::min(b, std::byte{1}); });
  return from_host(bools, shape, dtype, options_.device, site);
}

OutputFile::OutputFile(const FileUse& use) : FileUse(use) {
  // A link stays a link, and what it points to is replaced.
  std::error_code error;
  std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (error) fail("cannot reach it: {}", error.message());
  target_ = target;

  struct stat old{};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) fail("it is not a regular file");
  if (replaces && access(target_.c_str(), W_OK) != 0) fail_to("replace it");

  static constinit std::atomic<int> drafts = 0;
  draft_ = target.replace_filename(fmt::format(".tarry-{}-{}-{:x}.draft", getpid(), drafts++, now()));
  descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
  if (descriptor_ < 0) fail_to("create a file in its folder");
  if (replaces) fchmod(descriptor_, old.st_mode & 0777);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::write(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to("write it");
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void OutputFile::commit() {
  // By name, since a library may have put another file there.
  if (fsync(Descriptor(draft_, O_RDONLY).number) != 0) fail_to("write it");
  if (rename(draft_.c_str(), target_.c_str()) != 0) fail_to("replace it");
  draft_.clear();
  fsync(Descriptor(std::filesystem::absolute(target_).parent_path(), O_RDONLY).number);
}

void save_text(const FileUse& use, std::string_view text) {
  OutputFile file(use);
  file.write(text);
  file.commit();
}

HostElements::HostElements(const Tensor& tensor, const CallSite& site)
    : dense_(tensor.device() == Device::cpu() ? record_dense(tensor, site)
                                              : transfer(tensor, Device::cpu(), site)),
      bytes_(storage_of(dense_, site).data(), bytes_of(tensor)) {}

}  // namespace tarry
