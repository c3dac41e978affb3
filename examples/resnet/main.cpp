#include <fmt/ranges.h>

#include "common/program.h"
#include "resnet/resnet.h"

using namespace examples;

int main(int argc, char** argv) {
  return run_program(argc, argv, Task::Classify, [](const Arguments& arguments) {
    const ResNet model(arguments.checkpoint);
    const Tensor pixels =
        arguments.input.empty()
            ? tarry::random::uniform(-2, 2, {1, 3, 32, 32}, {.generator = tarry::random::Generator(1)})
            : tarry::load(arguments.input).at("pixel_values");
    eval(pixels);
    Tensor logits;
    const double seconds = time_runs(arguments, [&] {
      logits = model(pixels);
      eval(logits);
    });
    if (!arguments.output.empty()) tarry::save(arguments.output, {{"logits", logits}});

    std::vector<std::vector<std::int64_t>> classes;
    for (const Tensor& row : unstack(topk(logits, std::min<std::int64_t>(5, logits.shape(1))).indices)) {
      classes.push_back(row.to_vector<std::int64_t>());
    }
    fmt::print("{{\"top_classes\": {}, \"milliseconds\": {:.3f}}}\n", classes, 1e3 * seconds);
  });
}
