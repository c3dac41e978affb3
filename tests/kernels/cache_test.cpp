#include <atomic>
#include <filesystem>
#include <thread>

#include <sys/resource.h>
#include <unistd.h>

#include "kernels/disk_cache.h"
#include "kernels/kernel_cache.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

namespace fs = std::filesystem;

struct Text final : Module {
  explicit Text(std::string binary) : binary(std::move(binary)) {}
  std::string binary;
};

/// Each one is new to the cache in memory, as a compiler in a new process is.
class CountingCompiler final : public Compiler {
 public:
  static const CountingCompiler& make(const std::string& identity = "version 1") {
    static std::vector<std::unique_ptr<CountingCompiler>> all;
    return *all.emplace_back(std::make_unique<CountingCompiler>(identity));
  }
  explicit CountingCompiler(std::string identity) : identity_(std::move(identity)) {}

  const std::string& identity() const override { return identity_; }
  std::string compile(const std::string& source) const override {
    ++compiles_;
    if (source.empty()) throw Error(ErrorKind::Internal, "no source");
    return identity_ + source;
  }
  std::shared_ptr<const Module> load(const std::string& binary) const override {
    return std::make_shared<Text>(binary);
  }

  bool serves(const std::string& source) const {
    return static_cast<const Text&>(*cached_module(*this, source)).binary == identity_ + source;
  }
  int compiles() const { return compiles_; }

 private:
  std::string identity_;
  mutable std::atomic<int> compiles_ = 0;
};

struct EmptyCache {
  EmptyCache() { set_cache_dir(path); }

  /// What a new process compiles to get one kernel, which must be right.
  static int compiles(const std::string& identity = "version 1") {
    const auto& compiler = CountingCompiler::make(identity);
    CHECK(compiler.serves("a kernel"));
    return compiler.compiles();
  }
  fs::path entry() const { return *fs::directory_iterator(path); }

  SettingsGuard guard;
  TemporaryFolder folder;
  std::string path = folder.path() + "/deep/cache";
};

TEST_CASE_METHOD(EmptyCache, "a kernel is compiled once for each version of the compiler") {
  CHECK(compiles() == 1);
  CHECK(compiles() == 0);
  CHECK(compiles("version 2") == 1);
  CHECK(compiles("version 2") == 0);
  CHECK(fs::status(path).permissions() == fs::perms::owner_all);
}

TEST_CASE_METHOD(EmptyCache, "threads that want one kernel compile it once") {
  set_cache_dir("");
  const auto& compiler = CountingCompiler::make();
  std::vector<std::thread> threads(8);
  for (auto& thread : threads) thread = std::thread([&] { compiler.serves("a kernel"); });
  for (auto& thread : threads) thread.join();
  CHECK(compiler.compiles() == 1);
}

TEST_CASE_METHOD(EmptyCache, "a failed compile is not remembered") {
  const auto& compiler = CountingCompiler::make();
  for (int turn = 0; turn < 2; ++turn)
    check_error([&] { compiler.serves(""); }, ErrorKind::Internal, "no source");
  CHECK(compiler.compiles() == 2);
}

TEST_CASE_METHOD(EmptyCache, "any damage to an entry is a miss, and is mended") {
  compiles();
  const std::string whole = read_file(entry());
  std::vector<std::string> damaged{whole + '\0'};
  for (std::size_t place = 0; place < whole.size(); ++place) {
    damaged.push_back(whole.substr(0, place));
    damaged.emplace_back(whole)[place] ^= 1;
  }
  for (const std::string& contents : damaged) {
    folder.write(entry().string(), contents);
    CHECK(compiles() == 1);
    CHECK(compiles() == 0);
  }
}

TEST_CASE_METHOD(EmptyCache, "an entry under another's name is a miss") {
  write_cached(digest_of("one"), "binary");
  const std::string first = read_file(entry());
  fs::remove(entry());
  write_cached(digest_of("two"), "binary");
  folder.write(entry().string(), first);
  CHECK_FALSE(read_cached(digest_of("two")));
}

TEST_CASE_METHOD(EmptyCache, "code that others could have written is not loaded") {
  compiles();
  for (const fs::path& exposed : {entry(), fs::path(path)}) {
    for (const fs::perms writers : {fs::perms::group_write, fs::perms::others_write}) {
      fs::permissions(exposed, writers, fs::perm_options::add);
      CHECK(compiles() == 1);
      fs::permissions(exposed, writers, fs::perm_options::remove);
      CHECK(compiles() == 0);
    }
  }
}

TEST_CASE_METHOD(EmptyCache, "a cache that cannot be written to costs only compiles") {
  SECTION("it is a file") { set_cache_dir(folder.write("file", "")); }
  SECTION("it is under a file") { set_cache_dir(folder.write("file", "") + "/cache"); }
  CHECK(compiles() == 1);
  CHECK(compiles() == 1);
}

TEST_CASE_METHOD(EmptyCache, "a read-only or full cache still serves, and gains no broken entry") {
  compiles();
  const bool full = GENERATE(false, true);
  fs::permissions(folder.path(), static_cast<fs::perms>(0755));
  if (!full) fs::permissions(path, static_cast<fs::perms>(0555));
  const Child child([&] {
    const rlimit few_bytes{20, 20};
    if (full) setrlimit(RLIMIT_FSIZE, &few_bytes);
    // Permissions do not bind root.
    if (!full && geteuid() == 0 && seteuid(65534) != 0) return std::string("still root");
    const auto& compiler = CountingCompiler::make();
    return compiler.serves("a kernel") && compiler.serves("another") ? std::to_string(compiler.compiles())
                                                                     : "wrong";
  });
  CHECK(child.wait() == "1");
  CHECK(std::distance(fs::directory_iterator(path), {}) == 1);
  fs::permissions(path, fs::perms::owner_all);
}

TEST_CASE_METHOD(EmptyCache, "sixteen processes share a cache, though some are killed") {
  const auto serve_all = [] {
    const auto& compiler = CountingCompiler::make();
    for (int kernel = 0; kernel < 200; ++kernel) {
      if (!compiler.serves(std::string(20'000, 'x') + std::to_string(kernel))) return -1;
    }
    return compiler.compiles();
  };
  std::vector<Child> children;
  for (int child = 0; child < 16; ++child) {
    children.emplace_back([&] { return serve_all() >= 0 ? "right" : "wrong"; });
    if (child % 4 == 1) children[child - 1].kill();
  }
  for (int child = 0; child < 16; ++child) {
    const std::string report = children[child].wait();
    CHECK((report == "right" || (child % 4 == 0 && report == "died of signal 9")));
  }
  CHECK(serve_all() == 0);
}

TEST_CASE_METHOD(EmptyCache, "past its bound the cache drops its oldest entries, and no other file") {
  write_cached(digest_of("old"), "binary");
  const fs::path old = entry();
  const std::string notes = folder.write("deep/cache/notes.txt", "");
  for (const fs::path& file : {old, fs::path(notes)}) {
    fs::resize_file(file, 600 << 20);
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  }
  write_cached(Digest{}, "binary");
  CHECK_FALSE(fs::exists(old));
  CHECK(fs::exists(notes));
  CHECK(read_cached(Digest{}));
}

}  // namespace
}  // namespace tarry::testing
