#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "onnx/interpreter/linked_model.h"

namespace tarry::onnx {

/// The values that the rest of a block needs, apart from constants. One that is absent is left out.
using LiveValues = std::map<Slot, Datum>;

/// Live values in the form that a captured function takes and gives.
struct FlatValues {
  /// Their slots and kinds, and the elements of the known ones.
  std::vector<std::uint64_t> words;
  std::vector<Tensor> tensors;
};

FlatValues flatten_values(const LiveValues& live);
LiveValues unflatten_values(std::span<const std::uint64_t> words, std::span<const Tensor> tensors,
                            Device device);

/// A live value or a constant, or else absent.
const Datum& value_at(Slot slot, const LiveValues& live, const LinkedModel& model);
void set_value(Slot slot, Datum value, LiveValues& live);

}  // namespace tarry::onnx
