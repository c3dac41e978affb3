// Finds the running line of Python in a few nanoseconds. The documented way makes a frame object and decodes
// the line table from its start, which together cost more than recording an op.

#include <array>
#include <string>
#include <unordered_set>

#include "scopes.h"

#if PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#endif

namespace tarry::python {
namespace {

struct Instruction {
  PyCodeObject* code = nullptr;
  int offset = 0;  ///< In bytes.
};

Instruction running_instruction(const PyThreadState* thread) {
#if PY_VERSION_HEX >= 0x030D0000
  auto* const frame = thread->current_frame;
#else
  auto* const frame = thread->cframe->current_frame;
#endif
  if (frame == nullptr) return {};
#if PY_VERSION_HEX >= 0x030C0000
  PyObject* const code = PyUnstable_InterpreterFrame_GetCode(frame);
  Py_DECREF(code);  // The frame holds it.
  if (!PyCode_Check(code)) return {};
  return {reinterpret_cast<PyCodeObject*>(code), PyUnstable_InterpreterFrame_GetLasti(frame)};
#else
  return {frame->f_code, 2 * _PyInterpreterFrame_LASTI(frame)};
#endif
}

/// It holds a reference to the code, so that no other code can come to have the same address.
struct KnownLine {
  Instruction instruction;
  CallSite site{"", 0};
};

constinit std::array<KnownLine, 4096> known_lines{};

/// Tensors keep the name, and may outlive the code, so it is never freed. A program may compile code under a
/// new name at every request, as in "<expression 12>"; such names stop being kept well before those of files.
const char* lasting_name(PyObject* file) {
  static auto* const names = new std::unordered_set<std::string>;
  static std::size_t bytes_kept = 0;
  const nb::object bytes = checked(PyUnicode_AsEncodedString(file, "utf-8", "backslashreplace"));
  std::string name = PyBytes_AS_STRING(bytes.ptr());
  if (const auto known = names->find(name); known != names->end()) return known->c_str();
  if (bytes_kept > (name.starts_with('<') ? 1U << 20 : 4U << 20)) return "<generated code>";
  bytes_kept += name.size() + 64;  // With its node in the set.
  return names->insert(std::move(name)).first->c_str();
}

[[gnu::noinline]] CallSite learn(Instruction instruction, KnownLine& known) noexcept {
  try {
    const int line = PyCode_Addr2Line(instruction.code, instruction.offset);
    const CallSite site(lasting_name(instruction.code->co_filename), std::max(line, 0));
    Py_INCREF(instruction.code);
    Py_XDECREF(std::exchange(known, {instruction, site}).instruction.code);
    return site;
  } catch (...) {
    return CallSite("", 0);
  }
}

}  // namespace

CallSite here() noexcept {
  const PyThreadState* const thread = PyThreadState_Get();
  follow_task(thread);
  const Instruction now = running_instruction(thread);
  if (now.code == nullptr) return CallSite("", 0);
  const std::size_t hash = reinterpret_cast<std::uintptr_t>(now.code) / 16 * 61 + now.offset / 2;
  KnownLine& known = known_lines[hash % known_lines.size()];
  if (known.instruction.code != now.code || known.instruction.offset != now.offset) return learn(now, known);
  return known.site;
}

}  // namespace tarry::python
