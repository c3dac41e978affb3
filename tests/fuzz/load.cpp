// Gives `load` damaged files. It must read each or throw a file error. An input's last byte picks the name.

#include <array>
#include <fstream>
#include <string>

#include "tarry/creation.h"
#include "tarry/io.h"

namespace {

constexpr std::array kExtensions{".safetensors", ".safetensors.index.json", ".npy", ".npz", ".gguf"};

std::string path_for(std::size_t format) { return std::string("fuzzed") + kExtensions[format]; }

/// What only GGUF can hold.
void add_blocks_and_arrays(tarry::Archive& archive) {
  archive.quantized.emplace("q", quantize(tarry::ones({1, 32}), tarry::BlockFormat::Q8_0));
  archive.metadata = {{"words", std::vector<std::string>{"a", "b"}},
                      {"nested", std::vector<tarry::InnerArray>{{std::vector<double>{0.5}}}},
                      {"split.count", 1}};
}

}  // namespace

/// Puts a good file of each format into the folder "corpus".
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  tarry::Archive archive{.tensors = {{"arr_0", tarry::from_vector<float>({1, 2, 3, 4, 5, 6}, {2, 3})}}};
  for (std::size_t format = 0; format < kExtensions.size(); ++format) {
    if (path_for(format).ends_with(".gguf")) add_blocks_and_arrays(archive);
    tarry::save(path_for(format), archive);
    std::ofstream seed("corpus/seed" + std::to_string(format));
    seed << std::ifstream(path_for(format)).rdbuf();
    seed.put(static_cast<char>(format));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size == 0) return -1;
  const std::string path = path_for(static_cast<unsigned char>(data[size - 1]) % kExtensions.size());
  std::ofstream(path).write(data, static_cast<std::streamsize>(size - 1));
  try {
    for (const auto& [name, tensor] : tarry::load(path).tensors) {
      std::vector<std::byte> elements(tensor.size() * size_of(tensor.dtype()));
      tensor.read_into(elements, tensor.dtype());
    }
  } catch (const tarry::Error& error) {
    if (error.kind() != tarry::ErrorKind::File) throw;
  }
  return 0;
}
