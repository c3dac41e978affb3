#include "onnx/datum.h"

#include <cstring>

#include "tarry/creation.h"
#include "tarry/shaping.h"

namespace tarry::onnx {

Numbers Numbers::from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype) {
  Numbers numbers{shape, dtype, std::vector<std::uint64_t>(shape.elements())};
  const std::size_t width = size_of(dtype);
  for (std::size_t place = 0; place < numbers.bits.size(); ++place)
    std::memcpy(&numbers.bits[place], &bytes[place * width], width);
  return numbers;
}

Numbers Numbers::read(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.size() * size_of(tensor.dtype()));
  tensor.read_into(bytes, tensor.dtype());
  return from_bytes(bytes, tensor.shape(), tensor.dtype());
}

std::vector<std::byte> Numbers::bytes() const {
  const std::size_t width = size_of(dtype);
  std::vector<std::byte> packed(bits.size() * width);
  for (std::size_t place = 0; place < bits.size(); ++place)
    std::memcpy(&packed[place * width], &bits[place], width);
  return packed;
}

Datum::Datum(Numbers numbers, Device device, Tensor same)
    : tensor_(std::move(same)),
      numbers_(std::make_shared<const Numbers>(std::move(numbers))),
      device_(device) {}

Datum Datum::sequence_of(std::vector<Datum> elements) {
  Datum sequence;
  sequence.elements_ = std::make_shared<const std::vector<Datum>>(std::move(elements));
  return sequence;
}

Datum Datum::small_constant(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                            Device device) {
  Numbers numbers = Numbers::from_bytes(bytes, shape, dtype);
  if (dtype == DType::Bool) {
    for (std::uint64_t& each : numbers.bits) each = each != 0 ? 1 : 0;
  }
  Tensor stored = shape.elements() > 1 ? tarry::from_bytes(numbers.bytes(), shape, dtype, device) : Tensor();
  return {std::move(numbers), device, std::move(stored)};
}

Tensor Datum::tensor() const {
  if (panels_ != nullptr) return panels_->tensor();
  if (numbers_ == nullptr || tensor_.defined()) return tensor_;
  const auto& [shape, dtype, bits] = *numbers_;
  if (bits.size() == 1) return full(shape, (*numbers_)[0], dtype, device_);
  if (bits.empty() || bits.size() > kMaxRank)
    return tarry::from_bytes(numbers_->bytes(), shape, dtype, device_);
  // Most such tensors are shapes that no kernel reads, so they are not worth a copy to the device.
  std::vector<Tensor> elements;
  elements.reserve(bits.size());
  for (std::size_t place = 0; place < bits.size(); ++place)
    elements.push_back(full({1}, (*numbers_)[place], dtype, device_));
  return reshape(concat(elements), shape);
}

void Datum::keep_tensor() {
  if (numbers_ != nullptr && numbers_->bits.size() > kMaxRank) tensor_ = tensor();
}

}  // namespace tarry::onnx
