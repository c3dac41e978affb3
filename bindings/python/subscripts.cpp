// `x[...]`, `x[...] = value`, and a tensor as the sequence of its rows.

#include <algorithm>
#include <array>

#include "conversions.h"
#include "slots.h"
#include "tarry/creation.h"
#include "tarry/indexing.h"
#include "views.h"

namespace tarry::python {
namespace {

/// Without an `overflow` error to raise, an integer past 64 bits is clamped.
std::int64_t integer(PyObject* object, PyObject* overflow) {
  const Py_ssize_t value = PyNumber_AsSsize_t(object, overflow);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

std::int64_t bound(PyObject* object) { return std::max(integer(object, nullptr), -PY_SSIZE_T_MAX); }

/// In place, since building one and then copying it takes as long as recording the view.
void read_slice(const PySliceObject& given, Slice& slice) {
  if (given.start != Py_None) slice.start = bound(given.start);
  if (given.stop != Py_None) slice.stop = bound(given.stop);
  if (given.step != Py_None) slice.step = bound(given.step);
}

/// The slow path, for an index that is neither an `int` nor a slice.
Index index_from(PyObject* object, PyObject* indexed, const CallSite& site) {
  if (object == Py_None) return new_axis;
  if (object == Py_Ellipsis) return ellipsis;
  if (is_tensor(object)) return handle_of(object);

  const auto number = number_from(object);
  if (number && is_integer(number->dtype())) return integer(object, PyExc_IndexError);
  Tensor indices = import_array(object, {.device = handle_of(indexed).device()}, site);
  if (!indices.defined() && PyIndex_Check(object) != 0) return integer(object, PyExc_IndexError);
  if (!indices.defined() || (number && is_float(number->dtype()))) {
    refuse(PyExc_IndexError, site.named("slice"),
           std::string("an index is an integer, a slice, None, ... or an array, not ") +
               Py_TYPE(object)->tp_name);
  }
  const bool untyped = PyList_Check(object) && indices.size() == 0;
  return untyped ? astype(indices, DType::Int64, site) : indices;
}

auto with_subscript(PyObject* indexed, PyObject* key, const CallSite& site, auto use) {
  const bool several = PyTuple_Check(key);
  const std::size_t count = several ? PyTuple_GET_SIZE(key) : 1;
  std::array<Index, 4> few;
  std::vector<Index> many(count > few.size() ? count : 0);
  const std::span<Index> indices(many.empty() ? few.data() : many.data(), count);
  for (std::size_t place = 0; place < count; ++place) {
    PyObject* const item = several ? PyTuple_GET_ITEM(key, place) : key;
    if (PyLong_CheckExact(item)) {
      indices[place].emplace<std::int64_t>(integer(item, PyExc_IndexError));
    } else if (PySlice_Check(item)) {
      read_slice(*reinterpret_cast<PySliceObject*>(item), indices[place].emplace<Slice>());
    } else {
      indices[place] = index_from(item, indexed, site);
    }
  }
  return use(Subscript(std::span<const Index>(indices), site));
}

/// As in NumPy, integers alone that leave no axis give a copy of the element. `x[i], x[j] = x[j], x[i]` needs
/// that.
nb::object view_or_element(PyObject* self, const Subscript& subscript, const CallSite& site) {
  const ViewMaker maker(self);
  Tensor found = slice(maker.value, subscript, site);
  const auto is_ellipsis = [](const Index& index) { return std::holds_alternative<Ellipsis>(index); };
  if (found.ndim() > 0 || std::ranges::any_of(subscript.indices(), is_ellipsis))
    return maker.wrap(std::move(found));
  return wrap_element(std::move(found));
}

PyObject* read(PyObject* self, PyObject* key) {
  return guarded([&] {
    const CallSite site = here();
    return with_subscript(self, key, site, [&](const Subscript& subscript) {
      return view_or_element(self, subscript, site).release().ptr();
    });
  });
}

/// Whether it is a temporary, which only the interpreter's stack holds.
bool is_temporary(PyObject* object) {
#if PY_VERSION_HEX >= 0x030E0000
  return PyUnstable_Object_IsUniqueReferencedTemporary(object) != 0;
#else
  return Py_REFCNT(object) == 1;
#endif
}

/// Writes only the elements that the subscript picks into the base, where a new version of `self` would write
/// all of `self`.
void write_part(PyObject* self, const Subscript& subscript, PyObject* given, const Operand& value,
                const CallSite& site) {
  require_writable(self, site);
  const nb::object part = [&] {
    const ViewMaker maker(self);
    return maker.wrap(slice(maker.value, subscript, site));
  }();
  // `x[1:] += 1` writes through the view, and then assigns that view to its own place.
  const bool is_own_value = is_tensor(given) && family_of(given) != nullptr &&
                            family_of(given) == family_of(part.ptr()) &&
                            *placement_of(given) == *placement_of(part.ptr()) &&
                            value.tensor()->shape() == handle_of(part.ptr()).shape();
  if (is_own_value) return;
  Tensor version = empty_like(Tensor(handle_of(part.ptr())), {}, {}, site);
  slice_assign(version, ellipsis, value, site);
  write_through(part.ptr(), std::move(version));
}

int write(PyObject* self, PyObject* key, PyObject* value) {
  const auto body = [&] {
    const CallSite site = here().named("slice_assign");
    if (value == nullptr) refuse(PyExc_TypeError, site, "a tensor's elements cannot be deleted");
    if (reinterpret_cast<TensorObject*>(self)->is_element) {
      refuse(PyExc_TypeError, site,
             "this is a copy of one element, so a write to it would be lost; x[i, ...] is a view");
    }
    if (is_temporary(self) && family_of(self) == nullptr && handle_of(self).size() > 0) {
      refuse(PyExc_ValueError, site,
             "this write would be lost, since nothing holds the tensor that it changes; indexing by an array "
             "gives "
             "a copy, so write x[i, j] = v instead of x[i][j] = v");
    }
    const DType dtype = handle_of(self).dtype();
    TensorOrNumber written;
    if (PyList_Check(value) || PyTuple_Check(value)) {
      written.tensor = import_array(value, {dtype, handle_of(self).device()}, site);
    } else if (!written.load(value, is_float(dtype))) {
      refuse_type(site, "a tensor or a number", value);
    }
    // An assignment asks for a copy, as in `batch[i] = buffer`.
    if (sharing(written.tensor) == Sharing::Borrowed) written.tensor = snapshot(written.tensor, site);
    with_subscript(self, key, site, [&](const Subscript& subscript) {
      const auto is_array = [](const Index& index) { return std::holds_alternative<Tensor>(index); };
      if (family_of(self) != nullptr && std::ranges::none_of(subscript.indices(), is_array))
        return write_part(self, subscript, value, written.operand(), site);
      modify(self, [&](Tensor& version) { slice_assign(version, subscript, written.operand(), site); });
    });
    return 0;
  };
  return guarded(body, -1);
}

Py_ssize_t length(PyObject* self) {
  const auto body = [&]() -> Py_ssize_t {
    if (handle_of(self).ndim() == 0)
      refuse(PyExc_TypeError, here().named("len"), "a tensor of rank 0 has no rows");
    return handle_of(self).shape()[0];
  };
  return guarded(body, Py_ssize_t{-1});
}

PyObject* row(PyObject* self, Py_ssize_t place) {
  return guarded([&] { return view_or_element(self, std::int64_t{place}, here()).release().ptr(); });
}

/// As in NumPy: whether any element equals it.
int contains(PyObject* self, PyObject* value) {
  const auto body = [&] {
    const nb::object matches = checked(PyObject_RichCompare(self, value, Py_EQ));
    return PyObject_IsTrue((is_tensor(matches.ptr()) ? matches.attr("any")() : matches).ptr());
  };
  return guarded(body, -1);
}

PyObject* rows(PyObject* self) { return length(self) < 0 ? nullptr : PySeqIter_New(self); }

}  // namespace

void add_subscript_slots(Slots& slots) {
  slots.insert(slots.end(),
               {slot(Py_mp_subscript, read), slot(Py_mp_ass_subscript, write), slot(Py_sq_length, length),
                slot(Py_sq_item, row), slot(Py_sq_contains, contains), slot(Py_tp_iter, rows)});
}

}  // namespace tarry::python
