#pragma once

#include <unordered_map>
#include <vector>

#include "views.h"

// The book-keeping behind views.h. The GIL guards it. Recording an op or dropping a handle may give the GIL
// up, so neither happens while a family is half changed.

namespace tarry::python {

struct Family;

/// A tensor's place in a base. It stays when the others have gone, if it is not row-major.
struct Alias {
  /// A constructor, since GCC clears an aggregate of this size with an instruction that takes 10 ns.
  Alias(TensorObject* tensor, const Placement& placement) : tensor(tensor), placement(placement) {}

  TensorObject* tensor;
  Placement placement;
  Family* family = nullptr;
  Alias* previous = nullptr;
  Alias* next = nullptr;
  bool tracks_gradients = true;      ///< Unless it was made inside `no_grad`.
  std::optional<Shape> stale_shape;  ///< Set while the tensor is stale, and so has no handle.
};

struct Family {
  explicit Family(Alias* origin) : origin(origin) {}

  /// Until the first write, the tensor that the first view was made of stands for the base.
  Alias* origin;
  Tensor base;
  /// Set while `base` is only the part of the base that lies here, as when the origin was a view itself.
  std::optional<Placement> part;
  /// If the base is a leaf's `grad`, that leaf.
  Tensor leaf;

  Alias* current = nullptr;
  Alias* stale = nullptr;
  std::size_t members = 0;
  /// Changes whenever the base or the members do, and is never 0.
  std::uint64_t stamp = 0;

  /// The family of `tensor`, which is founded if it has none. `placement` is its own.
  static Family& of(TensorObject& tensor, const Placement& placement);
  void add(Alias& member) noexcept;
  std::size_t count_current() const noexcept;
  /// Gives the base its next version, and makes the current members stale unless `stays`. The old versions
  /// go to `dropped`, which must have room for the current members and one more.
  void advance(Tensor next, const std::function<bool(const Alias&)>& stays,
               std::vector<Tensor>& dropped) noexcept;
  void make_stale(Alias& member, Tensor& dropped) noexcept;
  void make_current(Alias& member, Tensor handle) noexcept;
  /// Ends a family of one current member, and one of none.
  void dissolve_if_done() noexcept;
};

inline TensorObject& object_of(PyObject* tensor) { return *reinterpret_cast<TensorObject*>(tensor); }
inline Family* family_in(const TensorObject& tensor) {
  return tensor.alias != nullptr ? tensor.alias->family : nullptr;
}

/// The family of each leaf's `grad` that Python holds, by `leaf_identity`.
std::unordered_map<const void*, Family*>& gradient_families();

}  // namespace tarry::python
