// One call of a captured function: its trace, or its replay.

#include <algorithm>
#include <unordered_map>

#include "capture_object.h"
#include "capture_result.h"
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
  ResultForm result;
  std::vector<std::size_t> written;  ///< Places among the inputs.
  /// Tensors outside that the function could reach, and did not use. One may be an argument too.
  std::vector<std::size_t> unused;

 private:
  nb::handle owner_;
  nb::object key_;
};

/// Whether a write to one input would show in another. Each has a value of its own in a recording. Null
/// inputs do not count.
bool writes_reach_others(std::span<PyObject* const> inputs, std::span<const std::size_t> written) {
  const auto group_of = [](PyObject* input) {
    return is_tensor(input) && family_of(input) != nullptr ? family_of(input) : input;
  };
  std::vector<std::pair<const void*, std::size_t>> groups;
  groups.reserve(inputs.size());
  for (std::size_t place = 0; place < inputs.size(); ++place) {
    if (inputs[place] != nullptr) groups.emplace_back(group_of(inputs[place]), place);
  }
  std::ranges::sort(groups);
  return std::ranges::any_of(written, [&](std::size_t place) {
    const auto group = std::ranges::equal_range(groups, group_of(inputs[place]), {},
                                                [](const auto& each) { return each.first; });
    return std::ranges::any_of(group, [&](const auto& other) {
      return other.second != place && may_share_elements(inputs[place], inputs[other.second]);
    });
  });
}

class PythonCaller final : public Caller {
 public:
  PythonCaller(CaptureObject& capture, Arguments& given, std::span<PyObject* const> values, PyObject* names)
      : Caller(given.tensors), capture_(capture), given_(given), values_(values), names_(names) {}
  PythonCaller(const PythonCaller&) = delete;
  PythonCaller& operator=(const PythonCaller&) = delete;
  ~PythonCaller() { return_borrowed(); }

  std::vector<Tensor> run(std::span<const Tensor> tensors) override {
    if (std::ranges::all_of(given_.sources, is_tensor, &nb::object::ptr)) {
      result_ = checked(PyObject_Vectorcall(capture_.function, values_.data(), positional_count(), names_));
      return {};
    }
    std::vector<nb::object> passed(given_.sources.begin(), given_.sources.end());
    for (std::size_t place = 0; place < passed.size(); ++place) {
      if (!is_tensor(passed[place].ptr())) passed[place] = checked(wrap(Tensor(tensors[place])));
    }
    result_ = call_with(passed, [&](PyObject* args, PyObject* kwargs) {
      return checked(PyObject_Call(capture_.function, args, kwargs));
    });
    written_arguments(passed, tensors);
    return {};
  }

  Trace trace(std::span<const Tensor> stand_ins) override {
    const auto made = std::make_shared<Outcome>(capture_);
    std::vector<nb::object> inputs;
    for (const Tensor& stand_in : stand_ins) {
      PyObject* const source = given_.sources[inputs.size()].ptr();
      inputs.push_back(checked(wrap(Tensor(stand_in))));
      if (is_tensor(source)) lie_like(inputs.back().ptr(), source);
    }
    load_roots();
    Survey survey(registers_, made->guards);
    const nb::object result =
        call_with(inputs, [&](PyObject* args, PyObject* kwargs) { return survey.call(args, kwargs); });

    Trace trace{.obstacle = survey.obstacle()};
    std::vector<std::size_t> written = written_arguments(inputs, stand_ins);
    for (const std::size_t place : written) trace.writes.push_back({place, handle_of(inputs[place].ptr())});
    find_written_outside(survey, inputs, written, trace, made->unused);
    if (trace.obstacle.empty())
      trace.obstacle = made->result.adopt(result.ptr(), inputs, made->kept, trace.results);
    if (trace.obstacle.empty()) {
      undo_writes_outside(survey, written, trace);
    } else {
      trace.results.clear();
      result_ = with_arguments_for_stand_ins(result, std::span(inputs).first(stand_ins.size()));
    }
    note = made;
    if (writes_reach_others(used_objects(), written)) {
      refuse(PyExc_ValueError, here().named("capture"),
             "the function writes to a tensor that is passed twice, or that shares elements with another "
             "that it reads");
    }
    for (const Trace::Write& write : trace.writes) made->written.push_back(write.input);
    return trace;
  }

  bool recognises() override {
    const auto& [guards, written] = std::tie(outcome().guards, outcome().written);
    load_roots();
    if (guards.first_failure(registers_)) return false;
    found_.clear();
    for (const std::size_t place : guards.tensors()) {
      found_.push_back(registers_[place]);
      outside.push_back(handle_of(found_.back().ptr()));
    }
    if (written.empty()) return true;
    const auto has_aliases_outside = [&](std::size_t place) {
      return place >= arguments.size() && family_of(object(place)) != nullptr;
    };
    return std::ranges::none_of(written, has_aliases_outside) &&
           !writes_reach_others(used_objects(), written);
  }

  void release_written() override {
    if (outcome().written.empty()) return;
    is_borrowed_.assign(outcome().written.size(), false);
    for (std::size_t write = 0; const std::size_t place : outcome().written) {
      // One that another thread has taken or written is written afterwards, as a view is.
      const auto& tensor = *reinterpret_cast<TensorObject*>(object(place));
      if (tensor.has_handle && family_of(object(place)) == nullptr &&
          is_same_version(tensor.handle, input(place))) {
        input(place) = borrow_handle(object(place));
        is_borrowed_[write] = true;
      }
      ++write;
    }
    for (const std::size_t place : outcome().unused) {
      if (!reinterpret_cast<TensorObject*>(object(place))->has_handle) input(place) = {};
    }
  }

  /// What the call returns, once the written inputs have their new values.
  nb::object finish(std::span<Tensor> computed) {
    const std::vector<bool> was_borrowed = return_borrowed();
    for (std::size_t write = 0; write < was_borrowed.size(); ++write) {
      const std::size_t place = outcome().written[write];
      if (!was_borrowed[write]) write_through(object(place), std::move(input(place)));
    }
    if (result_.is_valid()) return std::move(result_);
    return outcome().result.build(computed, [&](std::size_t place) {
      return is_tensor(object(place)) ? nb::borrow(object(place)) : checked(wrap(Tensor(input(place))));
    });
  }

 private:
  const Outcome& outcome() const { return *static_cast<const Outcome*>(note.get()); }
  std::size_t positional_count() const {
    return values_.size() - (names_ != nullptr ? PyTuple_GET_SIZE(names_) : 0);
  }

  PyObject* object(std::size_t place) const {
    return (place < arguments.size() ? given_.sources[place] : found_[place - arguments.size()]).ptr();
  }

  std::vector<PyObject*> used_objects() const {
    std::vector<PyObject*> objects(arguments.size() + found_.size());
    for (std::size_t place = 0; place < objects.size(); ++place) objects[place] = object(place);
    for (const std::size_t place : outcome().unused) objects[place] = nullptr;
    return objects;
  }

  void load_roots() {
    constexpr std::size_t kUsualRegisters = 64;
    registers_.clear();
    registers_.reserve(kUsualRegisters);
    registers_.push_back(nb::borrow(capture_.function));
    registers_.insert(registers_.end(), given_.objects.begin(), given_.objects.end());
  }

  std::vector<bool> return_borrowed() noexcept {
    for (std::size_t write = 0; write < is_borrowed_.size(); ++write) {
      const std::size_t place = outcome().written[write];
      if (is_borrowed_[write]) give_back(object(place), std::move(input(place)));
    }
    return std::exchange(is_borrowed_, {});
  }

  /// Gives `invoke` the positional and the keyword arguments, with `tensors` in the places of the arrays.
  nb::object call_with(std::span<const nb::object> tensors, const auto& invoke) const {
    const CallSite site = here().named("capture");
    nb::list args;
    nb::dict kwargs;
    for (std::size_t place = 0; place < values_.size(); ++place) {
      const nb::object passed = map_leaves<is_plain_container>(values_[place], [&](PyObject* leaf) {
        if (!is_array(leaf)) return nb::borrow(leaf);
        if (tensors.empty()) refuse(PyExc_RuntimeError, site, "a container changed during the call");
        return std::exchange(tensors, tensors.subspan(1)).front();
      });
      if (place < positional_count()) {
        args.append(passed);
      } else {
        kwargs[nb::handle(PyTuple_GET_ITEM(names_, place - positional_count()))] = passed;
      }
    }
    const nb::tuple passed = nb::make_tuple(nb::tuple(args), kwargs);
    const std::vector<nb::object> before = everything_in(passed.ptr());
    nb::object result = invoke(PyTuple_GET_ITEM(passed.ptr(), 0), kwargs.ptr());
    if (!std::ranges::equal(before, everything_in(passed.ptr()), {}, &nb::object::ptr, &nb::object::ptr))
      refuse(PyExc_ValueError, site,
             "the function changed a list or dict among its arguments; return the new values instead");
    return result;
  }

  /// The containers, keys and leaves of a nest, with each container once more for each of its items.
  static std::vector<nb::object> everything_in(PyObject* nest) {
    std::vector<nb::object> found;
    const auto add = [&](PyObject* each) { found.push_back(nb::borrow(each)); };
    walk<is_plain_container>(
        nest, add,
        [&](PyObject* container, std::size_t size) {
          found.insert(found.end(), size + 1, nb::borrow(container));
        },
        add);
    return found;
  }

  std::vector<std::size_t> written_arguments(std::span<const nb::object> passed,
                                             std::span<const Tensor> before) const {
    std::vector<std::size_t> written;
    for (std::size_t place = 0; place < before.size(); ++place) {
      if (is_same_version(handle_of(passed[place].ptr()), before[place])) continue;
      if (!is_tensor(given_.sources[place].ptr()))
        refuse(PyExc_ValueError, here().named("capture"), "the function writes to another library's array");
      written.push_back(place);
    }
    return written;
  }

  /// Appends the tensors that the survey found to `inputs`, and those that were written to `written`.
  void find_written_outside(Survey& survey, std::vector<nb::object>& inputs,
                            std::vector<std::size_t>& written, Trace& trace,
                            std::vector<std::size_t>& unused) {
    found_.clear();
    for (const auto& [tensor, before, had_aliases, uses] : survey.tensors()) {
      const Tensor& now = handle_of(tensor);
      const bool is_used = count_uses(now) > uses;
      if (!is_same_version(now, before)) {
        written.push_back(inputs.size());
        if (trace.obstacle.empty() && had_aliases)
          trace.obstacle = "it writes a tensor outside itself that has views";
        if (trace.obstacle.empty() && leaf_identity(now) != leaf_identity(before))
          trace.obstacle = "it changes the gradients of a tensor outside itself";
      } else if (!is_used) {
        unused.push_back(inputs.size());
      }
      inputs.push_back(found_.emplace_back(nb::borrow(tensor)));
    }
  }

  /// The writes become the recording's, and happen when it runs.
  void undo_writes_outside(Survey& survey, std::span<const std::size_t> written, Trace& trace) const {
    const no_grad keeps_leaves;
    for (const std::size_t place : written.subspan(trace.writes.size())) {
      trace.writes.push_back({place, detach(handle_of(object(place)))});
      write_through(object(place), survey.tensors()[place - arguments.size()].value);
    }
    for (const nb::object& tensor : found_) trace.outside.push_back(&handle_of(tensor.ptr()));
  }

  nb::object with_arguments_for_stand_ins(const nb::object& result,
                                          std::span<const nb::object> stand_ins) const {
    std::unordered_map<PyObject*, PyObject*> sources;
    for (std::size_t place = 0; place < stand_ins.size(); ++place) {
      if (is_tensor(object(place))) sources.emplace(stand_ins[place].ptr(), object(place));
    }
    if (std::ranges::none_of(everything_in(result.ptr()),
                             [&](const nb::object& each) { return sources.contains(each.ptr()); }))
      return result;
    return map_leaves<is_plain_container>(result.ptr(), [&](PyObject* leaf) {
      return nb::borrow(sources.contains(leaf) ? sources[leaf] : leaf);
    });
  }

  CaptureObject& capture_;
  Arguments& given_;
  std::span<PyObject* const> values_;
  PyObject* names_;

  std::vector<nb::object> registers_;
  std::vector<nb::object> found_;  ///< The tensors outside.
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
