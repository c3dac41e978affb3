#include "common/program.h"

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

#include "common/timing.h"

namespace examples {
namespace {

using tarry::BlockFormat;
using tarry::DType;

const std::map<std::string, DType> kDTypes = {
    {"float32", DType::Float32}, {"float16", DType::Float16}, {"bfloat16", DType::BFloat16}};
const std::map<std::string, BlockFormat> kFormats = {{"Q8_0", BlockFormat::Q8_0},
                                                     {"Q4_0", BlockFormat::Q4_0}};

void add_generation_options(CLI::App& app, Arguments& arguments) {
  app.description("Continues a list of token ids.");
  app.add_option("--tokens", arguments.tokens, "The prompt")->delimiter(',')->check(CLI::NonNegativeNumber);
  app.add_option("--count", arguments.count, "How many tokens to add")->check(CLI::Range(1, 1 << 24));
  app.add_option("--temperature", arguments.sampling.temperature, "0 is greedy")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--top-k", arguments.sampling.top_k, "0 keeps all")->check(CLI::NonNegativeNumber);
  app.add_option("--top-p", arguments.sampling.top_p)->check(CLI::Range(0.0, 1.0));
  app.add_option("--seed", arguments.sampling.seed);
  app.add_flag("--int8-activations", arguments.int8_activations, "For a Llama with quantised weights");
  app.add_option("--output", arguments.output, "A .npy file for the logits after each token of the prompt");
}

}  // namespace

int run_program(int argc, char** argv, Task task, const std::function<void(const Arguments&)>& body) {
  Arguments arguments;
  std::string device = "cpu";
  std::string weights;
  CLI::App app;
  app.add_option("model", arguments.checkpoint.path,
                 "A model's folder or GGUF file; with none, small seeded weights");
  app.add_option("--device", device, "cpu, cuda or cuda:N");
  app.add_option("--weights", weights, "Converts the matrices")
      ->transform(CLI::IsMember(kDTypes, CLI::ignore_case) | CLI::IsMember(kFormats, CLI::ignore_case));
  app.add_flag("--copy,!--no-copy", arguments.checkpoint.copy,
               "Reads the weights into memory, or maps their file");
  app.add_option("--repeat", arguments.repeats, "Runs this many more times, and gives their median time")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--profile", arguments.profile, "Runs once more, and prints each kernel's time");
  if (task == Task::Generate) {
    add_generation_options(app, arguments);
  } else if (task == Task::Embed) {
    app.description("Embeds sentences.");
    app.add_option("--input", arguments.input, "A .npz file with input_ids and attention_mask");
    app.add_option("--output", arguments.output, "A .npy file for the embeddings");
  } else {
    app.description("Classifies images.");
    app.add_option("--input", arguments.input, "A .npz file with pixel_values, [images, 3, height, width]");
    app.add_option("--output", arguments.output, "A .npy file for the logits");
  }
  CLI11_PARSE(app, argc, argv);
  if (kDTypes.contains(weights)) arguments.checkpoint.dtype = kDTypes.at(weights);
  if (kFormats.contains(weights)) arguments.checkpoint.format = kFormats.at(weights);

  try {
    const tarry::StreamScope scope{tarry::Stream(tarry::Device::parse(device))};
    body(arguments);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}

double time_runs(const Arguments& arguments, const std::function<void()>& work) {
  const double seconds = median_seconds(arguments.repeats, work);
  if (arguments.profile) {
    const tarry::Profile profile;
    work();
    profile.stop();
    fmt::print(stderr, "{}\n{}\n", profile.report().text(), profile.text(/*rows=*/30));
  }
  return seconds;
}

void print_generation(const LanguageModel& model, const Arguments& arguments) {
  const std::int64_t length = std::ssize(arguments.tokens);
  KvCache cache = model.make_cache(std::min(length + arguments.count - 1, model.context()));
  if (!arguments.output.empty()) {
    tarry::save(arguments.output,
                {{"logits", model.read(tarry::from_vector(arguments.tokens, {length}), cache, length)}});
  }

  std::vector<Generation> runs;
  time_runs(arguments, [&] {
    runs.push_back(generate(model, cache, arguments.tokens, arguments.count, arguments.sampling));
  });
  const auto median_of = [&](double Generation::* seconds) {
    std::vector<double> times;
    for (int run = std::min(arguments.repeats, 1); run <= arguments.repeats; ++run)
      times.push_back(runs[run].*seconds);
    return median(times);
  };
  fmt::print(R"({{"tokens": {}, "prompt_tokens_per_second": {:.1f}, "decode_tokens_per_second": {:.1f}}})"
             "\n",
             runs.front().tokens, length / median_of(&Generation::prompt_seconds),
             arguments.count > 1 ? (arguments.count - 1) / median_of(&Generation::decode_seconds) : 0);
}

}  // namespace examples
