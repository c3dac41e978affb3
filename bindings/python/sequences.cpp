// Tensors from numbers and nested sequences.

#include <fmt/core.h>

#include "conversions.h"
#include "nests.h"
#include "tarry/creation.h"
#include "tarry/format.h"
#include "tarry/shaping.h"

namespace tarry::python {
namespace {

/// Reads nested sequences of plain numbers.
class NumberReader {
 public:
  NumberReader(const ArrayOptions& options, const CallSite& site) : options_(options), site_(site) {}

  /// False if something in it is not a number.
  bool read(PyObject* object) { return append(object, 0); }

  Tensor tensor(const Neighbours& beside) const {
    const Device device = options_.device.value_or(beside.device.value_or(default_device()));
    return from_numbers(numbers_, shape_, options_.dtype ? options_.dtype : dtype_beside(beside), device,
                        false, site_);
  }

 private:
  /// Nothing where the numbers keep their own.
  std::optional<DType> dtype_beside(const Neighbours& beside) const {
    const auto any_is = [&](auto kind) { return std::ranges::any_of(numbers_, kind, &Scalar::dtype); };
    if (!beside.real && has_float64_) return DType::Float64;
    if (!beside.real && !beside.integer) return std::nullopt;
    if (numbers_.empty() || any_is(is_float)) return beside.real;
    if (!beside.integer || !any_is(is_integer)) return std::nullopt;
    const auto fits = [&](Scalar number) { return number.fits(*beside.integer); };
    return std::ranges::all_of(numbers_, fits) ? beside.integer : std::nullopt;
  }

  bool append(PyObject* object, int depth) {
    if (!is_nesting(object)) {
      const auto number =
          number_from(object, options_.dtype ? is_float(*options_.dtype) : options_.beside.real.has_value());
      if (!number) return false;
      if (depth != shape_.rank()) refuse_ragged(depth);
      numbers_.push_back(*number);
      has_float64_ |= is_numpy_float64(object);
      return true;
    }
    const nb::tuple items = items_of(object);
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
  bool has_float64_ = false;
};

}  // namespace

void Neighbours::add(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (!device) device = tensor.device();
  if (is_float(dtype)) real = result_type(real.value_or(dtype), dtype);
  // Some pairs of integer dtypes have no common one, and int64 is what a list has anyway.
  if (is_integer(dtype)) integer = integer.value_or(dtype) == dtype ? dtype : DType::Int64;
}

Tensor import_numbers(PyObject* object, const ArrayOptions& options, const CallSite& site) {
  NumberReader reader(options, site);
  return reader.read(object) ? reader.tensor(options.beside) : Tensor();
}

std::vector<Tensor> import_each(PyObject* sequence, const ArrayOptions& options, const CallSite& site) {
  const nb::tuple items = items_of(sequence);
  std::vector<Tensor> tensors(items.size());
  std::vector<std::pair<std::size_t, NumberReader>> plain;
  for (std::size_t place = 0; place < tensors.size(); ++place) {
    PyObject* const item = items[place].ptr();
    if (is_plain_data(item)) {
      if (plain.emplace_back(place, NumberReader(options, site)).second.read(item)) continue;
      plain.pop_back();
    }
    tensors[place] = import_array(item, options, site);
    if (!tensors[place].defined()) refuse_type(site, "numbers or arrays in a sequence", item);
  }
  if (plain.empty()) return tensors;

  Neighbours beside = options.beside;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) beside.add(tensor);
  }
  for (const auto& [place, reader] : plain) tensors[place] = reader.tensor(beside);
  return tensors;
}

Tensor import_sequence(PyObject* sequence, const ArrayOptions& options, const CallSite& site) {
  if (Tensor numbers = import_numbers(sequence, options, site); numbers.defined()) return numbers;
  const Descent descent;
  std::vector<Tensor> rows = import_each(sequence, options, site);
  for (Tensor& row : rows) {
    if (sharing(row) != Sharing::None) row = snapshot(row, site);  // A sequence is copied at the call.
  }
  return stack(rows, 0, site);
}

}  // namespace tarry::python
