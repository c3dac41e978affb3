#include "tests/cuda/simulator/host_compiler.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "tests/cuda/simulator/machine.h"

namespace simulator {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKernelMark = "extern \"C\" __global__ ";
constexpr std::string_view kDynamicMark = "extern __shared__ ";
constexpr std::string_view kBounds = "void __launch_bounds__(";
// The thread sanitizer's instrumentation is used without its runtime: accesses.cpp defines the calls.
constexpr std::string_view kFlags =
    "-std=c++17 -shared -fPIC -nostdlib -pipe -w -ffp-contract=off -fno-strict-aliasing -fno-exceptions "
    "-fno-asynchronous-unwind-tables -fno-use-linker-plugin -fno-stack-protector -fvisibility-inlines-hidden "
    "-fsanitize=thread --param=tsan-instrument-func-entry-exit=0 -Wl,-Bsymbolic";

std::string read_file(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

const fs::path& cache_folder() {
  static const fs::path folder = [] {
    const char* const chosen = std::getenv("TARRY_SIMULATOR_CACHE");
    return fs::absolute(chosen != nullptr ? chosen : SIMULATOR_CACHE);
  }();
  return folder;
}

const std::string& preamble() {
  static const std::string text =
      read_file(SIMULATOR_FOLDER "/builtins.h") + read_file(SIMULATOR_FOLDER "/entry.h") +
      "[[gnu::visibility(\"hidden\")]] extern char __ehdr_start[], __bss_start[], _end[];\n";
  return text;
}

std::vector<Module*>& new_modules() {
  static auto* const modules = new std::vector<Module*>;
  return *modules;
}

fs::path draft_path(std::string_view extension) {
  return cache_folder() / fmt::format("draft{}{}", getpid(), extension);
}
fs::path library_path(const Module& module) {
  return cache_folder() / fmt::format("{}{}.so", module.key, module.optimized ? "-optimized" : "");
}

/// The text after the next `open`, up to `close`. Moves `at` past it.
std::string between(const std::string& text, std::size_t& at, std::string_view open, char close) {
  const std::size_t begin = text.find(open, at) + open.size();
  at = text.find(close, begin);
  return text.substr(begin, at - begin);
}

/// Turns `asm("a.b %0, %1;" : "=h"(out) : "f"(in));` into `out = ptx_a_b(in);`, points each
/// `extern __shared__ T name[];` at the simulator's memory, and hides the kernels' names.
std::string for_host(std::string source) {
  for (std::size_t start = 0; (start = source.find(kDynamicMark, start)) != std::string::npos;) {
    std::size_t at = start;
    const std::string declared = between(source, at, kDynamicMark, '[');
    const std::size_t name = declared.rfind(' ');
    source.replace(start, source.find(';', at) - start,
                   fmt::format("auto* const {} = ({}*)simulator_dynamic_shared", declared.substr(name),
                               declared.substr(0, name)));
  }
  for (std::size_t start = 0; (start = source.find("asm(\"", start)) != std::string::npos;) {
    std::size_t at = start;
    std::string instruction = between(source, at, "asm(\"", ' ');
    std::ranges::replace(instruction, '.', '_');
    const std::string output = between(source, at, "\"(", ')');
    const std::size_t end = source.find(';', at);
    std::string inputs;
    while (source.find("\"(", at) < end)
      inputs += (inputs.empty() ? "" : ", ") + between(source, at, "\"(", ')');
    source.replace(start, end - start, fmt::format("{} = ptx_{}({})", output, instruction, inputs));
  }
  for (std::size_t start = 0; (start = source.find(kKernelMark, start)) != std::string::npos;) {
    source.replace(start, kKernelMark.size(), "static ");
  }
  return source;
}

std::string translation_unit(const std::vector<Module*>& modules) {
  std::string unit = preamble();
  for (int place = 0; const Module* module : modules) {
    const std::string space = fmt::format("module{}", place++);
    unit += fmt::format(
        "#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ {}0\nnamespace {{ namespace {} {{\n{}\n}} }}\n",
        module->architecture, space, for_host(module->source));
    for (const Function& function : module->functions) {
      unit += fmt::format(
          "extern \"C\" const simulator::Entry {0}_{1} = {{simulator::Caller<{2}::{0}>::call, "
          "simulator::Caller<{2}::{0}>::sizes, __ehdr_start, __bss_start, _end}};\n",
          function.name, module->key, space);
    }
  }
  return unit;
}

bool run(std::vector<std::string> words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

/// One library, under the name of each module. A link appears whole, so processes can share the cache.
void compile(const std::vector<Module*>& modules) {
  const fs::path unit = draft_path(".cpp");
  const fs::path library = draft_path(".so");
  std::ofstream(unit) << translation_unit(modules);
  std::vector<std::string> words{SIMULATOR_COMPILER, modules.front()->optimized ? "-O1" : "-O0", unit, "-o",
                                 library};
  std::istringstream flags{std::string(kFlags)};
  for (std::string flag; flags >> flag;) words.push_back(flag);
  if (!run(words)) throw Refusal{kInvalidImage, fmt::format("the host's compiler refused {}", unit.string())};
  std::error_code exists;
  for (const Module* module : modules) fs::create_hard_link(library, library_path(*module), exists);
  fs::remove(unit);
  fs::remove(library);
}

/// Kernels call into the simulator by name, though it was opened privately.
void export_own_symbols() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&compile_new_modules), &own);
  dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

void load(const std::vector<Module*>& modules) {
  export_own_symbols();
  std::vector<Module*> missing;
  for (Module* module : modules) {
    const bool listed = std::ranges::find(missing, module->key, &Module::key) != missing.end();
    if (!listed && !fs::exists(library_path(*module))) missing.push_back(module);
  }
  if (!missing.empty()) compile(missing);
  for (Module* module : modules) {
    void* const library = dlopen(library_path(*module).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Refusal{kInvalidImage, dlerror()};
    for (Function& function : module->functions) {
      function.entry =
          static_cast<const Entry*>(dlsym(library, fmt::format("{}_{}", function.name, module->key).c_str()));
    }
  }
}

}  // namespace

Module::Module(std::string text, int architecture) : source(std::move(text)), architecture(architecture) {
  const std::string all =
      fmt::format("{} {} {} {} {}", SIMULATOR_COMPILER, kFlags, preamble(), architecture, source);
  key = fmt::format("{:016x}", XXH3_64bits(all.data(), all.size()));
  for (std::size_t at = 0; (at = source.find(kKernelMark, at)) != std::string::npos;) {
    at += kKernelMark.size();
    const bool bounded = source.compare(at, kBounds.size(), kBounds) == 0;
    const unsigned max_threads = bounded ? std::stoul(between(source, at, kBounds, ')')) : 1024;
    const std::size_t end = source.find('(', at);
    const std::size_t name = source.find_last_of(" \n", end) + 1;
    functions.push_back({this, source.substr(name, end - name), max_threads});
  }
  const fs::path used = cache_folder() / "used" / (key + ".cu");
  if (!fs::exists(used)) {
    fs::create_directories(used.parent_path());
    std::ofstream(draft_path(".cu")) << source;
    fs::rename(draft_path(".cu"), used);
  }
  new_modules().push_back(this);
}

void compile_new_modules() {
  if (!new_modules().empty()) load(std::exchange(new_modules(), {}));
}

void optimize(Module& module) {
  module.optimized = true;
  load({&module});
}

}  // namespace simulator
