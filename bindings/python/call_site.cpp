// Finds the running line of Python and, when they are wanted, its callers.
//
// The documented way makes a frame object and decodes the line table from its start, which together cost more
// than recording an op. So `here` reads the interpreter's own frame, and looks its instruction up in a cache.
// Only a miss, or a wish for callers, walks the stack.

#include "call_site.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string>
#include <unordered_set>

#include <fmt/core.h>

#include "casters.h"
#include "scopes.h"
#include "tarry/callers.h"
#include "tuning.h"

#if PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#endif

namespace tarry::python {
namespace {

// Frames

struct Instruction {
  PyCodeObject* code = nullptr;
  int offset = 0;  ///< In bytes.
  bool operator==(const Instruction&) const = default;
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

// A frame on this thread's stack, which keeps it and its code alive. Python 3.11 may collect garbage, and so
// run any finalizer, when it makes a frame object. Later versions do not, and hide the links between their
// own frames.
#if PY_VERSION_HEX >= 0x030C0000
template <class Object>
Object* borrowed(Object* owned) {
  Py_XDECREF(owned);
  return owned;
}
using Frame = PyFrameObject*;
Frame innermost_frame() { return PyEval_GetFrame(); }
Frame outer_frame(Frame frame) { return borrowed(PyFrame_GetBack(frame)); }
Instruction instruction_of(Frame frame) {
  return {borrowed(PyFrame_GetCode(frame)), PyFrame_GetLasti(frame)};
}
#else
using Frame = _PyInterpreterFrame*;
Frame innermost_frame() { return PyThreadState_Get()->cframe->current_frame; }
Frame outer_frame(Frame frame) { return frame->previous; }
Instruction instruction_of(Frame frame) { return {frame->f_code, 2 * _PyInterpreterFrame_LASTI(frame)}; }
#endif

// Lines

struct Line {
  CallSite site{"", 0};
  bool is_installed = false;  ///< In the standard library or an installed package.
};

/// It holds a reference to the code, so that no other code can come to have the same address.
struct KnownLine {
  Instruction instruction;
  Line line;
};

/// Direct-mapped. Tarry's own lines are never in it, so `here` need not test for them.
constinit std::array<KnownLine, kCallSiteCacheSize> known_lines{};

KnownLine& slot_of(Instruction instruction) {
  const std::size_t hash = reinterpret_cast<std::uintptr_t>(instruction.code) / 16 * 61 +
                           static_cast<unsigned>(instruction.offset) / 2;
  return known_lines[hash % known_lines.size()];
}

/// Tensors keep the name, and may outlive the code, so it is never freed.
const char* lasting_name(PyObject* file) {
  static auto* const names = new std::unordered_set<std::string>;
  static std::size_t bytes_kept = 0;
  const nb::object bytes = checked(PyUnicode_AsEncodedString(file, "utf-8", "backslashreplace"));
  std::string name = PyBytes_AS_STRING(bytes.ptr());
  if (const auto known = names->find(name); known != names->end()) return known->c_str();
  if (bytes_kept > (name.starts_with('<') ? kMaxGeneratedNameBytes : kMaxFileNameBytes))
    return "<generated code>";
  bytes_kept += name.size() + 64;  // With its node in the set.
  return names->insert(std::move(name)).first->c_str();
}

bool is_installed(std::string_view file) {
  constexpr std::string_view kMarks[] = {"/lib/python3", "/lib64/python3", "/site-packages/", "<frozen "};
  return std::ranges::any_of(kMarks, [&](std::string_view mark) { return file.find(mark) != file.npos; });
}

PyObject* package_folder = nullptr;  ///< With its final slash.

/// Nothing, if the instruction is in Tarry's own Python.
std::optional<Line> line_of(Instruction instruction) {
  KnownLine& known = slot_of(instruction);
  if (known.instruction == instruction) return known.line;
  PyObject* const path = instruction.code->co_filename;
  if (PyUnicode_Tailmatch(path, package_folder, 0, PY_SSIZE_T_MAX, /*direction=*/-1) == 1) return {};
  const char* const file = lasting_name(path);
  const int number = std::max(PyCode_Addr2Line(instruction.code, instruction.offset), 0);
  const Line line{CallSite(file, number), is_installed(file)};
  Py_INCREF(instruction.code);
  Py_XDECREF(std::exchange(known, {instruction, line}).instruction.code);
  return line;
}

// How many callers are wanted. All of this is under the GIL.

constinit std::optional<int> chosen_depth;  ///< Without one, it is 1 while watching or capturing, and else 0.
constinit int captures_recording = 0;       ///< On all threads.
constinit thread_local bool is_capturing = false;
constinit thread_local const void* capture_boundary =
    nullptr;  ///< The frame that called the captured function.

constinit const std::atomic<bool> kNever = false;
constinit const std::atomic<bool> kAlways = true;
/// The one flag that `here` tests. If it is false, no thread wants callers.
constinit const std::atomic<bool>* may_want_callers = &kNever;

void choose_flag() {
  if (chosen_depth) {
    may_want_callers = *chosen_depth > 0 ? &kAlways : &kNever;
  } else {
    may_want_callers = captures_recording > 0 ? &kAlways : &watched_flag();
  }
}

int wanted_depth() { return chosen_depth.value_or(is_capturing || watched_flag() ? 1 : 0); }

void set_caller_depth(std::optional<int> depth) {
  if (depth && (*depth < 0 || *depth > kMaxCallerDepth)) {
    refuse(PyExc_ValueError, here().named("set_caller_depth"),
           fmt::format("{} is not from 0 to {}", *depth, kMaxCallerDepth));
  }
  chosen_depth = depth;
  choose_flag();
}

std::optional<int> depth_from_environment() {
  const char* const variable = std::getenv("TARRY_CALLER_DEPTH");
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty()) return {};
  int depth = -1;
  if (std::from_chars(text.begin(), text.end(), depth).ptr != text.end() || depth < 0 ||
      depth > kMaxCallerDepth) {
    throw std::invalid_argument(fmt::format(
        "TARRY_CALLER_DEPTH is '{}', but must be a whole number from 0 to {}", text, kMaxCallerDepth));
  }
  return depth;
}

// Chains

/// `called_from`, without its lock and its search when the link was made lately. No name here is ever freed.
CallSite linked(CallSite site, const CallSite& caller) {
  struct Link {
    std::tuple<const char*, const char*, std::uint32_t> key;
    const char* linked_file;
  };
  static constinit std::array<Link, kCallSiteCacheSize> links{};
  const std::tuple key{site.file, caller.file, caller.line};
  const std::size_t hash = reinterpret_cast<std::uintptr_t>(site.file) / 8 * 61 +
                           reinterpret_cast<std::uintptr_t>(caller.file) / 8 * 127 + caller.line;
  Link& link = links[hash % links.size()];
  if (link.key != key) link = {key, called_from(site, caller).file};
  site.file = link.linked_file;
  return site;
}

/// Whether `caller` is worth naming after `inner`. A comprehension or a recursion repeats a line. Installed
/// code that calls the user's is a framework's plumbing, such as a decorator, an event loop or a test runner.
bool adds_to(const Line& inner, const Line& caller) {
  const bool repeats = caller.site.file == inner.site.file && caller.site.line == inner.site.line;
  return !repeats && (inner.is_installed || !caller.is_installed);
}

[[gnu::noinline]] CallSite walk_stack() noexcept try {
  const int depth = wanted_depth();
  std::array<Line, 1 + kMaxCallerDepth> lines;  // The op's own, and then its callers.
  int count = 0;
  bool is_outside_capture = false;
  for (Frame frame = innermost_frame(); frame != nullptr; frame = outer_frame(frame)) {
    is_outside_capture |= frame == capture_boundary;
    if (count > 0 && is_outside_capture) break;
    const std::optional<Line> line = line_of(instruction_of(frame));
    if (line && (count == 0 || adds_to(lines[count - 1], *line))) lines[count++] = *line;
    if (count > depth) break;
  }
  for (; count > 1; --count) lines[count - 2].site = linked(lines[count - 2].site, lines[count - 1].site);
  return lines.front().site;
} catch (...) {
  return CallSite("", 0);
}

}  // namespace

CallSite here() noexcept {
  const PyThreadState* const thread = PyThreadState_Get();
  follow_task(thread);
  const Instruction now = running_instruction(thread);
  const KnownLine& known = slot_of(now);
  if (known.instruction != now || may_want_callers->load(std::memory_order_relaxed)) [[unlikely]]
    return walk_stack();
  return known.line.site;
}

CapturedCallers::CapturedCallers()
    : outer_boundary_(std::exchange(capture_boundary, innermost_frame())),
      outer_is_capturing_(std::exchange(is_capturing, true)) {
  ++captures_recording;
  choose_flag();
}

CapturedCallers::~CapturedCallers() {
  capture_boundary = outer_boundary_;
  is_capturing = outer_is_capturing_;
  --captures_recording;
  choose_flag();
}

void define_call_sites(nb::module_& module) {
  const nb::tuple parts(module.attr("__file__").attr("rpartition")("/"));
  package_folder = (parts[0] + parts[1]).release().ptr();
  set_caller_depth(depth_from_environment());
  module.def(
      "set_caller_depth", set_caller_depth, "depth"_a.none(),
      "How many callers of its line each later op notes, as in 'layers.py:12 < model.py:40'.\n\n"
      "With None, the default, it is one under a profile, a trace or a check and in a captured function, "
      "and else none.");
  module.def("caller_depth", [] { return chosen_depth; }, "See `set_caller_depth`.");
}

}  // namespace tarry::python
