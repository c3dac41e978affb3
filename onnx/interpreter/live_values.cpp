#include "onnx/interpreter/live_values.h"

#include <utility>

namespace tarry::onnx {
namespace {

enum class Kind : std::uint8_t { Absent, Unknown, Known, Sequence };

void append(const Datum& value, FlatValues& flat) {
  const auto note = [&](auto word) { flat.words.push_back(static_cast<std::uint64_t>(word)); };
  if (const Numbers* const numbers = value.numbers()) {
    note(Kind::Known);
    note(numbers->dtype);
    note(numbers->shape.rank());
    for (const std::int64_t size : numbers->shape) note(size);
    for (const std::uint64_t bits : numbers->bits) note(bits);
  } else if (value.is_tensor()) {
    note(Kind::Unknown);
    flat.tensors.push_back(value.recorded());
  } else if (value.is_sequence()) {
    note(Kind::Sequence);
    note(value.elements().size());
    for (const Datum& element : value.elements()) append(element, flat);
  } else {
    note(Kind::Absent);
  }
}

/// What is left of flat values.
struct Rest {
  template <class T>
  T take_word() {
    return static_cast<T>(std::exchange(words, words.subspan(1)).front());
  }

  Datum take_known() {
    Numbers numbers{.dtype = take_word<DType>()};
    for (int dims = take_word<int>(); dims > 0; --dims) numbers.shape.push_back(take_word<std::int64_t>());
    numbers.bits.resize(numbers.shape.elements());
    for (std::uint64_t& bits : numbers.bits) bits = take_word<std::uint64_t>();
    return {std::move(numbers), device};
  }

  Datum take_sequence() {
    Data elements(take_word<std::size_t>());
    for (Datum& element : elements) element = take_value();
    return Datum::sequence_of(std::move(elements));
  }

  Datum take_value() {
    switch (take_word<Kind>()) {
      case Kind::Absent: break;
      case Kind::Unknown: return std::exchange(tensors, tensors.subspan(1)).front();
      case Kind::Known: return take_known();
      case Kind::Sequence: return take_sequence();
    }
    return {};
  }

  std::span<const std::uint64_t> words;
  std::span<const Tensor> tensors;
  Device device;
};

}  // namespace

FlatValues flatten_values(const LiveValues& live) {
  FlatValues flat;
  flat.words.reserve(2 * live.size());
  flat.tensors.reserve(live.size());
  for (const auto& [slot, value] : live) {
    flat.words.push_back(slot);
    append(value, flat);
  }
  return flat;
}

LiveValues unflatten_values(std::span<const std::uint64_t> words, std::span<const Tensor> tensors,
                            Device device) {
  LiveValues live;
  for (Rest rest{words, tensors, device}; !rest.words.empty();) {
    const Slot slot = rest.take_word<Slot>();
    live.emplace_hint(live.end(), slot, rest.take_value());
  }
  return live;
}

const Datum& value_at(Slot slot, const LiveValues& live, const LinkedModel& model) {
  static const Datum absent;
  if (slot == kNoSlot) return absent;
  const auto found = live.find(slot);
  return found != live.end() ? found->second : model.constants[slot];
}

void set_value(Slot slot, Datum value, LiveValues& live) {
  if (slot != kNoSlot && !value.is_absent()) live.insert_or_assign(slot, std::move(value));
}

}  // namespace tarry::onnx
