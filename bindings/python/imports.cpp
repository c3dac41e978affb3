// Tensors from Python's data: numbers, nested sequences, the buffer protocol and DLPack.

#include <bit>
#include <memory>

#include "casters.h"
#include "nests.h"
#include "protocols.h"
#include "tarry/creation.h"
#include "tarry/format.h"
#include "tarry/memory.h"
#include "tarry/shaping.h"
#include "tarry/stream.h"

namespace tarry::python {
namespace {

bool is_nesting(PyObject* object) {
  return PyList_Check(object) || PyTuple_Check(object) || PyRange_Check(object);
}

/// Reads nested sequences of plain numbers.
class NumberReader {
 public:
  NumberReader(const ArrayOptions& options, const CallSite& site) : options_(options), site_(site) {}

  /// Undefined if something in it is not a number.
  Tensor read(PyObject* object) {
    if (!append(object, 0)) return {};
    return from_numbers(numbers_, shape_, options_.dtype, options_.device.value_or(default_device()), false,
                        site_);
  }

 private:
  bool append(PyObject* object, int depth) {
    if (!is_nesting(object)) {
      const auto number = number_from(object, options_.dtype && is_float(*options_.dtype));
      if (!number) return false;
      if (depth != shape_.rank()) refuse_ragged(depth);
      numbers_.push_back(*number);
      return true;
    }
    const auto items = nb::borrow<nb::tuple>(checked(PySequence_Tuple(object)));
    const auto size = static_cast<std::int64_t>(items.size());
    if (depth == kMaxRank)
      refuse(PyExc_ValueError, site_, fmt::format("a tensor has at most {} axes", kMaxRank));
    if (depth == shape_.rank() && numbers_.empty()) shape_.push_back(size);
    if (depth == shape_.rank() || shape_[depth] != size) refuse_ragged(depth);
    for (const nb::handle item : items) {
      if (PyFloat_CheckExact(item.ptr()) && depth + 1 == shape_.rank()) {
        numbers_.emplace_back(PyFloat_AS_DOUBLE(item.ptr()));
      } else if (!append(item.ptr(), depth + 1)) {
        return false;
      }
    }
    return true;
  }

  [[noreturn]] void refuse_ragged(int depth) const {
    refuse(PyExc_ValueError, site_,
           fmt::format("the data is ragged at depth {}: it began as shape {}", depth, shape_));
  }

  const ArrayOptions& options_;
  const CallSite& site_;
  Shape shape_;
  std::vector<Scalar> numbers_;
};

Tensor from_sequence(PyObject* object, const ArrayOptions& options, const CallSite& site) {
  if (Tensor numbers = NumberReader(options, site).read(object); numbers.defined()) return numbers;
  std::vector<Tensor> rows;
  const Descent descent;
  for (const nb::handle item : nb::handle(object)) {
    rows.push_back(import_array(item.ptr(), options, site));
    if (!rows.back().defined()) refuse_type(site, "numbers or arrays in a sequence", item.ptr());
  }
  return stack(rows, 0, site);
}

void release_buffer(Py_buffer* buffer) {
  clean_up_with_gil([](void* view) { PyBuffer_Release(static_cast<Py_buffer*>(view)); }, buffer);
  delete buffer;
}

DType buffer_dtype(std::string_view format, Py_ssize_t item_bytes, const CallSite& site) {
  const std::string_view code = format.substr(std::min(format.find_first_not_of("@=<>!"), format.size()));
  const auto among = [&](std::string_view codes) {
    return code.size() == 1 && codes.find(code) != codes.npos;
  };
  for (int index = 0; index < kDTypeCount; ++index) {
    const auto dtype = static_cast<DType>(index);
    // An integer's code does not settle its width.
    const bool alike = is_signed(dtype) ? among("bhilqn")
                       : is_unsigned(dtype)
                           ? among("BHILQN")
                           : kBufferFormats[index] != nullptr && among(kBufferFormats[index]);
    if (alike && size_of(dtype) == item_bytes) return dtype;
  }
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

/// NumPy's bfloat16 comes from ml_dtypes, and neither of NumPy's protocols can name it.
bool is_numpy_bfloat16(nb::handle object) {
  return nb::hasattr(object, "__array_interface__") && nb::hasattr(object, "dtype") &&
         nb::str(object.attr("dtype")).equal(nb::str("bfloat16"));
}

Tensor from_foreign(nb::handle object, bool borrowed, const CallSite& site) {
  if (Tensor tensor = from_buffer(object.ptr(), borrowed, site); tensor.defined()) return tensor;
  if (is_numpy_bfloat16(object)) {
    return bitcast(from_foreign(object.attr("view")("uint16"), borrowed, site), DType::BFloat16, site);
  }
  if (nb::hasattr(object, "__dlpack__")) return from_producer(object, !borrowed, site);
  if (nb::hasattr(object, "__array__")) return from_buffer(object.attr("__array__")().ptr(), borrowed, site);
  return {};
}

Tensor converted(Tensor tensor, const ArrayOptions& options, const CallSite& site) {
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
  Tensor tensor = import_array(object.ptr(), {dtype, device, copied == false}, site);
  if (!tensor.defined()) refuse_type(site, "a number, a sequence or an array", object.ptr());
  if (is_tensor(object.ptr())) {
    const Tensor& source = handle_of(object.ptr());
    const bool same = tensor.dtype() == source.dtype() && tensor.device() == source.device();
    if (same && copied != true && (!requires_grad || source.requires_grad())) return {nb::borrow(object)};
    if (same && copied == true) tensor = copy(tensor, site);
  }
  if (requires_grad) tensor.set_requires_grad(true, site);
  return {nb::cast(std::move(tensor))};
}

Tensor from_any_dlpack(nb::handle object, std::optional<Device> device, std::optional<bool> copied,
                       bool requires_grad) {
  const CallSite site = here().named("from_dlpack");
  if (!PyCapsule_CheckExact(object.ptr()) && !nb::hasattr(object, "__dlpack__")) {
    refuse(PyExc_AttributeError, site, fmt::format("{} has no __dlpack__", Py_TYPE(object.ptr())->tp_name));
  }
  Tensor tensor =
      converted(from_producer(object, copied, site), {.device = device, .borrow = copied == false}, site);
  if (requires_grad) tensor.set_requires_grad(true, site);
  return tensor;
}

}  // namespace

Tensor import_array(PyObject* object, const ArrayOptions& options, const CallSite& site) {
  if (is_tensor(object)) return converted(handle_of(object), options, site);
  if (is_nesting(object) || PyLong_Check(object) || PyFloat_CheckExact(object)) {
    if (options.borrow) refuse(PyExc_ValueError, site, "numbers and sequences can only be copied");
    return from_sequence(object, options, site);
  }
  Tensor foreign = from_foreign(object, options.borrow, site);
  if (!foreign.defined()) return NumberReader(options, site).read(object);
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
             "A tensor that borrows another library's array, unless `copy` is True or it is not aligned.");
}

}  // namespace tarry::python
