// The part of Survey that follows the code that runs.

#include "survey.h"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "code_names.h"
#include "purity.h"

namespace tarry::python {
namespace {

/// Code that uses one of these can read attributes that it does not name.
constexpr std::string_view kReflection[] = {
    "__dict__", "__getattribute__", "__reduce_ex__", "attrgetter", "delattr", "dir",
    "getattr",  "hasattr",          "methodcaller",  "setattr",    "vars"};

bool is_reflection(std::string_view name) { return std::ranges::count(kReflection, name) > 0; }

thread_local Survey* running = nullptr;

/// While it lives, this thread's profile function is `listen`.
class Listening {
 public:
  Listening(Survey& survey, Py_tracefunc listen)
      : outer_function_(PyThreadState_Get()->c_profilefunc),
        outer_object_(nb::borrow(PyThreadState_Get()->c_profileobj)) {
    running = &survey;
    PyEval_SetProfile(listen, nullptr);
  }
  ~Listening() {
    const nb::error_scope keeps_error;
    PyEval_SetProfile(outer_function_, outer_object_.ptr());
    running = nullptr;
  }
  Listening(const Listening&) = delete;
  Listening& operator=(const Listening&) = delete;

 private:
  Py_tracefunc outer_function_;
  nb::object outer_object_;
};

bool is_print(PyObject* function) {
  return PyCFunction_Check(function) &&
         std::string_view(reinterpret_cast<PyCFunctionObject*>(function)->m_ml->ml_name) == "print";
}

}  // namespace

Survey::Survey(std::span<const nb::object> roots, Guards& guards)
    : guards_(guards),
      root_count_(roots.size()),
      registers_(roots.begin(), roots.end()),
      labels_(roots.size(), "an argument") {
  labels_.front() = "the function";
  for (std::size_t place = 0; place < roots.size(); ++place) to_visit_.push_back(place);
  visit_all();
}

nb::object Survey::watch(const std::function<nb::object()>& call) {
  // Python tells of no calls inside a trace function, as at a debugger's prompt.
  if (PyThreadState_Get()->tracing != 0) note_obstacle("it was called from a debugger");
  nb::object result;
  {
    const Listening listening(*this, on_event);
    result = call();
    if (PyThreadState_Get()->c_profilefunc != on_event) note_obstacle("it starts a profiler");
  }
  check_for_effects();
  check_uses_of_libraries();
  return result;
}

int Survey::on_event(PyObject*, PyFrameObject* frame, int event, PyObject* argument) noexcept {
  Survey* const survey = running;
  if (survey == nullptr) return 0;
  // What is printed shows once, when the function records. A notebook's output is no state of the function's.
  if (event == PyTrace_C_CALL && is_print(argument)) ++survey->printing_;
  if ((event == PyTrace_C_RETURN || event == PyTrace_C_EXCEPTION) && is_print(argument)) --survey->printing_;
  if (event != PyTrace_CALL || survey->printing_ > 0) return 0;
  return guarded([&] { return survey->enter(frame), 0; }, -1);
}

void Survey::enter(PyFrameObject* frame) {
  if (!obstacle_.empty()) return;
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const nb::object globals = nb::steal(PyFrame_GetGlobals(frame));
  if (!entered_.emplace(code.ptr(), globals.ptr()).second) return;
  kept_.insert(kept_.end(), {code, globals});

  const auto [first, last] = unopened_.equal_range(code.ptr());
  for (const auto& [key, function] : std::ranges::subrange(first, last)) open_function(function);
  unopened_.erase(code.ptr());
  while (const auto method = special_methods_.extract(code.ptr()))
    add(method.mapped(), utf8_of(method.mapped().operand));

  PyObject* const module = PyDict_GetItemString(globals.ptr(), "__name__");
  const std::string module_name = module != nullptr && PyUnicode_Check(module) ? utf8_of(module) : "";
  const bool is_library = is_pure_module(module_name);
  const bool may_reflect = !module_name.starts_with("numpy");  // NumPy only looks for its own protocols.
  const CodeNames names(reinterpret_cast<PyCodeObject*>(code.ptr()));
  for (const auto& [owner, name] : names.attributes) {
    may_reflect&& is_reflection(name) ? name_every_attribute() : name_attribute(name);
    if (!is_library) dotted_.emplace(owner, name);
  }
  const nb::object builtins = nb::steal(PyFrame_GetBuiltins(frame));
  for (const nb::object& name : names.globals) {
    if (may_reflect && is_reflection(utf8_of(name))) name_every_attribute();
    if (!is_library) reach_global(globals, name, builtins);
  }
  if (!is_library) {
    for (const std::string& name : names.imports) reach_import(name, globals);
  }
  visit_all();
}

void Survey::reach_global(nb::handle globals, nb::handle name, nb::handle builtins) {
  const std::string label = utf8_of(name);
  if (!globals_reached_.emplace(globals.ptr(), label).second) return;
  const auto [known, is_new] = globals_.try_emplace(globals.ptr());
  if (is_new) known->second = add_unvisited({Action::LoadFixed, 0, globals.ptr()}, "its globals");
  add({Action::LoadEntry, known->second, name.ptr()}, label);
  if (!registers_.back().is_valid() && PyDict_GetItem(builtins.ptr(), name.ptr()) != nullptr &&
      is_impure("builtins", label))
    note_obstacle(fmt::format("it calls `{}`", label));
}

/// Reaches each module that the statement could bind, whether it is absolute or relative.
void Survey::reach_import(const std::string& name, nb::handle globals) {
  PyObject* const package = PyDict_GetItemString(globals.ptr(), "__package__");
  const std::string prefix = package != nullptr && PyUnicode_Check(package) ? utf8_of(package) : "";
  const std::string relative = name.empty() ? prefix : prefix + '.' + name;
  bool is_found = false;
  for (const std::string& full : {name, name.substr(0, name.find('.')), relative}) {
    PyObject* const module = PyDict_GetItemString(PyImport_GetModuleDict(), full.c_str());
    if (module != nullptr) add({Action::LoadFixed, 0, module}, full);
    is_found |= module != nullptr;
  }
  if (!is_found) note_obstacle(fmt::format("it imports `{}`", name));
}

void Survey::name_attribute(const std::string& name) {
  if (!names_.insert(name).second) return;
  const auto [first, last] = unnamed_.equal_range(name);
  for (const auto& [key, attribute] : std::ranges::subrange(first, last)) add(attribute.load, name);
  unnamed_.erase(name);
}

void Survey::name_every_attribute() {
  if (std::exchange(names_everything_, true)) return;
  std::erase_if(unnamed_, [&](const auto& entry) {
    if (!entry.second.is_special) add(entry.second.load, entry.first);
    return !entry.second.is_special;
  });
}

/// `numpy.random` and `tarry.random` differ by what stands before the dot. Where that is no known module, it
/// could be any that was reached.
void Survey::check_uses_of_libraries() {
  for (const auto& [owner, name] : dotted_) {
    const auto known = libraries_.find(owner);
    for (const auto& [label, module] : libraries_) {
      const bool could_be_it =
          known != libraries_.end() ? label == owner : name == "random" && module == "numpy";
      if (could_be_it && is_impure(module, name)) note_obstacle(fmt::format("it uses `{}.{}`", module, name));
    }
  }
}

/// The guards describe the world before the call, so they fail after one that changed it.
void Survey::check_for_effects() {
  if (!obstacle_.empty()) return;
  Registers after(registers_.begin(), registers_.begin() + static_cast<std::ptrdiff_t>(root_count_));
  std::optional<std::size_t> changed = guards_.first_failure(after);
  // An equal object in the place of another passes them, and so does any tensor.
  for (const auto& [object, place] : visited_) {
    if (!changed && after[place].ptr() != object) changed = place;
  }
  if (changed) note_obstacle(fmt::format("it changes `{}`", labels_[*changed]));
}

void Survey::note_obstacle(std::string obstacle) {
  if (obstacle_.empty()) obstacle_ = std::move(obstacle);
}

}  // namespace tarry::python
