// The `tarry` command, for the traces that TARRY_TRACE records.

#include <cstdlib>
#include <map>

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <tarry/compare.h>
#include <tarry/debug.h>
#include <unistd.h>

namespace {

using tarry::Profile;

struct Arguments {
  std::string trace;
  bool json = false;
  int rows = 20;
  std::optional<int> flush;
  std::string target;
  std::string format = "text";
  std::string output;
  bool unfolded = false;
  bool sources = false;
  bool loops = false;
  std::string first;
  std::string second;
  std::string device = "cpu";
  std::uint64_t seed = 0;
  tarry::CompareOptions comparing;
};

int print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return 0;
  throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

void refuse_to_replace_trace(const Arguments& arguments) {
  std::error_code missing;
  if (std::filesystem::equivalent(arguments.trace, arguments.output, missing))
    throw std::invalid_argument("the output would replace the trace");
}

int report(const Arguments& arguments) {
  const tarry::Report report = Profile::load(arguments.trace).report(arguments.flush, arguments.target);
  if (!arguments.output.empty()) {
    refuse_to_replace_trace(arguments);
    report.save(arguments.output);
    return 0;
  }
  return print(arguments.format == "json"  ? report.json()
               : arguments.format == "dot" ? report.dot()
               : arguments.format == "html"
                   ? report.html()
                   : report.text({!arguments.unfolded, arguments.sources, arguments.loops}));
}

int timeline(const Arguments& arguments) {
  const Profile profile = Profile::load(arguments.trace);
  if (arguments.output.empty()) return print(profile.timeline());
  refuse_to_replace_trace(arguments);
  profile.save_timeline(arguments.output);
  return 0;
}

/// Tells a terminal how far a run is at every step, and a log now and then.
class Progress {
 public:
  explicit Progress(std::size_t graphs) : graphs_(graphs) {}

  void show(std::size_t graph, double done) {
    const auto now = std::chrono::steady_clock::now();
    if (!is_terminal_ && now - last_ < std::chrono::seconds(2)) return;
    last_ = now;
    fmt::print(stderr, "graph {} of {}, {:.0f}% done{}", graph + 1, graphs_,
               100 * (static_cast<double>(graph) + done) / static_cast<double>(graphs_),
               is_terminal_ ? "\033[K\r" : "\n");
  }
  void clear() const { fmt::print(stderr, "{}", is_terminal_ ? "\033[K" : ""); }

 private:
  const std::size_t graphs_;
  const bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

int bench(const Arguments& arguments) {
  const Profile profile = Profile::load(arguments.trace);
  const tarry::StreamScope scope{tarry::Stream(tarry::Device::parse(arguments.device))};
  const std::vector<int> flushes =
      arguments.flush ? std::vector{*arguments.flush} : profile.distinct_flushes();
  Progress progress(flushes.size());
  std::vector<tarry::Comparison> comparisons;
  bool all_agree = true;
  for (std::size_t place = 0; place < flushes.size(); ++place) {
    tarry::CompareOptions options = arguments.comparing;
    options.progress = [&](double done) { progress.show(place, done); };
    try {
      progress.show(place, 0);
      all_agree &= comparisons.emplace_back(compare(profile, flushes[place], arguments.seed, options)).agree;
    } catch (const tarry::Error& error) {
      if (arguments.flush) throw;
      all_agree = false;
      progress.clear();
      fmt::print(stderr, "tarry: flush {} is left out: {:?}\n", flushes[place], error.what());
    }
  }
  progress.clear();
  print(arguments.json ? comparison_json(comparisons) : comparison_table(comparisons));
  return all_agree ? 0 : 1;
}

class Commands {
 public:
  Commands() {
    app_.require_subcommand(1);
    app_.footer("Record a trace of any program with TARRY_TRACE=file.");
    const Arguments& given = arguments_;

    add("show", "The kernels by their time, and why each flush and compile happened", [&] {
      const Profile profile = Profile::load(given.trace);
      return print(given.json ? profile.json() : profile.text(given.rows));
    });
    last_->add_option("--rows", arguments_.rows, "The most rows in each table")->check(CLI::PositiveNumber);
    take_json();

    add("slowest", "Which line made the slowest kernel",
        [&] { return print(Profile::load(given.trace).slowest()); });

    add("why-split", "Why two ops are in different kernels", [&] {
      return print(Profile::load(given.trace).report(given.flush).why_split(given.first, given.second));
    });
    last_->add_option("first", arguments_.first, "%12, softmax, model.py:12, a scope, or several in quotes")
        ->required();
    last_->add_option("second", arguments_.second, "The other op")->required();
    take_flush();

    add("why-compiled", "Why a step needed a new plan, and what that compiled",
        [&] { return print(Profile::load(given.trace).why_compiled(given.flush)); });
    take_flush();

    add("report", "The ops, their kernels and the boundaries between those", [&] { return report(given); });
    add_report_options();

    add("timeline", "Recording, planning, compiling and running, for Perfetto",
        [&] { return timeline(given); });
    last_->add_option("-o,--output", arguments_.output, "A file to write");

    add("bench", "Each graph fused against unfused, on seeded inputs", [&] { return bench(given); });
    add_bench_options();

    last_ = app_.add_subcommand("info", "The devices, instruction sets and kernel cache that are found here");
    actions_[last_] = [&] { return print(given.json ? tarry::system_json() : tarry::system_text()); };
    take_json();
  }

  int run(int argc, char** argv) {
    if (argc < 2) return print(app_.help());
    if (argv[1][0] != '-' &&
        app_.get_subcommands([&](CLI::App* each) { return each->check_name(argv[1]); }).empty())
      throw std::invalid_argument(fmt::format("{:?} is not a command; see tarry --help", argv[1]));
    CLI11_PARSE(app_, argc, argv);
    return actions_.at(app_.get_subcommands().front())();
  }

 private:
  void add(const char* name, const char* description, std::function<int()> action) {
    last_ = app_.add_subcommand(name, description);
    last_->add_option("trace", arguments_.trace, "A file that TARRY_TRACE recorded")->required();
    actions_[last_] = std::move(action);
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
    last_->add_option("--device", arguments_.device, "cpu, cuda or cuda:N");
    last_->add_option("--seed", arguments_.seed, "Of the inputs");
    last_->add_option("--seconds", arguments_.comparing.seconds, "About how long to time each graph for")
        ->check(CLI::Range(0.0, 86400.0));
    last_
        ->add_option("--tolerance", arguments_.comparing.tolerance,
                     "As a share of a result's largest magnitude")
        ->check(CLI::NonNegativeNumber);
  }

  CLI::App app_{"Shows what a program recorded, what fused, why not, and what that gained.", "tarry"};
  CLI::App* last_ = nullptr;
  Arguments arguments_;
  std::map<const CLI::App*, std::function<int()>> actions_;
};

}  // namespace

int main(int argc, char** argv) {
  // They may still be set from recording the trace, which tracing this program would replace.
  unsetenv("TARRY_TRACE");
  try {
    tarry::set_check_nan(false);
    return Commands().run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "tarry: {}\n", error.what());
    return 1;
  }
}
