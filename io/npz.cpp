// A .npz file is a zip of .npy files.

#include <algorithm>
#include <deque>
#include <memory>

#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

#include "io/formats.h"
#include "io/npy.h"

namespace tarry {
namespace {

constexpr std::string_view kMemberExtension = ".npy";

using Zip = std::unique_ptr<zip_t, decltype([](zip_t* zip) { zip_discard(zip); })>;
using Member = std::unique_ptr<zip_file_t, decltype([](zip_file_t* member) { zip_fclose(member); })>;

[[noreturn]] void fail_to_open(const FileUse& use, int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string problem = zip_error_strerror(&error);
  zip_error_fini(&error);
  use.fail("cannot open it as a zip file: {}", problem);
}

Zip open_to_read(const InputFile& file) {
  const int descriptor = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) file.fail_to("open it");
  int code = 0;
  Zip zip(zip_fdopen(descriptor, 0, &code));  // If it succeeds, it takes the descriptor over.
  if (zip) return zip;
  close(descriptor);
  fail_to_open(file, code);
}

/// Undefined if the member is no array, but a README or the like.
Tensor read_member(const InputFile& file, zip_t* zip, const zip_stat_t& status, std::string_view name) {
  const Member member(zip_fopen_index(zip, status.index, 0));
  if (!member) file.fail("cannot read {}: {}", quote(name), zip_strerror(zip));
  const auto read = [&](void* to, std::size_t count) {
    const zip_int64_t got = zip_fread(member.get(), to, count);
    if (got < 0) file.fail("cannot read {}: {}", quote(name), zip_file_strerror(member.get()));
    return static_cast<std::size_t>(got);
  };

  std::string start(std::min<std::uint64_t>(status.size, NpyHeader::kLongest), '\0');
  start.resize(read(start.data(), start.size()));
  if (!start.starts_with(kNpyMagic)) return {};
  const NpyHeader header = NpyHeader::parse(file, name, start, status.size);
  if (!header.unsupported.empty()) return file.unsupported_tensor(header.shape, header.unsupported);

  return header.tensor(file, [&](std::span<std::byte> elements) {
    const Bytes begun = std::as_bytes(std::span(start)).subspan(header.header_bytes);
    std::ranges::copy(begun, elements.begin());
    const std::span rest = elements.subspan(begun.size());
    // Asking for one byte too many takes libzip to the end, where it compares the checksum.
    char extra = 0;
    if ((!rest.empty() && read(rest.data(), rest.size()) != rest.size()) || read(&extra, 1) != 0) {
      file.fail("{} is not as long as the zip's directory says", quote(name));
    }
  });
}

}  // namespace

void read_npz(const InputFile& file, Archive& archive) {
  const Zip zip = open_to_read(file);
  bool has_array = false;
  for (zip_int64_t index = 0; index < zip_get_num_entries(zip.get(), 0); ++index) {
    zip_stat_t status;
    if (zip_stat_index(zip.get(), index, 0, &status) != 0) file.fail("{}", zip_strerror(zip.get()));
    std::string name = status.name;
    if (name.ends_with('/')) continue;
    if (name.ends_with(kMemberExtension)) name.resize(name.size() - kMemberExtension.size());
    if (archive.contains(name)) file.fail("the array {} appears twice", quote(name));
    const Tensor array = read_member(file, zip.get(), status, name);
    has_array |= array.defined();
    archive.tensors[name] =
        array.defined() ? array : file.unsupported_tensor({}, quote(name) + " is not a NumPy array");
  }
  if (!has_array && !archive.tensors.empty()) {
    file.fail("it is a zip file with no NumPy array in it; if PyTorch saved it, convert it to safetensors");
  }
}

void write_npz(const FileUse& use, const Archive& archive, const SaveOptions& options) {
  const NamedTensors& tensors = archive.tensors;
  OutputFile file(use);
  if (tensors.empty()) {
    // libzip removes an archive without members. This is the end record that is all of one.
    file.write(std::string("PK\5\6").append(18, '\0'));
    return file.commit();
  }

  // libzip reads these when the archive is closed.
  std::deque<std::pair<std::string, HostElements>> members;
  int code = 0;
  Zip zip(zip_open(file.draft_path().c_str(), ZIP_TRUNCATE, &code));
  if (!zip) fail_to_open(use, code);
  for (const auto& [name, tensor] : tensors) {
    if (name.find('\0') != std::string::npos) {
      fail(use.site, ErrorKind::Value, "the name {} has a null character", quote(name));
    }
    auto& [header, elements] =
        members.emplace_back(NpyHeader::text_for(use, name, tensor), HostElements(tensor, use.site));
    const zip_buffer_fragment_t parts[] = {
        {reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
        {reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(elements.bytes().data())),
         elements.bytes().size()}};
    zip_source_t* const source = zip_source_buffer_fragment(zip.get(), parts, 2, /*freep=*/0);
    const zip_int64_t index =
        zip_file_add(zip.get(), (name + std::string(kMemberExtension)).c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    constexpr int kUsualLevel = 6;
    if (index < 0 ||
        zip_set_file_compression(zip.get(), index, options.compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                 kUsualLevel) != 0) {
      use.fail("cannot add {}: {}", quote(name), zip_strerror(zip.get()));
    }
  }
  if (zip_close(zip.get()) != 0) {
    const zip_error_t* const error = zip_get_error(zip.get());
    if (zip_error_system_type(error) == ZIP_ET_SYS) use.fail_to("write it", zip_error_code_system(error));
    use.fail("cannot write it: {}", zip_strerror(zip.get()));
  }
  std::ignore = zip.release();
  file.commit();
}

}  // namespace tarry
