#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "graph/plan.h"
#include "runtime/executor.h"

namespace tarry {

/// What one run of a kernel works on.
struct Launch {
  /// As `Program` lays them out. The address of a view may lie inside its buffer.
  const std::int64_t* arguments;
  /// By buffer slot.
  Buffer* const* buffers;
  /// By fault slot, at an address on the device.
  Fault* faults;
};

/// A compiled loop program. It belongs to one stream's plan, so only one thread launches it at a time.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void launch(Executor& executor, const Launch& launch) = 0;
};

/// One device, as the layers above see it. Any thread may call it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Target target() const = 0;
  /// The text that `prepare` compiles.
  virtual std::string source(const Step& step) const = 0;
  /// Compiles what a step's kernel shares with others, on all threads. Steps that are prepared in parallel
  /// would otherwise wait for the one that needs it first.
  virtual void prepare_shared(const Step& /*step*/) const {}
  /// Compiles a step, or finds it in the kernel cache. The step must outlive the kernel. It is never an
  /// extern call, nor of a kind that the target does not list.
  virtual std::unique_ptr<Kernel> prepare(const Step& step) const = 0;
  virtual std::unique_ptr<Executor> make_executor() const = 0;
};

/// Throws a device error, which says what was tried, if there is no such device.
const Backend& backend_for(Device device);

/// For a device's name, or for "cuda:sm_90" and the like, which needs no GPU and gives only plans and source.
const Backend& backend_for_target(std::string_view target);

}  // namespace tarry
