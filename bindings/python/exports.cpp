// Python's data from tensors: numbers, lists, the buffer protocol and DLPack.

#include <bit>
#include <memory>

#include <nanobind/stl/pair.h>

#include "casters.h"
#include "protocols.h"
#include "scopes.h"
#include "slots.h"
#include "tarry/creation.h"
#include "tarry/format.h"
#include "views.h"

namespace tarry::python {
namespace {

/// A method's `self`. An export is of the tensor's own memory, and never of a snapshot from `value_of`.
class Self : public nb::object {
  NB_OBJECT(Self, nb::object, "tarry.Tensor", is_tensor)
};

nb::object only_element(PyObject* self) { return checked(to_python(Tensor(handle_of(self)).item(here()))); }

/// `float(loss)` is allowed for logging, but not inside `grad`, where `math.exp(x)` would drop a gradient.
PyObject* as_float(PyObject* self) {
  return guarded([&] {
    if (handle_of(self).requires_grad() && is_differentiating()) {
      const CallSite site = here().named("float");
      refuse_to_cut_gradient(handle_of(self), "a plain number", site);
    }
    return PyNumber_Float(only_element(self).ptr());
  });
}

PyObject* as_integer(PyObject* self) {
  return guarded([&] { return PyNumber_Long(only_element(self).ptr()); });
}

PyObject* as_index(PyObject* self) {
  return guarded([&] {
    const Tensor& x = handle_of(self);
    if (x.ndim() == 0 && is_integer(x.dtype())) return only_element(self).release().ptr();
    refuse(PyExc_TypeError, here().named("index"),
           fmt::format("expected an integer of rank 0, not {} of shape {}", x.dtype(), x.shape()));
  });
}

int as_bool(PyObject* self) {
  const auto body = [&] {
    if (handle_of(self).size() == 1) return PyObject_IsTrue(only_element(self).ptr());
    refuse(PyExc_ValueError, here().named("bool"),
           fmt::format("shape {} is neither true nor false; use any or all", handle_of(self).shape()));
  };
  return guarded(body, -1);
}

template <class T>
PyObject* number(T value) {
  if constexpr (std::same_as<T, bool>)
    return PyBool_FromLong(value);
  else if constexpr (std::floating_point<T>)
    return PyFloat_FromDouble(value);
  else if constexpr (std::signed_integral<T>)
    return PyLong_FromLongLong(value);
  else
    return PyLong_FromUnsignedLongLong(value);
}

/// Moves `next` past the elements that it takes.
template <class T>
nb::object nested_lists(std::span<const std::int64_t> sizes, const T*& next) {
  if (sizes.empty()) return checked(number(*next++));
  nb::object list = checked(PyList_New(sizes[0]));
  for (std::int64_t place = 0; place < sizes[0]; ++place) {
    nb::object item = sizes.size() == 1 ? checked(number(*next++)) : nested_lists(sizes.subspan(1), next);
    PyList_SET_ITEM(list.ptr(), place, item.release().ptr());
  }
  return list;
}

template <class T>
nb::object lists_of(const Tensor& x) {
  const CallSite site = here().named("tolist");
  const nb::object bytes = dense_bytes(astype(x, dtype_of<T>, site), site);
  const auto* next = reinterpret_cast<const T*>(PyBytes_AS_STRING(bytes.ptr()));
  return nested_lists({x.shape().begin(), x.shape().end()}, next);
}

Named<"typing.Any"> to_list(const Tensor& x) {
  switch (x.dtype()) {
    case DType::Bool: return {lists_of<bool>(x)};
    case DType::Int32: return {lists_of<std::int32_t>(x)};
    case DType::UInt64: return {lists_of<std::uint64_t>(x)};
    case DType::Float64: return {lists_of<double>(x)};
    default: return {is_float(x.dtype()) ? lists_of<float>(x) : lists_of<std::int64_t>(x)};
  }
}

bool asks_for(int flags, int feature) { return (flags & feature) == feature; }

/// The buffer is read-only, since ops that were recorded earlier may not have read the memory yet.
void fill_buffer(PyObject* self, Py_buffer& view, int flags) {
  const CallSite site = here().named("memoryview");
  const Tensor x = handle_of(self);
  const char* const format = buffer_format(x.dtype());
  if (asks_for(flags, PyBUF_WRITABLE)) refuse(PyExc_BufferError, site, "a tensor's memory is read-only");
  if (format == nullptr || x.device() != Device::cpu()) {
    refuse(PyExc_BufferError, site, fmt::format("a buffer cannot hold {} on {}", x.dtype(), x.device()));
  }
  const bool by_columns = asks_for(flags, PyBUF_F_CONTIGUOUS);
  const bool dense = !asks_for(flags, PyBUF_STRIDES) || asks_for(flags, PyBUF_C_CONTIGUOUS) ||
                     asks_for(flags, PyBUF_ANY_CONTIGUOUS);
  auto memory = std::make_unique<ExportedMemory>(export_read_only(dense ? contiguous(x, site) : x, site));
  for (std::int64_t& stride : memory->strides) stride *= size_of(x.dtype());

  static char nothing = 0;
  view.buf = memory->data != nullptr ? memory->data : &nothing;
  view.itemsize = size_of(x.dtype());
  view.len = x.size() * view.itemsize;
  view.readonly = 1;
  view.ndim = asks_for(flags, PyBUF_ND) ? x.ndim() : 1;
  view.format = asks_for(flags, PyBUF_FORMAT) ? const_cast<char*>(format) : nullptr;
  view.shape = asks_for(flags, PyBUF_ND) ? memory->shape.begin() : nullptr;
  view.strides = asks_for(flags, PyBUF_STRIDES) ? memory->strides.begin() : nullptr;
  view.suboffsets = nullptr;
  if (by_columns && PyBuffer_IsContiguous(&view, 'F') == 0) {
    refuse(PyExc_BufferError, site, "the tensor is not in column-major order");
  }
  view.internal = memory.release();
  view.obj = Py_NewRef(self);
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  return guarded([&] { return fill_buffer(self, *view, flags), 0; }, -1);
}

void release_buffer(PyObject*, Py_buffer* view) { delete static_cast<ExportedMemory*>(view->internal); }

/// NumPy calls this only for what the buffer protocol refuses.
Named<"typing.Any"> to_numpy(const Self& self, nb::handle dtype, std::optional<bool> copied) {
  const CallSite site = here().named("numpy");
  const Tensor x = handle_of(self.ptr());
  refuse_to_cut_gradient(x, "an export", site);
  if (copied == false && x.device() != Device::cpu()) {
    refuse(PyExc_ValueError, site, fmt::format("a tensor on {} can only be copied", x.device()));
  }
  const bool disguised = buffer_format(x.dtype()) == nullptr;
  Tensor host = x.to_device(Device::cpu(), site);
  if (disguised) host = bitcast(host, dtype_with(DTypeKind::Unsigned, size_of(x.dtype())), site);
  const nb::module_ numpy = nb::module_::import_("numpy");
  nb::object array = numpy.attr("asarray")(checked(PyMemoryView_FromObject(nb::cast(host).ptr())));
  if (disguised)
    array = array.attr("view")(nb::module_::import_("ml_dtypes").attr(nb::cast(to_string(x.dtype()))));
  return {copied == true ? numpy.attr("array")(array, dtype) : numpy.attr("asarray")(array, dtype)};
}

template <class Managed>
nb::object capsule_of(Managed* managed) {
  constexpr const char* kName = CapsuleNames<Managed>::kFresh;
  PyObject* const capsule = PyCapsule_New(managed, kName, [](PyObject* self) {
    if (PyCapsule_IsValid(self, kName) == 0) return;
    const nb::error_scope pending_error;
    release_dlpack(static_cast<Managed*>(PyCapsule_GetPointer(self, kName)));
  });
  if (capsule == nullptr) release_dlpack(managed);
  return checked(capsule);
}

using IntegerPair = std::pair<int, int>;

/// The consumer's CUDA stream. Without one the export waits on the host, which is safe for any stream.
std::optional<void*> consumer_stream(std::optional<std::intptr_t> stream, Device device,
                                     const CallSite& site) {
  if (!stream || *stream == -1 || device == Device::cpu()) return std::nullopt;
  if (*stream < -1) refuse(PyExc_ValueError, site, fmt::format("{} is not a CUDA stream", *stream));
  return std::bit_cast<void*>(*stream);  // 1 and 2 are CUDA's own handles for its two default streams.
}

nb::object to_capsule(const Self& self, std::optional<std::intptr_t> stream,
                      std::optional<IntegerPair> max_version, std::optional<IntegerPair> wanted_device,
                      std::optional<bool> copied) {
  const CallSite site = here().named("to_dlpack");
  refuse_to_cut_gradient(handle_of(self.ptr()), "an export", site);
  const Device own = handle_of(self.ptr()).device();
  const Device device =
      wanted_device ? from_dlpack_device({wanted_device->first, wanted_device->second}, site) : own;
  if (device != own && copied == false) {
    refuse(PyExc_BufferError, site, fmt::format("a tensor on {} can only be copied to {}", own, device));
  }
  const std::optional<void*> consumer = consumer_stream(stream, device, site);
  const auto capsule = [&](const Tensor& x) {
    if (max_version && max_version->first >= 1) return capsule_of(to_dlpack(x, copied, consumer, site));
    return capsule_of(to_legacy_dlpack(x, copied, consumer, site));
  };
  if (device != own) return capsule(Tensor(handle_of(self.ptr())).to_device(device, site));

  // The consumer may write, so a tensor whose memory is shared first moves to a copy, and earlier ops keep
  // the original. A tensor with views must stay with them. No handle is copied here, since that would count
  // as sharing; the callees copy theirs before they release the GIL.
  if (copied != true && family_of(self.ptr()) == nullptr)
    write_through(self.ptr(), unshared(handle_of(self.ptr()), site));
  return capsule(handle_of(self.ptr()));
}

}  // namespace

nb::object dense_bytes(const Tensor& x, const CallSite& site) {
  const std::int64_t size = x.size() * size_of(x.dtype());
  nb::object bytes = checked(PyBytes_FromStringAndSize(nullptr, size));
  x.read_into(std::as_writable_bytes(std::span(PyBytes_AS_STRING(bytes.ptr()), size)), x.dtype(), site);
  return bytes;
}

void add_export_slots(Slots& slots) {
  slots.insert(slots.end(), {slot(Py_nb_float, as_float), slot(Py_nb_int, as_integer),
                             slot(Py_nb_index, as_index), slot(Py_nb_bool, as_bool),
                             slot(Py_bf_getbuffer, get_buffer), slot(Py_bf_releasebuffer, release_buffer)});
}

void define_exports(nb::module_&) {
  define_method("item", [](const Tensor& x) { return x.item(here()); }, "The only element, at any rank.");
  define_method("tolist", to_list, "The elements as nested lists, or at rank 0 as a number.");
  define_method("__format__", [](nb::handle self, const nb::str& format) {
    const bool as_element = nb::len(format) > 0 && nb::cast<Tensor>(self).size() == 1;
    const nb::object shown = as_element ? only_element(self.ptr()) : nb::str(self);
    return nb::borrow<nb::str>(checked(PyObject_Format(shown.ptr(), format.ptr())));
  });

  define_method("__array__", to_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none());
  define_method(
      "numpy", [](const Self& self) { return to_numpy(self, nb::none(), std::nullopt); },
      "A read-only NumPy array over the tensor's memory, or over a copy of what is on a GPU.");
  define_method("__dlpack__", to_capsule, nb::kw_only(), "stream"_a = nb::none(),
                "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none());
  define_method("__dlpack_device__", [](const Self& self) {
    const DLPackDevice device = to_dlpack_device(handle_of(self.ptr()).device());
    return IntegerPair(device.type, device.id);
  });
}

}  // namespace tarry::python
