#include "model_inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <stdexcept>
#include <string>

#include <fmt/ranges.h>
#include <tarry/io.h>

#include "input_shapes.h"
#include "model_call.h"
#include "output.h"
#include "seeded_input.h"

namespace tarry::command {
namespace {

using onnx::Port;
using Ports = std::vector<Port>;

[[noreturn]] void fail_to_find(const Ports& ports, const std::string& name) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(shown(port.name));
  throw std::invalid_argument(
      fmt::format("the model has no input {}; it has {}", shown(name), fmt::join(names, ", ")));
}

const Port* find_port(const Ports& ports, const std::string& name) {
  const auto port = std::ranges::find(ports, name, &Port::name);
  return port != ports.end() ? &*port : nullptr;
}

/// A name may have an "=" in it, and a size cannot.
std::pair<std::string, std::string> name_and_sizes(const std::string& argument, const char* example) {
  const std::size_t sign = argument.rfind('=');
  if (sign == std::string::npos)
    throw std::invalid_argument(fmt::format("{:?} is not like {}", argument, example));
  return {argument.substr(0, sign), argument.substr(sign + 1)};
}

std::int64_t parse_size(const std::string& text) {
  std::int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size() || size < 0)
    throw std::invalid_argument(fmt::format("{:?} is not a size", text));
  return size;
}

Shape parse_shape(const std::string& text) {
  Shape shape;
  if (text.empty()) return shape;
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = text.find_first_of("x,", start);
    shape.push_back(parse_size(text.substr(start, end - start)));
  }
  return shape;
}

/// The input for a file that names none.
const Port& only_required(const Ports& ports, const std::string& path) {
  const auto is_required = [](const Port& port) { return !port.is_optional; };
  if (std::ranges::count_if(ports, is_required) != 1)
    throw std::invalid_argument(
        fmt::format("say which input {0} is for, as in --input NAME={0}", shown(path)));
  return *std::ranges::find_if(ports, is_required);
}

/// Adds the tensors of "name=file.npy", "file.npz" or "file.npy".
void read_inputs(const Ports& ports, const std::string& argument, NamedTensors& given) {
  const Port* named = nullptr;
  for (const Port& port : ports) {
    if (argument.starts_with(port.name + '=') && (named == nullptr || port.name.size() > named->name.size()))
      named = &port;
  }
  const std::size_t sign = argument.find('=');
  if (named == nullptr && sign != std::string::npos && !std::filesystem::exists(argument))
    fail_to_find(ports, argument.substr(0, sign));

  const std::string path = named != nullptr ? argument.substr(named->name.size() + 1) : argument;
  const Archive archive = load(path, {}, unplaced());
  const bool is_one_array = archive.tensors.size() == 1 && archive.contains("arr_0");
  if (named == nullptr && is_one_array) named = &only_required(ports, path);
  if (named != nullptr) {
    given[named->name] =
        archive.tensors.size() == 1 ? archive.tensors.begin()->second : archive.at(named->name, unplaced());
    return;
  }
  for (const auto& [name, tensor] : archive.tensors) {
    if (find_port(ports, name) == nullptr) fail_to_find(ports, name);
    given[name] = tensor;
  }
}

}  // namespace

onnx::Values choose_inputs(const Ports& ports, const Arguments& arguments) {
  NamedTensors given;
  for (const std::string& file : arguments.inputs.files) read_inputs(ports, file, given);

  InputShapes shapes(ports, arguments.file);
  for (const std::string& dimension : arguments.inputs.dimensions) {
    const auto [name, size] = name_and_sizes(dimension, "batch=4");
    shapes.set_dimension(name, parse_size(size));
  }
  for (const std::string& shape : arguments.inputs.shapes) {
    const auto [name, sizes] = name_and_sizes(shape, "pixels=1x3x224x224");
    const Port* const port = find_port(ports, name);
    if (port == nullptr) fail_to_find(ports, name);
    shapes.set_shape(*port, parse_shape(sizes));
  }
  for (const auto& [name, tensor] : given) shapes.set_shape(*find_port(ports, name), tensor.shape());

  onnx::Values inputs;
  for (const Port& port : ports) {
    if (port.is_optional && !shapes.is_set(port)) continue;
    const Tensor tensor = given.contains(port.name) ? given.at(port.name) : seeded_input(port, shapes);
    inputs[port.name] = port.is_sequence ? onnx::Value(std::vector{tensor}) : onnx::Value(tensor);
  }
  return inputs;
}

}  // namespace tarry::command
