#include "inspect/trace_format.h"

#include <bit>

#include "kernels/sort.h"
#include "kernels/true_places.h"

namespace tarry::inspect {
namespace {

/// Takes the place of a custom op, whose code only its own program has.
class AbsentRoutine final : public Routine {
  void run(Executor&, std::span<const DenseTensor>, const DenseTensor&) const override {
    throw Error(ErrorKind::Value, "it is a custom op, whose code is not in a trace");
  }
};

}  // namespace

const NamedRoutines& routines() {
  static const AbsentRoutine absent;
  const auto address = [](const Routine& routine) { return std::bit_cast<std::uint64_t>(&routine); };
  static const NamedRoutines known{{{"sort", address(sort_routine({false, false}))},
                                    {"descending sort", address(sort_routine({true, false}))},
                                    {"sort of values", address(sort_routine({false, true}))},
                                    {"descending sort of values", address(sort_routine({true, true}))},
                                    {"true places", address(true_places_routine())},
                                    {"custom", address(absent)}}};
  return known;
}

std::string trace_opening() { return fmt::format(R"({{"format":"{}",)", kTraceFormat); }

}  // namespace tarry::inspect
