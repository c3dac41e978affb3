#include "input_shapes.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <stdexcept>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <tarry/format.h>

#include "output.h"

namespace tarry::command {
namespace {

using onnx::Port;

constexpr std::int64_t kTokens = 16;
constexpr std::int64_t kHeadSize = 64;
constexpr std::int64_t kImageSide = 224;
constexpr std::int64_t kColours = 3;
constexpr std::int64_t kAudioSamples = 16000;
// Whisper's 30 seconds, which its exports declare as if they could vary.
constexpr std::int64_t kMelBins = 80;
constexpr std::int64_t kMelFrames = 3000;

int rank_of(const Port& port) { return port.shape ? static_cast<int>(port.shape->size()) : 0; }

/// Null if its size is fixed.
const std::string* name_of_axis(const Port& port, int axis) {
  return std::get_if<std::string>(&(*port.shape)[axis]);
}

bool holds_tokens(const Port& port) {
  if (mentions(port.name, {"mask"})) return false;
  return rank_of(port) == 2 ? port.dtype && is_integer(*port.dtype)
                            : rank_of(port) == 3 && mentions(port.name, {"embeds"});
}

/// A cache of cross-attention does not grow.
bool is_growing_cache(const Port& port) {
  return rank_of(port) >= 3 && mentions(port.name, {"past", "cache"}) &&
         !mentions(port.name, {"encoder", "cross"});
}

/// ONNX Runtime's builder of language models leaves this out of the model, and writes it in a file beside.
std::int64_t configured_head_size(const std::filesystem::path& model) {
  const std::filesystem::path path = model.parent_path() / "genai_config.json";
  if (std::error_code missing; !std::filesystem::is_regular_file(path, missing)) return kHeadSize;
  const auto config = nlohmann::json::parse(std::ifstream(path), nullptr, /*allow_exceptions=*/false);
  const nlohmann::json::json_pointer place("/model/decoder/head_size");
  return config.contains(place) && config[place].is_number_unsigned() ? config[place].get<std::int64_t>()
                                                                      : kHeadSize;
}

std::string trimmed(std::string text) {
  text.erase(0, text.find_first_not_of(' '));
  return text.erase(text.find_last_not_of(' ') + 1);
}

}  // namespace

bool mentions(std::string name, std::initializer_list<std::string_view> words) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

InputShapes::InputShapes(const std::vector<Port>& ports, const std::string& model_path)
    : ports_(ports), head_size_(configured_head_size(model_path)) {
  if (const auto port = std::ranges::find_if(ports, holds_tokens); port != ports.end()) tokens_ = &*port;
  if (const auto port = std::ranges::find_if(ports, is_growing_cache); port != ports.end()) cache_ = &*port;
}

void InputShapes::set_dimension(const std::string& name, std::int64_t size) {
  std::set<std::string> names;
  for (const Port& port : ports_) {
    for (int axis = 0; axis < rank_of(port); ++axis) {
      if (const std::string* each = name_of_axis(port, axis); each != nullptr && !each->empty())
        names.insert(shown(*each));
    }
  }
  if (!names.contains(shown(name))) {
    throw std::invalid_argument(fmt::format("the model's inputs have no dimension {}; they have {}",
                                            shown(name),
                                            names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
  }
  dimensions_[name] = size;
}

void InputShapes::set_shape(const Port& port, const Shape& shape) {
  if (const auto [known, is_new] = shapes_.emplace(port.name, shape); !is_new && known->second != shape) {
    throw std::invalid_argument(
        fmt::format("input {} is given the shapes {} and {}", shown(port.name), known->second, shape));
  }
  if (rank_of(port) != shape.rank()) return;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (const std::string* name = name_of_axis(port, axis); name != nullptr && !name->empty())
      dimensions_.emplace(*name, shape[axis]);
  }
}

Shape InputShapes::shape_of(const Port& port) {
  if (is_set(port)) return shapes_.at(port.name);
  if (!port.shape) {
    throw std::invalid_argument(fmt::format(
        "the model declares no shape for input {}; give it --shape or --input", shown(port.name)));
  }
  new_tokens();  // It settles the length that other inputs may share.
  Shape shape;
  for (int axis = 0; axis < rank_of(port); ++axis) shape.push_back(size_of_axis(port, axis));
  return shape;
}

std::int64_t InputShapes::new_tokens() { return tokens_ != nullptr ? size_of_axis(*tokens_, 1) : 0; }

std::int64_t InputShapes::cached_tokens() {
  if (cache_ == nullptr) return 0;
  // It is the last axis but one in every common layout. In a rarer one, it is the only one that varies.
  for (int axis = rank_of(*cache_) - 2; axis > 0; --axis) {
    if (name_of_axis(*cache_, axis) != nullptr) return size_of_axis(*cache_, axis);
  }
  return size_of_axis(*cache_, rank_of(*cache_) - 2);
}

std::int64_t InputShapes::size_of_axis(const Port& port, int axis) {
  if (is_set(port) && axis < shapes_.at(port.name).rank()) return shapes_.at(port.name)[axis];
  const std::string* const name = name_of_axis(port, axis);
  if (name == nullptr) return std::get<std::int64_t>((*port.shape)[axis]);
  if (dimensions_.contains(*name)) return dimensions_.at(*name);

  // A decoder's mask covers its cache too, whatever the exporter called that length.
  const bool covers_cache = cache_ != nullptr && tokens_ != nullptr && rank_of(port) == 2 && axis == 1 &&
                            mentions(port.name, {"mask"}) && !mentions(port.name, {"encoder"});
  std::int64_t size = 0;
  if (!covers_cache || __builtin_add_overflow(cached_tokens(), new_tokens(), &size))
    size = evaluate(*name).value_or(likely_size(port, axis, *name));
  if (!name->empty()) dimensions_.emplace(*name, size);
  return size;
}

/// The value of a name such as "2*s0 + 1", if it is a sum of products of numbers and known dimensions.
std::optional<std::int64_t> InputShapes::evaluate(const std::string& formula) {
  if (formula.find_first_of("+*") == std::string::npos) return std::nullopt;
  std::int64_t sum = 0;
  std::istringstream terms(formula);
  for (std::string term; std::getline(terms, term, '+');) {
    std::int64_t product = 1;
    std::istringstream factors(term);
    for (std::string factor; std::getline(factors, factor, '*');) {
      const std::string word = trimmed(factor);
      std::int64_t value = 0;
      if (dimensions_.contains(word)) {
        value = dimensions_.at(word);
      } else if (const char* end = word.data() + word.size();
                 std::from_chars(word.data(), end, value).ptr != end) {
        return std::nullopt;
      }
      if (__builtin_mul_overflow(product, value, &product)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, product, &sum)) return std::nullopt;
  }
  return sum;
}

std::int64_t InputShapes::likely_size(const Port& port, int axis, const std::string& name) {
  const int rank = rank_of(port);
  if (mentions(name, {"batch"}) || (axis == 0 && rank > 1 && !mentions(name, {"seq", "len"}))) return 1;
  if (mentions(port.name, {"past", "cache"}))
    return rank == 4 && axis == 3 && mentions(name, {"dim", "size"}) ? head_size_ : kTokens;
  // With a cache, it is one step of decoding.
  if (&port == tokens_ && axis == 1) return cache_ != nullptr ? 1 : kTokens;
  if (mentions(name, {"height", "width"})) return kImageSide;
  if (mentions(name, {"channel"})) return kColours;
  if (port.dtype && (is_float(*port.dtype) || *port.dtype == DType::UInt8) && rank == 4) {
    const bool is_channels_last = (*port.shape)[3] == onnx::Dimension(kColours);
    return axis == 1 && !is_channels_last ? kColours : kImageSide;
  }
  if (port.name == "input_features" && rank == 3) return axis == 1 ? kMelBins : kMelFrames;
  if (rank <= 2 && mentions(port.name, {"input_values", "audio", "wave"})) return kAudioSamples;
  return kTokens;
}

}  // namespace tarry::command
