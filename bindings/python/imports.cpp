// Tensors from Python's data: `asarray`, the buffer protocol and DLPack.

#include <bit>
#include <memory>

#include "casters.h"
#include "protocols.h"
#include "tarry/creation.h"
#include "tarry/format.h"
#include "tarry/stream.h"

namespace tarry::python {
namespace {

void release_buffer(Py_buffer* buffer) {
  clean_up_with_gil([](void* view) { PyBuffer_Release(static_cast<Py_buffer*>(view)); }, buffer);
  delete buffer;
}

DType buffer_dtype(std::string_view format, Py_ssize_t item_bytes, const CallSite& site) {
  const std::string_view code = format.substr(std::min(format.find_first_not_of("@=<>!"), format.size()));
  const auto among = [&](std::string_view codes) {
    return code.size() == 1 && codes.find(code) != codes.npos;
  };
  const auto known = find_dtype([&](DType dtype) {
    // An integer's code does not settle its width.
    const char* const codes = is_signed(dtype)     ? "bhilqn"
                              : is_unsigned(dtype) ? "BHILQN"
                                                   : buffer_format(dtype);
    return codes != nullptr && among(codes) && size_of(dtype) == item_bytes;
  });
  if (known) return *known;
  refuse(PyExc_TypeError, site, fmt::format("no dtype has the buffer format '{}'", format));
}

/// Undefined if the object has no buffer to give.
Tensor from_buffer(PyObject* object, bool borrowed, const CallSite& site) {
  if (PyObject_CheckBuffer(object) == 0) return {};
  std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> buffer(new Py_buffer{}, release_buffer);
  if (PyObject_GetBuffer(object, buffer.get(), PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return {};
  }
  if (buffer->ndim > kMaxRank) {
    refuse(PyExc_ValueError, site,
           fmt::format("a tensor has at most {} axes, not {}", kMaxRank, buffer->ndim));
  }
  const std::string_view format = buffer->format != nullptr ? buffer->format : "B";
  const Py_ssize_t width = buffer->itemsize;
  MemoryView memory{buffer->buf, buffer_dtype(format, width, site)};
  static_assert(std::endian::native == std::endian::little);
  const bool swapped = width > 1 && (format.starts_with('>') || format.starts_with('!'));
  bool whole_strides = true;
  for (int axis = 0; axis < buffer->ndim; ++axis) {
    memory.shape.push_back(buffer->shape[axis]);
    if (buffer->strides == nullptr) continue;
    memory.strides.push_back(buffer->strides[axis] / width);
    whole_strides &= buffer->strides[axis] % width == 0;
  }

  if (whole_strides && !swapped) {
    if (borrowed) return borrow(memory, [view = buffer.release()] { release_buffer(view); }, site);
    return copy_from(memory, site);
  }
  if (borrowed) refuse(PyExc_ValueError, site, "big-endian or packed data can only be copied");
  std::vector<std::byte> bytes(buffer->len);
  if (PyBuffer_ToContiguous(bytes.data(), buffer.get(), buffer->len, 'C') != 0) throw nb::python_error();
  for (auto item = bytes.begin(); swapped && item != bytes.end(); item += width)
    std::reverse(item, item + width);
  return from_bytes(bytes, memory.shape, memory.dtype, Device::cpu(), false, site);
}

template <class Managed>
Tensor take_capsule(nb::handle capsule, std::optional<bool> copy, const CallSite& site) {
  using Names = CapsuleNames<Managed>;
  if (PyCapsule_IsValid(capsule.ptr(), Names::kFresh) == 0) return {};
  auto* const managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Names::kFresh));
  PyCapsule_SetName(capsule.ptr(), Names::kUsed);
  return from_dlpack(managed, copy, site);
}

nb::object ask_for_capsule(nb::handle producer, std::optional<bool> copy, const CallSite& site) {
  // PyTorch may hold a negation back, as in `z.conj().imag`, and leaves that out of its export.
  if (nb::hasattr(producer.type(), "is_neg") && nb::cast<bool>(producer.attr("is_neg")())) {
    if (copy == false) refuse(PyExc_ValueError, site, "a negated view can only be copied");
    return ask_for_capsule(producer.attr("resolve_neg")(), copy, site);
  }
  const nb::object where = producer.attr("__dlpack_device__")();
  const Device device =
      from_dlpack_device({nb::cast<int>(nb::int_(where[0])), nb::cast<int>(where[1])}, site);
  const nb::dict options;
  if (device.kind == DeviceKind::Cuda) {
    // DLPack spells the default stream 1.
    options["stream"] =
        std::max<std::uintptr_t>(std::bit_cast<std::uintptr_t>(Stream::current(device).cuda_stream()), 1);
  }
  try {
    return producer.attr("__dlpack__")(**options, "max_version"_a = nb::make_tuple(1, 0),
                                       "copy"_a = copy == false ? copy : std::nullopt);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return producer.attr("__dlpack__")(**options);  // A producer from before DLPack 1.0.
}

Tensor from_producer(nb::handle producer, std::optional<bool> copy, const CallSite& site) {
  const nb::object capsule =
      PyCapsule_CheckExact(producer.ptr()) ? nb::borrow(producer) : ask_for_capsule(producer, copy, site);
  Tensor tensor = take_capsule<DLManagedTensorVersioned>(capsule, copy, site);
  if (!tensor.defined()) tensor = take_capsule<DLManagedTensor>(capsule, copy, site);
  if (!tensor.defined())
    refuse(PyExc_ValueError, site, "the capsule holds no DLPack tensor, or was used already");
  return tensor;
}

/// A mask is no part of an array's buffer, so what lies under it would come in as data.
void refuse_if_masked(nb::handle object, const CallSite& site) {
  if (!nb::hasattr(object.type(), "filled")) return;
  if (!nb::cast<bool>(nb::module_::import_("numpy.ma").attr("is_masked")(object))) return;
  refuse(PyExc_TypeError, site,
         "a tensor has no mask, and some elements are masked; use filled() or compressed()");
}

/// For an array or a scalar of NumPy's whose dtype neither of its protocols can name. Undefined for any
/// other.
Tensor from_unusual_dtype(nb::handle object, bool borrowed, const CallSite& site) {
  if (!nb::hasattr(object.type(), "__array_interface__") || !nb::hasattr(object, "dtype")) return {};
  const nb::object dtype = object.attr("dtype");
  const nb::str kind(nb::getattr(dtype, "kind", nb::str("")));
  const bool is_number = std::string_view("biuf").find(kind.c_str()) != std::string_view::npos;
  // 2 marks a dtype from outside NumPy. That of float8_e5m2 has the kind 'f'.
  if (is_number && !nb::getattr(dtype, "isbuiltin", nb::none()).equal(nb::int_(2))) return {};
  const nb::str name(dtype);
  const auto known = find_dtype([&](DType each) { return to_string(each) == name.c_str(); });
  if (!known) refuse(PyExc_TypeError, site, fmt::format("there is no dtype '{}'", name.c_str()));
  const nb::object bits = object.attr("view")(to_string(dtype_with(DTypeKind::Unsigned, size_of(*known))));
  return bitcast(from_buffer(bits.ptr(), borrowed, site), *known, site);
}

Tensor from_array(nb::handle object, bool borrowed, const CallSite& site) {
  // A plain array has no mask, and gives no buffer that misleads. A datetime64 scalar gives its 8 bytes.
  if (std::string_view(Py_TYPE(object.ptr())->tp_name) == "numpy.ndarray") {
    if (Tensor tensor = from_buffer(object.ptr(), borrowed, site); tensor.defined()) return tensor;
  }
  refuse_if_masked(object, site);
  if (Tensor tensor = from_unusual_dtype(object, borrowed, site); tensor.defined()) return tensor;
  return from_buffer(object.ptr(), borrowed, site);
}

Tensor from_foreign(nb::handle object, bool borrowed, const CallSite& site) {
  if (Tensor tensor = from_array(object, borrowed, site); tensor.defined()) return tensor;
  if (nb::hasattr(object, "__dlpack__")) return from_producer(object, !borrowed, site);
  if (nb::hasattr(object, "__array__")) return from_array(object.attr("__array__")(), borrowed, site);
  return {};
}

Tensor converted(Tensor tensor, const ArrayOptions& options, const CallSite& site) {
  if (!options.dtype && !options.device) return tensor;
  const DType dtype = options.dtype.value_or(tensor.dtype());
  const Device device = options.device.value_or(tensor.device());
  if (dtype == tensor.dtype() && device == tensor.device()) return tensor;
  if (options.borrow) {
    refuse(PyExc_ValueError, site,
           fmt::format("{} on {} cannot become {} on {} without a copy", tensor.dtype(), tensor.device(),
                       dtype, device));
  }
  return astype(tensor.to_device(device, site), dtype, site);
}

Named<"tarry.Tensor"> as_array(nb::handle object, std::optional<DType> dtype, std::optional<Device> device,
                               std::optional<bool> copied, bool requires_grad) {
  const CallSite site = here().named("asarray");
  bool is_unconverted = false;
  if (is_tensor(object.ptr())) {
    const Tensor& x = handle_of(object.ptr());
    is_unconverted = dtype.value_or(x.dtype()) == x.dtype() && device.value_or(x.device()) == x.device();
    if (is_unconverted && copied != true && (!requires_grad || x.requires_grad()))
      return {nb::borrow(object)};
  }
  Tensor tensor = import_array(object.ptr(), {dtype, device, copied == false}, site);
  if (!tensor.defined()) refuse_type(site, "a number, a sequence or an array", object.ptr());
  if (is_unconverted && copied == true) tensor = copy(tensor, site);
  if (copied != false) tensor = snapshot(std::move(tensor), site);
  if (requires_grad) tensor.set_requires_grad(true, site);
  return {nb::cast(std::move(tensor))};
}

Named<"tarry.Tensor"> from_any_dlpack(nb::handle object, std::optional<Device> device,
                                      std::optional<bool> copied, bool requires_grad) {
  if (is_tensor(object.ptr()))
    return as_array(object, std::nullopt, device, copied.value_or(true), requires_grad);
  const CallSite site = here().named("from_dlpack");
  if (!PyCapsule_CheckExact(object.ptr()) && !nb::hasattr(object, "__dlpack__")) {
    refuse(PyExc_AttributeError, site, fmt::format("{} has no __dlpack__", Py_TYPE(object.ptr())->tp_name));
  }
  refuse_if_masked(object, site);
  Tensor tensor =
      converted(from_producer(object, copied, site), {.device = device, .borrow = copied == false}, site);
  if (requires_grad) tensor.set_requires_grad(true, site);
  return {nb::cast(std::move(tensor))};
}

}  // namespace

Tensor import_array(PyObject* object, const ArrayOptions& options, const CallSite& site) {
  if (is_tensor(object)) return converted(value_of(object), options, site);
  if (is_plain_data(object)) {
    if (options.borrow) refuse(PyExc_ValueError, site, "numbers and sequences can only be copied");
    return import_sequence(object, options, site);
  }
  Tensor foreign = from_foreign(object, options.borrow, site);
  if (!foreign.defined()) return import_numbers(object, options, site);
  ArrayOptions placed = options;
  if (!placed.device && !options.borrow && foreign.device() == Device::cpu())
    placed.device = default_device();
  return converted(std::move(foreign), placed, site);
}

void define_imports(nb::module_& module) {
  module.def(
      "asarray", as_array, "obj"_a, "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(),
      "copy"_a = nb::none(), "requires_grad"_a = false,
      "A tensor from a number, nested sequences or another library's array.\n\n"
      "The data is copied at the call, unless `copy` is False: then it is borrowed, and each op reads it "
      "when it runs.");
  module.def("from_dlpack", from_any_dlpack, "x"_a, nb::kw_only(), "device"_a = nb::none(),
             "copy"_a = nb::none(), "requires_grad"_a = false,
             "A tensor from another library's array, on its device. `copy` is as for `asarray`.");
}

}  // namespace tarry::python
