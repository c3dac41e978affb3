#include "capture_result.h"

#include <algorithm>
#include <unordered_map>

#include "capture_object.h"
#include "nests.h"
#include "purity.h"

namespace tarry::python {
namespace {

PyObject* placeholder() {
  static PyObject* const object = nb::handle(&PyBaseObject_Type)().release().ptr();
  return object;
}

/// The placement of `view` in `whole`, which lies in row-major order, if it is all inside.
std::optional<Placement> placement_within(PyObject* view, PyObject* whole) {
  const Shape shape = handle_of(view).shape();
  Placement placement = *placement_of(view);
  placement.offset -= placement_of(whole)->offset;
  const auto [first, last] = reach_of(shape, placement);
  const bool fits = first >= 0 && last < handle_of(whole).size() && placement_of(whole)->is_row_major;
  return fits ? std::optional(placement) : std::nullopt;
}

}  // namespace

std::string ResultForm::adopt(PyObject* result, std::span<const nb::object> inputs, nb::handle kept,
                              std::vector<Tensor>& computed) {
  std::string obstacle;
  std::vector<nb::object> tensors;
  const nb::object nest = map_leaves<is_plain_container>(result, [&](PyObject* leaf) {
    if (is_tensor(leaf)) tensors.push_back(nb::borrow(leaf));
    if (!is_tensor(leaf) && !is_immutable(leaf))
      obstacle = std::string("it returns a ") + Py_TYPE(leaf)->tp_name;
    return nb::borrow(is_tensor(leaf) ? placeholder() : leaf);
  });
  nb::borrow<nb::list>(kept).append(nest);
  nest_ = nest;

  std::unordered_map<PyObject*, Leaf> known;
  std::unordered_map<const void*, std::vector<PyObject*>> relatives;
  const auto note = [&](PyObject* tensor, const Leaf& leaf) {
    if (known.emplace(tensor, leaf).second && family_of(tensor) != nullptr)
      relatives[family_of(tensor)].push_back(tensor);
  };
  for (std::size_t place = 0; place < inputs.size(); ++place) note(inputs[place].ptr(), {true, place});
  // The largest first, so that a base comes before its views.
  std::vector<nb::object> by_size = tensors;
  std::ranges::stable_sort(by_size, std::greater(),
                           [](const nb::object& each) { return handle_of(each.ptr()).size(); });
  for (const nb::object& each : by_size) {
    PyObject* const tensor = each.ptr();
    if (known.contains(tensor)) continue;
    const std::vector<PyObject*>& others = relatives[family_of(tensor)];
    const auto overlaps = [&](PyObject* other) { return may_share_elements(tensor, other); };
    const auto host = std::ranges::find_if(others, overlaps);
    if (host == others.end()) {
      note(tensor, {false, computed.size()});
      computed.push_back(handle_of(tensor));
    } else if (const auto placement = placement_within(tensor, *host);
               placement && std::none_of(host + 1, others.end(), overlaps)) {
      known.emplace(tensor, known.at(*host)).first->second.view = {handle_of(tensor).shape(), *placement};
    } else {
      return "it returns a view that overlaps another tensor";
    }
  }
  for (const nb::object& tensor : tensors) leaves_.push_back(known.at(tensor.ptr()));
  has_aliases_ = leaves_.size() != computed.size();
  return obstacle;
}

nb::object ResultForm::build(std::span<Tensor> computed,
                             const std::function<nb::object(std::size_t)>& input) const {
  std::vector<nb::object> wrapped(has_aliases_ ? computed.size() : 0);
  const auto tensor_for = [&](const Leaf& leaf) {
    if (leaf.is_input) return input(leaf.place);
    if (!has_aliases_) return checked(wrap(std::move(computed[leaf.place])));
    if (!wrapped[leaf.place].is_valid()) wrapped[leaf.place] = checked(wrap(std::move(computed[leaf.place])));
    return wrapped[leaf.place];
  };
  auto leaf = leaves_.begin();
  return map_leaves<is_plain_container>(nest_.ptr(), [&](PyObject* each) {
    if (each != placeholder()) return nb::borrow(each);
    const auto& view = leaf->view;
    nb::object tensor = tensor_for(*leaf++);
    if (!view) return tensor;
    const ViewMaker maker(tensor.ptr());
    return maker.wrap(read_placed(maker.value, view->first, view->second, here()));
  });
}

}  // namespace tarry::python
