// The `tarry` command's options. It runs ONNX models, and explains them and the traces of any program.

#include <cstdlib>
#include <map>
#include <stdexcept>

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <tarry/debug.h>

#include "actions.h"
#include "output.h"

namespace tarry::command {
namespace {

int bench(const Arguments& arguments) {
  return is_model(arguments) ? bench_model(arguments) : bench_trace(arguments);
}

int info(const Arguments& arguments) { return print(arguments.json ? system_json() : system_text()); }

class Commands {
 public:
  Commands() {
    app_.require_subcommand(1);
    app_.footer("Record a trace of any program with TARRY_TRACE=file.");

    add("run", "Runs an ONNX model, and describes its outputs", run_model, "An ONNX model");
    last_->add_option("-o,--output", arguments_.output, "A .npz or .safetensors file for the outputs");

    add("show", "The kernels by their time, and why each flush and compile happened", show);
    last_->add_option("--rows", arguments_.rows, "The most rows in each table")->check(CLI::PositiveNumber);
    take_json();

    add("slowest", "Which line or node made the slowest kernel", slowest);

    add("why-split", "Why two ops are in different kernels", why_split);
    last_
        ->add_option("first", arguments_.first,
                     "%12, softmax, model.py:12, a node, a scope, or several in quotes")
        ->required();
    last_->add_option("second", arguments_.second, "The other op")->required();
    take_flush();

    add("why-compiled", "Why a step needed a new plan, and what that compiled", why_compiled);
    take_flush();

    add("report", "The ops, their kernels and the boundaries between those", report);
    add_report_options();

    add("timeline", "Recording, planning, compiling and running, for Perfetto", timeline);
    last_->add_option("-o,--output", arguments_.output, "A file to write");

    add("bench", "A model, or each graph of a trace, fused against unfused", bench);
    add_bench_options();

    last_ = app_.add_subcommand("info", "The devices, instruction sets and kernel cache that are found here");
    actions_[last_] = info;
    take_json();
  }

  int run(int argc, char** argv) {
    if (argc < 2) return print(app_.help());
    if (argv[1][0] != '-' &&
        app_.get_subcommands([&](CLI::App* each) { return each->check_name(argv[1]); }).empty())
      throw std::invalid_argument(fmt::format("{:?} is not a command; see tarry --help", argv[1]));
    CLI11_PARSE(app_, argc, argv);
    return actions_.at(app_.get_subcommands().front())(arguments_);
  }

 private:
  using Action = int (*)(const Arguments&);

  void add(const char* name, const char* description, Action action,
           const char* file = "An ONNX model, or a file that TARRY_TRACE recorded") {
    last_ = app_.add_subcommand(name, description);
    last_->add_option("file", arguments_.file, file)->required();
    actions_[last_] = action;

    // Each takes one value at a time, so that it does not swallow the file's name.
    const auto add_repeated = [&](const char* option, std::vector<std::string>& values, const char* meaning) {
      last_->add_option(option, values, meaning)->allow_extra_args(false);
    };
    add_repeated("-i,--input", arguments_.inputs.files, "A model's inputs: name=file.npy, or file.npz");
    add_repeated("--shape", arguments_.inputs.shapes, "The shape of a seeded input: name=1x3x224x224");
    add_repeated("--dim", arguments_.inputs.dimensions, "The size of a named dimension: batch=4");
    last_->add_option("--seed", arguments_.seed, "Of the inputs");
    last_->add_option("--device", arguments_.device, "Where to run: cpu, cuda or cuda:N");
    last_->add_option("--precision", arguments_.precision, "Of a model's float32 products with weights")
        ->check(CLI::IsMember({"float32", "bfloat16", "int8"}));
  }

  void take_json() { last_->add_flag("--json", arguments_.json, "Prints JSON"); }
  void take_flush() {
    last_->add_option("--flush", arguments_.flush, "Only this flush, from 0; -1 is the last");
  }

  void add_report_options() {
    take_flush();
    last_->add_option("--target", arguments_.target, "Plans afresh for cpu, cuda, or one such as cuda:sm_90");
    CLI::Option* const output =
        last_->add_option("-o,--output", arguments_.output, "A .html, .json, .dot or .txt file");
    last_->add_option("--format", arguments_.format, "What to print")
        ->check(CLI::IsMember({"text", "json", "dot", "html"}))
        ->excludes(output);
    last_->add_flag("--unfolded", arguments_.unfolded, "Prints repeated layers too")->excludes(output);
    last_->add_flag("--loops", arguments_.loops, "Prints each kernel's loops, strategy and layouts")
        ->excludes(output);
    last_->add_flag("--sources", arguments_.sources, "Prints each kernel's LLVM IR or CUDA C++")
        ->excludes(output);
  }

  void add_bench_options() {
    take_flush();
    take_json();
    last_->add_option("--seconds", arguments_.comparing.seconds, "About how long to time each graph for")
        ->check(CLI::Range(0.0, 86400.0));
    last_
        ->add_option("--tolerance", arguments_.comparing.tolerance,
                     "As a share of a result's largest magnitude")
        ->check(CLI::NonNegativeNumber);
  }

  CLI::App app_{
      "Runs ONNX models. Shows what a model or a program recorded, what fused, why not, and what that "
      "gained.",
      "tarry"};
  CLI::App* last_ = nullptr;
  Arguments arguments_;
  std::map<const CLI::App*, Action> actions_;
};

}  // namespace
}  // namespace tarry::command

int main(int argc, char** argv) {
  // They may still be set from recording the trace, which tracing this program would replace.
  unsetenv("TARRY_TRACE");
  try {
    tarry::set_check_nan(false);
    return tarry::command::Commands().run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "tarry: {}\n", error.what());
    return 1;
  }
}
