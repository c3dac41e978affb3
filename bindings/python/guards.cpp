#include "guards.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "tuning.h"

namespace tarry::python {
namespace {

using Action = Guards::Action;

nb::object referent_of(PyObject* reference) { return checked(PyObject_CallNoArgs(reference)); }

bool equals(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  // By their bits, since -0.0 equals 0.0, and NaN does not equal itself.
  if (PyFloat_Check(a))
    return std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(a)) ==
           std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(b));
  const int answer = PyObject_RichCompareBool(a, b, Py_EQ);
  if (answer < 0) PyErr_Clear();
  return answer > 0;
}

/// Python 3.11 gives each state of each dict a number of its own. Later ones do not, and get 0.
std::uint64_t version_of([[maybe_unused]] PyObject* dict) {
#if PY_VERSION_HEX < 0x030C0000
  return reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
#else
  return 0;
#endif
}

bool is_unchanged(const Guards::Step& step, PyObject* dict) {
  return step.version != 0 && step.version == version_of(dict);
}

PyObject* entry_of(const Guards::Step& step, PyObject* dict) {
  if (!is_unchanged(step, dict)) {
    step.entry = PyDict_GetItem(dict, step.operand);
    step.version = version_of(dict);
  }
  return step.entry;
}

bool has_keys(const Guards::Step& step, PyObject* dict) {
  if (is_unchanged(step, dict)) return true;
  PyObject* const keys = step.operand;
  if (PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(keys)) return false;
  PyObject* key = nullptr;
  for (Py_ssize_t position = 0, place = 0; PyDict_Next(dict, &position, &key, nullptr) != 0; ++place) {
    if (!equals(key, PyTuple_GET_ITEM(keys, place))) return false;
  }
  step.version = version_of(dict);
  return true;
}

bool has_contents(PyObject* array, PyObject* bytes) {
  const std::string_view expected(PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
  return contents_of(array, expected.size()) == expected;
}

/// A load can fail only by the number of its parts.
[[gnu::always_inline]] inline bool load(const Guards::Step& step, PyObject* subject, Registers& registers) {
  const std::size_t before = registers.size();
  switch (step.action) {
    case Action::LoadFixed: registers.push_back(nb::borrow(step.operand)); return true;
    case Action::LoadEntry: registers.push_back(nb::borrow(entry_of(step, subject))); return true;
    case Action::LoadAttributes:
      registers.push_back(checked(PyObject_GenericGetDict(subject, nullptr)));
      return true;
    case Action::LoadSlot:
      registers.push_back(
          nb::borrow(*reinterpret_cast<PyObject**>(reinterpret_cast<char*>(subject) + step.number)));
      return true;
    default: append_parts(subject, step.parts, registers); return registers.size() - before == step.number;
  }
}

bool passes(const Guards::Step& step, PyObject* subject, const Registers& registers) {
  if (subject == nullptr) return step.action == Action::IsNull;
  switch (step.action) {
    case Action::Is: return subject == step.operand;
    case Action::IsReferent: return subject != Py_None && subject == referent_of(step.operand).ptr();
    case Action::IsRegister: return subject == registers[step.number].ptr();
    case Action::Equals: return equals(subject, step.operand);
    case Action::HasType: return nb::handle(subject).type().ptr() == step.operand;
    case Action::HasSize: return std::cmp_equal(PyDict_GET_SIZE(subject), step.number);
    case Action::HasKeys: return has_keys(step, subject);
    case Action::HasContents: return has_contents(subject, step.operand);
    default: return false;
  }
}

constexpr bool is_load(Action action) { return action <= Action::LoadParts; }

}  // namespace

void append_parts(PyObject* object, Parts parts, Registers& found) {
  const auto add = [&](PyObject* part) { found.push_back(nb::borrow(part)); };
  switch (parts) {
    case Parts::Sequence:
      std::for_each_n(PySequence_Fast_ITEMS(object), PySequence_Fast_GET_SIZE(object), add);
      return;
    case Parts::Mapping: {
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &value) != 0;) {
        add(key);
        add(value);
      }
      return;
    }
    case Parts::Ordered:  // `move_to_end` changes an OrderedDict's order, and not its dict's.
      for (const nb::handle key : checked(PyODict_Type.tp_iter(object))) {
        add(key.ptr());
        add(PyDict_GetItem(object, key.ptr()));
      }
      return;
    case Parts::Function: {
      const auto* const function = reinterpret_cast<PyFunctionObject*>(object);
      add(function->func_code);
      add(function->func_globals);
      for (PyObject* const part : {function->func_defaults, function->func_kwdefaults}) {
        if (part != nullptr) add(part);
      }
      PyObject* const cells = function->func_closure;
      for (Py_ssize_t place = 0; cells != nullptr && place < PyTuple_GET_SIZE(cells); ++place)
        add(PyCell_GET(PyTuple_GET_ITEM(cells, place)));
      return;
    }
    case Parts::Referent: return found.push_back(referent_of(object));
    case Parts::Referents: {
      const visitproc visit = [](PyObject* part, void* list) {
        return PyList_Append(static_cast<PyObject*>(list), part);
      };
      const nb::list referents;
      if (Py_TYPE(object)->tp_traverse(object, visit, referents.ptr()) != 0) throw nb::python_error();
      return append_parts(referents.ptr(), Parts::Sequence, found);
    }
  }
}

std::optional<std::string> contents_of(PyObject* array, std::size_t most_bytes) {
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_FULL_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  std::string contents = view.format != nullptr ? view.format : "B";
  if (std::cmp_greater(view.len, most_bytes) || contents.find('O') != std::string::npos) return std::nullopt;
  for (int dim = 0; dim < view.ndim; ++dim) contents += ' ' + std::to_string(view.shape[dim]);
  const std::size_t header = contents.size() + 1;
  contents.resize(header + view.len);
  if (PyBuffer_ToContiguous(contents.data() + header, &view, view.len, 'C') != 0) throw nb::python_error();
  return contents;
}

void Guards::add(Step step, Registers& registers) {
  if (step.action == Action::IsDistinct) return distinct_.push_back(step.subject);
  if (step.operand != nullptr && PyList_Append(kept_.ptr(), step.operand) != 0) throw nb::python_error();
  const std::size_t before = registers.size();
  if (is_load(step.action)) load(step, registers[step.subject].ptr(), registers);
  if (step.action == Action::LoadParts) step.number = registers.size() - before;
  steps_.push_back(step);
}

std::optional<std::size_t> Guards::first_failure(Registers& registers) const {
  for (const Step& step : steps_) {
    PyObject* const subject = registers[step.subject].ptr();
    if (!(is_load(step.action) ? load(step, subject, registers) : passes(step, subject, registers)))
      return step.subject;
  }
  return distinct_.size() < 2 || are_distinct(registers) ? std::nullopt : std::optional(distinct_.front());
}

bool Guards::are_distinct(std::span<const nb::object> registers) const {
  if (distinct_.size() <= kMaxPairwiseObjects) {
    for (std::size_t later = 1; later < distinct_.size(); ++later) {
      for (std::size_t earlier = 0; earlier < later; ++earlier) {
        if (registers[distinct_[earlier]].is(registers[distinct_[later]])) return false;
      }
    }
    return true;
  }
  std::vector<PyObject*> objects;
  objects.reserve(distinct_.size());
  for (const std::size_t place : distinct_) objects.push_back(registers[place].ptr());
  std::ranges::sort(objects);
  return std::ranges::adjacent_find(objects) == objects.end();
}

}  // namespace tarry::python
