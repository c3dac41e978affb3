// One call of a captured function: its trace, or its replay.
//
// A trace runs the function on its real arguments, so the first call is the plain one in every respect.
// If the function can be replayed, its writes are then undone and left to the recording.

#include <algorithm>

#include "call_site.h"
#include "capture_object.h"
#include "capture_result.h"
#include "interrupts.h"
#include "nests.h"
#include "survey.h"
#include "tarry/capture_caller.h"
#include "tarry/gradients.h"

namespace tarry::python {
namespace {

/// What a replay needs, to do as the function would.
class Outcome {
 public:
  explicit Outcome(CaptureObject& capture) : owner_(capture.kept), key_(checked(PyLong_FromVoidPtr(this))) {
    const nb::list objects;
    owner_[key_] = objects;
    kept = objects;
    guards = Guards(kept);
  }
  ~Outcome() {
    const nb::error_scope keeps_error;
    if (PyDict_DelItem(owner_.ptr(), key_.ptr()) != 0)
      PyErr_Clear();  // The garbage collector has emptied it.
  }
  Outcome(const Outcome&) = delete;
  Outcome& operator=(const Outcome&) = delete;

  nb::handle kept;
  Guards guards{{}};
  /// By input, the register that has its object.
  std::vector<std::size_t> registers;
  std::vector<std::size_t> written;  ///< Places among the inputs.
  ResultForm result;

 private:
  nb::handle owner_;
  nb::object key_;
};

/// The containers, keys and leaves of some nests, with each container once more for each of its items.
std::vector<nb::object> everything_in(std::span<PyObject* const> nests) {
  std::vector<nb::object> found;
  const auto add = [&](PyObject* each) { found.push_back(nb::borrow(each)); };
  const auto open = [&](PyObject* container, std::size_t size) {
    found.insert(found.end(), size + 1, nb::borrow(container));
  };
  for (PyObject* const nest : nests) walk<is_plain_container>(nest, add, open, add);
  return found;
}

class PythonCaller final : public Caller {
 public:
  PythonCaller(CaptureObject& capture, Arguments& given, std::span<PyObject* const> values, PyObject* names)
      : Caller(given.tensors), capture_(capture), given_(given), values_(values), names_(names) {}
  PythonCaller(const PythonCaller&) = delete;
  PythonCaller& operator=(const PythonCaller&) = delete;
  ~PythonCaller() {
    return_borrowed();
    stop_counting_interrupts();  // A brief replay keeps the GIL, and so has not.
  }

  bool needs_stand_ins() const override { return false; }

  std::vector<Tensor> run(std::span<const Tensor>) override {
    result_ = given_.arrays.empty()
                  ? invoke(values_)
                  : call_watching_containers([&](auto values) { return invoke(values); }).first;
    return {};
  }

  Trace trace(std::span<const Tensor>) override {
    const auto made = std::make_shared<Outcome>(capture_);
    note = made;
    load_roots();
    const CapturedCallers callers;
    Survey survey(registers_, made->guards);
    const auto [result, changed_container] =
        call_watching_containers([&](auto values) { return survey.watch([&] { return invoke(values); }); });

    Trace trace{.obstacle =
                    changed_container ? "it changes a list or dict among its arguments" : survey.obstacle()};
    if (trace.obstacle.empty()) trace.obstacle = find_inputs(survey, *made);
    if (trace.obstacle.empty()) {
      std::vector<nb::object> inputs;
      for (const std::size_t place : made->registers) inputs.push_back(registers_[place]);
      trace.obstacle = made->result.adopt(result.ptr(), inputs, made->kept, trace.results);
    }
    if (trace.obstacle.empty()) {
      undo_writes(survey, trace);
    } else {
      trace.results.clear();
      made->written.clear();
      result_ = result;
    }
    return trace;
  }

  bool recognises() override {
    load_roots();
    if (outcome().guards.first_failure(registers_)) return false;
    for (std::size_t place = arguments.size(); place < outcome().registers.size(); ++place)
      outside.push_back(handle_of(object(place)));
    return std::ranges::all_of(outcome().written,
                               [&](std::size_t place) { return family_of(object(place)) == nullptr; });
  }

  void release_written() override {
    is_borrowed_.resize(outcome().written.size());
    for (std::size_t write = 0; write < is_borrowed_.size(); ++write) {
      // One that another thread has just taken, written or viewed is written afterwards.
      const std::size_t place = outcome().written[write];
      const auto& tensor = *reinterpret_cast<TensorObject*>(object(place));
      is_borrowed_[write] = tensor.has_handle && family_of(object(place)) == nullptr &&
                            is_same_version(tensor.handle, input(place));
      if (is_borrowed_[write]) input(place) = borrow_handle(object(place));
    }
  }

  /// What the call returns, once the written inputs have their new values.
  nb::object finish(std::span<Tensor> computed) {
    if (result_.is_valid()) return std::move(result_);
    if (!is_borrowed_.empty()) finish_writes();
    return outcome().result.build(computed, [&](std::size_t place) { return nb::borrow(object(place)); });
  }

 private:
  const Outcome& outcome() const { return *static_cast<const Outcome*>(note.get()); }
  PyObject* object(std::size_t input) const { return registers_[outcome().registers[input]].ptr(); }

  /// The function, the tensors among its arguments, and then the other objects there.
  void load_roots() {
    registers_.clear();
    registers_.reserve(kInlineRegisters);
    registers_.push_back(nb::borrow(capture_.function));
    for (const nb::object& each : given_.sources) registers_.push_back(each);
    for (const nb::object& each : given_.objects) registers_.push_back(each);
  }

  nb::object invoke(std::span<PyObject* const> values) const {
    const std::size_t keywords = names_ != nullptr ? PyTuple_GET_SIZE(names_) : 0;
    return checked(PyObject_Vectorcall(capture_.function, values.data(), values.size() - keywords, names_));
  }

  /// Gives `call` the arguments, with tensors in the places of other libraries' arrays. Tells whether it
  /// changed a container.
  std::pair<nb::object, bool> call_watching_containers(
      const std::function<nb::object(std::span<PyObject* const>)>& call) const {
    const CallSite site = here().named("capture");
    std::vector<nb::object> copies;
    std::vector<PyObject*> values(values_.begin(), values_.end());
    std::span<const nb::object> tensors = given_.sources;
    const auto as_tensor = [&](PyObject* leaf) {
      if (!is_array(leaf)) return nb::borrow(leaf);
      if (tensors.empty()) refuse(PyExc_RuntimeError, site, "a container changed during the call");
      return std::exchange(tensors, tensors.subspan(1)).front();
    };
    if (!given_.arrays.empty()) {
      for (PyObject*& value : values)
        value = copies.emplace_back(map_leaves<is_plain_container>(value, as_tensor)).ptr();
    }

    const std::vector<nb::object> before = everything_in(values);
    nb::object result = call(values);
    const bool is_changed =
        !std::ranges::equal(before, everything_in(values), {}, &nb::object::ptr, &nb::object::ptr);
    // The function had copies of these, so its changes would be lost.
    if (is_changed && !given_.arrays.empty())
      refuse(PyExc_ValueError, site,
             "the function changed a list or dict beside another library's array; pass tensors");
    for (const std::size_t place : given_.arrays) {
      if (!is_same_version(handle_of(given_.sources[place].ptr()), arguments[place]))
        refuse(PyExc_ValueError, site, "the function writes to another library's array; pass a tensor");
    }
    return {std::move(result), is_changed};
  }

  /// Lists the inputs, and those that were written. Gives an obstacle, or nothing.
  std::string find_inputs(const Survey& survey, Outcome& made) {
    registers_.assign(survey.registers().begin(), survey.registers().end());
    for (std::size_t place = 0; place < arguments.size(); ++place) made.registers.push_back(1 + place);
    for (const auto& [place, before, had_aliases] : survey.tensors()) {
      const bool is_argument = place >= 1 && place <= arguments.size();
      if (!is_argument) made.registers.push_back(place);
      const Tensor& now = handle_of(registers_[place].ptr());
      if (is_same_version(now, before)) continue;
      if (had_aliases) return "it writes a view, or a tensor that has views, from outside itself";
      if (leaf_identity(now) != leaf_identity(before))
        return "it changes the gradients of a tensor from outside itself";
      made.written.push_back(is_argument ? place - 1 : made.registers.size() - 1);
    }
    return {};
  }

  void undo_writes(const Survey& survey, Trace& trace) const {
    const no_grad keeps_leaves;
    for (const std::size_t place : outcome().written) {
      trace.writes.push_back({place, detach(handle_of(object(place)))});
      const auto found = std::ranges::lower_bound(survey.tensors(), outcome().registers[place], {},
                                                  &Survey::FoundTensor::place);
      write_through(object(place), found->value);
    }
    for (std::size_t place = 0; place < outcome().registers.size(); ++place)
      trace.inputs.push_back(&handle_of(object(place)));
  }

  std::vector<bool> return_borrowed() noexcept {
    for (std::size_t write = 0; write < is_borrowed_.size(); ++write) {
      const std::size_t place = outcome().written[write];
      if (is_borrowed_[write]) give_back(object(place), std::move(input(place)));
    }
    return std::exchange(is_borrowed_, {});
  }

  void finish_writes() {
    const std::vector<bool> was_borrowed = return_borrowed();
    for (std::size_t write = 0; write < was_borrowed.size(); ++write) {
      if (was_borrowed[write]) continue;
      const no_grad keeps_leaves;
      write_through(object(outcome().written[write]), std::move(input(outcome().written[write])));
    }
  }

  CaptureObject& capture_;
  Arguments& given_;
  std::span<PyObject* const> values_;
  PyObject* names_;

  Registers registers_{given_.memory()};
  std::vector<bool> is_borrowed_;  ///< By written input.
  nb::object result_;              ///< Set if the function's own result is the call's.
};

}  // namespace

nb::object call_captured(CaptureObject& capture, std::span<PyObject* const> values, PyObject* names) {
  Arguments arguments(capture);
  arguments.words.push_back(values.size() << 1 | (grad_enabled() ? 1 : 0));
  for (PyObject* const value : values) arguments.add(value);
  if (names != nullptr) arguments.add(names);
  PythonCaller caller(capture, arguments, values, names);
  std::vector<Tensor> computed = capture.recordings->call(caller, arguments.words);
  return caller.finish(computed);
}

}  // namespace tarry::python
