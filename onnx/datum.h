#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "onnx/weight_panels.h"
#include "tarry/tensor.h"

namespace tarry::onnx {

/// The elements of a small tensor, on the host, in row-major order.
struct Numbers {
  Shape shape;
  DType dtype = DType::Int64;
  std::vector<std::uint64_t> bits{};  ///< Each element in the low bits of a word.

  static Numbers from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype);
  /// Computes the tensor.
  static Numbers read(const Tensor& tensor);
  std::vector<std::byte> bytes() const;
  Scalar operator[](std::size_t place) const { return Scalar::from_bits(bits[place], dtype); }
};

/// What flows along an edge of a model's graph: a tensor, a sequence of tensors, or nothing. An optional is
/// its element, or nothing.
///
/// A tensor is **known** if the host has its elements without running a kernel: small constants, shapes, and
/// what is worked out from those alone.
class Datum {
 public:
  Datum() = default;
  Datum(Tensor tensor) : tensor_(std::move(tensor)) {}
  /// A known tensor. If `same` is undefined, a tensor is made from the numbers at each use, so that a single
  /// number reaches a kernel as an argument and not through memory.
  Datum(Numbers numbers, Device device, Tensor same = {});
  explicit Datum(WeightPanels panels) : panels_(std::make_shared<const WeightPanels>(std::move(panels))) {}
  static Datum sequence_of(std::vector<Datum> elements);
  /// A constant of a file, which has at most `kMostKnownElements`.
  static Datum small_constant(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                              Device device);

  bool is_absent() const { return !is_tensor() && !is_sequence(); }
  bool is_tensor() const { return numbers_ != nullptr || panels_ != nullptr || tensor_.defined(); }
  bool is_sequence() const { return elements_ != nullptr; }

  // For a tensor.
  Tensor tensor() const;
  const Shape& shape() const {
    return numbers_ ? numbers_->shape : panels_ ? panels_->shape() : tensor_.shape();
  }
  DType dtype() const { return numbers_ ? numbers_->dtype : panels_ ? panels_->dtype() : tensor_.dtype(); }
  /// Null unless it is known.
  const Numbers* numbers() const { return numbers_.get(); }
  /// Undefined for a tensor that is made at each use: some that are known, and a weight in panels.
  const Tensor& recorded() const { return tensor_; }
  /// Makes a known tensor that has to be copied to the device keep that copy.
  void keep_tensor();

  /// For a sequence.
  const std::vector<Datum>& elements() const { return *elements_; }

 private:
  Tensor tensor_;
  std::shared_ptr<const Numbers> numbers_;
  std::shared_ptr<const WeightPanels> panels_;
  Device device_;
  std::shared_ptr<const std::vector<Datum>> elements_;
};

using Data = std::vector<Datum>;

}  // namespace tarry::onnx
