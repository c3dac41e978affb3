#include "io/file.h"

#include <algorithm>
#include <atomic>
#include <filesystem>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "graph/rounding.h"
#include "io/byte_size.h"
#include "runtime/buffer_pool.h"
#include "runtime/counters.h"
#include "runtime/thread_pool.h"
#include "streams/record.h"
#include "streams/storage.h"

static_assert(std::endian::native == std::endian::little, "tensors are read from little-endian files");

namespace tarry {
namespace {

namespace fs = std::filesystem;

/// Kernels rely on a bool being 0 or 1, and files do not promise it.
bool is_odd_bool(std::byte element) { return element > std::byte{1}; }

std::shared_ptr<std::byte> map_whole(const InputFile& file) {
  const std::size_t size = file.size();
  // Writable, and private, since some libraries write to a tensor that was exported as read-only.
  void* const data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.descriptor(), 0);
  if (data == MAP_FAILED) file.fail_to("map it");
  madvise(data, size, MADV_HUGEPAGE);  // Where the file system has them, weights are read a fifth quicker.
  return {static_cast<std::byte*>(data), [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

Error FileUse::error(std::string_view problem) const {
  return error_at(site, ErrorKind::File, fmt::format("'{}': {}", path, problem));
}

void FileUse::fail_to(std::string_view action, int code) const {
  const std::error_code cause(code, std::generic_category());
  throw SystemError(error(fmt::format("cannot {}: {}", action, cause.message())).what(), cause);
}

Tensor FileUse::filled_tensor(const Shape& shape, DType dtype, Device device,
                              const std::function<void(std::span<std::byte>)>& fill) const {
  const std::int64_t bytes = shape.elements() * size_of(dtype);
  BufferRef buffer;
  try {
    if (bytes > 0) buffer = host_pool().allocate_snugly(bytes);
  } catch (const Error& error) {
    tarry::fail(site, error.kind(), "'{}': {}", path, error.what());
  }
  const std::span elements(buffer ? buffer->data : nullptr, bytes);
  fill(elements);
  if (dtype == DType::Bool) std::ranges::replace_if(elements, is_odd_bool, std::byte{1});
  if (device != Device::cpu()) return from_host(elements, shape, dtype, device, site);
  if (buffer) buffer->is_from_file = true;
  return from_storage({std::move(buffer)}, shape, dtype, Device::cpu(), site);
}

Descriptor::Descriptor(const std::string& path, int flags)
    : number(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

// Without O_NONBLOCK, opening a pipe would wait for its writer.
InputFile::InputFile(const FileUse& use, const LoadOptions& options)
    : FileUse(use), file_(path, O_RDONLY | O_NONBLOCK), options_(options) {
  if (file_.number < 0 || fstat(file_.number, &status_) != 0) fail_to("open it");
  if (!S_ISREG(status_.st_mode)) fail("it is not a regular file");
  if (size() == 0) fail("the file is empty");
  constexpr std::string_view kLfsPointer = "version https://git-lfs";
  if (text(0, kLfsPointer.size()) == kLfsPointer) {
    fail("this is a Git LFS pointer and not the file itself; run `git lfs pull`");
  }
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> to) const {
  constexpr std::int64_t kShare = 2 << 20;  // A huge page for each thread to fault in.
  const auto read_share = [&](std::int64_t share) {
    const std::int64_t end = std::min((share + 1) * kShare, std::ssize(to));
    for (std::int64_t done = share * kShare; done < end;) {
      const ssize_t got = pread(file_.number, &to[done], end - done, offset + done);
      if (got == 0) fail("the file was cut short while it was being read");
      if (got < 0 && errno != EINTR) fail_to("read it");
      if (got > 0) done += got;
    }
  };
  if (std::ssize(to) <= kShare) return read_share(0);
  parallel_for_or_throw(divide_up(std::ssize(to), kShare), read_share);
}

std::string InputFile::text(std::uint64_t offset, std::uint64_t most) const {
  std::string text(std::min(most, size() - std::min(offset, size())), '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void InputFile::check_unchanged() const {
  struct stat present{};
  if (fstat(file_.number, &present) != 0) fail_to("read it");
  if (present.st_size != status_.st_size || present.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      present.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    fail("the file was written to while it was being read");
  }
}

bool InputFile::is_replaced() const {
  struct stat present{};
  return stat(path.c_str(), &present) == 0 &&
         (present.st_ino != status_.st_ino || present.st_dev != status_.st_dev);
}

std::int64_t InputFile::checked_size(std::string_view name, const Shape& shape, DType dtype) const {
  const auto size = byte_size(shape, dtype);
  if (!size) fail("tensor {} has the impossible shape {}", quote(name), shape);
  return *size;
}

bool InputFile::maps(std::uint64_t offset, DType dtype) const {
  return !options_.copy && options_.device == Device::cpu() && offset % size_of(dtype) == 0;
}

Tensor InputFile::tensor_at(std::uint64_t offset, const Shape& shape, DType dtype) const {
  if (maps(offset, dtype)) {
    if (!mapping_) mapping_ = map_whole(*this);
    std::byte* const data = mapping_.get() + offset;
    if (dtype != DType::Bool || std::none_of(data, data + shape.elements(), is_odd_bool)) {
      BufferRef buffer = borrow_buffer(data, Access::ReadOnly, [keep = mapping_] {});
      buffer->is_from_file = true;
      buffer->mapped_bytes = shape.elements() * size_of(dtype);
      return from_storage({std::move(buffer)}, shape, dtype, Device::cpu(), site);
    }
  }
  return filled_tensor(shape, dtype, [&](std::span<std::byte> elements) { read(offset, elements); });
}

Tensor InputFile::filled_tensor(const Shape& shape, DType dtype,
                                const std::function<void(std::span<std::byte>)>& fill) const {
  return FileUse::filled_tensor(shape, dtype, options_.device, fill);
}

Tensor InputFile::unsupported_tensor(const Shape& shape, std::string_view problem) const {
  constexpr DType kWidened = DType::Float32;
  Tensor tensor =
      from_storage({}, byte_size(shape, kWidened) ? shape : Shape{}, kWidened, options_.device, site);
  Handle::node(tensor)->error = std::make_shared<const Error>(error(problem));
  Handle::node(tensor)->state = Node::State::Failed;
  return tensor;
}

OutputFile::OutputFile(const FileUse& use, Links links) : FileUse(use) {
  std::error_code error;
  fs::path target = links == Links::Follow ? fs::weakly_canonical(path, error) : fs::absolute(path, error);
  if (error) fail_to("reach it", error.value());
  target_ = target;

  struct stat old{};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) fail("it is not a regular file");
  const bool is_link = fs::is_symlink(target, error);
  if (replaces && !is_link && access(target_.c_str(), W_OK) != 0) fail_to("replace it");

  static constinit std::atomic<int> drafts = 0;
  draft_ = target.replace_filename(fmt::format(".tarry-{}-{}-{:x}.draft", getpid(), drafts++, now()));
  descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
  if (descriptor_ < 0) fail_to("create a file in its folder");
  // A cache may keep a link's target read-only, but the new file is the user's own.
  if (replaces) fchmod(descriptor_, (old.st_mode & 0777) | (is_link ? S_IWUSR : 0));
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

void OutputFile::date_after(const std::string& other) const {
  std::error_code error;
  const auto theirs = fs::last_write_time(other, error);
  if (!error && theirs >= fs::last_write_time(draft_, error))
    fs::last_write_time(draft_, theirs + std::chrono::microseconds(1), error);
}

void OutputFile::commit() {
  // By name, since a library may have put another file there.
  if (fsync(Descriptor(draft_, O_RDONLY).number) != 0) fail_to("write it");
  if (rename(draft_.c_str(), target_.c_str()) != 0) fail_to("replace it");
  draft_.clear();
  fsync(Descriptor(fs::absolute(target_).parent_path(), O_RDONLY).number);
}

void save_text(const FileUse& use, std::string_view text) {
  OutputFile file(use, Links::Follow);
  file.write(text);
  file.commit();
}

HostElements::HostElements(const Tensor& tensor, const CallSite& site)
    : dense_(tensor.device() == Device::cpu() ? record_dense(tensor, site)
                                              : transfer(tensor, Device::cpu(), site)),
      bytes_(storage_of(dense_, site).data(), bytes_of(tensor)) {}

}  // namespace tarry
