#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "views.h"

namespace tarry::python {

/// How to build what a function returned from a replay's tensors, with the same nesting and the same aliases.
class ResultForm {
 public:
  /// Appends to `computed` the tensors that a replay must give. `inputs` are the objects that the function
  /// had. `kept` is a list, which owns the form's objects and must outlive it. Gives an obstacle, or nothing.
  std::string adopt(PyObject* result, std::span<const nb::object> inputs, nb::handle kept,
                    std::vector<Tensor>& computed);

  /// `input` gives the object that stands in a place among the inputs.
  nb::object build(std::span<Tensor> computed, const std::function<nb::object(std::size_t)>& input) const;

 private:
  /// One tensor among the results.
  struct Leaf {
    bool is_input;
    std::size_t place;  ///< Among the inputs, or the computed tensors.
    /// Set if it is a view of that.
    std::optional<std::pair<Shape, Placement>> view{};
  };

  nb::handle nest_;  ///< With a placeholder for each tensor.
  std::vector<Leaf> leaves_;
  bool has_aliases_ = false;
};

}  // namespace tarry::python
