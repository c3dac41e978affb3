#include "kernels/disk_cache.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <vector>

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "kernels/tuning.h"
#include "runtime/log.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".kernel";

using File = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

std::string entry_path(const std::string& folder, const Digest& key) {
  return fmt::format("{}/{:02x}{}", folder, fmt::join(key, ""), kSuffix);
}

/// It covers the key too, so an entry under another's name is a miss.
std::string checksum(const Digest& key, std::string_view binary) {
  const Digest digest = digest_of(std::string(key.begin(), key.end()).append(binary));
  return {digest.begin(), digest.end()};
}

bool is_trusted(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// Removes only what this cache wrote, the half-written files of killed processes included.
void drop_oldest(const std::string& folder) {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::end(file); file.increment(error)) {
    if (file->path().filename().string().find(kSuffix) != 2 * sizeof(Digest)) continue;
    std::error_code gone;
    const std::uintmax_t bytes = file->file_size(gone);
    if (!gone) entries.emplace_back(file->last_write_time(gone), bytes, file->path());
  }
  std::ranges::sort(entries, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [time, bytes, path] : entries) {
    total += bytes;
    if (total > kMostDiskCacheBytes) fs::remove(path, error);
  }
}

}  // namespace

bool is_trusted_folder(const std::string& folder) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) return false;
  if (is_trusted(status)) return true;
  log(LogLevel::Warning, "the kernel cache '{}' is not used, since other users can write to it", folder);
  return false;
}

Digest digest_of(std::string_view text) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(text.data(), text.size()));
  return std::bit_cast<Digest>(canonical);
}

std::optional<std::string> read_cached(const Digest& key) {
  const std::string folder = cache_dir();
  if (!is_trusted_folder(folder)) return std::nullopt;
  const File file(std::fopen(entry_path(folder, key).c_str(), "rbe"));
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0 || !is_trusted(status)) return std::nullopt;
  if (status.st_size < std::ssize(key) || status.st_size > kLargestCacheEntry) return std::nullopt;

  std::string contents(status.st_size, '\0');
  if (std::fread(contents.data(), contents.size(), 1, file.get()) != 1) return std::nullopt;
  std::string binary = contents.substr(sizeof(Digest));
  if (contents.starts_with(checksum(key, binary))) return binary;
  log(LogLevel::Warning, "the cached kernel '{}' is damaged", entry_path(folder, key));
  return std::nullopt;
}

void write_cached(const Digest& key, std::string_view binary) {
  const std::string folder = cache_dir();
  if (folder.empty()) return;
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) log(LogLevel::Warning, "the kernel cache '{}' cannot be made: {}", folder, error.message());
  if (!is_trusted_folder(folder)) return;

  const std::string path = entry_path(folder, key);
  std::string draft = path + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return log(LogLevel::Warning, "the kernel cache '{}' cannot be written", folder);
  const std::string contents = checksum(key, binary).append(binary);
  const bool whole = write(file, contents.data(), contents.size()) == std::ssize(contents);
  // Readable by all, since a shipped cache may be run by another user. The folder's mode keeps it private.
  fchmod(file, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
  if (close(file) != 0 || !whole || std::rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());

  // Scanning the folder is slow. Digests are uniform, so one write in 256 does it, across all processes.
  if (key[0] == 0) drop_oldest(folder);
}

}  // namespace tarry
