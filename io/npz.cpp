// A .npz file is a zip of .npy files.

#include <algorithm>
#include <deque>
#include <memory>

#include <zip.h>

#include "io/formats.h"
#include "io/npy.h"
#include "runtime/buffer_pool.h"

namespace tarry {
namespace {

constexpr std::string_view kMemberExtension = ".npy";

using Zip = std::unique_ptr<zip_t, decltype([](zip_t* zip) { zip_discard(zip); })>;
using Member = std::unique_ptr<zip_file_t, decltype([](zip_file_t* member) { zip_fclose(member); })>;

Zip open_zip(const FileUse& use, const std::string& path, int flags) {
  int code = 0;
  Zip zip(zip_open(path.c_str(), flags, &code));
  if (zip) return zip;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string problem = zip_error_strerror(&error);
  zip_error_fini(&error);
  use.fail("cannot open it as a zip file: {}", problem);
}

Tensor read_member(const InputFile& file, zip_t* zip, const zip_stat_t& status, std::string_view name) {
  const Member member(zip_fopen_index(zip, status.index, 0));
  if (!member) file.fail("cannot read {}: {}", quote(name), zip_strerror(zip));
  const auto read = [&](std::byte* to, std::size_t count) {
    const zip_int64_t got = zip_fread(member.get(), to, count);
    if (got < 0) file.fail("cannot read {}: {}", quote(name), zip_file_strerror(member.get()));
    return static_cast<std::size_t>(got);
  };

  std::vector<std::byte> start(std::min<std::uint64_t>(status.size, NpyHeader::kLongest));
  start.resize(read(start.data(), start.size()));
  const NpyHeader header = NpyHeader::parse(file, name, start, status.size);

  // Asking for one byte too many takes libzip to the end, where it compares the checksum.
  const BufferRef whole = host_pool().allocate(static_cast<std::int64_t>(status.size) + 1);
  std::byte* const rest = std::ranges::copy(start, whole->data).out;
  if (read(rest, status.size - start.size() + 1) != status.size - start.size() || read(rest, 1) != 0) {
    file.fail("{} is not as long as the zip's directory says", quote(name));
  }
  return header.tensor(file, {whole->data + header.header_bytes, header.element_bytes});
}

}  // namespace

void read_npz(const InputFile& file, Archive& archive) {
  const Zip zip = open_zip(file, file.path, ZIP_RDONLY);
  for (zip_int64_t index = 0; index < zip_get_num_entries(zip.get(), 0); ++index) {
    zip_stat_t status;
    if (zip_stat_index(zip.get(), index, 0, &status) != 0) file.fail("{}", zip_strerror(zip.get()));
    std::string name = status.name;
    if (name.ends_with('/')) continue;
    if (name.ends_with(kMemberExtension)) name.resize(name.size() - kMemberExtension.size());
    if (archive.contains(name)) file.fail("the array {} appears twice", quote(name));
    archive.tensors[name] = read_member(file, zip.get(), status, name);
  }
}

void write_npz(const FileUse& use, const NamedTensors& tensors, const SaveOptions& options) {
  OutputFile file(use);
  if (tensors.empty()) {
    // libzip removes an archive without members. This is the end record that is all of one.
    file.write(std::string("PK\5\6").append(18, '\0'));
    return file.commit();
  }

  // libzip reads these when the archive is closed.
  std::deque<std::pair<std::string, HostElements>> members;
  Zip zip = open_zip(use, file.draft_path(), ZIP_TRUNCATE);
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
  if (zip_close(zip.get()) != 0) use.fail("cannot write it: {}", zip_strerror(zip.get()));
  std::ignore = zip.release();
  file.commit();
}

}  // namespace tarry
