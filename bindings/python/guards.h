#pragma once

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bindings.h"

// What a captured function relied on outside itself, as a short program that is run at each call. Its
// registers start with the function and the objects among its arguments. A step loads more objects from one
// of them, or checks it. For `lambda x: x * self.w * scale`, it is roughly:
//
//   r1 = the contents of the closure's cell     r1 has type Model
//   r2 = r1.__dict__                            r2 has the keys ("w",)
//   r3 = r2["w"]                                r3 is a tensor, and so an input
//   r4 = globals["scale"]                       r4 equals 0.5
//
// It finds objects by their paths and holds none that has state, so it keeps no model alive.

namespace tarry::python {

using Registers = std::pmr::vector<nb::object>;

/// The objects that an object holds in no named attribute: a list's items, or a partial's arguments.
enum class Parts : std::uint8_t { Sequence, Mapping, Ordered, Function, Referent, Referents };
void append_parts(PyObject* object, Parts parts, Registers& found);

/// An array's format, shape and elements. Nothing if it has no plain ones, or has over `most_bytes`.
std::optional<std::string> contents_of(PyObject* array, std::size_t most_bytes);

class Guards {
 public:
  enum class Action : std::uint8_t {
    // These append registers. One may be null.
    LoadFixed,       ///< `operand`.
    LoadAttributes,  ///< The object's `__dict__`.
    LoadEntry,       ///< The dict's value for the key `operand`.
    LoadSlot,        ///< The slot at byte `number`.
    LoadParts,       ///< Its `parts`, which must be `number`.
    // These check one.
    IsNull,
    Is,           ///< It is `operand`.
    IsReferent,   ///< It is what the weak reference `operand` refers to.
    IsRegister,   ///< It is the object in register `number`.
    Equals,       ///< It has the type and the value of `operand`.
    HasType,      ///< Its type is `operand`.
    HasSize,      ///< The dict has `number` entries.
    HasKeys,      ///< The dict's keys are the tuple `operand`.
    HasContents,  ///< The array's `contents_of` are the bytes `operand`.
    IsDistinct,   ///< It is in no other register that has this check.
  };
  struct Step {
    Action action;
    std::size_t subject;  ///< A register.
    PyObject* operand = nullptr;
    std::size_t number = 0;
    Parts parts{};
    // What a step on a dict last found, and the dict's version then.
    mutable std::uint64_t version = 0;
    mutable PyObject* entry = nullptr;
  };

  /// `kept` owns the operands, where the garbage collector can see them. It must outlive this.
  explicit Guards(nb::handle kept) : kept_(kept) {}

  /// Appends a step. If it is a load, it is also run on `registers`.
  void add(Step step, Registers& registers);

  /// Runs the steps on registers that hold the roots. Gives the register of the first to fail.
  std::optional<std::size_t> first_failure(Registers& registers) const;

 private:
  bool are_distinct(std::span<const nb::object> registers) const;

  nb::handle kept_;
  std::vector<Step> steps_;
  std::vector<std::size_t> distinct_;
};

}  // namespace tarry::python
