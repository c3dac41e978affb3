#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include "bindings.h"
#include "tarry/capture.h"
#include "tuning.h"

// What the files behind `tarry.capture` share. A replay may take a microsecond in all, so a call with few
// arguments allocates nothing for them.

namespace tarry::python {

struct CaptureObject {
  PyObject base;
  vectorcallfunc call;
  PyObject* attributes;
  PyObject* function;
  PyObject*
      numbering;   ///< A dict: a number for each string and container type that it was lately called with.
  PyObject* kept;  ///< A dict: for each recording, a list of the objects that it holds.
  PyObject* weak_references;
  std::uint64_t next_number;
  Recordings* recordings;
};

/// Null for any other object.
CaptureObject* as_capture(PyObject* object);

/// The containers that arguments and results nest in. A subclass with attributes of its own is an object.
bool is_plain_container(PyObject* object);
/// A tensor, or another library's array, which is an input as a tensor is.
bool is_array(PyObject* leaf);

/// A call's arguments, flattened: the tensors, the objects that guards check, and `words`, the key that picks
/// a recording. That encodes the nesting and every plain value.
class Arguments {
 public:
  explicit Arguments(CaptureObject& capture);
  void add(PyObject* nest);

  /// An arena on the stack, which has room for the guards' registers too.
  std::pmr::memory_resource* memory() { return &memory_; }

 private:
  enum class Tag : std::uint8_t {
    Tensor,
    Array,
    Strides,
    None,
    Bool,
    Float,
    Integer,
    Numbered,
    Object,
    Container
  };

  void note(Tag tag, std::uint64_t value = 0) { words.push_back(value << 8 | static_cast<int>(tag)); }
  void add_leaf(PyObject* leaf);
  void add_other(PyObject* leaf);
  void add_tensor(PyObject* tensor);
  std::uint64_t number_of(PyObject* name);

  CaptureObject& capture_;
  alignas(Tensor) std::array<std::byte, kInlineArguments * (sizeof(nb::object) + sizeof(Tensor) +
                                                            2 * sizeof(std::uint64_t)) +
                                            kInlineRegisters * sizeof(nb::object)> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};

 public:
  std::pmr::vector<nb::object> sources{&memory_};  ///< Each tensor's object.
  std::pmr::vector<Tensor> tensors{&memory_};
  std::pmr::vector<std::uint64_t> words{&memory_};
  std::vector<std::size_t> arrays;  ///< The tensors that are copies of other libraries' arrays.
  std::vector<nb::object> objects;
};

/// Calls it with arguments as a vectorcall has them.
nb::object call_captured(CaptureObject& capture, std::span<PyObject* const> values, PyObject* names);

}  // namespace tarry::python
