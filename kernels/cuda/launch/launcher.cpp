#include "kernels/cuda/launch/launcher.h"

#include <algorithm>

#include "kernels/cuda/emit/expression_printer.h"

namespace tarry::cuda {

Launcher::Launcher(const Gpu& gpu, const std::string& source)
    : module_(module_for(gpu, source)), launch_{module_->function(kKernelName)} {}

void Launcher::launch(Executor& executor, const Geometry& geometry, const Program& program,
                      const Launch& launch, std::initializer_list<std::int64_t> more) {
  launch_.geometry = geometry;
  launch_.words.assign(launch.arguments, launch.arguments + program.argument_count());
  if (program.fault_count > 0) launch_.words.push_back(std::bit_cast<std::int64_t>(launch.faults));
  launch_.words.insert(launch_.words.end(), more);
  StreamExecutor::of(executor).launch(launch_);
}

void Launcher::launch(Executor& executor, const Geometry& geometry,
                      std::span<const std::int64_t> parameters) {
  launch_.geometry = geometry;
  launch_.words.assign(parameters.begin(), parameters.end());
  StreamExecutor::of(executor).launch(launch_);
}

bool SizeWatch::differ(const Program& program, const std::int64_t* arguments) const {
  return !has_any_ || !std::equal(sizes_.begin(), sizes_.end(), arguments + program.buffers.size());
}

void SizeWatch::remember(const Program& program, const std::int64_t* arguments) {
  const std::int64_t* const sizes = arguments + program.buffers.size();
  sizes_.assign(sizes, sizes + program.size_count);
  has_any_ = true;
}

}  // namespace tarry::cuda
