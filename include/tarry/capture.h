#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tarry/gradients.h"
#include "tarry/tensor.h"

namespace tarry {

class Caller;

/// What a captured function remembers: a recording for each set of shapes, layouts and numbers that it was
/// lately called with. `capture` is the way to use it from C++. Any number of threads may share one.
class TARRY_API Recordings {
 public:
  using Function = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  Recordings();
  ~Recordings();

  /// The results of `function(tensors)`, by a replay if there is a recording. `others` stands for whatever
  /// else the function's ops depend on. A tensor that has no other handle may be overwritten, so drop those
  /// once it returns. If it throws, they keep their values.
  std::vector<Tensor> call(const Function& function, std::span<Tensor> tensors,
                           std::span<const std::uint64_t> others);
  /// For language bindings: see capture_caller.h.
  std::vector<Tensor> call(Caller& caller, std::span<const std::uint64_t> others);

  /// How many recordings there are, and why the function last ran as a plain one, if it has.
  std::string describe() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// What `capture` returns. Copies share their recordings.
template <class Function>
class Captured {
 public:
  explicit Captured(Function function) : function_(std::move(function)) {}

  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const {
    using Result = std::invoke_result_t<const Function&, const std::decay_t<Arguments>&...>;
    constexpr std::size_t kTensors = (std::size_t{0} + ... + std::same_as<std::decay_t<Arguments>, Tensor>);
    Flat<1 + 2 * (sizeof...(Arguments) - kTensors)> flat;
    flat.tensors.reserve((std::size_t{0} + ... + count_tensors(arguments)));
    (flat.add(std::forward<Arguments>(arguments)), ...);
    flat.others.back() = grad_enabled() ? 1 : 0;
    // NOLINTBEGIN(bugprone-use-after-move): a list that was moved from keeps its size, and is refilled.
    const auto on_stand_ins = [&]([[maybe_unused]] std::span<const Tensor> stand_ins) {
      return flatten(std::apply(function_, std::tuple<decltype(stand_in(arguments, stand_ins))...>{
                                               stand_in(arguments, stand_ins)...}));
    };
    try {
      return unflatten<Result>(recordings_->call(std::cref(on_stand_ins), flat.tensors, flat.others));
    } catch (...) {
      [[maybe_unused]] Tensor* next = flat.tensors.data();
      (give_back<Arguments>(arguments, next), ...);
      throw;
    }
    // NOLINTEND(bugprone-use-after-move)
  }

  const Recordings& recordings() const { return *recordings_; }

 private:
  using Tensors = std::vector<Tensor>;

  /// The arguments, as `Recordings` takes them.
  template <std::size_t Words>
  struct Flat {
    void add(Tensor tensor) { tensors.push_back(std::move(tensor)); }
    void add(const Tensors& list) {
      note(kDTypeCount, list.size());
      tensors.insert(tensors.end(), list.begin(), list.end());
    }
    void add(
        Tensors&& list) {  // NOLINT(cppcoreguidelines-rvalue-reference-param-not-moved): it keeps its size.
      note(kDTypeCount, list.size());
      for (Tensor& tensor : list) add(std::move(tensor));
    }
    template <class Number>
      requires std::is_arithmetic_v<Number>
    void add(Number number) {
      note(static_cast<int>(dtype_of<Number>), Scalar(number).bits_as(dtype_of<Number>));
    }
    void note(int kind, std::uint64_t bits) {
      others[noted++] = tensors.size() << 8 | kind;
      others[noted++] = bits;
    }

    Tensors tensors;
    std::array<std::uint64_t, Words> others{};
    std::size_t noted = 0;
  };

  template <class Argument>
  static std::size_t count_tensors(const Argument& argument) {
    if constexpr (std::same_as<Argument, Tensors>) return argument.size();
    return std::same_as<Argument, Tensor> ? 1 : 0;
  }

  /// Returns the tensors that were moved out of an argument.
  template <class Argument>
  static void give_back(std::remove_reference_t<Argument>& argument, Tensor*& next) {
    if constexpr (std::same_as<Argument, Tensor>) argument = std::move(*next);
    if constexpr (std::same_as<Argument, Tensors>) std::move(next, next + argument.size(), argument.begin());
    next += count_tensors(argument);  // NOLINT(bugprone-use-after-move): the tensors moved, and not this.
  }

  // What the function gets for an argument: the next stand-ins for tensors, and a number as it is.
  static const Tensor& stand_in(const Tensor& /*argument*/, std::span<const Tensor>& rest) {
    return std::exchange(rest, rest.subspan(1)).front();
  }
  static Tensors stand_in(const Tensors& list, std::span<const Tensor>& rest) {
    const auto own = std::exchange(rest, rest.subspan(list.size())).first(list.size());
    return {own.begin(), own.end()};
  }
  static const auto& stand_in(const auto& number, std::span<const Tensor>& /*rest*/) { return number; }

  static Tensors flatten(const Tensor& result) { return {result}; }
  static Tensors flatten(const Tensors& results) { return results; }
  static Tensors flatten(const auto& results) {
    return std::apply([](const auto&... parts) { return Tensors{parts...}; }, results);
  }

  template <class Result>
  static Result unflatten(Tensors results) {
    if constexpr (std::same_as<Result, Tensor>) {
      return std::move(results.front());
    } else if constexpr (std::same_as<Result, Tensors>) {
      return results;
    } else {
      Result result;
      auto next = results.begin();
      std::apply([&](auto&... parts) { ((parts = std::move(*next++)), ...); }, result);
      return result;
    }
  }

  Function function_;
  std::shared_ptr<Recordings> recordings_ = std::make_shared<Recordings>();
};

/// A callable that records `function` once, and from then on runs its kernels on new arguments with next to
/// no host work. Arguments are tensors, vectors of them, and numbers. The result is a tensor, or a vector,
/// tuple or array of them. Pass state with `std::move`, and its new version is written in its place. If the
/// call throws, the state is back in your variable.
///
/// Tensors that the function closes over are read at each call, and random values are fresh. Whatever else it
/// closes over is a constant, since C++ gives no way to see it: pass a number that changes as an argument.
/// New shapes or numbers record again, which compiles nothing new for that reason alone. Reading a tensor
/// back inside is an error. A function that keeps or writes a tensor outside itself, or whose results require
/// gradients, runs each time, and `explain` says why.
template <class Function>
Captured<Function> capture(Function function) {
  return Captured<Function>(std::move(function));
}

}  // namespace tarry
