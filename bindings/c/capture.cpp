// Captured functions.

#include <algorithm>

#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

struct tarry_captured {
  /// Calls the C function on handles to these tensors.
  std::vector<Tensor> record(std::span<const Tensor> stand_ins) const {
    std::vector<tarry_tensor> inputs;
    std::vector<tarry_in> handles;
    for (const Tensor& stand_in : stand_ins) inputs.push_back({stand_in});
    for (const tarry_tensor& input : inputs) handles.push_back(&input);
    std::vector<tarry_tensor*> outputs(results);
    std::vector<std::unique_ptr<tarry_tensor>> owned(results);
    const tarry_status status = function(outputs.data(), handles.data(), user);
    for (std::size_t place = 0; place < results; ++place) owned[place].reset(outputs[place]);
    if (status != TARRY_OK) {
      const auto known = std::clamp<int>(status, TARRY_ERROR_VALUE, TARRY_ERROR_INTERNAL);
      refuse(fmt::format("the function failed: {}", tarry_last_error()), static_cast<ErrorKind>(known - 1));
    }
    return tensors(outputs.data(), results);
  }

  tarry_function function;
  std::size_t results;
  std::size_t arguments;
  void* user;
  std::unique_ptr<Recordings> recordings = std::make_unique<Recordings>();
};

tarry_status tarry_capture(tarry_captured** out, tarry_function function, size_t results, size_t arguments,
                           void* user) {
  return produce(out, [&] { return tarry_captured{required(function), results, arguments, user}; });
}

tarry_status tarry_captured_call(tarry_tensor** results, const tarry_captured* captured,
                                 const tarry_in* arguments) {
  return guarded([&] {
    std::vector<Tensor> given = tensors(arguments, required(captured)->arguments);
    const std::span outputs(required(results), captured->results);
    // State lets go of its value, so that the call has the only handle to it.
    std::vector<std::pair<tarry_tensor*, std::size_t>> state;
    for (tarry_tensor* const output : outputs) {
      const std::size_t place = std::find(arguments, arguments + given.size(), output) - arguments;
      if (place < given.size()) state.emplace_back(output, place);
    }
    for (const auto& [handle, place] : state) handle->value = Tensor();

    std::vector<Tensor> found;
    try {
      const std::uint64_t mode = grad_enabled() ? 1 : 0;
      found = captured->recordings->call([&](auto stand_ins) { return captured->record(stand_ins); }, given,
                                         {&mode, 1});
    } catch (...) {
      for (const auto& [handle, place] : state) handle->value = given[place];
      throw;
    }
    for (std::size_t place = 0; place < outputs.size(); ++place) {
      if (outputs[place] == nullptr) outputs[place] = new tarry_tensor;
      *outputs[place] = {std::move(found[place])};
    }
  });
}

void tarry_captured_free(tarry_captured* captured) { delete captured; }
