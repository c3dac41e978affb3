// convert FROM TO [Q8_0 | Q4_0]: loads one file and saves another, with its tensors expanded or as blocks.

#include <tarry/tarry.h>

int main(int argc, char** argv) {
  try {
    tarry::Archive archive = tarry::load(argv[1]);
    for (const auto& [name, blocks] : archive.quantized) archive.tensors[name] = dequantize(blocks);
    for (const tarry::BlockFormat format : {tarry::BlockFormat::Q8_0, tarry::BlockFormat::Q4_0}) {
      if (argc < 4 || argv[3] != to_string(format)) continue;
      for (auto& [name, tensor] : archive.tensors) tensor = quantize(tensor, format).to_blocks();
    }
    tarry::save(argv[2], archive.tensors);
    return 0;
  } catch (const tarry::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
