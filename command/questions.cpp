// The commands that read a profile: a trace's, or one that is taken of a model.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include <tarry/profile.h>

#include "actions.h"
#include "model_call.h"
#include "output.h"

namespace tarry::command {
namespace {

/// The first call plans and compiles, and the second packs the weights.
constexpr int kWarmingCalls = 2;

/// Which call of a model is profiled.
enum class Call : std::uint8_t { First, Steady };

Profile profile_of(const Arguments& arguments, Call which) {
  if (!is_model(arguments)) return Profile::load(arguments.file);
  const ModelCall call(arguments);
  for (int earlier = 0; which == Call::Steady && earlier < kWarmingCalls; ++earlier) call.run();
  const Profile profile;
  call.run();
  profile.stop();
  return profile;
}

}  // namespace

bool is_model(const Arguments& arguments) {
  constexpr int kTagOfIrVersion = 8;  // The first field of a model.
  std::error_code missing;
  if (arguments.file.ends_with(".onnx") || (std::filesystem::is_regular_file(arguments.file, missing) &&
                                            std::ifstream(arguments.file).get() == kTagOfIrVersion)) {
    return true;
  }
  if (!arguments.inputs.empty())
    throw std::invalid_argument("--input, --shape and --dim are for an ONNX model");
  if (arguments.precision != "float32") throw std::invalid_argument("--precision is for an ONNX model");
  return false;
}

int show(const Arguments& arguments) {
  const Profile profile = profile_of(arguments, Call::Steady);
  return print(arguments.json ? profile.json() : profile.text(arguments.rows));
}

int slowest(const Arguments& arguments) { return print(profile_of(arguments, Call::Steady).slowest()); }

int why_split(const Arguments& arguments) {
  const Report report = profile_of(arguments, Call::Steady).report(arguments.flush);
  return print(report.why_split(arguments.first, arguments.second));
}

int why_compiled(const Arguments& arguments) {
  return print(profile_of(arguments, Call::First).why_compiled(arguments.flush));
}

int report(const Arguments& arguments) {
  refuse_to_replace_file(arguments);
  const Report report = profile_of(arguments, Call::Steady).report(arguments.flush, arguments.target);
  if (!arguments.output.empty()) {
    report.save(arguments.output);
    return 0;
  }
  if (arguments.format == "json") return print(report.json());
  if (arguments.format == "dot") return print(report.dot());
  if (arguments.format == "html") return print(report.html());
  return print(report.text({!arguments.unfolded, arguments.sources, arguments.loops}));
}

int timeline(const Arguments& arguments) {
  refuse_to_replace_file(arguments);
  const Profile profile = profile_of(arguments, Call::First);
  if (arguments.output.empty()) return print(profile.timeline());
  profile.save_timeline(arguments.output);
  return 0;
}

}  // namespace tarry::command
