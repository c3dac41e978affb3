#include <csignal>
#include <filesystem>

#include <sys/resource.h>

#include "tarry/tarry.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

// Files as other libraries write them are in tests/interop. Here are Tarry's own, and damaged ones.

namespace tarry::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of<std::uint64_t>(header.size()) + header + data;
}

std::string entry(const char* name, const char* dtype, const char* shape, const char* offsets) {
  return fmt::format(R"("{}": {{"dtype": "{}", "shape": {}, "data_offsets": {}}})", name, dtype, shape,
                     offsets);
}

std::string npy(const std::string& fields, const std::string& data) {
  return "\x93NUMPY\1\0"s + bytes_of<std::uint16_t>(fields.size()) + fields + data;
}

std::string gguf_text(const std::string& text) { return bytes_of<std::uint64_t>(text.size()) + text; }

/// A setting, and one tensor of `length` values that is followed by 34 bytes.
std::string gguf(std::uint32_t type, std::int64_t length, std::uint32_t version = 3) {
  std::string file = "GGUF" + bytes_of(version) + bytes_of<std::uint64_t>(1) + bytes_of<std::uint64_t>(1);
  file += gguf_text("answer") + bytes_of<std::uint32_t>(4) + bytes_of<std::uint32_t>(42);
  file += gguf_text("w") + bytes_of<std::uint32_t>(1) + bytes_of(length) + bytes_of(type) +
          bytes_of<std::uint64_t>(0);
  return file.append(-file.size() % 32, '\0') + bytes_of(Float16(0.5F)) + std::string(32, '\6');
}

std::int64_t file_count(const TemporaryFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), fs::directory_iterator());
}

TEST_CASE("what is saved loads again, for every dtype and layout") {
  const std::string name = GENERATE("a.safetensors", "a.safetensors.index.json", "a.npz", "A.NPZ");
  NamedTensors tensors{{"scalar", sample({})},
                       {"empty", zeros({3, 0})},
                       {"strided", flip(sample({4, 5}).mT(), 0)},
                       {"pending/\"é\"", sample({7}) * 2}};
  for (const DType dtype : kAllDTypes) {
    if (dtype != DType::BFloat16 || name.starts_with("a.safe"))
      tensors[std::string(to_string(dtype))] = special_values(dtype);
  }
  const TemporaryFolder folder;
  save(folder.path() + "/" + name, tensors, {.compress = name == "A.NPZ", .shard_bytes = 100});

  const Archive archive = load(folder.path() + "/" + name);
  REQUIRE(archive.tensors.size() == tensors.size());
  for (const auto& [key, tensor] : tensors) {
    CHECK(archive.at(key).dtype() == tensor.dtype());
    CHECK(archive.at(key).shape() == tensor.shape());
    check_values(archive.at(key), values(tensor));
  }
}

TEST_CASE("a file may hold no tensors") {
  const TemporaryFolder folder;
  const std::string path =
      folder.path() + GENERATE("/a.safetensors", "/a.safetensors.index.json", "/a.npz", "/a.gguf");
  save(path, {});
  CHECK(load(path).tensors.empty());
}

TEST_CASE("safetensors can be mapped, and outlive their archive and their file", "[cpu]") {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/model.safetensors";
  save(path, {{"odd", asarray({1, 2, 3}, DType::Int8)}, {"w", full({1000}, 2.0)}},
       {.metadata = {{"by", "us"}}});
  CHECK(std::get<std::string>(load(path).metadata.at("by")) == "us");
  CHECK(stats_during([&] { load(path); }).allocations == 2);

  Tensor weight;
  CHECK(stats_during([&] { weight = load(folder.path(), {.copy = false}).at("w"); }).allocations == 0);
  save(path, {{"w", weight + 1}});
  check_values(weight, {2});

  weight = load(path, {.copy = false}).at("w");
  slice_assign(weight, 0, 9);
  check_values(weight[Slice{0, 2}], {9, 3});
  check_values(load(path).at("w"), {3});
}

TEST_CASE("a loaded .npy does not change when NumPy overwrites it") {
  const TemporaryFolder folder;
  const std::string fields = "{'descr': '|u1', 'fortran_order': False, 'shape': (2,)}";
  const Tensor loaded = load(folder.write("a.npy", npy(fields, "\1\2"))).at("arr_0");
  folder.write("a.npy", npy(fields, "\3\4"));
  check_values(loaded, {1, 2});
}

TEST_CASE("unusual files that are legal") {
  const TemporaryFolder folder;
  const std::string header =
      "{" + entry("f", "F32", "[1]", "[3, 7]") + ", " + entry("b", "BOOL", "[3]", "[0, 3]") + "}  ";
  const Archive unaligned =
      load(folder.write("a.safetensors", safetensors(header, "\0\1\7"s + bytes_of(1.5F))));
  check_values(unaligned.at("f"), {1.5});
  check_values(astype(unaligned.at("b"), DType::Int32), {0, 1, 1});

  const std::string old = R"({"shape":(2L,1L), "fortran_order":True,"descr":">i2",})";
  check_values(load(folder.write("a.npy", npy(old, "\1\0\0\2"s))).at("arr_0"), {256, 2});

  const Archive blocks = load(folder.write("a.gguf", gguf(/*type=*/8, 32)));
  CHECK(std::get<std::int64_t>(blocks.metadata.at("answer")) == 42);
  check_values(dequantize(blocks.quantized.at("w")), {3});
  check_error([&] { blocks.at("w"); }, ErrorKind::File, "is quantised");
}

TEST_CASE("a damaged file is refused with its cause") {
  const auto one = [](const char* dtype, const char* shape, const char* offsets) {
    return safetensors("{" + entry("w", dtype, shape, offsets) + "}", "1234");
  };
  const auto two = [](const char* name, const char* offsets) {
    return safetensors(
        "{" + entry("a", "U8", "[2]", "[0, 2]") + "," + entry(name, "U8", "[2]", offsets) + "}", "1234");
  };
  const auto array = [](const char* type, const char* shape) {
    return npy(fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}}}", type, shape), "1234");
  };
  const std::vector<std::array<std::string, 3>> cases = {
      {".bin", "1", "not a safetensors, NumPy or GGUF file"},
      {".safetensors", "", "is empty"},
      {".safetensors", "123", "cannot hold a header"},
      {".safetensors", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {".safetensors", "<!DOCTYPE html>", "the limit is 100000000"},
      {".safetensors", bytes_of<std::uint64_t>(9) + "{}", "cut short inside its header"},
      {".safetensors", safetensors("{\"w\": nope}", ""), "JSON is damaged"},
      {".safetensors", safetensors("[]", ""), "not an object"},
      {".safetensors", safetensors(std::string(1 << 20, '['), ""), "nested"},
      {".safetensors", safetensors("{\"w\": 1}", ""), "no dtype"},
      {".safetensors", safetensors(R"({"__metadata__": {"a": 1}})", ""), "not text"},
      {".safetensors", one("F6_E2M3", "[4]", "[4, 0]"), "not a start and an end"},
      {".safetensors", one("F32", "[-1]", "[0, 4]"), "whole numbers"},
      {".safetensors", one("F32", "[0, 4294967296, 4294967296]", "[0, 0]"), "impossible shape"},
      {".safetensors", one("F32", "[2]", "[0, 4]"), "takes 8 bytes"},
      {".safetensors", one("F32", "[2]", "[0, 8]"), "cut short"},
      {".safetensors", one("U8", "[2]", "[0, 2]"), "too long"},
      {".safetensors", two("b", "[1, 3]"), "overlaps"},
      {".safetensors", two("b", "[3, 5]"), "gap"},
      {".safetensors", two("a", "[2, 4]"), "appears twice"},
      {".safetensors.index.json", "{}", "no weight_map"},
      {".safetensors.index.json", R"({"weight_map": {"w": "a/../../b.safetensors"}})", "outside"},
      {".safetensors.index.json", R"({"weight_map": {"w": "gone.safetensors"}})", "gone.safetensors"},
      {".npy", "not an array at all", "does not start"},
      {".npy", "\x93NUMPY\2\0\xff\xff\xff\xff"s, "the limit is 10000"},
      {".npy", npy("{'descr': '<f4'}", ""), "lacks"},
      {".npy", array("'|O'", "(1,)"), "pickled"},
      {".npy", array("[('a', '<f4')]", "(1,)"), "structured"},
      {".npy", array("'<c8'", "(1,)"), "<c8"},
      {".npy", array("'<f4'", "(2,)"), "cut short"},
      {".npy", array("'<f4'", "(-1,)"), "impossible shape"},
      {".npy", array("'<f4'", "(99999999999999999999,)"), "64-bit integer"},
      {".npz", "not a zip at all", "zip"},
      {".gguf", "GGML", "does not start"},
      {".gguf", gguf(8, 32, /*version=*/1), "version 1"},
      {".gguf", gguf(8, 32, /*version=*/3 << 24), "big-endian"},
      {".gguf", "GGUF\3\0\0\0"s + std::string(16, '\x7f'), "the header claims"},
      {".gguf", gguf(/*Q4_K*/ 12, 256), "cut short"},
      {".gguf", gguf(8, 31), "not whole blocks"},
      {".gguf", gguf(8, 64), "cut short"},
      {".gguf", gguf(0, -1), "impossible shape"},
  };
  const TemporaryFolder folder;
  for (const auto& [extension, contents, cause] : cases) {
    const std::string path = folder.write("a" + extension, contents);
    check_error([&] { load(path); }, ErrorKind::File, cause);
  }
  check_error([&] { load(folder.path() + "/missing.npy"); }, ErrorKind::File, "No such file");
}

TEST_CASE("no cut and no changed byte does worse than a file error") {
  const TemporaryFolder folder;
  const std::string name = GENERATE("a.safetensors", "a.npy", "a.npz", "a.gguf");
  const Tensor saved = sample({2, 3});
  if (name != "a.gguf") save(folder.path() + "/" + name, {{"w", saved}});
  const std::string whole = name == "a.gguf" ? gguf(8, 32) : read_file(folder.path() + "/" + name);
  for (std::size_t place = 0; place < whole.size(); ++place) {
    check_error([&] { load(folder.write(name, whole.substr(0, place))); }, ErrorKind::File);
    std::string changed = whole;
    changed[place] = static_cast<char>(~changed[place]);
    try {
      const Archive archive = load(folder.write(name, changed));
      // Only a zip has a checksum.
      if (name == "a.npz" && archive.contains("w")) check_values(archive.at("w"), values(saved));
    } catch (const Error& error) {
      CHECK(error.kind() == ErrorKind::File);
    }
  }
}

TEST_CASE("a save that fails leaves the old file and nothing else", "[cpu]") {
  const TemporaryFolder folder;
  const std::string path =
      folder.path() + GENERATE("/a.safetensors", "/a.safetensors.index.json", "/a.npz", "/a.gguf");
  save(path, {{"w", asarray({1, 2})}});
  const std::int64_t files = file_count(folder);

  const Child full_disk([&] {
    const rlimit limit{4096, 4096};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    save(path, {{"a", sample({2})}, {"w", sample({10000})}}, {.shard_bytes = 10});
    return "it was saved"s;
  });
  CHECK(full_disk.wait().find("File too large") != std::string::npos);
  check_error([&] { save(path, {{"w", take(ones({2}), asarray({5}))}}); }, ErrorKind::Index, "take");
  check_values(load(path).at("w"), {1, 2});
  CHECK(file_count(folder) == files);
}

TEST_CASE("saving again replaces the shards, and keeps the permissions") {
  const TemporaryFolder folder;
  const std::string index = folder.path() + "/model.safetensors.index.json";
  for (const int round : {1, 2, 3}) {
    save(index, {{"a", full({4}, round)}, {"b", full({4}, -round)}}, {.shard_bytes = 1});
    check_values(load(folder.path()).at("b"), {-1.0 * round});
    CHECK(file_count(folder) == 3);
  }

  const std::string real = folder.write("real.npy", "old");
  const fs::perms unusual = fs::perms::owner_read | fs::perms::owner_write | fs::perms::others_read;
  fs::permissions(real, unusual);
  save(real, {{"x", asarray(5)}});
  check_values(load(real).at("arr_0"), {5});
  CHECK(fs::status(real).permissions() == unusual);
}

TEST_CASE("what a format cannot hold is refused") {
  const TemporaryFolder folder;
  const std::string stem = folder.path() + "/a";
  const Tensor x = sample({2});
  check_error([&] { save(stem + ".npy", {{"a", x}, {"b", x}}); }, ErrorKind::Value, "one tensor");
  check_error([&] { save(stem + ".npz", {{"a", astype(x, DType::BFloat16)}}); }, ErrorKind::Type, "bfloat16");
  check_error([&] { save(stem + ".npz", {{"a", x}}, {.metadata = {{"k", "v"}}}); }, ErrorKind::Value,
              "metadata");
  check_error([&] { save(stem + ".safetensors", {{"__metadata__", x}}); }, ErrorKind::Value, "__metadata__");
  check_error([&] { save(stem + ".safetensors", {{"\xff", x}}); }, ErrorKind::Value, "UTF-8");
  check_error([&] { save(stem + ".safetensors", {{"a", Tensor()}}); }, ErrorKind::Value, "undefined");
  check_error([&] { save(stem + ".gguf", {{"a", x > 0}}); }, ErrorKind::Type, "GGUF lacks");
  check_error([&] { save(stem + ".bin", {{"a", x}}); }, ErrorKind::File, "must end in one of");
  check_error([&] { save(stem + "/b.npy", {{"a", x}}); }, ErrorKind::File, "No such file");
  CHECK(file_count(folder) == 0);
}

}  // namespace
}  // namespace tarry::testing
