#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tarry/tensor.h"

// For language bindings. A language that can inspect its functions finds more of what they read and write
// than the library does by itself, and says so through a `Caller`.

namespace tarry {

/// What one run of a function showed.
struct Trace {
  /// A new version of one of the call's inputs.
  struct Write {
    std::size_t input;
    Tensor version;
  };

  std::vector<Tensor> results;
  std::vector<Write> writes{};
  /// Empty, or the handles by which the function read its arguments, and then those outside it that the
  /// caller can find again. They have the values from before the run.
  std::vector<const Tensor*> inputs{};
  /// Why a replay would differ, as in "it changes a list". Empty if it would not.
  std::string obstacle{};
};

/// One call of a captured function. Its inputs are its arguments, and then the tensors outside.
class Caller {
 public:
  explicit Caller(std::span<Tensor> arguments) : arguments(arguments) {}
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  /// Calls the function as a plain one.
  virtual std::vector<Tensor> run(std::span<const Tensor> given) = 0;
  /// Stand-ins show whether the function keeps an argument. A caller that can tell needs none.
  virtual bool needs_stand_ins() const { return true; }
  /// If no tensor outside the function is ever written, a replay need not look for them again.
  virtual bool has_fixed_surroundings() const { return false; }
  /// Calls it to record it. It may set `note`.
  virtual Trace trace(std::span<const Tensor> stand_ins) { return {run(stand_ins)}; }
  /// Whether the trace that left `note` still holds. If so, it appends the present `outside` tensors.
  virtual bool recognises() { return true; }
  /// Called before the kernels run. A written input that then has no other handle is written in place.
  virtual void release_written() {}

  Tensor& input(std::size_t place) {
    return place < arguments.size() ? arguments[place] : outside[place - arguments.size()];
  }

  // After the call the written inputs have their new versions. If it throws, they have their old ones.
  std::span<Tensor> arguments;
  std::vector<Tensor> outside;
  std::shared_ptr<const void> note;

 protected:
  ~Caller() = default;
};

}  // namespace tarry
