#include <fmt/ranges.h>

#include "common/program.h"
#include "minilm/minilm.h"

using namespace examples;

int main(int argc, char** argv) {
  return run_program(argc, argv, Task::Embed, [](const Arguments& arguments) {
    const MiniLm model(arguments.checkpoint);
    const auto input =
        arguments.input.empty()
            ? tarry::Archive{.tensors = {{"input_ids", tarry::asarray({{1, 7, 8, 2}, {1, 9, 2, 0}})},
                                         {"attention_mask", tarry::asarray({{1, 1, 1, 1}, {1, 1, 1, 0}})}}}
            : tarry::load(arguments.input);
    Tensor embeddings;
    const double seconds = time_runs(arguments, [&] {
      embeddings = model(input.at("input_ids"), input.at("attention_mask"));
      eval(embeddings);
    });
    if (!arguments.output.empty()) tarry::save(arguments.output, {{"embeddings", embeddings}});
    fmt::print("{{\"similarity_to_first\": {::.4f}, \"milliseconds\": {:.3f}}}\n",
               matmul(embeddings, embeddings[0]).to_vector<float>(), 1e3 * seconds);
  });
}
