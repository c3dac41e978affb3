#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tarry/tarry.h"
#include "tests/support/harness.h"

// What is loaded is the whole model, it stays as it was loaded, and a save keeps all of it.

namespace tarry::testing {
namespace {

namespace fs = std::filesystem;

NamedTensors model_of(int value) {
  return {{"a", full({4}, value)}, {"b", full({4}, value)}, {"c", full({4}, value)}};
}

TEST_CASE("a GGUF file that is loaded and saved keeps its blocks and its metadata") {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/a.gguf";
  Archive saved{.tensors = {{"norm", sample({3})}, {"scalar", sample({})}, {"empty", zeros({0, 2})}},
                .metadata = {{"count", 7},
                             {"huge", std::numeric_limits<std::uint64_t>::max()},
                             {"rate", 0.1},
                             {"flag", true},
                             {"tokens", std::vector<std::string>{"a", "\xff"}},
                             {"nested", std::vector<InnerArray>{{std::vector<std::int64_t>{-1, 2}},
                                                                {std::vector<std::string>{"b"}}}}}};
  const QuantizedTensor blocks = quantize(sample({3, 64}), GENERATE(BlockFormat::Q8_0, BlockFormat::Q4_0));
  saved.quantized.emplace("w", blocks);
  save(path, saved);
  const std::string first = read_file(path);
  save(path, load(path, {.copy = GENERATE(true, false)}));
  CHECK(read_file(path) == first);

  const Archive archive = load(path);
  CHECK(archive.metadata == saved.metadata);
  check_values(std::get<Tensor>(archive["norm"]), values(saved.at("norm")));
  check_values(std::get<QuantizedTensor>(archive["w"]).to_blocks(), values(blocks.to_blocks()));
  check_error([&] { archive["missing"]; }, ErrorKind::File, "no tensor \"missing\"");
  check_error([&] { save(folder.path() + "/a.safetensors", archive); }, ErrorKind::Type,
              "\"w\" is quantised");
}

TEST_CASE("a tensor of a type that Tarry lacks fails whatever reads it, and nothing else") {
  const TemporaryFolder folder;
  const std::string header = R"({"fp6": {"dtype": "F6_E2M3", "shape": [2], "data_offsets": [0, 2]},)"
                             R"( "w": {"dtype": "U8", "shape": [2], "data_offsets": [2, 4]}})";
  const std::string length = std::string(1, static_cast<char>(header.size())).append(7, '\0');
  const Archive archive = load(folder.write("blob", length + header + "\1\2\3\4"));
  const Tensor fp6 = archive.at("fp6");
  CHECK(fp6.shape() == Shape{2});
  const auto twice = capture([](const Tensor& x) { return x * 2; });
  const std::function<void()> uses[] = {
      [&] { eval(fp6); },
      [&] { values(fp6); },
      [&] { values(fp6[1] + archive.at("w")); },
      [&] { values(twice(fp6)); },
      [&] { values(fp6.to_device(Device::cpu())); },
      [&] { save(folder.path() + "/a.safetensors", archive.tensors); },
  };
  for (const auto& use : uses)
    check_error(use, ErrorKind::File, R"("fp6" has the unsupported dtype "F6_E2M3")");
  check_values(archive.at("w"), {3, 4});
}

TEST_CASE("loaded weights do not change when their file is overwritten or cut short") {
  const TemporaryFolder folder;
  const std::string extension = GENERATE(".safetensors", ".gguf", ".npy", ".npz");
  const std::string path = folder.path() + "/model" + extension;
  const std::string other = folder.path() + "/other" + extension;
  save(path, {{"arr_0", full({5000}, 1.0)}});
  save(other, {{"arr_0", full({5000}, 2.0)}});
  const Tensor weight = load(path).at("arr_0");
  std::ofstream(path) << read_file(other);
  check_values(weight, {1});
  fs::resize_file(path, 0);
  check_values(weight, {1});
}

TEST_CASE("a load of a file that is being overwritten gives one version, or an error that names it",
          "[cpu]") {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/model.safetensors";
  std::vector<std::string> versions;
  for (const double value : {0, 1}) {
    save(path, {{"w", full({1 << 20}, value)}});
    versions.push_back(read_file(path));
  }
  std::atomic<bool> is_copying = true;
  const std::jthread copier([&] {
    for (int round = 0; round < 20; ++round) std::ofstream(path) << versions[round % 2];
    is_copying = false;
  });
  for (bool again = true; again;) {
    again = is_copying;
    try {
      const Tensor weight = load(path).at("w");
      REQUIRE(min(weight).item<float>() == max(weight).item<float>());
    } catch (const Error& error) {
      REQUIRE(again);
      REQUIRE(std::string(error.what()).find(path) != std::string::npos);
    }
  }
}

TEST_CASE("loads during sharded saves from two threads each give one whole model", "[cpu]") {
  const TemporaryFolder folder;
  const std::string index = folder.path() + "/model.safetensors.index.json";
  save(index, model_of(0), {.shard_bytes = 1});
  std::atomic<int> savers = 2;
  const auto keep_saving = [&](int value) {
    for (int round = 0; round < 15; ++round) save(index, model_of(value + round), {.shard_bytes = 1});
    --savers;
  };
  const std::jthread first(keep_saving, 100);
  const std::jthread second(keep_saving, 200);
  for (bool again = true; again;) {
    again = savers > 0;
    const Archive archive = load(folder.path());
    REQUIRE(values(archive.at("a")) == values(archive.at("b")));
    REQUIRE(values(archive.at("a")) == values(archive.at("c")));
  }
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 4);
}

TEST_CASE("a folder gives what was saved last, as shards or as one file") {
  const TemporaryFolder folder;
  const std::string single = folder.path() + GENERATE("/model", "/adapter_model") + ".safetensors";
  const std::string index = single + ".index.json";
  for (int round = GENERATE(0, 1); round < 5; ++round) {
    save(round % 2 == 0 ? index : single, model_of(round));
    check_values(load(folder.path()).at("a"), {1.0 * round});
  }
  // A copy of the folder can make the old file look new.
  fs::last_write_time(single, fs::last_write_time(index) + std::chrono::seconds(1));
  check_error([&] { load(folder.path()); }, ErrorKind::File, "saved last");
}

TEST_CASE("a save replaces a link, and leaves its target to those who share it") {
  const TemporaryFolder folder;
  const std::string blob = folder.write("blobs/0123abcd", "shared");
  fs::permissions(blob, fs::perms::owner_read);
  const std::string link =
      folder.path() + GENERATE("/a.safetensors", "/a.safetensors.index.json", "/a.npz", "/a.gguf");
  fs::create_symlink("blobs/0123abcd", link);
  save(link, model_of(1));
  check_values(load(link).at("a"), {1});
  CHECK(read_file(blob) == "shared");
  CHECK(fs::status(link).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("only the operating system's refusal is a SystemError") {
  const TemporaryFolder folder;
  const auto code_of = [](const std::string& path) {
    try {
      load(path);
    } catch (const SystemError& error) {
      return error.code();
    } catch (const Error&) {
      return std::error_code();
    }
    throw std::logic_error("it was loaded");
  };
  CHECK(code_of(folder.path() + "/missing") == std::errc::no_such_file_or_directory);
  CHECK_FALSE(code_of(folder.write("No such file or directory.npy", "damaged")));
}

}  // namespace
}  // namespace tarry::testing
