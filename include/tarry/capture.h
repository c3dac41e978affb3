#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "tarry/tensor.h"

namespace tarry {

/// What a captured function remembers: a recording for each set of shapes, layouts and numbers that it was
/// lately called with. `capture` is the way to use it from C++. Any number of threads may share one.
class TARRY_API Recordings {
 public:
  using Function = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  Recordings();
  ~Recordings();

  /// The results of `function(tensors)`, by a replay if there is a recording. `others` stands for whatever
  /// else the function's ops depend on.
  std::vector<Tensor> call(const Function& function, std::span<const Tensor> tensors,
                           std::span<const std::uint64_t> others);

  /// What the function gets for an argument: the next stand-in for a tensor, and a number as it is.
  static const Tensor& stand_in(const Tensor& /*argument*/, auto& next) { return *next++; }
  static const auto& stand_in(const auto& number, auto& /*next*/) { return number; }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A callable that records `function` once, and from then on runs its kernels on new arguments with next to
/// no host work. Arguments are tensors and numbers. The result is a tensor, or a vector, tuple or array of
/// them.
///
/// Tensors that the function closes over are constants, and random values are fresh at each call. New shapes
/// or numbers record again, which compiles nothing new for that reason alone. Reading a tensor back inside is
/// an error. A function that keeps a tensor, or whose results require gradients, simply runs each time.
template <class Function>
auto capture(Function function) {
  return [function = std::move(function),
          recordings = std::make_shared<Recordings>()]<class... Arguments>(const Arguments&... arguments) {
    using Result = std::invoke_result_t<const Function&, const Arguments&...>;
    constexpr std::size_t kTensors = (std::size_t{0} + ... + std::same_as<Arguments, Tensor>);
    std::array<Tensor, kTensors> tensors;
    std::array<std::uint64_t, 2 * (sizeof...(Arguments) - kTensors)> numbers{};
    auto next_tensor = tensors.begin();
    auto next_number = numbers.begin();
    std::uint64_t position = 0;
    [[maybe_unused]] const auto sort = [&]<class Argument>(const Argument& argument) {
      if constexpr (std::same_as<Argument, Tensor>) {
        *next_tensor++ = argument;
      } else {
        *next_number++ = position << 8 | static_cast<std::uint64_t>(dtype_of<Argument>);
        *next_number++ = Scalar(argument).bits_as(dtype_of<Argument>);
      }
      ++position;
    };
    (sort(arguments), ...);

    const auto flattened = [&](std::span<const Tensor> stand_ins) -> std::vector<Tensor> {
      [[maybe_unused]] auto next = stand_ins.begin();
      Result result =
          std::apply(function, std::tuple<const Arguments&...>{Recordings::stand_in(arguments, next)...});
      if constexpr (std::same_as<Result, Tensor> || std::same_as<Result, std::vector<Tensor>>) {
        return {std::move(result)};
      } else {
        return std::apply([](auto&... parts) { return std::vector<Tensor>{parts...}; }, result);
      }
    };
    std::vector<Tensor> results = recordings->call(std::cref(flattened), tensors, numbers);

    if constexpr (std::same_as<Result, Tensor>) {
      return std::move(results.front());
    } else if constexpr (std::same_as<Result, std::vector<Tensor>>) {
      return results;
    } else {
      Result result;
      auto next = results.begin();
      std::apply([&](auto&... parts) { ((parts = std::move(*next++)), ...); }, result);
      return result;
    }
  };
}

}  // namespace tarry
