// Gives `load` damaged files. It must read each or throw a file error. An input's last byte picks the format.

#include <array>
#include <fstream>
#include <string>

#include "tarry/creation.h"
#include "tarry/io.h"

namespace {

constexpr std::array kExtensions{".safetensors", ".safetensors.index.json", ".npy", ".npz", ".gguf"};

std::string path_for(std::size_t format) { return std::string("fuzzed") + kExtensions[format]; }

/// Tarry writes no GGUF. This one has a list of words, and one Q8_0 block.
std::string gguf_seed() {
  std::string file = "GGUF";
  const auto put = [&](auto... numbers) {
    (file.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  };
  put(3, 1L, 1L, /*key*/ 1L, 'k', /*array of strings*/ 9, 8, 1L, 1L, 'v');
  put(/*name*/ 1L, 't', /*rank*/ 2, 32L, 1L, /*type*/ 8, /*offset*/ 0L);
  file.resize(128 + 34);
  return file;
}

}  // namespace

/// Puts a good file of each format into the folder "corpus".
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const tarry::NamedTensors tensors{{"arr_0", tarry::from_vector<float>({1, 2, 3, 4, 5, 6}, {2, 3})}};
  for (std::size_t format = 0; format < kExtensions.size(); ++format) {
    std::ofstream seed("corpus/seed" + std::to_string(format));
    if (format + 1 < kExtensions.size()) {
      tarry::save(path_for(format), tensors);
      seed << std::ifstream(path_for(format)).rdbuf();
    } else {
      seed << gguf_seed();
    }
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
