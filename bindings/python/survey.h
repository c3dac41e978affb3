#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "guards.h"

// Finds what a captured function reads from outside, while it runs.
//
// Python tells of each function as it starts. Its closure and the globals that it names are reached then, and
// the attribute names in its code are noted. From there the survey follows the contents of containers, and
// the attributes that any code so far has named. So each object is seen before code can change it, and what
// no code names, such as a model's log of its losses, is never followed.

namespace tarry::python {

/// Where a `capture` keeps its function, in bytes. 0 for any other object.
std::size_t offset_of_captured(PyObject* object);

class Survey {
 public:
  struct FoundTensor {
    std::size_t place;  ///< Its register.
    Tensor value;       ///< When it was found.
    bool had_aliases;
  };

  /// The first root is the function. It writes its findings into `guards`.
  Survey(std::span<const nb::object> roots, Guards& guards);

  /// Surveys all the code that runs in `call`, which calls the function.
  nb::object watch(const std::function<nb::object()>& call);

  /// Why a replay would differ from that call. Empty if the survey knows of no reason.
  const std::string& obstacle() const { return obstacle_; }
  const Registers& registers() const { return registers_; }
  /// Each once, in the order of their registers.
  const std::vector<FoundTensor>& tensors() const { return tensors_; }

 private:
  using Action = Guards::Action;
  /// An attribute that will be followed if code names it.
  struct Unnamed {
    Guards::Step load;
    bool is_special;  ///< Of a class or a module, with a name like `__doc__`.
  };

  // survey.cpp: the code that runs
  static int on_event(PyObject*, PyFrameObject* frame, int event, PyObject* argument) noexcept;
  void enter(PyFrameObject* frame);
  void reach_global(nb::handle globals, nb::handle name, nb::handle builtins);
  void reach_import(const std::string& name, nb::handle globals);
  void name_attribute(const std::string& name);
  void name_every_attribute();
  void check_uses_of_libraries();
  void check_for_effects();
  void note_obstacle(std::string obstacle);

  // survey_objects.cpp: the objects that it can reach
  /// Adds a step. The registers that it loads will be visited, and go by `label` in messages.
  void add(const Guards::Step& step, const std::string& label = {});
  std::size_t add_unvisited(const Guards::Step& step, const std::string& label);
  void visit_all();
  void visit(std::size_t place);
  void visit_module(std::size_t place);
  bool has_run(PyObject* function) const;
  void visit_function(std::size_t place);
  void open_function(std::size_t place);
  void visit_class(PyTypeObject* type);
  void visit_instance(std::size_t place);
  void visit_native(std::size_t place, PyTypeObject* type);
  void guard_identity(std::size_t place);
  void offer_entries(std::size_t dict, bool is_shared);
  void offer(const std::string& name, const Unnamed& attribute);

  Guards& guards_;
  const std::size_t root_count_;
  Registers registers_;
  std::vector<std::string> labels_;  ///< By register.
  std::deque<std::size_t> to_visit_;
  std::unordered_map<PyObject*, std::size_t> visited_;
  std::unordered_set<PyTypeObject*> classes_;
  std::vector<FoundTensor> tensors_;

  std::unordered_set<std::string> names_;
  bool names_everything_ = false;  ///< Some code uses `getattr`, `vars` or the like.
  std::unordered_multimap<std::string, Unnamed> unnamed_;

  std::set<std::pair<PyObject*, PyObject*>> entered_;  ///< Code, and its globals.
  std::vector<nb::object> kept_;                       ///< So that their addresses stay theirs.
  std::unordered_multimap<PyObject*, std::size_t>
      unopened_;  ///< Functions whose code has not run, by that code.
  std::unordered_multimap<PyObject*, Guards::Step>
      special_methods_;  ///< The same, with the step that loads each.
  std::unordered_map<PyObject*, std::size_t> globals_;
  std::set<std::pair<PyObject*, std::string>> globals_reached_;

  std::unordered_map<std::string, std::string> libraries_;  ///< Pure modules, by the names that they go by.
  std::set<std::pair<std::string, std::string>> dotted_;    ///< Each `owner.name` in the code.

  int printing_ = 0;
  std::string obstacle_;
};

}  // namespace tarry::python
