// The part of Survey that decides how each object is guarded, and what it leads to.

#include <algorithm>

#include <Python.h>
#include <fmt/core.h>
#include <structmember.h>

#include "code_names.h"
#include "purity.h"
#include "survey.h"
#include "tuning.h"
#include "views.h"

namespace tarry::python {
namespace {

/// Native types whose state is all in the objects that they show the garbage collector.
constexpr std::string_view kHolders[] = {
    "cell",
    "classmethod",
    "collections.deque",
    "frozenset",
    "functools.partial",
    "instancemethod",
    "mappingproxy",
    "method",
    "property",
    "set",
    "slice",
    "staticmethod",
};
/// Native types whose state is all in their attributes.
constexpr std::string_view kNamespaces[] = {"object", "types.SimpleNamespace"};

bool is_value(PyObject* object) {
  return object == Py_None || PyBool_Check(object) || PyLong_CheckExact(object) ||
         PyFloat_CheckExact(object) || PyUnicode_CheckExact(object) || PyBytes_CheckExact(object);
}

bool is_special(std::string_view name) { return name.starts_with("__") && name.ends_with("__"); }

std::optional<Parts> parts_of(PyObject* object, const PyTypeObject* native) {
  if (PyList_Check(object) || PyTuple_Check(object)) return Parts::Sequence;
  if (PyDict_Check(object)) return PyODict_Check(object) ? Parts::Ordered : Parts::Mapping;
  if (PyWeakref_CheckRef(object)) return Parts::Referent;
  return std::ranges::count(kHolders, native->tp_name) > 0 ? std::optional(Parts::Referents) : std::nullopt;
}

}  // namespace

std::size_t Survey::add_unvisited(const Guards::Step& step, const std::string& label) {
  const std::size_t first = registers_.size();
  guards_.add(step, registers_);
  labels_.resize(registers_.size(), std::string(label));
  return first;
}

void Survey::add(const Guards::Step& step, const std::string& label) {
  const std::size_t first = add_unvisited(step, label.empty() ? labels_[step.subject] : label);
  for (std::size_t place = first; place < registers_.size(); ++place) to_visit_.push_back(place);
}

void Survey::visit_all() {
  for (; !to_visit_.empty() && obstacle_.empty(); to_visit_.pop_front()) {
    if (registers_.size() > kMaxSurveyedObjects)
      return note_obstacle(fmt::format("it can reach over {} objects", kMaxSurveyedObjects));
    visit(to_visit_.front());
  }
}

void Survey::visit(std::size_t place) {
  PyObject* const object = registers_[place].ptr();
  if (object == nullptr) return add({Action::IsNull, place});
  if (is_value(object)) return add({Action::Equals, place, object});
  if (PyModule_Check(object)) return visit_module(place);
  if (const auto [first, is_new] = visited_.try_emplace(object, place); !is_new)
    return add({Action::IsRegister, place, nullptr, first->second});

  if (is_tensor(object)) {
    add({Action::HasType, place, nb::handle(tensor_type).ptr()});
    add({Action::IsDistinct, place});
    const Tensor& value = handle_of(object);
    tensors_.push_back({place, value, family_of(object) != nullptr});
  } else if (PyType_Check(object)) {
    add({Action::Is, place, object});
    auto* const type = reinterpret_cast<PyTypeObject*>(object);
    if (!is_pure(reinterpret_cast<PyObject*>(native_base(type))))
      note_obstacle(fmt::format("it uses `{}`, whose state it cannot follow", type->tp_name));
    visit_class(type);
  } else if (PyFunction_Check(object)) {
    visit_function(place);
  } else {
    visit_instance(place);
  }
}

void Survey::visit_module(std::size_t place) {
  PyObject* const module = registers_[place].ptr();
  add({Action::Is, place, module});
  const std::string name = text_attribute(module, "__name__");
  if (is_pure_module(name)) {
    libraries_[labels_[place]] = name;
  } else if (visited_.try_emplace(module, place).second) {
    offer_entries(add_unvisited({Action::LoadFixed, 0, PyModule_GetDict(module)}, name), /*is_shared=*/true);
  }
}

bool Survey::has_run(PyObject* function) const {
  return entered_.contains({PyFunction_GET_CODE(function), PyFunction_GET_GLOBALS(function)});
}

/// The closure of a function that never runs is not looked into.
void Survey::visit_function(std::size_t place) {
  PyObject* const function = registers_[place].ptr();
  add({Action::HasType, place, reinterpret_cast<PyObject*>(&PyFunction_Type)});
  const std::string module = text_attribute(function, "__module__");
  if (is_impure(module, text_attribute(function, "__name__")))
    note_obstacle(fmt::format("it uses `{}`", labels_[place]));
  if (reinterpret_cast<PyFunctionObject*>(function)->func_dict != nullptr)
    offer_entries(add_unvisited({Action::LoadAttributes, place}, labels_[place]), /*is_shared=*/false);
  if (has_run(function)) return open_function(place);
  unopened_.emplace(PyFunction_GET_CODE(function), place);
}

void Survey::open_function(std::size_t place) {
  const std::size_t first =
      add_unvisited({Action::LoadParts, place, nullptr, 0, Parts::Function}, labels_[place]);
  const std::size_t end = registers_.size();
  add({Action::Is, first, registers_[first].ptr()});
  add({Action::Is, first + 1, registers_[first + 1].ptr()});
  const nb::tuple variables(registers_[first].attr("co_freevars"));
  for (std::size_t part = first + 2; part < end; ++part) {
    if (end - part <= variables.size()) labels_[part] = utf8_of(variables[variables.size() - (end - part)]);
    to_visit_.push_back(part);
  }
}

void Survey::visit_class(PyTypeObject* type) {
  for (const nb::handle each : nb::borrow<nb::tuple>(type->tp_mro)) {
    auto* const base = reinterpret_cast<PyTypeObject*>(each.ptr());
    if (is_python_class(base) && classes_.insert(base).second && !is_pure(each))
      offer_entries(add_unvisited({Action::LoadFixed, 0, base->tp_dict}, base->tp_name), /*is_shared=*/true);
  }
}

void Survey::visit_instance(std::size_t place) {
  PyTypeObject* const type = Py_TYPE(registers_[place].ptr());
  PyTypeObject* const native = native_base(type);
  const bool is_namespace = std::ranges::count(kNamespaces, native->tp_name) > 0;
  add({Action::HasType, place, reinterpret_cast<PyObject*>(type)});
  is_namespace ? add({Action::IsDistinct, place}) : visit_native(place, native);
  if (type == native && !is_namespace) return;

  visit_class(type);
  if (type->tp_dictoffset != 0)
    offer_entries(add_unvisited({Action::LoadAttributes, place}, labels_[place]), /*is_shared=*/false);
  for (PyTypeObject* base = type; base != native; base = base->tp_base) {
    for (const PyMemberDef* slot = base->tp_members; slot != nullptr && slot->name != nullptr; ++slot)
      offer(slot->name, {{Action::LoadSlot, place, nullptr, static_cast<std::size_t>(slot->offset)}, false});
  }
}

/// The part of an object that is not in its attributes.
void Survey::visit_native(std::size_t place, PyTypeObject* type) {
  PyObject* const object = registers_[place].ptr();
  if (const auto parts = parts_of(object, type)) return add({Action::LoadParts, place, nullptr, 0, *parts});
  if (const std::size_t offset = offset_of_captured(object))
    return add({Action::LoadSlot, place, nullptr, offset});
  const bool is_library_type = is_pure(reinterpret_cast<PyObject*>(type)) && type->tp_iternext == nullptr;
  if (PyCFunction_Check(object)) {
    add({Action::Equals, place, object});
    PyObject* const receiver = PyCFunction_GET_SELF(object);
    if (receiver != nullptr && !PyModule_Check(receiver)) return add({Action::LoadFixed, place, receiver});
    if (is_pure(object)) return;
  } else if (PyObject_CheckBuffer(object) != 0) {
    if (const auto contents = contents_of(object, kMaxGuardedArrayBytes))
      return add({Action::HasContents, place, nb::bytes(contents->data(), contents->size()).ptr()});
  } else if (hashes_by_value(type)) {
    return add({Action::Equals, place, object});
  } else if (is_library_type && type->tp_hash != PyObject_HashNotImplemented &&
             !is_impure(text_attribute(object, "__module__"), text_attribute(object, "__name__"))) {
    return guard_identity(place);
  }
  note_obstacle(
      fmt::format("it can reach `{}`, a {} whose state it cannot follow", labels_[place], type->tp_name));
}

void Survey::guard_identity(std::size_t place) {
  PyObject* const object = registers_[place].ptr();
  if (PyType_SUPPORTS_WEAKREFS(Py_TYPE(object)) == 0) return add({Action::Is, place, object});
  add({Action::IsReferent, place, nb::weakref(nb::handle(object)).ptr()});
}

/// A dict of a class or a module `is_shared`. It is large, and its keys seldom change.
void Survey::offer_entries(std::size_t dict, bool is_shared) {
  const nb::tuple keys(registers_[dict]);
  add(is_shared ? Guards::Step{Action::HasSize, dict, nullptr, keys.size()}
                : Guards::Step{Action::HasKeys, dict, keys.ptr()});
  kept_.push_back(keys);
  for (const nb::handle key : keys) {
    if (!PyUnicode_Check(key.ptr())) continue;
    const std::string name = utf8_of(key);
    const Guards::Step load{Action::LoadEntry, dict, key.ptr()};
    // Python calls special methods with no code naming them, so one is followed once it runs.
    PyObject* const value = PyDict_GetItem(registers_[dict].ptr(), key.ptr());
    if (is_special(name) && offset_of_captured(value) != 0) {
      add(load, name);
    } else if (is_special(name) && PyFunction_Check(value)) {
      has_run(value) ? add(load, name) : void(special_methods_.emplace(PyFunction_GET_CODE(value), load));
      kept_.push_back(nb::borrow(value));
    } else {
      offer(name, {load, is_shared && is_special(name)});
    }
  }
}

void Survey::offer(const std::string& name, const Unnamed& attribute) {
  if (names_.contains(name) || (names_everything_ && !attribute.is_special)) return add(attribute.load, name);
  unnamed_.emplace(name, attribute);
}

}  // namespace tarry::python
