#pragma once

#include <cstddef>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tarry/device.h"
#include "tarry/dtype.h"
#include "tarry/error.h"
#include "tarry/scalar.h"
#include "tarry/shape.h"

namespace tarry {

struct Node;
class Subscript;
class TapeEntry;
class Watch;

/// A handle to an immutable value, which may not have been computed yet.
///
/// Copies are cheap and independent: a write rebinds one handle and leaves the others as they were. Any
/// thread may use any tensor, and several may read one handle at once.
class TARRY_API Tensor {
 public:
  /// A handle to nothing. Using it in an op is an error.
  Tensor() = default;
  Tensor(const Tensor& other) noexcept;
  Tensor(Tensor&& other) noexcept
      : node_(std::exchange(other.node_, nullptr)), tape_(std::exchange(other.tape_, nullptr)) {}
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(node_, other.node_);
    std::swap(tape_, other.tape_);
    return *this;
  }
  ~Tensor() {
    if (node_ != nullptr || watch_ != nullptr) drop();
  }

  bool defined() const {
    if (node_ == nullptr) note_read();
    return node_ != nullptr;
  }

  // None of these computes anything.
  const Shape& shape() const;
  std::int64_t shape(int axis, CallSite site = CallSite()) const;
  DType dtype() const;
  Device device() const;
  int ndim() const { return shape().rank(); }
  std::int64_t size() const { return shape().elements(); }

  /// Computes the tensor and copies it out in row-major order. `dtype` and the size must be the tensor's.
  void read_into(std::span<std::byte> destination, DType dtype, CallSite site = CallSite()) const;

  template <Element T>
  std::vector<T> to_vector(CallSite site = CallSite()) const {
    // std::vector<bool> has no bytes to write into.
    std::vector<std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>> values(size());
    read_into(std::as_writable_bytes(std::span(values)), dtype_of<T>, site.named("to_vector"));
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// The only element, at any rank.
  template <Element T>
  T item(CallSite site = CallSite()) const {
    T value;
    read_into(std::as_writable_bytes(std::span(&value, 1)), dtype_of<T>, site.named("item"));
    return value;
  }
  Scalar item(CallSite site = CallSite()) const;

  /// See `slice`. To write, use `slice_assign`.
  Tensor operator[](const Subscript& subscript) const;
  /// The last two axes swapped.
  Tensor mT(CallSite site = CallSite()) const;
  Tensor to_device(Device device, CallSite site = CallSite()) const;

  // These rebind this handle, and leave other handles as they were. One that throws changes nothing. A leaf
  // can be written only in a `no_grad` scope, and stays a leaf.
  /// `value` is broadcast to this tensor's shape and cast to its dtype, which must not be of a narrower kind.
  Tensor& assign(const Tensor& value, CallSite site = CallSite()) &;
  Tensor& reshape_in_place(const Shape& shape, CallSite site = CallSite()) &;
  Tensor& broadcast_in_place(const Shape& shape, CallSite site = CallSite()) &;
  Tensor& astype_in_place(DType dtype, CallSite site = CallSite()) &;
  Tensor& to_device_in_place(Device device, CallSite site = CallSite()) &;

  /// Whether it is a leaf, or was computed from one.
  bool requires_grad() const { return tape_ != nullptr; }
  /// Makes a float tensor a leaf, unless it requires gradients already. Later copies share the leaf's `grad`.
  Tensor& set_requires_grad(bool required = true, CallSite site = CallSite()) &;
  /// Adds this tensor's gradient to the `grad` of each leaf that it depends on. See `gradients` for `seed`.
  void backward(const Tensor& seed, CallSite site = CallSite()) const;
  void backward(CallSite site = CallSite()) const { backward(Tensor(), site); }
  /// What `backward` has added up for this leaf. Undefined if nothing, or if it is no leaf.
  Tensor grad() const;
  /// Replaces this leaf's `grad` by a value of its shape, dtype and device, or by nothing.
  void set_grad(const Tensor& value, CallSite site = CallSite()) const;
  void zero_grad() const { set_grad({}); }

 private:
  friend struct Handle;
  void drop() noexcept;
  void note_read() const noexcept;

  Node* node_ = nullptr;
  TapeEntry* tape_ = nullptr;       ///< How its gradient flows on. Null if it requires none.
  mutable Watch* watch_ = nullptr;  ///< Set once a captured function has read this very handle.
};

/// An argument that is a tensor or a plain number. It notes the caller's line, which operators cannot take
/// as a default argument. It only refers to its tensor, so use it as a parameter and nowhere else.
class Operand {
 public:
  Operand(const Tensor& tensor, CallSite site = CallSite()) : tensor_(&tensor), site_(site) {}
  Operand(Scalar number, CallSite site = CallSite()) : number_(number), site_(site) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number, CallSite site = CallSite()) : number_(number), site_(site) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  Scalar number() const { return number_; }
  const CallSite& site() const { return site_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_ = 0;
  CallSite site_;
};

/// Computes these tensors together, and waits until they are in memory.
TARRY_API void eval(std::span<const Tensor* const> tensors);
TARRY_API void eval(std::span<const Tensor> tensors);
template <std::same_as<Tensor>... Tensors>
void eval(const Tensor& first, const Tensors&... others) {
  const Tensor* const tensors[] = {&first, &others...};
  eval(tensors);
}

/// The values, dtype and shape, with the middle of long axes left out. Computes the tensor.
TARRY_API std::string to_string(const Tensor& tensor);
TARRY_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace tarry
