#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "fusion/dataflow/dataflow.h"

namespace tarry::fusion {

/// A value that is computed from one byte in memory, small constants and at most one loop counter.
///
/// There are many ways to spell the unpacking of a nibble: `where(half == 0, b & 15, b >> 4)`,
/// `(b >> 4 * half) & 15`, a `concat`. A byte has only 256 values, so it is simpler to run a spelling on all
/// of them than to recognise it.
class ByteFunction {
 public:
  /// None if the value is computed from anything else. The plan is tied to the constants that it uses.
  static std::optional<ByteFunction> of(const Step& step, ValueId value, const Dataflow& flow);

  /// The load of the byte. It has no condition, and its offset is linear.
  ValueId load() const { return load_; }
  /// The counter's axis, or `kNoAxis`.
  AxisId axis() const { return axis_; }

  /// None unless it is a whole number that comes of exact arithmetic.
  std::optional<std::int64_t> operator()(std::uint8_t byte, std::int64_t counter);

 private:
  explicit ByteFunction(const Program& program) : program_(&program), numbers_(program.values.size()) {}

  std::optional<std::int64_t> calculate(const Value& value, std::uint8_t byte, std::int64_t counter) const;
  std::optional<std::int64_t> apply(const Value& value) const;

  const Program* program_;
  ValueId load_ = kNoValue;
  AxisId axis_ = kNoAxis;
  std::vector<ValueId> steps_;         ///< The values that are not constant, inputs first.
  std::vector<std::int64_t> numbers_;  ///< By value.
};

}  // namespace tarry::fusion
